"""Reading and writing labels in every format, in one frame: the slide's level-0 pixels."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_stainseg.core.errors import FileError, ImageError, OptionError
from napari_stainseg.core.files import PathLike, is_zarr, reading
from napari_stainseg.core.pixels import Labels, as_labels
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.formats import GEOJSON, STORE, Holds, format_of, holds_outlines
from napari_stainseg.exchange.masks import open_mask, read_mask
from napari_stainseg.exchange.nucleus_table import read_rows
from napari_stainseg.exchange.records import provenance_in, with_record
from napari_stainseg.nuclei.classes import Classification
from napari_stainseg.nuclei.corrections import Corrections
from napari_stainseg.nuclei.journal import Journal
from napari_stainseg.nuclei.journal_files import journal_in, mask_journal, saved_journal
from napari_stainseg.nuclei.nuclei import Nuclei, Tally
from napari_stainseg.slides.opening import as_slide
from napari_stainseg.slides.planes import Plane
from napari_stainseg.slides.provenance import checked_record, recorded_region
from napari_stainseg.slides.slide import Slide

if TYPE_CHECKING:
    from napari_stainseg.nuclei.annotations import Annotation
    from napari_stainseg.nuclei.polygons import Outlines

MAX_ANNOTATION_BYTES = 4 << 30
_READ_WHOLE_PIXELS = 64_000_000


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
    """Write an array of labels as a mask, outlines or a table, atomically.

    Parameters
    ----------
    path
        Its suffix chooses the format.
    labels : (H, W) array
        Ids from 1. A dask or zarr array is written without being loaded.
    mpp, region, scan_origin
        Microns per pixel, where the labels lie on their slide, and the slide's `scan_origin`.
    provenance
        JSON values that say how they were made.
    overwrite
        Whether a file that exists may be replaced.

    Raises
    ------
    ImageError
        If the labels are not whole numbers, or do not fill the region.
    FileError
        If the file exists, or cannot be written.
    """
    nuclei = Nuclei.from_array(labels, mpp, region, scan_origin)
    replace(nuclei, provenance=provenance_in(provenance or {})).save(path, overwrite=overwrite)


def open_labels(
    path: PathLike,
    *,
    image: Any = None,
    region: Region | None = None,
    scan_origin: tuple[int, int] = (0, 0),
) -> Nuclei:
    """Open a mask or outlines of any size, with their classes and the user's corrections.

    Parameters
    ----------
    path
        A PNG, TIFF or OME-Zarr mask, QuPath's GeoJSON, or ImageScope's, HALO's or ASAP's XML.
    image
        The slide, array or path that they were found in. With it their stains and their tissue
        are measured, where the file does not hold those.
    region
        Where other tools' outlines are drawn; by default on the image, or as far as they reach.
    scan_origin
        The slide's `scan_origin`, from which QuPath counts; by default the image's.

    Returns
    -------
    Nuclei
        In their place on their slide, if the file is our own.

    Raises
    ------
    FileError
        If the file is missing or damaged, or holds no outlines.
    ImageError
        If it is a picture, or does not fit the image.
    """
    if image is None:
        return _open(path, region, scan_origin)[0]
    slide = as_slide(image)
    if not any(scan_origin) and not any(slide.origin):
        scan_origin = slide.scan_origin
    return _open(path, region or slide.bounds, scan_origin, image=slide)[0]


def open_corrections(path: Path, *, scan_origin: tuple[int, int] = (0, 0)) -> Corrections:
    """Open nuclei with the journal that keeps corrections to them, for making more."""
    path = path.absolute()
    result, _ = _open_uncorrected(path, None, scan_origin)
    with reading(path, "a mask or a file of outlines", folders=True):
        journal = journal_in(path) if is_zarr(path) else mask_journal(path)
    return _corrections(result, journal, path)


def read_labels(
    path: PathLike,
    shape: tuple[int, ...] | None = None,
    *,
    region: Region | None = None,
    scan_origin: tuple[int, int] = (0, 0),
) -> Labels:
    """Read a mask, QuPath GeoJSON, or ImageScope or ASAP XML into an array.

    Parameters
    ----------
    path
        Any file that `open_labels` takes.
    shape
        The image's height and width. Other tools' annotation files need this or `region`.
    region
        The part of the slide to return.
    scan_origin
        The slide's `scan_origin`, from which QuPath counts.

    Returns
    -------
    (H, W) int32
        Ids from 1, and 0 for background.

    Raises
    ------
    FileError
        If the file is missing or damaged, or holds no outlines.
    ImageError
        If it is a mask of another size than was asked for.
    OptionError
        If both `shape` and `region` are given, or outlines need one and have neither.
    """
    if shape is not None and region is not None:
        raise OptionError("Give shape or region, not both.")
    wanted = region if shape is None else Region.covering(shape)
    nuclei, is_placed = _open(path, wanted, scan_origin, needs_frame=True)
    # Another tool's mask is of exactly what was asked for, or of the whole slide.
    if wanted is None or (nuclei.region.shape == wanted.shape and not (is_placed and region)):
        return nuclei.read()
    if not is_placed and (region is None or not nuclei.region.contains(region)):
        raise ImageError(
            f"{path} is {nuclei.region.shape[1]} x {nuclei.region.shape[0]} pixels, but "
            f"{wanted.shape[1]} x {wanted.shape[0]} were asked for. Is it this image's mask?"
        )
    return nuclei.read(wanted)


def read_placed_labels(
    path: PathLike, frame: Region | None, *, scan_origin: tuple[int, int] = (0, 0)
) -> tuple[Labels, Region | None]:
    """Return a file's labels and the region they cover, which other tools' masks do not say.

    Other outlines are drawn into `frame`, and of a whole slide's labels only that is read.
    """
    nuclei, is_placed = _open(path, frame, scan_origin, needs_frame=True)
    if frame and nuclei.region.area > _READ_WHOLE_PIXELS:
        covered = nuclei.region & frame
        return nuclei.read(covered), covered
    return nuclei.read(), nuclei.region if is_placed else None


def read_classes(path: PathLike) -> Labels:
    """Read a PNG or TIFF mask whose values are classes, not nuclei."""
    with reading(path, "a mask") as file:
        return read_mask(file, instances=False)[0]


def read_annotations(path: PathLike, scan_origin: tuple[int, int] = (0, 0)) -> list[Annotation]:
    """Read the regions that were drawn in another tool, each with its name and its class.

    Parameters
    ----------
    path
        QuPath's GeoJSON, or ImageScope's, HALO's or ASAP's XML.
    scan_origin
        The slide's `scan_origin`, from which QuPath counts.

    Returns
    -------
    list of Annotation
        In the file's order and the slide's level-0 pixels. Points and lines are left out.

    Raises
    ------
    FileError
        If the file is missing or damaged, or holds no outlines.
    """
    return _read_outlines(Path(path), scan_origin, regions=True).annotations


def reopened(nuclei: Nuclei, path: Path) -> Nuclei:
    """Return nuclei that were just written, to be read from that file from now on."""
    written = format_of(path)
    if written is STORE:
        return open_labels(path, image=nuclei.slide)
    rows = partial(read_rows, path) if written and written.holds is Holds.ROWS else None
    planes: list[Plane] = [_UnopenedPlane(path, nuclei.region.shape)]
    return replace(nuclei, planes=planes, known_rows=rows, path=path)


class _UnopenedPlane(Plane):
    """A file's labels, which are not parsed unless they are read."""

    dtype = np.dtype(np.int32)

    def __init__(self, path: Path, shape: tuple[int, int]) -> None:
        self._path, self.shape = path, shape

    @cached_property
    def _plane(self) -> Plane:
        return _open_uncorrected(self._path, None, (0, 0))[0].planes[0]

    def read(self, region: Region) -> Labels:
        return as_labels(self._plane.read(region))


