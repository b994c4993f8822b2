"""What the library makes of a slide's colors, as lazy pyramids: its tissue, and each stain."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from napari_stainseg.color.tissue import tissue_mask
from napari_stainseg.io.planes import MappedPlane
from napari_stainseg.io.slide import Slide
from napari_stainseg.normalization.sampling import sample_colors
from napari_stainseg.normalization.stains import STAIN_NAMES, Stains
from napari_stainseg.pixels import Rgb
from napari_stainseg.progress import Progress, silent

_STROKE_HALO = 128


def tissue_view(slide: Slide, progress: Progress = silent) -> Slide:
    """Return the tissue mask as a grey slide of 0 and 1."""
    white = sample_colors(slide, count_distinct=False, progress=progress).white
    mark = partial(tissue_mask, white=white)
    return _mapped(slide, lambda pixels: mark(pixels).view(np.uint8), (), _STROKE_HALO)


def stain_views(slide: Slide, stains: Stains) -> dict[str, Slide]:
    """Return the slide as each stain alone would show it."""
    return {name: _mapped(slide, stains.only(name).recolor, (3,), 0) for name in STAIN_NAMES}


def describe_stains(stains: Stains) -> list[list[str]]:
    """Return a row of text for each stain: its name, red, green and blue density, and strength."""
    return [
        [name.capitalize(), *(f"{value:.3f}" for value in vector), f"{strength:.2f}"]
        for name, vector, strength in zip(
            STAIN_NAMES, stains.vectors, stains.strengths, strict=True
        )
    ]


def _mapped(
    slide: Slide, function: Callable[[Rgb], Any], channels: tuple[int, ...], halo: int
) -> Slide:
    slide.check_rgb()
    planes = [MappedPlane(plane, function, channels, halo) for plane in slide.planes]
    return Slide(planes, mpp=slide.mpp, is_rgb=bool(channels))
