"""The two things that a pathologist asks of a model: find more or fewer, and only of this size."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QDoubleSpinBox, QSlider, QWidget
from superqt.utils import signals_blocked

from napari_stainseg.plugin.widgets.controls import column, row, small_button, text_label
from napari_stainseg.plugin.widgets.session import Session

_SLIDER_STEPS = 100
_LARGEST_AREA = 9999


class DetectionControls(QWidget):
    """Shows the recipe's sensitivity and range of areas, and edits them."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.sensitivity = QSlider(Qt.Orientation.Horizontal)
        self.sensitivity.setRange(0, _SLIDER_STEPS)
        self.sensitivity.setToolTip(
            "To the right, fainter nuclei are found. To the left, only those that the model is "
            "sure of"
        )
        self._level = text_label()
        self.reset = small_button("↺", "Back to the model's own sensitivity, and any size")
        self.min_area = _area_box("Leave out nuclei with a smaller area")
        self.max_area = _area_box("Leave out nuclei with a larger area")
        knob = row(
            "Sensitivity", self.sensitivity, self._level, self.reset, stretch=self.sensitivity
        )
        self.setLayout(column(knob, row("Area", self.min_area, "to", self.max_area)))

        self.sensitivity.valueChanged.connect(
            lambda step: session.edit_recipe(sensitivity=step / _SLIDER_STEPS)
        )
        self.reset.clicked.connect(
            lambda: session.edit_recipe(sensitivity=0.5, min_area=None, max_area=None)
        )
        for box in (self.min_area, self.max_area):
            box.valueChanged.connect(lambda: session.attempt(self._on_area_changed))
        session.recipe_changed.connect(self._show_recipe)
        self._show_recipe()

    def _on_area_changed(self) -> None:
        """Use the range. If it is upside down, the last one stays."""
        try:
            least, most = self.min_area.value() or None, self.max_area.value() or None
            self._session.edit_recipe(min_area=least, max_area=most)
        finally:
            self._show_recipe()

    def _show_recipe(self) -> None:
        recipe = self._session.recipe
        self._level.setText(f"{recipe.sensitivity:.2f}")
        with signals_blocked(self.sensitivity):
            self.sensitivity.setValue(round(recipe.sensitivity * _SLIDER_STEPS))
        for box, area in ((self.min_area, recipe.min_area), (self.max_area, recipe.max_area)):
            with signals_blocked(box):
                box.setValue(area or 0)


def _area_box(tooltip: str) -> QDoubleSpinBox:
    box = QDoubleSpinBox()
    box.setRange(0, _LARGEST_AREA)
    box.setDecimals(0)
    box.setSingleStep(5)
    box.setSuffix(" µm²")
    box.setSpecialValueText("Any")
    box.setKeyboardTracking(False)
    box.setToolTip(f"{tooltip}. A lymphocyte has about 20 µm², and a tumor nucleus 40 to 150")
    return box