def _open(
    path: PathLike,
    frame: Region | None,
    scan_origin: tuple[int, int],
    *,
    needs_frame: bool = False,
    image: Slide | None = None,
) -> tuple[Nuclei, bool]:
    """Return the nuclei with any corrections, and whether their place is known."""
    nuclei, is_placed = _open_uncorrected(Path(path), frame, scan_origin, needs_frame)
    if journal := saved_journal(Path(path)):
        nuclei = _corrections(nuclei, journal, Path(path).absolute(), image).nuclei()
    if image and nuclei.mpp is None and nuclei.known_rows is None:  # a stored table keeps its unit
        nuclei = replace(nuclei, mpp=image.mpp)
    return nuclei.on(image) if image else nuclei, is_placed


def _corrections(
    result: Nuclei, journal: Journal, path: Path, image: Slide | None = None
) -> Corrections:
    if not is_zarr(path):
        return Corrections(result, journal)
    from napari_stainseg.exchange.store import published_rows

    # A store's table is kept true by measuring the user's nuclei, which takes the image. Its
    # journal stays in the pixels of the image that it was found in, whichever this one is.
    if image and result.on(image).image_origin == result.image_origin:
        result = result.on(image)
    return Corrections(result, journal, partial(published_rows, path))


def _open_uncorrected(
    path: Path, frame: Region | None, scan_origin: tuple[int, int], needs_frame: bool = False
) -> tuple[Nuclei, bool]:
    named = format_of(path)
    with reading(path, "a mask or a file of outlines", folders=is_zarr(path)):
        if named and named.holds is Holds.ROWS:
            raise FileError(f"{path} is a table, which has no outlines. Give a mask or outlines.")
        if holds_outlines(path):
            nuclei, is_placed = _drawn(path, frame, scan_origin, needs_frame), True
        elif is_zarr(path):
            from napari_stainseg.exchange.store import open_store

            nuclei, is_placed = open_store(path.absolute())
        else:
            nuclei, is_placed = open_mask(path.absolute())
    scan_origin = nuclei.scan_origin if nuclei.provenance else scan_origin
    return replace(nuclei, scan_origin=scan_origin, path=path.absolute()), is_placed


