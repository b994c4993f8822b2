"""Telling stained tissue from glass and ink, by color alone."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from napari_stainseg.color.kernels import flat_read_only
from napari_stainseg.color.spaces import LEVELS, to_density
from napari_stainseg.pixels import Rgb

TYPICAL_WHITE = np.full(3, 242, np.uint8)
"""The glass of a typical scanner, assumed where an image shows none."""

MIN_TISSUE_DENSITY = 0.09
"""About 21 grey levels below the glass: above its noise, below pale eosin."""

_WHITE_PROBES = 8192


def estimate_white(pixels: Rgb) -> Rgb:
    """Estimate the (3,) color of the glass from (H, W, 3) pixels or (N, 3) colors."""
    colors = pixels.reshape(-1, 3)
    red, green, blue = channels = colors[:: len(colors) // _WHITE_PROBES | 1].T.astype(
        np.int16, order="C"
    )
    darkest, lightest = channels.min(0, initial=255), channels.max(0, initial=0)
    # Pure white is often padding, brighter than the real glass.
    bright = (darkest >= 170) & (darkest < 255)
    pinkness = red + blue - 2 * green
    glass = bright & (lightest - darkest <= 12) & (pinkness <= 8)
    if glass.sum() <= len(glass) / 100:
        # A microscope's lamp can tint the glass, which is then told from tissue by being even.
        tinted = bright & (pinkness <= 20)
        if tinted.sum() > len(glass) / 20:
            lamp = np.percentile(channels[:, tinted], 75, axis=1, keepdims=True)
            even = np.abs(channels - lamp).max(0) <= 4
            glass = even if even.sum() > tinted.sum() / 2 else glass
    if glass.sum() <= len(glass) / 500:
        return TYPICAL_WHITE
    # The darker half may be the palest tissue.
    quartile = glass.sum() * 3 // 4
    return np.sort(channels[:, glass], axis=1)[:, quartile].astype(np.uint8)


def tissue_mask(pixels: Rgb, white: Rgb | None = None) -> NDArray[np.bool_]:
    """Mark which of (H, W, 3) pixels or (N, 3) colors are stained tissue.

    Glass, neutral shadows and black, green and strong blue or red ink are left out.
    `white` is the glass's color; by default it is estimated from the pixels.
    """
    white = estimate_white(pixels) if white is None else white
    densities = np.ascontiguousarray(to_density(LEVELS[:, None], white).T)
    return _mark_tissue(flat_read_only(pixels), densities).reshape(pixels.shape[:-1])


@njit(cache=True, nogil=True)
def _mark_tissue(rgb: Rgb, densities: NDArray[np.float32]) -> NDArray[np.bool_]:
    mask = np.empty(rgb.size // 3, np.bool_)
    for index in range(mask.size):
        red = densities[0, rgb[3 * index]]
        green = densities[1, rgb[3 * index + 1]]
        blue = densities[2, rgb[3 * index + 2]]
        most, least = max(red, green, blue), min(red, green, blue)
        stained = (most > MIN_TISSUE_DENSITY) & (most - least > 0.02 + 0.08 * most)
        # Hematoxylin absorbs about as much red as green, and eosin little blue.
        green_ink = (red > 1.5 * green) | (blue > 2.5 * green)
        blue_ink = (red > 1.0) & (red > 1.05 * green) & (blue < 0.6 * red)
        red_ink = (green > 0.8) & (blue > 0.72 * green) & (red < 0.25 * green)
        mask[index] = stained & ~(green_ink | blue_ink | red_ink)
    return mask
