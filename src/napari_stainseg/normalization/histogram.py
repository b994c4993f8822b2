"""Histogram specification: Pontalba's HS, and Hoffman's all-pixel quantile method."""

import numpy as np

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import LEVELS, Floats
from napari_stainseg.color.stages import Curves, Stage
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.normalization.reference import Reference

# A sample says little about its outermost values, so the curves run straight beyond these.
_RANKS = np.linspace(0.002, 0.998, 250)


class Histogram(Normalizer):
    """Give each RGB value the reference's value of the same rank.

    Several references are pooled by averaging their quantiles.
    """

    def stages(self, source: ColorSample, reference: Reference) -> tuple[Stage, ...]:
        """Return one monotone curve per channel."""
        pairs = zip(source.derived(_quantiles), reference.mean_of(_quantiles), strict=True)
        curves = [np.interp(LEVELS, own, wanted) for own, wanted in pairs]
        return (Curves(values=np.transpose(curves)),)


def _quantiles(sample: ColorSample) -> Floats:
    """Return (3, ranks + 2) values between black and white. Ties spread evenly over their level."""
    edges = np.arange(257) - 0.5
    channels = []
    for values in sample.colors.T:
        below = np.append(0, np.bincount(values, minlength=256).cumsum()) / len(values)
        channels.append(np.r_[edges[0], np.interp(_RANKS, below, edges), edges[-1]])
    return np.array(channels)