def _drawn(
    path: Path, frame: Region | None, scan_origin: tuple[int, int], needs_frame: bool
) -> Nuclei:
    """Open a file of outlines as labels, which are drawn where they are read."""
    from napari_stainseg.nuclei.polygons import OutlinePlane, extent

    annotations, ids, record = _read_outlines(path, scan_origin, regions=False)
    if not record and not frame and needs_frame:
        raise OptionError(f"{path} does not say how large its image is. Give shape or region.")
    shapes = [each.shape for each in annotations]
    region = recorded_region(record, None) or frame or extent(shapes)
    nuclei = Nuclei([OutlinePlane(shapes, ids, region)], region, record.get("mpp"))
    if record:
        nuclei = replace(nuclei, scan_origin=tuple(record["scan_origin"]))
        nuclei = with_record(nuclei, record, is_placed=True)
    names = {label: each.class_name for label, each in zip(ids, annotations, strict=True)}
    colors = {each.class_name: each.color for each in annotations if each.class_name and each.color}
    classification = Classification.of(names, nuclei.classes | colors)
    # Drawing a whole slide's outlines only to count them would take minutes.
    is_large = region.area > _READ_WHOLE_PIXELS
    counted = len(names.keys() - set(nuclei.uncounted.tolist()))
    tally = Tally(counted, max(ids, default=0)) if is_large else None
    return replace(nuclei, classification=classification, known_tally=tally)


def _read_outlines(path: Path, scan_origin: tuple[int, int], *, regions: bool) -> Outlines:
    """Return an annotation file's outlines, moved into the slide's frame."""
    import shapely

    named = format_of(path)
    with reading(path, "a file of outlines", max_bytes=MAX_ANNOTATION_BYTES):
        if named is None or named.read_outlines is None:
            raise FileError(f"{path} is not a file of outlines. Give GeoJSON or XML.")
        found = named.read_outlines(path, regions)
        if not found.annotations and not found.record:
            raise FileError(f"{path} holds no outlines with area; points and lines have none.")
        checked_record(found.record)
        shapes = [each.shape for each in found.annotations]
        if not np.abs(shapely.get_coordinates(shapes)).max(initial=0) < 2**31:
            raise ValueError("a vertex is off every slide")
        top, left = found.record.get("scan_origin", scan_origin) if named is GEOJSON else (0, 0)
        if not (top or left):
            return found
        moved = shapely.transform(shapes, lambda points: np.add(points, (left, top)))
        pairs = zip(found.annotations, moved, strict=True)
        return found._replace(annotations=[each._replace(shape=shape) for each, shape in pairs])
