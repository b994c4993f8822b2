"""Reinhard's color transfer (2001), in CIELAB as Pontalba ran it."""

import cv2
import numpy as np

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import Floats, rgb_to_lab
from napari_stainseg.color.stages import Stage, Table
from napari_stainseg.normalization.normalizer import MAX_GAIN, Normalizer
from napari_stainseg.normalization.reference import Reference


class Reinhard(Normalizer):
    """Match the mean and the deviation of L*, a* and b*.

    Several references are pooled by averaging their means and their deviations.
    """

    def stages(self, source: ColorSample, reference: Reference) -> tuple[Stage, ...]:
        """Return the transfer as a 3-D table."""
        mean, deviation = source.derived(_moments)
        wanted_mean, wanted_deviation = reference.mean_of(_moments)
        gain = np.minimum(wanted_deviation / deviation, MAX_GAIN)
        affine = np.column_stack([np.diag(gain), wanted_mean - gain * mean])
        return (Table.in_lab(lambda lab: cv2.transform(lab[None], affine)[0]),)


def _moments(sample: ColorSample) -> Floats:
    """Return the (2, 3) means and deviations of L*, a* and b*."""
    mean, deviation = cv2.meanStdDev(rgb_to_lab(sample.colors)[None])
    return np.array([mean.ravel(), np.maximum(deviation.ravel(), 1e-3)])
