"""Seeded stain augmentation, for arrays and for torch data pipelines."""

from napari_stainseg.training.stain_augmentation import (
    BarycenterInterpolation,
    HedPerturbation,
    HsvJitter,
)

__all__ = ["BarycenterInterpolation", "HedPerturbation", "HsvJitter"]
