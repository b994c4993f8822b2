"""Telling which stains an image shows, from its color sample."""

from enum import Enum

import numpy as np

from napari_stainseg.color.sample import ColorSample, thin
from napari_stainseg.color.spaces import darkness_table, densities_of

_PROBES = 2048
_UNLIT, _NEARLY_BLACK, _DIM = 20, 28, 80


class Staining(Enum):
    """What an image shows. The values complete "It shows ..."."""

    NOTHING = "too little stained tissue"
    BOTH = "hematoxylin and eosin"
    HEMATOXYLIN = "only hematoxylin"
    EOSIN = "only eosin"
    DAB = "a brown stain such as DAB, and no eosin"
    FLUORESCENCE = "a dark background, like a fluorescence image"


ONE_STAIN = (Staining.HEMATOXYLIN, Staining.EOSIN)
"""In the order of stain vectors."""


def staining(sample: ColorSample) -> Staining:
    """Classify a sample."""
    return sample.derived(_classify)


def has_dark_background(sample: ColorSample) -> bool:
    """Tell fluorescence, even one whose signal is too faint to show in 8 bits."""
    is_black = np.median(sample.everything.max(axis=1)) < _NEARLY_BLACK
    found = staining(sample)
    return found is Staining.FLUORESCENCE or (found is Staining.NOTHING and bool(is_black))


def _classify(sample: ColorSample) -> Staining:
    if _lacks_a_color(sample):
        return Staining.FLUORESCENCE
    if not sample.has_tissue:
        return Staining.FLUORESCENCE if _is_dark_field(sample, _DIM) else Staining.NOTHING
    red, green, blue = densities_of(sample.thinned(_PROBES), darkness_table(sample.white))
    pink = np.count_nonzero((green > 1.5 * red + 0.03) & (green > 1.15 * blue)) / _PROBES
    # Overstained tissue is dark too, but not quite black.
    if _is_dark_field(sample, _DIM if pink < 0.5 else _NEARLY_BLACK):
        return Staining.FLUORESCENCE
    brown = np.count_nonzero((blue > np.maximum(1.02 * green, 0.4)) & (green > red)) / _PROBES
    if brown > 0.005 and pink < min(0.1, brown):
        return Staining.DAB

    # Red over green absorption, as an angle, is 5 to 15 degrees for eosin and about 40 for
    # hematoxylin. Only the darker half is used: the hue of a faint pixel is mostly noise.
    darker = slice(0, _PROBES // 2)
    angles = np.sort(np.degrees(np.arctan2(red[darker], green[darker])))
    low, middle, high = angles[[len(angles) // 100, len(angles) // 2, -len(angles) // 100]]
    no_eosin = low > (31 if high - low < 15 else 36)
    no_hematoxylin = high < 28 and np.sort(red)[-_PROBES // 100] < 0.3
    if high - low < 10 or no_eosin or no_hematoxylin:
        return Staining.HEMATOXYLIN if middle > 27 else Staining.EOSIN
    return Staining.BOTH


def _lacks_a_color(sample: ColorSample) -> bool:
    """Tell a picture in which red, green or blue is black throughout, as no stain makes it."""
    if not len(sample.everything):
        return False
    channels = thin(sample.everything, _PROBES).T.copy()
    return bool(channels.max(axis=1).min() < _UNLIT < np.ptp(channels, axis=1).max())


def _is_dark_field(sample: ColorSample, level: int) -> bool:
    channels = thin(sample.everything, _PROBES).T.copy()
    brightest = channels.max(axis=0)
    if level < _DIM:  # pure black around pink tissue is padding
        brightest = np.where(brightest, brightest, 255)
    dark, pale = (brightest < level).mean(), (channels.min(axis=0) > 150).mean()
    return bool(dark > 0.3 and pale < 0.25 * (1 - dark) and np.ptp(brightest) > 20)
