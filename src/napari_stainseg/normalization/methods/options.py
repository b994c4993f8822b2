"""Options that several methods have."""

from typing import Annotated, Literal

from pydantic import Field

StrengthPercentile = Annotated[
    float,
    Field(ge=50, le=100, description="Percentile of each stain's concentration that is matched"),
]

PackagePreset = Annotated[
    Literal["default", "torchstain", "tiatoolbox"],
    Field(description="Reproduce a package, which recolors glass too; other options are ignored"),
]
