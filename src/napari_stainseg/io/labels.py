"""Reading and writing labels in every format, in one frame: the slide's level-0 pixels."""

import gzip
import json
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from napari_stainseg.errors import FileError, ImageError, OptionError, TooLargeError
from napari_stainseg.files import PathLike, atomic_write, check_writable, reading
from napari_stainseg.io.slide import checked_mpp
from napari_stainseg.pixels import Labels, as_labels, check_size
from napari_stainseg.region import Region

_GEOJSON_SUFFIXES = (".geojson", ".json", ".geojson.gz", ".json.gz")
WRITABLE_SUFFIXES = (".png", ".tif", ".tiff", *_GEOJSON_SUFFIXES)
READABLE_SUFFIXES = (*WRITABLE_SUFFIXES, ".xml")
MAX_ANNOTATION_BYTES = 1 << 30
_RECORD_VERSION = 1


def check_labels_path(path: PathLike, *, overwrite: bool) -> None:
    """Refuse a name that `write_labels` would."""
    if not Path(path).name.lower().endswith(WRITABLE_SUFFIXES):
        raise OptionError(f"{path}: end a mask's name with {', '.join(WRITABLE_SUFFIXES)}.")
    check_writable(path, overwrite=overwrite)


def write_labels(
    path: PathLike,
    labels: Any,
    mpp: float | None = None,
    *,
    region: Region | None = None,
    scan_origin: tuple[int, int] = (0, 0),
    provenance: dict[str, Any] | None = None,
    overwrite: bool = False,
) -> None:
    """Write (H, W) labels as PNG, TIFF or QuPath GeoJSON, by suffix, atomically.

    Parameters
    ----------
    mpp
        Microns per pixel, if known.
    region
        Where the labels lie on their slide; by default at its top left.
    scan_origin
        The slide's `scan_origin`, from which QuPath counts.
    provenance
        JSON values that say how the labels were made, stored in the file.
    """
    from napari_stainseg.io import masks

    check_labels_path(path, overwrite=overwrite)
    labels, mpp = as_labels(labels), checked_mpp(mpp)
    region = region or Region.covering(labels.shape)
    if region.shape != labels.shape or not region.area:
        raise ImageError(f"Labels of shape {labels.shape} do not fill {region}.")
    record = {
        "format": masks.RECORD_FORMAT,
        "version": _RECORD_VERSION,
        "region": astuple(region),
        "mpp": mpp,
        "scan_origin": scan_origin,
        **(provenance or {}),
    }
    with atomic_write(path, overwrite=overwrite) as temporary:
        if temporary.suffix.lower() == ".png":
            masks.write_png_mask(temporary, labels, mpp, record)
        elif temporary.suffix.lower() in (".tif", ".tiff"):
            from napari_stainseg.io.tiff import write_tiff

            write_tiff(temporary, labels, mpp=mpp, description=json.dumps(record))
        else:
            from napari_stainseg.io.geojson import write_geojson

            corner = region.top - scan_origin[0], region.left - scan_origin[1]
            write_geojson(temporary, labels, corner, mpp, record)


def read_labels(
    path: PathLike,
    shape: tuple[int, ...] | None = None,
    *,
    region: Region | None = None,
    scan_origin: tuple[int, int] = (0, 0),
) -> Labels:
    """Read a mask, QuPath GeoJSON, or ImageScope or ASAP XML as (H, W) int32 labels.

    Parameters
    ----------
    shape
        The image's height and width. Other tools' annotation files need this or `region`.
    region
        The part of the slide to return.
    scan_origin
        The slide's `scan_origin`, from which QuPath counts.
    """
    if shape is not None and region is not None:
        raise OptionError("Give shape or region, not both.")
    wanted = region if shape is None else Region.covering(shape)
    labels, covered = read_placed_labels(path, wanted, scan_origin=scan_origin)
    if wanted is None:
        return labels
    if covered is None:
        # Another tool's mask is of exactly what was asked for, or of the whole slide.
        if labels.shape == wanted.shape:
            return labels
        covered = Region.covering(labels.shape)
        if region is None or region & covered != region:
            raise ImageError(
                f"{path} is {labels.shape[1]} x {labels.shape[0]} pixels, but "
                f"{wanted.shape[1]} x {wanted.shape[0]} were asked for. Is it this image's mask?"
            )
    if covered == wanted or (region is None and labels.shape == wanted.shape):
        return labels
    check_size(wanted.shape)
    placed = np.zeros(wanted.shape, np.int32)
    shared = covered & wanted
    if shared.area:
        placed[shared.within(wanted)] = labels[shared.within(covered)]
    return placed


def read_placed_labels(
    path: PathLike, frame: Region | None, *, scan_origin: tuple[int, int] = (0, 0)
) -> tuple[Labels, Region | None]:
    """Return a file's labels and the region they cover, which other tools' masks do not say.

    Our own files cover the region they record. Other outlines are drawn into `frame`.
    """
    with reading(path, "a mask or a file of outlines") as file:
        if file.name.lower().endswith((*_GEOJSON_SUFFIXES, ".xml")):
            return _read_outlines(file, frame, scan_origin)
        from napari_stainseg.io.masks import read_mask

        labels, record = read_mask(file)
        covered = _recorded_region(record, file)
        # Editors keep a file's text when they crop it.
        return labels, covered if covered and covered.shape == labels.shape else None


def _read_outlines(
    path: Path, frame: Region | None, scan_origin: tuple[int, int]
) -> tuple[Labels, Region]:
    from napari_stainseg.io import geojson, polygons, xml_outlines

    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        content = file.read(MAX_ANNOTATION_BYTES + 1)
    if len(content) > MAX_ANNOTATION_BYTES:
        raise TooLargeError(f"{path} is over the limit of 1 GiB of outlines. Split it by region.")
    record: dict[str, Any]
    if path.suffix.lower() == ".xml":
        outlines = xml_outlines.parse_xml(content)
        ids, record, (row, column) = list(range(1, len(outlines) + 1)), {}, (0, 0)
    else:
        outlines, ids, record = geojson.parse_geojson(content)
        row, column = record.get("scan_origin", scan_origin)
    if not outlines and not record:
        raise FileError(f"{path} holds no outlines with area; points and lines are not nuclei.")
    covered = _recorded_region(record, path) or frame
    if covered is None:
        raise OptionError(f"{path} does not say how large its image is. Give shape or region.")
    check_size(covered.shape)
    top, left, bottom, right = astuple(covered)
    in_file = Region(top - row, left - column, bottom - row, right - column)
    return polygons.rasterize(outlines, ids, in_file), covered


def _recorded_region(record: dict[str, Any], path: Path) -> Region | None:
    if record.get("version", 0) > _RECORD_VERSION:
        raise FileError(f"{path} is from a newer napari-stainseg. Upgrade to open it.")
    return Region(*record["region"]) if record else None
