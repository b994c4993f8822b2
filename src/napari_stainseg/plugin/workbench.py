"""The Workbench dock: the daily path, left to right."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtWidgets import QHBoxLayout, QLabel, QTabWidget, QVBoxLayout, QWidget

from napari_stainseg.errors import StainSegError
from napari_stainseg.io.label_image import READABLE_SUFFIXES
from napari_stainseg.io.opening import SLIDE_SUFFIXES
from napari_stainseg.plugin import layers
from napari_stainseg.plugin.controls import LayerChooser, action_button, ask_to_open
from napari_stainseg.plugin.export_tab import ExportTab
from napari_stainseg.plugin.gl_guard import guard_layer_removal
from napari_stainseg.plugin.normalize_tab import NormalizeTab
from napari_stainseg.plugin.reader import LayerData, laid_over, read_layer, scan_origin_of
from napari_stainseg.plugin.references_tab import ReferencesTab
from napari_stainseg.plugin.segment_tab import SegmentTab
from napari_stainseg.plugin.session import Session
from napari_stainseg.plugin.status import StatusArea
from napari_stainseg.progress import Progress


class Workbench(QWidget):
    """Choose an image, then go through References, Normalize, Segment and Export."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        # napari's proxy would wrap our own objects too, as their modules' names start like its
        # own, and it hides which layer is which.
        self._viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        guard_layer_removal(self._viewer)
        self.session = session = Session(self._viewer, self)
        self.status = StatusArea(session)
        self.open_job = session.new_job("Opening")

        self.image = LayerChooser(
            self._viewer, layers.is_rgb_image, tooltip="The RGB layer to work on", empty="None open"
        )
        self.open_button = action_button(session, "Open…", "Open slides or pictures", self._ask)
        self.references, self.normalize = ReferencesTab(session), NormalizeTab(session)
        self.segment, self.export = SegmentTab(session), ExportTab(session)
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        self.tabs.addTab(self.references, "References")
        self.tabs.addTab(self.normalize, "Normalize")
        self.tabs.addTab(self.segment, "Segment")
        self.tabs.addTab(self.export, "Export")

        top = QHBoxLayout()
        top.addWidget(QLabel("Image"))
        top.addWidget(self.image)
        top.addWidget(self.open_button)
        layout = QVBoxLayout(self)
        layout.addLayout(top)
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.status)
        self.setMinimumWidth(410)

        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.image.chosen.connect(session.choose_image)
        session.choose_image(self.image.layer)
        if self.image.layer is None:
            session.say("Open a slide, or try File > Open Sample > StainSeg.")
        session.image_changed.connect(lambda: session.say(""))

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open files in the background, and bring the last one into view."""
        origin = scan_origin_of(self.session.image)

        def read(progress: Progress) -> tuple[list[LayerData], list[str]]:
            opened, problems = [], []
            for path in paths:
                try:
                    opened.append(read_layer(path, progress, scan_origin=origin))
                except StainSegError as error:
                    problems.append(str(error))
            return opened, problems

        if paths:
            self.open_job.start(read, lambda found: self._show_opened(*found))

    def _ask(self) -> None:
        self.open_paths(
            ask_to_open(self, "Open slides or results", (*SLIDE_SUFFIXES, *READABLE_SUFFIXES))
        )

    def _show_opened(self, opened: list[LayerData], problems: list[str]) -> None:
        self.normalize.stop()
        for data, settings, kind in opened:
            if kind != "image":
                placed = laid_over(self.session.image, (data, settings, kind))
                self._viewer.add_layer(Layer.create(*placed))
                continue
            added: Layer | list[Layer] = self._viewer.add_image(data, **settings)
            self._viewer.fit_to_view(layers=added if isinstance(added, list) else [added])
            if not settings.get("rgb"):
                problems.append(f"{settings['name']} is not RGB, so it can only be looked at.")
        if problems:
            self.session.complain("\n".join(problems))

    def _on_tab_changed(self) -> None:
        tab = self.tabs.currentWidget()
        # The comparison stays up on the References tab, to show what a reference does.
        if tab is self.normalize:
            self.normalize.start()
        elif tab is not self.references:
            self.normalize.stop()
        if tab is self.segment:
            self.segment.prepare()

    def hideEvent(self, event: Any) -> None:  # noqa: N802
        """Give the canvas back when the dock is closed, though not when the window is minimized."""
        if not event.spontaneous():
            self.normalize.stop()
        super().hideEvent(event)
