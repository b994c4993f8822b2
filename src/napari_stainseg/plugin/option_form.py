"""A form for a normalizer's options, made from its fields."""

from collections.abc import Callable
from typing import Any

from magicgui.widgets import Container, Label, create_widget

from napari_stainseg.normalization.normalizer import Normalizer


def option_form(normalizer: Normalizer, on_change: Callable[[dict[str, Any]], object]) -> Any:
    """Return a magicgui container that reports all the values whenever one changes."""
    controls = []
    for name, field in type(normalizer).model_fields.items():
        options = {"tooltip": field.description}
        for rule in field.metadata:
            for bound, option in (("ge", "min"), ("le", "max")):
                if hasattr(rule, bound):
                    options[option] = getattr(rule, bound)
        if field.annotation is float and {"min", "max"} <= options.keys():
            options["widget_type"] = "FloatSlider"
        value = getattr(normalizer, name)
        controls.append(create_widget(value, field.annotation, name, options=options))
    if not controls:
        return Container(widgets=[Label(value="This method has no options.")], labels=False)
    form = Container(widgets=controls)
    form.changed.connect(lambda: on_change(form.asdict()))
    return form
