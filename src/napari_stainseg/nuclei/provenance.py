"""How a result was made."""

from typing import Any

from pydantic import ConfigDict, Field

from napari_stainseg.color.stains import StainSet
from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.core.records import Record


class Provenance(Record):
    """What a result says of its making. It names no file, and keeps any further JSON values.

    Attributes
    ----------
    recipe
        The recipe's JSON, from which `Recipe(**recipe)` makes it again.
    transform
        The color transform that the model saw the slide through, if any.
    slide
        The `fingerprint` of the slide, for a result that a job wrote.
    corrections
        How many of a user's corrections it includes.
    stains
        The stains that its table is measured in, once they have been told or given.
    area_mm2
        The area that was searched for nuclei, as its file records it.
    """

    model_config = ConfigDict(extra="allow")

    recipe: dict[str, Any] | None = Field(None, repr=False)
    transform: ColorTransform | None = Field(None, repr=False)
    slide: str = Field("", pattern="^[0-9a-f]*$")
    corrections: int = Field(0, ge=0)
    stains: StainSet | None = None
    area_mm2: float | None = Field(None, ge=0)

    def _fields(self) -> dict[str, Any]:
        return super()._fields() | (self.model_extra or {})
