"""Scanners' own formats, through OpenSlide."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import openslide
from numpy.typing import NDArray

from napari_stainseg.core.files import reading
from napari_stainseg.core.region import Region
from napari_stainseg.slides.planes import Plane
from napari_stainseg.slides.slide import Slide, plausible_mpp


def is_vendor_slide(path: Path) -> bool:
    """Tell by content. Ordinary tiled TIFFs are left to tifffile, which decodes them faster."""
    return openslide.OpenSlide.detect_format(path) not in (None, "generic-tiff")


def open_vendor_slide(path: Path) -> Slide:
    """Open a file that `is_vendor_slide`."""
    file = _SlideFile(path)
    properties = file.handle.properties
    return Slide(
        [_VendorPlane(file, level) for level in range(file.handle.level_count)],
        mpp=plausible_mpp(float(properties.get(openslide.PROPERTY_NAME_MPP_X, 0))),
        scan_origin=(
            int(properties.get(openslide.PROPERTY_NAME_BOUNDS_Y, 0)),
            int(properties.get(openslide.PROPERTY_NAME_BOUNDS_X, 0)),
        ),
    )


class _SlideFile:
    """An OpenSlide handle that a copy or another process reopens for itself."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def handle(self) -> openslide.OpenSlide:
        return openslide.OpenSlide(self.path)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)


class _VendorPlane(Plane):
    dtype = np.dtype(np.uint8)

    def __init__(self, file: _SlideFile, level: int) -> None:
        self.file, self.level = file, level
        self.shape = (*file.handle.level_dimensions[level][::-1], 4)

    def read(self, region: Region) -> NDArray[Any]:
        with reading(self.file.path, "a slide"):
            try:
                downsample = self.file.handle.level_downsamples[self.level]
                corner = round(region.left * downsample), round(region.top * downsample)
                rgba = self.file.handle.read_region(corner, self.level, region.shape[::-1])
            except openslide.OpenSlideError:
                # A handle that has failed once fails forever, even on sound tiles.
                vars(self.file).pop("handle", None)
                raise
        return np.asarray(rgba)
