"""Stain vectors: the directions in optical density along which each dye darkens."""

import numpy as np

from napari_stainseg.color.spaces import Floats

RUIFROK_STAINS = np.array([[0.65, 0.704, 0.285], [0.072, 0.990, 0.105]])
"""Typical hematoxylin and eosin, one row each (Ruifrok and Johnston, 2001)."""


def with_residual(stains: Floats) -> Floats:
    """Complete (2, 3) stain vectors to a (3, 3) basis of unit rows, the third normal to both."""
    basis = np.vstack([stains, np.cross(*stains)])
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)
