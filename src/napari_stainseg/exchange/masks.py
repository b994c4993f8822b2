"""Masks as PNG and TIFF images."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.errors import FileError, ImageError, TooLargeError
from napari_stainseg.core.pixels import Labels, as_labels, check_size
from napari_stainseg.core.progress import Progress
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.records import record_of, with_record
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.slides.formats.pictures import decoded_picture, write_png
from napari_stainseg.slides.formats.registry import is_tiff
from napari_stainseg.slides.planes import ArrayPlane, Int32Plane, Plane
from napari_stainseg.slides.provenance import (
    LABELS_FORMAT,
    RECORD_KEY,
    parse_record,
    recorded_region,
)


def write_png_mask(path: Path, nuclei: Nuclei) -> None:
    """Write ids as 16-bit grey, with the record in a text chunk."""
    labels = nuclei.read()
    if labels.max() > 65535:
        raise TooLargeError(
            f"PNG holds ids up to 65,535, and this mask has {labels.max():,}. "
            "Save it as TIFF or GeoJSON."
        )
    write_png(path, labels.astype(np.uint16), nuclei.mpp, record_of(nuclei))


def write_tiff_mask(path: Path, nuclei: Nuclei) -> None:
    """Write ids as 32-bit grey, with the record as the description."""
    from napari_stainseg.slides.formats.tiff import write_tiff

    write_tiff(path, nuclei.read(), mpp=nuclei.mpp, description=json.dumps(record_of(nuclei)))


def write_pyramid_mask(path: Path, nuclei: Nuclei, progress: Progress) -> None:
    """Write ids as a pyramidal OME-TIFF, without loading them."""
    from napari_stainseg.slides.formats.ome_tiff import write_ome_tiff

    write_ome_tiff(path, Int32Plane(nuclei.planes[0]), record_of(nuclei), progress)


def open_mask(path: Path) -> tuple[Nuclei, bool]:
    """Return a PNG's or a TIFF's nuclei, and whether their place is known."""
    planes, record = _planes_of(path)
    whole = Region.covering(planes[0].shape)
    if not record:
        return Nuclei(planes, whole), False
    region = recorded_region(record, planes[0].shape)
    nuclei = Nuclei(planes, region or whole, record["mpp"], tuple(record["scan_origin"]))
    return with_record(nuclei, record, is_placed=region is not None), region is not None


def _planes_of(path: Path) -> tuple[list[Plane], dict[str, Any]]:
    if is_tiff(path):
        from napari_stainseg.slides.formats.tiff import open_tiff

        ours = open_tiff(path, only_ours=True)
        if ours and not ours.is_rgb:
            return ours.planes[: ours.stored_levels], ours.record
    labels, record = read_mask(path)
    return [ArrayPlane(labels)], record


def read_mask(path: Path, *, instances: bool = True) -> tuple[Labels, dict[str, Any]]:
    """Return a mask's labels, and our record if it has one.

    In another tool's mask, a single foreground value means that each connected area is
    one nucleus, and in a color mask each color is one. Without `instances`, values are kept.
    """
    values, text = _read_tiff(path) if is_tiff(path) else _read_picture(path)
    if (record := parse_record(text)).get("format") == LABELS_FORMAT:
        return as_labels(values), record
    labels = as_labels(_from_colors(values, path, instances) if values.ndim == 3 else values)
    return separated(labels) if instances else labels, {}


def separated(labels: Labels) -> Labels:
    """Give each connected area an id, if the mask has a single foreground value."""
    if np.count_nonzero(labels) != np.count_nonzero(labels == labels.max()):
        return labels
    _, parts = cv2.connectedComponents((labels > 0).view(np.uint8), connectivity=4)
    return np.asarray(parts, np.int32)


def _read_tiff(path: Path) -> tuple[NDArray[Any], str]:
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        series = tiff.series[0]
        check_size((series.size, 1))
        return series.asarray(), series.keyframe.description


def _read_picture(path: Path) -> tuple[NDArray[Any], str]:
    with decoded_picture(path) as picture:
        if picture.format == "JPEG":
            raise FileError(f"{path} is a JPEG, which blurs labels. Use a PNG or TIFF mask.")
        return np.asarray(picture), picture.info.get(RECORD_KEY, "")


def _from_colors(pixels: NDArray[Any], path: Path, instances: bool) -> NDArray[Any]:
    if pixels.shape[2] > 4:
        raise ImageError(f"{path} is a stack of {pixels.shape}, not one mask.")
    if pixels.shape[2] in (2, 4):
        pixels = pixels[..., :-1] * (pixels[..., -1:] > 0)
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    if not instances:
        raise ImageError(f"{path} is in color. Save each class as its number, in grey.")
    packed = pixels.astype(np.int64) @ (1 << 32, 1 << 16, 1)
    if packed.min() > 0 or np.mean(packed[:, 1:] != packed[:, :-1]) > 0.5:
        raise ImageError(
            f"{path} looks like a picture, not a mask. A mask is 0 or black between nuclei."
        )
    return np.unique(packed, return_inverse=True)[1]
