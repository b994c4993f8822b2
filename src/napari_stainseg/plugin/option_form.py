"""A form for a normalizer's options, made from its fields."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from magicgui.widgets import Container, FileEdit, Label, create_widget
from pydantic.fields import FieldInfo

from napari_stainseg.normalization.normalizer import Normalizer


def option_form(normalizer: Normalizer, on_change: Callable[[dict[str, Any]], object]) -> Any:
    """Return a magicgui container that reports all the values whenever one changes."""
    fields = type(normalizer).model_fields
    if not fields:
        return Container(widgets=[Label(value="This method has no options.")], labels=False)
    controls = [_control(name, field, getattr(normalizer, name)) for name, field in fields.items()]
    form = Container(widgets=controls)
    form.margins = (0, 0, 0, 0)

    def report() -> None:
        values = {control.name: control.value for control in controls}
        on_change({name: value for name, value in values.items() if value != Path()})

    form.changed.connect(report)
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
