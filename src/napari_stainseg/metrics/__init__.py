"""Scores of color and of segmentation. A score that is undefined is NaN."""

from napari_stainseg.metrics.color import amce, nmh, nmi
from napari_stainseg.metrics.overlap import aji, dice, pq

__all__ = ["aji", "amce", "dice", "nmh", "nmi", "pq"]
