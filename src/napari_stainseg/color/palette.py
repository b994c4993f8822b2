"""Colors for classes."""

from collections.abc import Iterable, Mapping
from itertools import chain, cycle

Color = tuple[int, int, int]
"""Red, green and blue, from 0 to 255."""

_OKABE_ITO = (
    *((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66)),
    *((0, 114, 178), (213, 94, 0), (204, 121, 167), (255, 255, 255)),
)


def class_colors(names: Iterable[str], kept: Mapping[str, Color] | None = None) -> dict[str, Color]:
    """Give classes, in order of name, colors that color-blind people tell apart.

    Classes that are in `kept` come first, with the colors that they have.
    """
    kept = dict(kept or {})
    unused = (color for color in _OKABE_ITO if color not in kept.values())
    new_names = sorted(set(names) - kept.keys())
    return kept | dict(zip(new_names, chain(unused, cycle(_OKABE_ITO)), strict=False))
