"""TIFF and OME-TIFF, read lazily by decoding only the tiles or strips that a box touches."""

import math
from collections.abc import Callable
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC

from napari_stainseg.core.errors import ImageError
from napari_stainseg.core.files import reading
from napari_stainseg.core.pixels import check_size
from napari_stainseg.core.region import Region
from napari_stainseg.slides.planes import ArrayPlane, Plane
from napari_stainseg.slides.provenance import parse_record
from napari_stainseg.slides.slide import Slide, plausible_mpp

_MICRONS = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "micron": 1.0, "\\u00B5m": 1.0, "mm": 1e3}
_YCBCR_CODECS = (COMPRESSION.JPEG, COMPRESSION.JPEG2000, COMPRESSION.APERIO_JP2000_RGB)
"""Their decoders give RGB."""
_LAZY_ABOVE_PIXELS = 4096**2


def open_tiff(path: Path, *, only_ours: bool = False) -> Slide | None:
    """Open a TIFF's first image; None for what Pillow handles: a palette, CMYK, a rotation."""
    with tifffile.TiffFile(path) as tiff:
        image = _ome_image(tiff)
        record = parse_record(image.get("Description", tiff.pages.first.description))
        if only_ours and not record:
            return None
        series = tiff.series[0]
        page = series.keyframe
        decoded_to_rgb = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _YCBCR_CODECS
        is_rgb = page.photometric == PHOTOMETRIC.RGB or decoded_to_rgb
        if not is_rgb and page.photometric != PHOTOMETRIC.MINISBLACK:
            return None
        is_large = page.imagelength * page.imagewidth > _LAZY_ABOVE_PIXELS
        if is_rgb and not (page.is_tiled or is_large) and page.tags.valueof("Orientation", 1) != 1:
            return None
        channels = image.get("Pixels", {}).get("Channel")
        if isinstance(channels, list) and page.dtype == np.uint8 and len(series) == 3:
            is_rgb = [str(each.get("Name")).lower()[:1] for each in channels] == ["r", "g", "b"]
        planes: list[Plane]
        if page.is_tiled or is_large:
            planes = [_level(path, index, level) for index, level in enumerate(series.levels)]
        else:
            check_size((series.size // page.samplesperpixel, 1))
            planes = [ArrayPlane(_channels_last(series.asarray(), series.axes))]
        if is_rgb and planes[0].shape[2] > 4:
            raise ImageError(f"{path} is a stack of images. Save the one you want by itself.")
        mpp = plausible_mpp(_recorded_mpp(tiff, image.get("Pixels", {})))
        return Slide(planes, mpp=mpp, is_rgb=is_rgb, record=record)


def _level(path: Path, index: int, level: tifffile.TiffPageSeries) -> Plane:
    pages = [_TiffPlane(path, index, page, level.keyframe) for page in level.pages]
    return pages[0] if len(pages) == 1 else _ChannelPages(pages)


class _ChannelPages(Plane):
    """A level whose channels, or whose slices, are each a page."""

    def __init__(self, pages: list["_TiffPlane"]) -> None:
        self._pages, self.dtype = pages, pages[0].dtype
        self.shape = (*pages[0].shape[:2], len(pages) * math.prod(pages[0].shape[2:]))

    def read(self, region: Region) -> NDArray[Any]:
        return np.dstack([page.read(region) for page in self._pages])


def _ome_image(tiff: tifffile.TiffFile) -> dict[str, Any]:
    images = (
        tifffile.xml2dict(tiff.ome_metadata, sep="")["OME"]["Image"] if tiff.ome_metadata else {}
    )
    return images[0] if isinstance(images, list) else images


def _channels_last(array: NDArray[Any], axes: str) -> NDArray[Any]:
    """Fold every axis but Y and X into one last axis, which a grey image lacks."""
    array = np.moveaxis(array, (axes.index("Y"), axes.index("X")), (0, 1))
    return array.reshape(*array.shape[:2], -1) if array.ndim > 2 else array


def _recorded_mpp(tiff: tifffile.TiffFile, ome_pixels: dict[str, Any]) -> float | None:
    if "PhysicalSizeX" in ome_pixels:
        unit = ome_pixels.get("PhysicalSizeXUnit", "µm")
        return float(ome_pixels["PhysicalSizeX"]) * _MICRONS.get(unit, 0)
    page = tiff.pages.first
    pixels_per_unit, units = page.tags.valueof("XResolution", (0, 1))
    if not pixels_per_unit:
        return None
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    tag_microns = {2: 25400, 3: 1e4, 4: 1e3, 5: 1}.get(page.resolutionunit, 0)
    return float(_MICRONS.get(imagej_unit, tag_microns) * units / pixels_per_unit)


class _TiffPlane(Plane):
    def __init__(self, path: Path, level: int, stored: Any, page: tifffile.TiffPage) -> None:
        self.path, self.level, self.dtype = path, level, np.dtype(page.dtype)
        self._separate, _, height, width, together = page.shaped
        channels = self._separate * together
        self.shape = (height, width, channels) if channels > 1 else (height, width)
        tile = page.tilelength, page.tilewidth
        self._segment = tile if page.is_tiled else (page.rowsperstrip, width)
        if not all(isinstance(side, int) and side > 0 for side in (*self._segment, *self.shape)):
            raise ValueError("the sizes are impossible")
        self._offsets, self._sizes = np.array(stored.dataoffsets), np.array(stored.databytecounts)
        if (self._offsets + self._sizes).max() > path.stat().st_size:
            raise EOFError("the file ends before its pixels do")
        if len(self._sizes) < -(-height // self._segment[0]) * -(-width // self._segment[1]):
            raise EOFError("the file lists too few tiles for its size")
        # Tiles that were never written are unscanned glass.
        white = 256**self.dtype.itemsize - 1 if self.dtype.kind == "u" else 1
        self._blank = 0 if page.photometric == PHOTOMETRIC.MINISBLACK else white

    @cached_property
    def _decode(self) -> Callable[[bytes, int], Any]:
        with tifffile.TiffFile(self.path) as tiff:
            page = tiff.series[0].levels[self.level].keyframe
            decode, tables = page.decode, page.jpegtables
        return lambda data, index: decode(data, index, jpegtables=tables)[0][0]  # type: ignore[index]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_decode"}

    def read(self, region: Region) -> NDArray[Any]:
        height, width = self._segment
        rows, columns = -(-self.shape[0] // height), -(-self.shape[1] // width)
        result = np.full(region.shape + self.shape[2:], self._blank, self.dtype)
        channels = result.reshape(*region.shape, self._separate, -1)
        with reading(self.path, "a TIFF image"), self.path.open("rb") as file:
            for channel, row, column in product(
                range(self._separate),
                range(region.top // height, -(-region.bottom // height)),
                range(region.left // width, -(-region.right // width)),
            ):
                index = (channel * rows + row) * columns + column
                if self._sizes[index]:
                    file.seek(self._offsets[index])
                    pixels = self._decode(file.read(self._sizes[index]), index)
                    box = Region(
                        row * height, column * width, (row + 1) * height, (column + 1) * width
                    )
                    shared = box & region
                    channels[(*shared.within(region), channel)] = pixels[shared.within(box)]
        return result


def write_tiff(
    path: Path, pixels: NDArray[Any], *, mpp: float | None, description: str | None = None
) -> None:
    """Write (H, W) values or (H, W, 3) RGB losslessly, with the pixel size if it is known."""
    tifffile.imwrite(
        path,
        pixels,
        photometric="rgb" if pixels.ndim == 3 else "minisblack",
        compression="zlib",
        compressionargs={"level": 1},
        resolution=None if mpp is None else (1e4 / mpp, 1e4 / mpp),
        resolutionunit=None if mpp is None else "centimeter",
        description=description,
        metadata=None,
    )
