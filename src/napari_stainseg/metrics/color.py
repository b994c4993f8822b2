"""Pontalba's color scores, and the color difference between two pictures of one place.

They are taken on tissue. `mask` replaces an image's own tissue mask: to compare normalizers,
pass the original's for all of them. `literal` gives a paper's form, on all pixels.
NMH, NMI and AMCE also take a `Reference` in place of an image.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from napari_stainseg.color.spaces import hue, rgb_to_lab
from napari_stainseg.core.pixels import Rgb, as_rgb
from napari_stainseg.metrics.selection import aligned, mean, scored_pixels

HUE_CUT = 120
"""Hue is an angle. Cutting it at green, far from both stains, keeps eosin's reds together."""


def nmh(image: Any, *, mask: ArrayLike | None = None, literal: bool = False) -> float:
    """Return the normalized median hue: median over 95th percentile, hues running 120 to 480.

    It has no best value. Normalized images should agree with their reference's.
    The `literal` hues run 0 to 360, and collapse when the median crosses red.

    Parameters
    ----------
    image : (H, W, 3) array or Reference
        The colors to score.
    mask : (H, W) array of bool, optional
        The pixels to score; by default the first image's tissue.
    literal
        Whether to score all pixels, as the papers do.

    Returns
    -------
    float
        From 0 to 1; NaN if no pixel is scored.

    Raises
    ------
    ImageError
        If an image is not RGB, or the shapes do not match.

    References
    ----------
    .. [1] J. T. Pontalba et al., "Assessing the impact of color normalization in convolutional
           neural network-based nuclei segmentation frameworks", 2019.
    """
    return colors_nmh(_colors(image, mask, literal), 0 if literal else HUE_CUT)


def nmi(image: Any, *, mask: ArrayLike | None = None, literal: bool = False) -> float:
    """Return the normalized median intensity: median over 95th percentile of mean RGB.

    Parameters
    ----------
    image : (H, W, 3) array or Reference
        The colors to score.
    mask : (H, W) array of bool, optional
        The pixels to score; by default the first image's tissue.
    literal
        Whether to score all pixels, as the papers do.

    Returns
    -------
    float
        From 0 to 1; NaN if no pixel is scored.

    Raises
    ------
    ImageError
        If an image is not RGB, or the shapes do not match.
    """
    return _median_over_p95(_colors(image, mask, literal) @ np.ones(3, np.float32))


def amce(
    image: Any, reference: Any, *, mask: ArrayLike | None = None, literal: bool = False
) -> tuple[float, float]:
    """Return the absolute mean color error (alpha, beta), in CIELAB a* and b*; 0 is best.

    Parameters
    ----------
    image, reference : (H, W, 3) array or Reference
        The colors to score, and those that they should match.
    mask : (H, W) array of bool, optional
        The pixels to score; by default the first image's tissue.
    literal
        Whether to score all pixels, as the papers do.

    Returns
    -------
    alpha, beta : float
        The errors from green to red and from blue to yellow; NaN if no pixel is scored.

    Raises
    ------
    ImageError
        If an image is not RGB, or the shapes do not match.

    References
    ----------
    .. [1] J. T. Pontalba et al., "Assessing the impact of color normalization in convolutional
           neural network-based nuclei segmentation frameworks", 2019.
    """
    return colors_amce(_colors(image, mask, literal), _colors(reference, None, literal))


def delta_e(
    truth: ArrayLike, image: Any, *, mask: ArrayLike | None = None, literal: bool = False
) -> float:
    """Return the mean CIE76 distance between two pictures of one place; 0 is best.

    Parameters
    ----------
    truth, image : (H, W, 3) array
        Two RGB pictures of the same pixels.
    mask : (H, W) array of bool, optional
        The pixels to score; by default the first image's tissue.
    literal
        Whether to score all pixels, as the papers do.

    Returns
    -------
    float
        In CIELAB units; NaN if no pixel is scored.

    Raises
    ------
    ImageError
        If an image is not RGB, or the shapes do not match.
    """
    truth, image, chosen = aligned(truth, image, mask, literal)
    difference = rgb_to_lab(_picked(truth, chosen)) - rgb_to_lab(_picked(image, chosen))
    return mean(np.sqrt(np.einsum("nc,nc->n", difference, difference)))


def colors_nmh(colors: Rgb, cut: float = HUE_CUT) -> float:
    """Return the NMH of (N, 3) tissue colors."""
    hues = hue(colors)
    return _median_over_p95(hues + np.float32(360) * (hues < cut))


def colors_amce(colors: Rgb, reference_colors: Rgb) -> tuple[float, float]:
    """Return the AMCE between two sets of (N, 3) tissue colors.

    The paper averages means over equal windows, which is the mean over all pixels.
    """
    own, wanted = rgb_to_lab(colors), rgb_to_lab(reference_colors)
    alpha, beta = (abs(mean(own[:, axis]) - mean(wanted[:, axis])) for axis in (1, 2))
    return alpha, beta


def _median_over_p95(values: NDArray[Any]) -> float:
    if not len(values):
        return math.nan
    ordered = np.sort(values)  # several times faster than `percentile`
    median, high = (ordered[round(rank * (len(values) - 1))] for rank in (0.5, 0.95))
    return float(median / high) if high else math.nan


def _colors(image: Any, mask: ArrayLike | None, literal: bool) -> Rgb:
    if hasattr(image, "pooled"):
        return image.pooled.everything if literal else image.pooled.colors
    rgb = as_rgb(image)
    return _picked(rgb, scored_pixels(rgb, mask, literal))


def _picked(rgb: Rgb, chosen: NDArray[np.bool_]) -> Rgb:
    return rgb.reshape(-1, 3).compress(chosen.ravel(), axis=0)
