"""Scores of color, of structure and of segmentation. A score that is undefined is NaN."""

from napari_stainseg.metrics.color import amce, delta_e, nmh, nmi
from napari_stainseg.metrics.overlap import aji, dice, pq
from napari_stainseg.metrics.phase_congruency import fsim
from napari_stainseg.metrics.spread import Variation, variation
from napari_stainseg.metrics.structure import contrast_difference, ssim

__all__ = [
    "Variation",
    "aji",
    "amce",
    "contrast_difference",
    "delta_e",
    "dice",
    "fsim",
    "nmh",
    "nmi",
    "pq",
    "ssim",
    "variation",
]
