"""What is learnt once about a slide."""

import hashlib

import numpy as np

from napari_stainseg.core.region import Region
from napari_stainseg.slides.slide import Slide


def slide_key(slide: Slide) -> str:
    """Identify a slide by its overview's pixels, so that moving or renaming it loses nothing."""
    if slide_key not in slide.memo:
        overview = slide.planes[-1].read(Region.covering(slide.planes[-1].shape))
        digest = hashlib.sha256(repr(slide.shape).encode())
        digest.update(np.ascontiguousarray(overview).data)
        slide.memo[slide_key] = digest.hexdigest()[:24]
    return str(slide.memo[slide_key])
