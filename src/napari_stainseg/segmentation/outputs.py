"""The planes that networks predict, by name. Between network and decoder they are bytes."""

import numpy as np
from numpy.typing import NDArray

Map = NDArray[np.uint8]
"""One (H, W) plane, with 0 to 1 stored as 0 to 255."""

MAPS = ("nucleus", "boundary", "distance")
"""What every network predicts. `distance` is high in a nucleus's middle: for a network that
predicts none, it repeats `nucleus`."""

OFFSETS = ("down", "right")
"""The way from a pixel to the center of its nucleus."""

OFFSET_ZERO, OFFSET_LEVELS_PER_MICRON = 127.5, 8
"""How an offset is stored. Zero lies midway, so that a mirror only inverts the bytes."""

BOUNDARY_MICRONS = 0.5
"""How far the boundary class reaches to each side of an outline."""


def class_output(name: str) -> str:
    """Return the name of the plane that holds a class's probability."""
    return f"class {name}"
