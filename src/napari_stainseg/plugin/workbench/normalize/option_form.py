"""A form for a normalizer's options, made from its fields."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import ComboBox, Container, FileEdit, Label, create_widget
from pydantic.fields import FieldInfo
from qtpy.QtWidgets import QWidget

from napari_stainseg.normalization.methods.cyclegan import CycleGan
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.workspace import library


def option_form(normalizer: Normalizer, on_change: Callable[[dict[str, Any]], object]) -> Any:
    """Return a magicgui container that reports each value that changes."""
    fields = type(normalizer).model_fields
    if not fields:
        return Container(widgets=[Label(value="This method has no options.")], labels=False)
    controls = [_control(name, field, getattr(normalizer, name)) for name, field in fields.items()]
    form = Container(widgets=controls)
    form.margins = (0, 0, 0, 0)
    if isinstance(normalizer, CycleGan) and (trained := library.saved("cyclegans")):
        choices = [("Choose one", Path()), *((path.stem, path) for path in trained)]
        mine = ComboBox(choices=choices, label="trained", tooltip="One from the Training dock")
        mine.changed.connect(lambda path: setattr(form.model, "value", path))
        form.insert(0, mine)
    for control in controls:
        for part in control.native.findChildren(QWidget):
            part.setToolTip(control.tooltip)
        control.changed.connect(
            lambda value, name=control.name: on_change({name: None if value == Path() else value})
        )
    return form


def _control(name: str, field: FieldInfo, value: Any) -> Any:
    if field.default is None:  # an optional document, which is named by its file
        return FileEdit(name=name, tooltip=field.description)
    options = {"tooltip": field.description}
    for rule in field.metadata:
        for bound, option in (("ge", "min"), ("le", "max")):
            if hasattr(rule, bound):
                options[option] = getattr(rule, bound)
    if field.annotation is float and {"min", "max"} <= options.keys():
        # A slider shows two decimals, which would round a small value away.
        fine = 0 < float(options["min"] or 0) < 0.01
        options |= (
            {"widget_type": "FloatSpinBox", "step": options["min"]}
            if fine
            else {"widget_type": "FloatSlider"}
        )
    return create_widget(value, field.annotation, name, options=options)
