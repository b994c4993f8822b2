"""Where a transform eases into the identity, so that glass and ink need no mask."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from napari_stainseg.color.kernels import FULL_SHARE, Shares
from napari_stainseg.color.sample import ColorSample, White
from napari_stainseg.color.spaces import LEVELS, darkness_table
from napari_stainseg.core.records import Record

GLASS_DENSITY = 0.03
"""Up to this optical density, seven grey levels below the glass, a color stays as it is."""

_INK_EASE = 0.12
_DARK_TO_PALE = (90, 150)
"""Levels of red. Dark nuclei pass far less green than red, and blue or black ink as much."""
_LogRatio = Annotated[float, Field(ge=-10, le=10)]
# The offset keeps the ratio of two nearly black values from being noise.
_LOG_LEVELS = np.log(LEVELS + 16).astype(np.float32)


class Ease(Record):
    """How much of its way a color goes. Red and green decide: they tell the stains apart.

    Attributes
    ----------
    white : (3,) uint8
        The source's glass.
    full_density : float
        The optical density from which a color goes all the way.
    greenest : (float, float)
        The log of green over red past which a dark color, and a pale one, is ink and no stain.
    """

    white: White
    full_density: float = Field(gt=GLASS_DENSITY, le=10)
    greenest: tuple[_LogRatio, _LogRatio]

    @classmethod
    def around(cls, sample: ColorSample, full_density: float) -> "Ease":
        """Return the ease that moves all of a sample's tissue."""
        red, green, _ = sample.thinned(2048).T
        greenness = _LOG_LEVELS.take(green) - _LOG_LEVELS.take(red)
        dark = np.sort(np.append(greenness[red < _DARK_TO_PALE[1]], [-1, -1]))
        pale = np.sort(greenness)[-10]
        greenest = max(dark[-2 - len(dark) // 200] + 0.08, -0.15), max(pale, 0) + 0.04
        return cls(white=sample.white, full_density=full_density, greenest=greenest)

    def shares(self) -> Shares:
        """Tabulate the ease by red and green level."""
        red, green = (
            _whole(np.interp(density, (GLASS_DENSITY, self.full_density), (0, FULL_SHARE)))
            for density in darkness_table(self.white)[:2]
        )
        steps = _whole(_LOG_LEVELS * (FULL_SHARE / _INK_EASE))
        room = _whole(
            FULL_SHARE * (1 + np.interp(LEVELS, _DARK_TO_PALE, self.greenest) / _INK_EASE)
        )
        not_ink = np.maximum((steps + room)[:, None] - steps, 0)
        return np.minimum(np.maximum(red[:, None], green), not_ink).astype(np.uint8)


def _whole(values: NDArray[np.floating]) -> NDArray[np.int16]:
    return np.asarray(np.rint(values), np.int16)
