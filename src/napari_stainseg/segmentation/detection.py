"""What a user may choose about which nuclei count. It loads without torch."""

from contextlib import suppress
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, model_validator

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.records import Record

DecoderName = Literal["voting", "watershed", "argmax", "growing"]
Threshold = Literal["model", "otsu"] | float


def checked_threshold(given: Any) -> Threshold:
    """Return `model`, `otsu` or a probability, which may be given as text."""
    name: Any = str(given).lower()
    if name in ("model", "otsu"):
        return name
    with suppress(ValueError):
        if 0 < float(name) < 1:
            return float(name)
    raise OptionError(f"'{given}' is not a threshold. Give model, otsu or a number from 0 to 1.")


class Detection(Record):
    """How a model's maps become nuclei. None of it needs the network to run again.

    Attributes
    ----------
    sensitivity
        From 0 to 1. Higher finds fainter nuclei; 0.5 is the model's own.
    min_area, max_area
        The range of nuclear areas to keep, in square microns. By default the least is the
        model's own, and there is no most.
    threshold
        The least probability inside an outline: the `model`'s own, `otsu`'s for the slide,
        or a number.
    decoder
        How nuclei are told apart: the `model`'s own way, by `voting`, by a `watershed`, by
        Pontalba's `argmax`, or by Kumar's region `growing`.
    """

    sensitivity: float = Field(0.5, ge=0, le=1)
    min_area: float | None = Field(None, ge=0)
    max_area: float | None = Field(None, gt=0)
    threshold: Annotated[Threshold, BeforeValidator(checked_threshold)] = "model"
    decoder: Literal["model"] | DecoderName = "model"

    def detection_fields(self) -> dict[str, Any]:
        """Return these settings by name, without any that a subclass adds."""
        return {name: getattr(self, name) for name in Detection.model_fields}

    @model_validator(mode="before")
    @classmethod
    def _read_decoder_from_threshold(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """Version 1 of the recipe names its decoder as a threshold."""
        name = str(fields.get("threshold")).lower()
        if name not in get_args(DecoderName):
            return fields
        if fields.get("decoder", "model") not in ("model", name):
            raise OptionError(f"'{name}' and '{fields['decoder']}' are both decoders. Choose one.")
        return fields | {"threshold": "model", "decoder": name}

    @model_validator(mode="after")
    def _check_areas(self) -> Self:
        if self.min_area and self.max_area and self.min_area > self.max_area:
            raise OptionError(
                f"The least area, {self.min_area:g} µm², is above the most, {self.max_area:g} µm²."
            )
        return self
