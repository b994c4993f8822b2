"""The choice of model, and of how and where it runs."""

from pathlib import Path

from qtpy.QtWidgets import QWidget

from napari_stainseg.plugin.widgets.controls import (
    Fold,
    ask_to_open,
    check_box,
    column,
    narrow_combo,
    row,
)
from napari_stainseg.plugin.widgets.pixel_size_box import PixelSizeBox
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.segmentation.catalog import SHIPPED_MODELS
from napari_stainseg.workflows.scores import method_title
from napari_stainseg.workspace import library

_THRESHOLDS = {"The model's own": "model", "Otsu's, for the slide": "otsu", "0.5": 0.5}
_DECODERS = {
    "The model's own": "model",
    "Watershed": "watershed",
    "Pontalba's arg-max": "argmax",
    "Kumar's region growing": "growing",
}


class ModelSettings(QWidget):
    """Shows the recipe's side of segmenting, and edits it. `rare` is a fold to place elsewhere."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.model = narrow_combo("Accurate and Ensemble take five to six times as long as Default")
        for name in SHIPPED_MODELS:
            self.model.addItem(method_title(name), name)
        for path in library.saved("models"):
            self.model.addItem(path.stem, str(path.resolve()))
        self.model.addItem("From a file…")
        self.threshold = narrow_combo("The least probability inside an outline")
        for title, threshold in _THRESHOLDS.items():
            self.threshold.addItem(title, threshold)
        self.decoder = narrow_combo("How touching nuclei are told apart")
        for title, decoder in _DECODERS.items():
            self.decoder.addItem(title, decoder)
        self.colors = narrow_combo("What the model sees. One with its own normalizers ignores it")
        self.colors.addItem("Original", "original")
        self.colors.addItem("Normalized", "normalized")
        self.device = narrow_combo("Where the model runs. Automatic prefers a GPU")
        self.device.addItem("Automatic", "auto")
        self.mpp = PixelSizeBox(session)
        self.corrected = check_box(
            "Apply my corrections", "Untick to see the model's own result. They stay saved"
        )
        self.corrected.setChecked(True)
        self.rare = Fold(
            "More settings",
            row("Threshold", self.threshold),
            row("Decoder", self.decoder),
            row("Colors", self.colors),
            self.corrected,
        )
        machine = row("Device", self.device), row("Pixel size", self.mpp)
        self.setLayout(column(row("Model", self.model), *machine))

        self.model.currentIndexChanged.connect(lambda: session.attempt(self._on_model_chosen))
        self.threshold.currentIndexChanged.connect(
            lambda: session.edit_recipe(threshold=self.threshold.currentData())
        )
        self.decoder.currentIndexChanged.connect(
            lambda: session.edit_recipe(decoder=self.decoder.currentData())
        )
        self.colors.currentIndexChanged.connect(
            lambda: session.edit_recipe(segment_on=self.colors.currentData())
        )
        self.device.currentIndexChanged.connect(
            lambda: setattr(session.workspace, "device", self.device.currentData())
        )
        session.recipe_changed.connect(self._show_recipe)
        self._show_recipe()

    def show_devices(self, devices: dict[str, str]) -> None:
        """List the devices by name and title, fastest first."""
        self.device.setItemText(0, f"Automatic: {next(iter(devices.values()))}")
        for name, title in devices.items():
            if self.device.findData(name) < 0:
                self.device.addItem(title, name)
        self.device.setCurrentIndex(max(self.device.findData(self._session.workspace.device), 0))

    def _on_model_chosen(self) -> None:
        """Use the chosen model. If no file is picked, the last choice stays."""
        try:
            chosen = self.model.currentData()
            for model in [chosen] if chosen else ask_to_open(self, "Model", (".safetensors",))[:1]:
                self._session.edit_recipe(model=model, model_sha256=None)
        finally:
            self._show_recipe()

    def _show_recipe(self) -> None:
        recipe = self._session.recipe
        self.colors.setItemText(1, f"Normalized: {method_title(recipe.method)}")
        for combo, value, title in (
            (self.model, recipe.model, Path(recipe.model).stem),
            (self.threshold, recipe.threshold, str(recipe.threshold)),
            (self.decoder, recipe.decoder, recipe.decoder.capitalize()),
            (self.colors, recipe.segment_on, ""),
        ):
            combo.blockSignals(True)
            if combo.findData(value) < 0:
                combo.insertItem(combo.count() - 1, title, value)
            combo.setCurrentIndex(combo.findData(value))
            combo.blockSignals(False)
