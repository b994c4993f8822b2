"""Moving between a slide's pixels and a model's, on a grid fixed to the slide's origin.

The ratio between the two is a simple fraction, so every box is resampled with exactly the
weights that the whole slide would be, and a view cannot shift a nucleus.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.region import Region

_ZOOM_TOLERANCE = 0.05


def model_zoom(slide_mpp: float, model_mpp: float) -> Fraction:
    """Return model pixels per slide pixel: the simplest fraction within 5% of the true ratio."""
    exact, denominator = slide_mpp / model_mpp, 1
    while abs(round(exact * denominator) / denominator / exact - 1) > _ZOOM_TOLERANCE:
        denominator *= 2
    return Fraction(round(exact * denominator), denominator)


def resample(
    read: Callable[[Region], NDArray[np.uint8]], bounds: Region, zoom: Fraction, wanted: Region
) -> NDArray[np.uint8]:
    """Return a box of the grid `zoom` times finer than the source that `read` gives.

    The source exists only in `bounds`; its edge pixels repeat beyond.
    """
    needed = wanted if zoom == 1 else wanted.scaled(1 / zoom).grown(1).snapped(zoom.denominator)
    present = needed & bounds
    pixels: Any = read(present)
    if present != needed:
        top, bottom = present.top - needed.top, needed.bottom - present.bottom
        left, right = present.left - needed.left, needed.right - present.right
        pixels = cv2.copyMakeBorder(pixels, top, bottom, left, right, cv2.BORDER_REPLICATE)
    if zoom != 1:
        resized = needed.scaled(zoom)
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR_EXACT
        pixels = cv2.resize(pixels, resized.shape[::-1], interpolation=method)
        pixels = pixels[wanted.within(resized)]
    return np.ascontiguousarray(pixels)


def nearest(values: NDArray[Any], held: Region, zoom: Fraction, wanted: Region) -> NDArray[Any]:
    """Like `resample` for ids, which cannot be averaged; `values` holds the box `held`."""
    if zoom == 1:
        return np.ascontiguousarray(values[wanted.within(held)])
    for axis, (side, start) in enumerate(zip(wanted.slices, (held.top, held.left), strict=True)):
        centers = (2 * np.arange(side.start, side.stop) + 1) * zoom.denominator
        values = values.take(centers // (2 * zoom.numerator) - start, axis=axis, mode="clip")
    return values
