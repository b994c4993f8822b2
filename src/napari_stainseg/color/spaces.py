"""Conversions from and to RGB in 0..255. Colors lie along the last axis."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]

LEVELS = np.arange(256.0)


def _convert(colors: NDArray[Any], code: int) -> Floats:
    if colors.size == 0:
        return colors.astype(np.float32)
    row = np.ascontiguousarray(colors, np.float32).reshape(1, -1, 3)
    return np.asarray(cv2.cvtColor(row, code), np.float32).reshape(colors.shape)


def rgb_to_lab(rgb: NDArray[Any]) -> Floats:
    """Convert sRGB to CIELAB (D65): L* in 0..100, a* green to red, b* blue to yellow."""
    return _convert(rgb * np.float32(1 / 255), cv2.COLOR_RGB2Lab)


def lab_to_rgb(lab: Floats) -> Floats:
    """Convert CIELAB to sRGB floats, clipped to the gamut."""
    return _convert(lab, cv2.COLOR_Lab2RGB) * np.float32(255)


def hue(rgb: NDArray[Any]) -> Floats:
    """Return HSV hue in degrees, 0 to 360; grey has hue 0."""
    return _convert(rgb, cv2.COLOR_RGB2HSV)[..., 0]


def to_density(rgb: NDArray[Any], white: NDArray[Any]) -> Floats:
    """Return optical density, -ln((value + 1) / (white + 1)), which is finite at black."""
    return np.log1p(white, dtype=np.float32) - np.log1p(rgb, dtype=np.float32)


def from_density(density: Floats, white: NDArray[Any]) -> Floats:
    """Invert `to_density`, without clipping."""
    return (white + 1.0) * np.exp(-density) - 1
