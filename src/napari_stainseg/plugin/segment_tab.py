"""The Segment tab: the nuclei in view."""

from functools import partial
from typing import Any

import numpy as np
from napari.layers import Image, Labels
from qtpy.QtWidgets import QDoubleSpinBox, QFormLayout, QVBoxLayout, QWidget

from napari_stainseg.errors import PixelSizeError
from napari_stainseg.io.slide import MPP_RANGE
from napari_stainseg.plugin import layers
from napari_stainseg.plugin.controls import action_button, ask_to_open, narrow_combo
from napari_stainseg.plugin.nuclei_readout import NucleiReadout
from napari_stainseg.plugin.session import Session
from napari_stainseg.plugin.slide_jobs import SlideJobs
from napari_stainseg.progress import Progress
from napari_stainseg.segmentation.catalog import SHIPPED_MODELS
from napari_stainseg.segmentation.result import Segmentation
from napari_stainseg.workflows.scores import method_title

MAX_VIEW_PIXELS = 40_000_000
"""At the model's resolution: 2.5 mm², a few seconds on a CPU."""


class SegmentTab(QWidget):
    """Runs the recipe's model on the visible region. A pan does not cancel it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._viewer = session, session.viewer
        self.job = session.new_job("Segmenting")
        self.load_job = session.new_job("Loading the model")
        self._loaded = False
        self._segmented: Image | None = None

        self.model = narrow_combo("The ensemble is a little more accurate, and six times slower")
        for name in SHIPPED_MODELS:
            self.model.addItem(name.capitalize(), name)
        self.model.addItem("From a file…")
        self.model.currentIndexChanged.connect(lambda: session.attempt(self._on_model_chosen))
        self.threshold = narrow_combo("The least probability inside a nucleus")
        thresholds = {"The model's own": "model", "Otsu's, for the slide": "otsu", "0.5": 0.5}
        for title, threshold in thresholds.items():
            self.threshold.addItem(title, threshold)
        self.threshold.currentIndexChanged.connect(
            lambda: session.edit_recipe(threshold=self.threshold.currentData())
        )
        self.device = narrow_combo("Where the model runs. Automatic prefers a GPU")
        self.device.addItem("Automatic", "auto")
        self.mpp = QDoubleSpinBox()
        self.mpp.setToolTip("Microns per pixel: about 0.25 for a 40× scan and 0.5 for 20×")
        self.mpp.setDecimals(4)
        self.mpp.setRange(0, MPP_RANGE[1])
        self.mpp.setSingleStep(0.25)
        self.mpp.setSuffix(" µm")
        self.mpp.setSpecialValueText("unknown")
        self.mpp.valueChanged.connect(self._on_mpp_typed)
        self.colors = narrow_combo("What the model sees. One with its own normalizers ignores it")
        self.colors.addItem("Original", "original")
        self.colors.addItem("Normalized", "normalized")
        self.colors.currentIndexChanged.connect(
            lambda: session.edit_recipe(segment_on=self.colors.currentData())
        )
        self.button = action_button(
            session, "Segment the view", "Find the nuclei that are on screen", self.segment_view
        )
        self.readout = NucleiReadout(session)
        self.slide_jobs = SlideJobs(session, self._settings)

        form = QFormLayout()
        form.addRow("Model", self.model)
        form.addRow("Threshold", self.threshold)
        form.addRow("Device", self.device)
        form.addRow("Pixel size", self.mpp)
        form.addRow("Colors", self.colors)
        layout = QVBoxLayout(self)
        layout.addLayout(form)
        layout.addWidget(self.button)
        layout.addWidget(self.readout)
        layout.addSpacing(12)
        layout.addWidget(self.slide_jobs)
        layout.addStretch()

        for changed in (self.mpp.valueChanged, self.device.currentIndexChanged):
            changed.connect(self.slide_jobs.forget)
        self.job.busy_changed.connect(self.button.setDisabled)
        session.image_changed.connect(self._show_mpp)
        session.recipe_changed.connect(self._show_method)
        self._show_method()

    def prepare(self) -> None:
        """Find the devices and warm the model up, while the user is still choosing a view."""
        self._show_mpp()
        if not self._loaded and not self.load_job.busy:
            self.load_job.start(_load_model, self._show_devices)

    def segment_view(self) -> None:
        """Segment the visible region at full resolution, whatever the zoom."""
        image = self._session.require_image()
        self._session.layers_needed.emit()
        segment = partial(
            self._session.recipe.segment,
            self._session.slide(image),
            layers.visible_region(self._viewer, image),
            max_pixels=MAX_VIEW_PIXELS,
            **self._settings(image),
        )
        self.job.start(lambda progress: segment(progress=progress), partial(self._show, image))

    def _settings(self, image: Image) -> dict[str, Any]:
        mpp = self._session.mpp(image)
        if mpp is None:
            self.mpp.setFocus()
            self.mpp.selectAll()
            raise PixelSizeError(
                "This image does not say how large its pixels are. Type the pixel size above "
                "(about 0.25 µm for a 40× scan, 0.5 µm for 20×), then segment again."
            )
        return {"mpp": mpp, "device": self.device.currentData()}

    def _show(self, image: Image, result: Segmentation) -> None:
        if image not in self._viewer.layers:
            return
        self._session.layers_needed.emit()
        where = layers.placement(image, (result.region.top, result.region.left))
        # The layer gets a copy to edit. The model's own result stays as it was.
        nuclei = self._reusable_layer(image)
        if nuclei is None:
            metadata = {layers.RESULT_KEY: result}
            nuclei = self._viewer.add_labels(
                result.labels.copy(),
                name="Nuclei",
                colormap=layers.NUCLEUS_COLORS,
                opacity=0.55,
                metadata=metadata,
                **where,
            )
        else:
            nuclei.metadata[layers.RESULT_KEY] = result
            nuclei.data = result.labels.copy()
            nuclei.visible = True
            layers.place(nuclei, where)
        self._segmented = image
        self.readout.follow(nuclei)

    def _reusable_layer(self, image: Image) -> Labels | None:
        """Return the last result's layer, unless replacing it would lose the user's work."""
        last = self.readout.nuclei
        if last is None or last not in self._viewer.layers or self._segmented is not image:
            return None
        unedited = np.array_equal(last.data, last.metadata[layers.RESULT_KEY].labels)
        adopted = last is self.readout.truth.layer or not last.name.startswith("Nuclei")
        return last if unedited and not adopted else None

    def _on_model_chosen(self) -> None:
        """Use the chosen model. A file joins the list; if none is picked, the last choice stays."""
        try:
            if self.model.currentData():
                self._session.edit_recipe(model=self.model.currentData())
                return
            for path in ask_to_open(self, "Choose a model", (".safetensors",))[:1]:
                self._session.edit_recipe(model=path, model_sha256=None)
                if self.model.findData(self._session.recipe.model) < 0:
                    self.model.addItem(path.stem, self._session.recipe.model)
        finally:
            self.model.blockSignals(True)
            self.model.setCurrentIndex(self.model.findData(self._session.recipe.model))
            self.model.blockSignals(False)

    def _show_devices(self, devices: dict[str, str]) -> None:
        self._loaded = True
        self.device.setItemText(0, f"Automatic: {next(iter(devices.values()))}")
        for name, title in devices.items():
            self.device.addItem(title, name)

    def _show_mpp(self) -> None:
        image = self._session.image
        self.mpp.blockSignals(True)
        self.mpp.setValue(0 if image is None else self._session.mpp(image) or 0)
        self.mpp.blockSignals(False)

    def _on_mpp_typed(self, mpp: float) -> None:
        if self._session.image is not None:
            self._session.set_mpp(self._session.image, mpp)

    def _show_method(self) -> None:
        self.colors.setItemText(1, f"Normalized: {method_title(self._session.recipe.method)}")


def _load_model(progress: Progress) -> dict[str, str]:
    from napari_stainseg.segmentation import devices, pipeline

    progress(0.7)
    pipeline.segment(np.zeros((32, 32, 3), np.uint8), mpp=0.25)
    found = devices.available_devices()
    return {name: devices.describe_device(devices.choose_device(name)) for name in found}
