import numpy as np

import napari_stainseg as ss
from napari_stainseg.normalization.registry import make_normalizers

CLASSICAL = list(make_normalizers())
"""The methods that need no training."""

HUGE_SHAPE = (80_000, 100_000)
HUGE_TILE = 512
ISLAND = ss.Region(60_480, 70_720, 62_528, 72_768)


def grey_levels_apart(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(float) - second).mean()


def glass(shape, color=243, seed=0):
    noise = np.random.default_rng(seed).normal(0, 1.2, (*shape[:2], 3))
    return np.clip(np.add(color, noise) + 0.5, 0, 255).astype(np.uint8)


def stained(concentrations, stains, noise=0):
    """Render (..., n) concentrations of (n, 3) stains by the Beer-Lambert law."""
    stains = np.divide(stains, np.linalg.norm(stains, axis=1, keepdims=True))
    clean = 243 * np.exp(-concentrations @ stains) - 1
    return np.rint(np.random.default_rng(0).normal(clean, noise)).clip(0, 255).astype(np.uint8)


def same_nuclei(first, second):
    """Whether two masks are equal but for their numbering."""
    pairs = np.unique(first.astype(np.int64) << 32 | second)
    one_to_one = len(set(pairs >> 32)) == len(set(pairs & 0xFFFFFFFF)) == len(pairs)
    return one_to_one and np.array_equal(first > 0, second > 0)


def disc(shape, center, radius):
    rows, columns = np.indices(shape[:2])
    return np.hypot(rows - center[0], columns - center[1]) < radius


def dab_image(labels):
    """Render nuclei with hematoxylin, and every third with DAB too; also mark those, by id."""
    is_positive = np.arange(labels.max() + 1) % 3 == 1
    amounts = np.dstack([np.where(labels > 0, 0.7, 0.2), 0.9 * is_positive[labels]])
    return stained(amounts, [[0.65, 0.704, 0.285], [0.27, 0.57, 0.78]], noise=2), is_positive
