"""magicgui controls for the fields of a record, with their ranges and their descriptions."""

from typing import Any

from magicgui.widgets import FileEdit, create_widget
from qtpy.QtWidgets import QWidget

from napari_stainseg.core.records import Record


def field_control(record: Record, name: str) -> Any:
    """Return a control that shows one field's value, and takes only what the field does."""
    field = type(record).model_fields[name]
    options: dict[str, Any] = {"tooltip": field.description}
    for rule in field.metadata:
        for bound, option in (("ge", "min"), ("le", "max")):
            if hasattr(rule, bound):
                options[option] = getattr(rule, bound)
    if field.annotation is float and {"min", "max"} <= options.keys():
        # A slider shows two decimals, which would round a small value away.
        is_fine = 0 < options["min"] < 0.01
        spin_box = {"widget_type": "FloatSpinBox", "step": options["min"]}
        options |= spin_box if is_fine else {"widget_type": "FloatSlider"}
    if field.default is None:  # an optional document, which is named by its file
        control: Any = FileEdit(name=name, tooltip=field.description)
    else:
        control = create_widget(getattr(record, name), field.annotation, name, options=options)
    for part in control.native.findChildren(QWidget):
        part.setToolTip(control.tooltip)
    return control
