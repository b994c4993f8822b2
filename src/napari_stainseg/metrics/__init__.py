"""Scores of color, of structure and of segmentation. A score that is undefined is NaN."""

from napari_stainseg.metrics.color import amce, delta_e, nmh, nmi
from napari_stainseg.metrics.overlap import (
    NucleiScores,
    aji,
    detection_f1,
    dice,
    extra_fraction,
    jaccard,
    mean_scores,
    nuclei_scores,
    pq,
    precision,
    recall,
)
from napari_stainseg.metrics.phase_congruency import fsim
from napari_stainseg.metrics.spread import Variation, variation
from napari_stainseg.metrics.structure import contrast_difference, ssim

__all__ = [
    "NucleiScores",
    "Variation",
    "aji",
    "amce",
    "contrast_difference",
    "delta_e",
    "detection_f1",
    "dice",
    "extra_fraction",
    "fsim",
    "jaccard",
    "mean_scores",
    "nmh",
    "nmi",
    "nuclei_scores",
    "pq",
    "precision",
    "recall",
    "ssim",
    "variation",
]
