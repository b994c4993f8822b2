"""Colors for classes."""

from collections.abc import Iterable
from itertools import cycle

_OKABE_ITO = (
    *((230, 159, 0), (86, 180, 233), (0, 158, 115), (240, 228, 66)),
    *((0, 114, 178), (213, 94, 0), (204, 121, 167), (255, 255, 255)),
)


def class_colors(names: Iterable[str]) -> dict[str, tuple[int, int, int]]:
    """Give classes, in order of name, RGB colors that color-blind people tell apart."""
    return dict(zip(sorted(set(names)), cycle(_OKABE_ITO), strict=False))
