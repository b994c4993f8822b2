"""Small pictures of references. They are for the screen only, and are never saved."""

import cv2
import numpy as np

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import rgb_to_lab
from napari_stainseg.io.slide import Slide
from napari_stainseg.pixels import Rgb
from napari_stainseg.region import Region

THUMBNAIL_SIDE = 144
_MAX_PIXELS_READ = 6000**2


def slide_thumbnail(slide: Slide, region: Region | None = None) -> Rgb | None:
    """Return the middle square of a region, reduced; None where that means reading too much."""
    box = slide.clip(region)
    side = min(box.shape)
    top, left = box.top + (box.shape[0] - side) // 2, box.left + (box.shape[1] - side) // 2
    square = Region(top, left, top + side, left + side)
    level = min(slide.level_for(side / THUMBNAIL_SIDE), slide.stored_levels - 1)
    if slide.on_level(square, level).area > _MAX_PIXELS_READ:
        return None
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    return np.asarray(cv2.resize(slide.read(square, level), size, interpolation=cv2.INTER_AREA))


def palette_thumbnail(sample: ColorSample) -> Rgb:
    """Lay out a sample's colors, dark to light downward and blue to red across."""
    cells = 12
    colors = sample.thinned(cells * cells).reshape(cells, cells, 3)
    across = np.argsort(rgb_to_lab(colors)[..., 2], axis=1)
    palette = np.take_along_axis(colors, across[..., None], axis=1)
    return palette.repeat(THUMBNAIL_SIDE // cells, 0).repeat(THUMBNAIL_SIDE // cells, 1)
