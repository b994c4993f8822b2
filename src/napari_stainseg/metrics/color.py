"""Pontalba's color scores, taken on tissue.

Each accepts an RGB image or a `Reference`. `mask` replaces the image's own tissue mask:
to compare normalizers, pass the original's for all of them.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.spaces import hue, rgb_to_lab
from napari_stainseg.color.tissue import tissue_mask
from napari_stainseg.errors import ImageError
from napari_stainseg.pixels import Rgb, as_rgb, to_numpy

HUE_CUT = 120
"""Hue is an angle. Cutting it at green, far from both stains, keeps eosin's reds together."""


def nmh(image: Any, *, mask: Any = None) -> float:
    """Return the normalized median hue: median over 95th percentile, hues running 120 to 480.

    It has no best value. Normalized images should agree with their reference's.
    """
    return colors_nmh(_tissue_colors(image, mask))


def nmi(image: Any, *, mask: Any = None) -> float:
    """Return the normalized median intensity: median over 95th percentile of mean RGB."""
    return _median_over_p95(_tissue_colors(image, mask).mean(axis=1, dtype=np.float32))


def amce(image: Any, reference: Any, *, mask: Any = None) -> tuple[float, float]:
    """Return the absolute mean color error (alpha, beta), in CIELAB a* and b*; 0 is best."""
    return colors_amce(_tissue_colors(image, mask), _tissue_colors(reference, None))


def colors_nmh(colors: Rgb) -> float:
    """Return the NMH of (N, 3) tissue colors."""
    hues = hue(colors)
    return _median_over_p95(np.where(hues < HUE_CUT, hues + 360, hues))


def colors_amce(colors: Rgb, reference_colors: Rgb) -> tuple[float, float]:
    """Return the AMCE between two sets of (N, 3) tissue colors.

    The paper averages means over equal windows, which is the mean over all pixels.
    """
    if not len(colors) or not len(reference_colors):
        return math.nan, math.nan
    own, wanted = (
        rgb_to_lab(side).mean(0, dtype=np.float64) for side in (colors, reference_colors)
    )
    _, alpha, beta = np.abs(own - wanted).tolist()
    return alpha, beta


def _median_over_p95(values: NDArray[Any]) -> float:
    if not len(values):
        return math.nan
    median, high = np.percentile(values, [50, 95])
    return float(median / high) if high else math.nan


def _tissue_colors(image: Any, mask: Any) -> Rgb:
    if hasattr(image, "pooled"):
        return image.pooled.colors
    rgb = as_rgb(image)
    chosen = tissue_mask(rgb) if mask is None else to_numpy(mask).astype(bool)
    if chosen.shape != rgb.shape[:2]:
        raise ImageError(f"The mask is {chosen.shape}, but the image is {rgb.shape[:2]}.")
    return rgb.reshape(-1, 3).compress(chosen.ravel(), axis=0)
