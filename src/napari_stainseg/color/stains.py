"""Stain vectors: the directions in optical density along which each dye darkens."""

import numpy as np
from numpy.typing import NDArray

RUIFROK_STAINS = np.array([[0.65, 0.704, 0.285], [0.072, 0.990, 0.105]])
"""Typical hematoxylin and eosin, one row each (Ruifrok and Johnston, 2001)."""


def with_residual(stains: NDArray[np.float64]) -> NDArray[np.float64]:
    """Complete (2, 3) stain vectors to a (3, 3) basis of unit rows, the third normal to both."""
    basis = np.vstack([stains, np.cross(*stains)])
    unit: NDArray[np.float64] = basis / np.linalg.norm(basis, axis=1, keepdims=True)
    return unit
