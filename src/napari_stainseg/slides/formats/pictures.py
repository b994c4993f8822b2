"""Ordinary pictures (PNG, JPEG and the like), which are held in memory whole."""

import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.PngImagePlugin import PngInfo

from napari_stainseg.core.errors import OptionError, TooLargeError
from napari_stainseg.core.files import PathLike, atomic_write
from napari_stainseg.core.pixels import Rgb
from napari_stainseg.slides.planes import ArrayPlane
from napari_stainseg.slides.provenance import RECORD_KEY, parse_record
from napari_stainseg.slides.slide import Slide, plausible_mpp

MICRONS_PER_INCH = 25400
PICTURE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")


@contextmanager
def decoded_picture(path: Path) -> Iterator[Image.Image]:
    """Open with Pillow, whose limit on pixels is checked before any are decoded."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            picture = Image.open(path)
    except Image.DecompressionBombError as error:
        raise TooLargeError(
            f"{path} has too many pixels for a plain picture. Save it as a tiled TIFF."
        ) from error
    with picture:
        yield picture


def open_picture(path: Path) -> Slide:
    """Read a picture, turned upright as its EXIF tag says."""
    with decoded_picture(path) as picture:
        ImageOps.exif_transpose(picture, in_place=True)
        dots_per_inch = float(picture.info.get("dpi", (0, 0))[0])
        is_rgb = Image.getmodebase(picture.mode) != "L"
        mode = "RGBA" if picture.has_transparency_data else "RGB"
        pixels = np.asarray(picture.convert(mode) if is_rgb and picture.mode != mode else picture)
        record = parse_record(picture.info.get(RECORD_KEY))
    mpp = plausible_mpp(MICRONS_PER_INCH / dots_per_inch) if dots_per_inch else None
    return Slide([ArrayPlane(pixels)], mpp=mpp, is_rgb=is_rgb, record=record)


def write_picture(
    path: PathLike,
    rgb: Rgb,
    *,
    mpp: float | None = None,
    record: dict[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Write (H, W, 3) pixels as PNG, TIFF or JPEG, by suffix, keeping their size.

    PNG and TIFF also keep the `record`.
    """
    if Path(path).suffix.lower() not in PICTURE_SUFFIXES:
        raise OptionError(f"{path}: end a picture's name with {', '.join(PICTURE_SUFFIXES)}.")
    suffix = Path(path).suffix.lower()
    with atomic_write(path, overwrite=overwrite) as temporary:
        if suffix in (".tif", ".tiff"):
            from napari_stainseg.slides.formats.tiff import write_tiff

            write_tiff(temporary, rgb, mpp=mpp, description=json.dumps(record) if record else None)
        elif suffix == ".png":
            write_png(temporary, rgb, mpp, record)
        else:
            # JPEG counts dots per inch in 16 bits, too few for a 40x scan.
            Image.fromarray(rgb).save(temporary, quality=95, subsampling=0)


def write_png(path: Path, pixels: Any, mpp: float | None, record: dict[str, Any] | None) -> None:
    """Write RGB or 16-bit grey, with the record in a text chunk."""
    text = PngInfo()
    if record:
        text.add_text(RECORD_KEY, json.dumps(record))
    dpi = None if mpp is None else (MICRONS_PER_INCH / mpp,) * 2
    Image.fromarray(pixels).save(
        path, pnginfo=text, dpi=dpi, compress_level=1 if pixels.ndim == 3 else 3
    )
