"""Count, density and Dice of the latest nuclei, kept true as they or the truth are edited."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtWidgets import QFormLayout, QHBoxLayout, QWidget

from napari_stainseg.io.label_image import READABLE_SUFFIXES
from napari_stainseg.plugin import layers
from napari_stainseg.plugin.controls import (
    LayerChooser,
    action_button,
    ask_to_open,
    debouncer,
    text_label,
)
from napari_stainseg.plugin.session import Session
from napari_stainseg.segmentation.result import Segmentation
from napari_stainseg.workflows.evaluation import dice_where_known, read_truth_for
from napari_stainseg.workflows.scores import figure_text

# Undo and redo announce themselves only by `set_data`.
_EDIT_EVENTS = ("paint", "data", "set_data", "scale", "translate", "rotate", "affine")


class NucleiReadout(QWidget):
    """The figures under the Segment button, and the choice of truth."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._viewer = session, session.viewer
        self.score_job = session.new_job("Scoring")
        self.load_job = session.new_job("Reading the truth")
        self.nuclei: Labels | None = None
        self._after_edit = debouncer(self, 80, self._measure)

        self.count = text_label(large=True)
        self.dice = text_label(large=True)
        self.note = text_label()
        self.truth = LayerChooser(
            self._viewer,
            layers.is_editable_mask,
            tooltip="A single-scale Labels layer that holds the true nuclei",
            empty="None",
            optional=True,
            preferred=lambda layer: layers.TRUTH_KEY in layer.metadata,
        )
        self.load_button = action_button(
            session, "Load…", "Read the truth from a mask, GeoJSON or XML file", self._ask
        )
        truth_row = QHBoxLayout()
        truth_row.addWidget(self.truth)
        truth_row.addWidget(self.load_button)
        layout = QFormLayout(self)
        layout.setContentsMargins(0, 6, 0, 0)
        layout.setVerticalSpacing(10)
        layout.addRow(self.count)
        layout.addRow("Truth", truth_row)
        layout.addRow(self.dice)
        layout.addRow(self.note)

        self.truth.chosen.connect(self._on_truth_chosen)
        self._viewer.layers.events.removed.connect(self._on_edited)
        self._watch(self.truth.layer)

    @property
    def is_settled(self) -> bool:
        """Whether the figures match the layers."""
        return not (self._after_edit.isActive() or self.score_job.busy)

    def follow(self, nuclei: Labels) -> None:
        """Report on this result layer from now on."""
        self.nuclei = nuclei
        self._watch(nuclei)
        self._measure()

    def load_truth(self, path: Path) -> None:
        """Read a file of true nuclei, and lay it over the chosen image."""
        image = self._session.require_image()
        slide, view = self._session.slide(image), layers.visible_region(self._viewer, image)

        def show(found: Any) -> None:
            labels, region = found
            where = layers.placement(image, (region.top, region.left))
            self._viewer.add_labels(
                labels, name="Truth", metadata={layers.TRUTH_KEY: True}, **where
            )

        self.load_job.start(lambda progress: read_truth_for(path, slide, view), show)

    def _ask(self) -> None:
        self._session.require_image()
        for path in ask_to_open(self, "Load the truth", READABLE_SUFFIXES)[:1]:
            self.load_truth(path)

    def _on_truth_chosen(self, truth: Labels | None) -> None:
        image = self._session.image
        if truth is not None and image is not None and _was_never_placed(truth, image):
            layers.place(truth, layers.placement(image))
        self._watch(truth)

    def _watch(self, layer: Labels | None) -> None:
        for event in _EDIT_EVENTS if layer is not None else ():
            getattr(layer.events, event).connect(self._on_edited)  # type: ignore[union-attr]
        self._on_edited()

    def _on_edited(self) -> None:
        self._after_edit.start()

    def _measure(self) -> None:
        nuclei, truth = self.nuclei, self.truth.layer
        if nuclei is None or nuclei not in self._viewer.layers:
            self.nuclei = None
            self.score_job.cancel()
            self._show("", "", "Zoom to some tissue and segment it to see the count and Dice.")
            return
        result = dataclasses.replace(nuclei.metadata[layers.RESULT_KEY], labels=nuclei.data)
        scored = truth is not None and truth is not nuclei
        against = (truth.data, layers.between(self._viewer, nuclei, truth)) if scored else None  # type: ignore[union-attr]
        self.score_job.start(lambda progress: _describe(result, against), lambda t: self._show(*t))

    def _show(self, count: str, dice: str, note: str) -> None:
        for label, text in ((self.count, count), (self.dice, dice), (self.note, note)):
            label.setText(text)
            label.setVisible(bool(text))


def _was_never_placed(truth: Labels, image: Image) -> bool:
    """Tell a mask of the whole image that another reader opened without the image's scale."""
    untouched = np.array_equal(layers.to_own_units(truth), np.eye(3))
    return untouched and truth.data.shape == tuple(image.data.shape[-3:-1])


def _describe(result: Segmentation, against: tuple[Any, layers.Affine] | None) -> tuple[str, ...]:
    count = result.summary()
    if against is None:
        return count, "", "Choose another Labels layer as the truth to see Dice."
    dice, known = dice_where_known(against[0], result.labels, against[1])
    if known == 0:
        note = "The truth does not reach these nuclei."
    elif np.isnan(dice):
        note = "Neither layer has a nucleus here."
    else:
        note = (
            f"Scored on the {known:.0%} of this area that the truth covers."
            if known < 0.995
            else ""
        )
    return count, f"Dice (DSC) {figure_text(dice)}", note
