"""The eleven images on which texture is measured."""

import warnings
from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

FILTERS = (
    *("original", "wavelet-LL", "wavelet-LH", "wavelet-HL", "wavelet-HH"),
    *("square", "squareroot", "logarithm", "exponential", "gradient", "lbp-2D"),
)
HALO = 8
"""No filter looks further than this many pixels."""


def filtered(image: NDArray[Any], brightest: float) -> Iterator[NDArray[np.float64]]:
    """Yield an (H, W) image under each of the `FILTERS`; `brightest` is the whole image's peak."""
    import pywt
    from skimage.feature import local_binary_pattern

    values, (height, width) = image.astype(np.float64), image.shape
    yield values
    even = np.pad(values, ((0, height % 2), (0, width % 2)), "wrap")
    bands = pywt.swtn(even, "coif1", level=1, axes=(1, 0))[0]
    yield from (bands[name][:height, :width] for name in ("aa", "ad", "da", "dd"))
    # The order of operations is pyradiomics', since a last bit can move a pixel to another bin.
    sign, size, top = np.sign(values), np.abs(values), float(brightest) or 1.0
    yield (1 / np.sqrt(top) * values) ** 2
    yield sign * np.sqrt(size * top)
    yield sign * np.log(size + 1) * (top / np.log(top + 1))
    yield np.exp(np.log(top) / top * values)
    slopes = (
        cv2.Sobel(values, -1, *order, ksize=1, scale=0.5, borderType=cv2.BORDER_REPLICATE)
        for order in ((1, 0), (0, 1))
    )
    yield np.sqrt(sum(each**2 for each in slopes)).astype(np.float32).astype(np.float64)
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of float images
        patterns = local_binary_pattern(image, 8, 1, "uniform")
    yield patterns
