"""The Export tab: masks and the recipe."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtWidgets import QFileDialog, QFormLayout, QVBoxLayout, QWidget

from napari_stainseg.errors import OptionError
from napari_stainseg.files import check_not_an_input
from napari_stainseg.io.label_image import WRITABLE_SUFFIXES
from napari_stainseg.io.labels import label_image
from napari_stainseg.io.pyramids import IMAGE_SUFFIXES
from napari_stainseg.plugin import layers
from napari_stainseg.plugin.controls import (
    LayerChooser,
    action_button,
    file_filter,
    narrow_combo,
    text_label,
)
from napari_stainseg.plugin.session import Session
from napari_stainseg.plugin.writers import own_labels
from napari_stainseg.region import Region

_FORMATS = {
    "QuPath GeoJSON": (".geojson", "Outlines in the slide's own coordinates, for QuPath."),
    "TIFF": (".tif", "One number per nucleus, at full resolution, in 32 bits."),
    "PNG": (".png", "One number per nucleus, in 16 bits. Picture viewers show it nearly black."),
    "OME-TIFF": (".ome.tif", "The same as a pyramid, for whole slides."),
    "OME-Zarr": (".ome.zarr", "The same as a pyramid in a folder, for whole slides."),
    "ImageScope XML": (".xml", "Outlines for ImageScope, in which it has not been tested."),
    "CSV table": (".csv", "Each nucleus's place, size and shape, in microns."),
    "Parquet table": (".parquet", "Each nucleus's place, size and shape, in microns."),
}


class ExportTab(QWidget):
    """Writes a Labels layer as it is now, with the user's edits."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.job = session.new_job("Writing")
        self._folder = Path()
        self.mask = LayerChooser(
            session.viewer,
            layers.is_mask,
            tooltip="The Labels layer to write",
            empty="Segment a view first",
            preferred=lambda layer: bool(
                {layers.RESULT_KEY, layers.LABELS_KEY} & layer.metadata.keys()
            ),
        )
        self.format = narrow_combo("The kind of file to write")
        explanation = text_label()
        self.format.currentTextChanged.connect(
            lambda title: explanation.setText(_FORMATS[title][1])
        )
        self.format.addItems(list(_FORMATS))
        self.button = action_button(session, "Export the mask…", "Choose where", self._ask_for_mask)
        self.recipe_button = action_button(
            session,
            "Save the recipe…",
            "The references, method and model, for 'stainseg run' or Python",
            self._ask_for_recipe,
        )
        self.slide_button = action_button(
            session,
            "Export the normalized slide…",
            "The whole image under the chosen method, as OME-TIFF or OME-Zarr",
            self._ask_for_slide,
        )
        for button in (self.button, self.slide_button, self.recipe_button):
            self.job.busy_changed.connect(button.setDisabled)

        form = QFormLayout()
        form.addRow("Mask", self.mask)
        form.addRow("Format", self.format)
        layout = QVBoxLayout(self)
        layout.addLayout(form)
        layout.addWidget(explanation)
        layout.addWidget(self.button)
        layout.addSpacing(12)
        layout.addWidget(self.slide_button)
        layout.addWidget(self.recipe_button)
        layout.addStretch()

    def _ask_for_mask(self) -> None:
        if self.mask.layer is None:
            raise OptionError("There is no mask to export yet. Segment a view first.")
        title = self.format.currentText()
        write = self._writer(self.mask.layer)
        self._ask_and_write(title, "nuclei", (_FORMATS[title][0], *WRITABLE_SUFFIXES), write)

    def _ask_for_recipe(self) -> None:
        save = self._session.recipe.save
        self._ask_and_write(
            "Recipe",
            "recipe",
            (".json",),
            lambda path, overwrite, progress: save(path, overwrite=overwrite),
        )

    def _ask_for_slide(self) -> None:
        session, image = self._session, self._session.require_image()
        write = partial(
            session.recipe.normalize_slide, session.slide(image), mpp=session.mpp(image)
        )
        self._ask_and_write("OME-TIFF", "normalized", (".ome.tif", *IMAGE_SUFFIXES), write)

    def _writer(self, mask: Labels) -> Callable[..., None]:
        """Capture the layer as it is now, with its place on the slide."""
        if own := own_labels(mask.data, {"metadata": mask.metadata, "multiscale": mask.multiscale}):
            return own.save
        labels = mask.data[0] if mask.multiscale else mask.data
        labels = labels.copy() if isinstance(labels, np.ndarray) else labels
        image = self._session.require_image()
        to_image = layers.between(self._session.viewer, mask, image)
        if not np.allclose(to_image[:2, :2], np.eye(2)):
            raise OptionError(f"'{mask.name}' is not on the same pixels as '{image.name}'.")
        region = Region.covering(labels.shape).moved(*np.rint(to_image[:2, 2]).astype(int))
        origin = self._session.slide(image).scan_origin
        return label_image(labels, self._session.mpp(image), region, origin).save

    def _ask_and_write(
        self, title: str, stem: str, suffixes: tuple[str, ...], write: Callable[..., None]
    ) -> None:
        suggested = str(self._folder / (stem + suffixes[0]))
        name, _ = QFileDialog.getSaveFileName(
            self, "Save", suggested, file_filter(title, suffixes[:1])
        )
        if not name:
            return
        # The dialog asked before replacing the name that was typed, and no other.
        confirmed = name.lower().endswith(suffixes)
        path = Path(name if confirmed else name + suffixes[0])
        opened = (
            layer.metadata.get(layers.PATH_KEY) or layer.source.path
            for layer in self._session.viewer.layers
            if isinstance(layer, Image)
        )
        check_not_an_input(path, *map(Path, filter(None, opened)))
        self._folder = path.parent
        self.job.start(
            lambda progress: write(path, overwrite=confirmed, progress=progress),
            lambda _: self._session.say(f"Wrote {path.name} in {path.parent}"),
        )
