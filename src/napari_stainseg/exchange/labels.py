"""Reading and writing labels in every format, in one frame: the slide's level-0 pixels."""

from pathlib import Path
from typing import Any

import numpy as np

from napari_stainseg.core.errors import FileError, ImageError, OptionError
from napari_stainseg.core.files import JOURNAL_NAME, PathLike, is_zarr, reading
from napari_stainseg.core.pixels import Labels, as_labels, is_tensor
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.corrections import Corrections
from napari_stainseg.nuclei.journal import Journal
from napari_stainseg.nuclei.label_image import GEOJSON_SUFFIXES, LabelImage
from napari_stainseg.slides.opening import is_tiff
from napari_stainseg.slides.planes import ArrayPlane, Plane
from napari_stainseg.slides.provenance import checked_record, recorded_region
from napari_stainseg.slides.slide import checked_mpp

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
    """Write (H, W) labels as a mask, outlines or a table, by suffix, atomically.

    The other arguments are `LabelImage`'s. A dask or zarr array is written without being loaded.
    """
    label_image(labels, mpp, region, scan_origin, provenance).save(path, overwrite=overwrite)


def label_image(
    labels: Any,
    mpp: float | None = None,
    region: Region | None = None,
    scan_origin: tuple[int, int] = (0, 0),
    provenance: dict[str, Any] | None = None,
) -> LabelImage:
    """Wrap an (H, W) array, which by default lies at the slide's top left."""
    is_lazy = hasattr(labels, "chunks") and not is_tensor(labels) and labels.ndim == 2
    plane = ArrayPlane(labels if is_lazy else as_labels(labels))
    region = region or Region.covering(plane.shape)
    if region.shape != plane.shape or not region.area:
        raise ImageError(f"Labels of shape {plane.shape} do not fill {region}.")
    return LabelImage([plane], region, checked_mpp(mpp), scan_origin, provenance or {})


def open_labels(
    path: PathLike, *, region: Region | None = None, scan_origin: tuple[int, int] = (0, 0)
) -> LabelImage:
    """Open a mask or outlines of any size. Our own files keep their place on their slide.

    Other tools' outlines are drawn in `region`, by default as far as they reach.
    """
    return _open(path, region, scan_origin)[0]


def open_corrections(store: Path) -> Corrections:
    """Open an OME-Zarr result with the journal of corrections that is kept inside it."""
    return Corrections(_open_uncorrected(store, None, (0, 0))[0], Journal(store / JOURNAL_NAME))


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
    image, is_placed = _open(path, wanted, scan_origin, needs_frame=True)
    # Another tool's mask is of exactly what was asked for, or of the whole slide.
    if wanted is None or (image.region.shape == wanted.shape and not (is_placed and region)):
        return image.read()
    if not is_placed and (region is None or region & image.region != region):
        raise ImageError(
            f"{path} is {image.region.shape[1]} x {image.region.shape[0]} pixels, but "
            f"{wanted.shape[1]} x {wanted.shape[0]} were asked for. Is it this image's mask?"
        )
    return image.read(wanted)


def read_placed_labels(
    path: PathLike, frame: Region | None, *, scan_origin: tuple[int, int] = (0, 0)
) -> tuple[Labels, Region | None]:
    """Return a file's labels and the region they cover, which other tools' masks do not say.

    Other outlines are drawn into `frame`, and of a whole slide's labels only that is read.
    """
    image, is_placed = _open(path, frame, scan_origin, needs_frame=True)
    if frame and image.region.area > _READ_WHOLE_PIXELS:
        return image.read(covered := image.region & frame), covered
    return image.read(), image.region if is_placed else None


def read_classes(path: PathLike) -> Labels:
    """Read a PNG or TIFF mask whose values are classes, not nuclei."""
    from napari_stainseg.exchange.masks import read_mask

    with reading(path, "a mask") as file:
        return read_mask(file, instances=False)[0]


def holds_outlines(path: PathLike) -> bool:
    """Tell an annotation file from a mask."""
    return Path(path).name.lower().endswith((*GEOJSON_SUFFIXES, ".xml"))


def read_outlines(path: PathLike, scan_origin: tuple[int, int], *, regions: bool = False) -> Any:
    """Return an annotation file's `Outlines`, moved into the slide's frame."""
    import shapely

    from napari_stainseg.exchange import geojson, xml_outlines

    with reading(path, "a file of outlines", max_bytes=geojson.MAX_ANNOTATION_BYTES) as file:
        if file.suffix.lower() == ".xml":
            found, origin = xml_outlines.read_xml(file), (0, 0)
        else:
            found = geojson.read_geojson(file, regions=regions)
            origin = found.record.get("scan_origin", scan_origin)
        if not found.shapes and not found.record:
            raise FileError(f"{path} holds no outlines with area; points and lines have none.")
        checked_record(found.record)
        if not np.abs(shapely.get_coordinates(found.shapes)).max(initial=0) < 2**31:
            raise ValueError("a vertex is off every slide")
        if any(origin):
            moved = shapely.transform(found.shapes, lambda points: points + origin[::-1])
            found = found._replace(shapes=list(moved))
        return found


def _open(
    path: PathLike, frame: Region | None, scan_origin: tuple[int, int], needs_frame: bool = False
) -> tuple[LabelImage, bool]:
    """Return the labels with any corrections, and whether their place is known."""
    labels, is_placed = _open_uncorrected(path, frame, scan_origin, needs_frame)
    if (journal := Path(path, JOURNAL_NAME)).is_file():
        labels = Corrections(labels, Journal(journal)).labels()
    return labels, is_placed


def _open_uncorrected(
    path: PathLike, frame: Region | None, scan_origin: tuple[int, int], needs_frame: bool = False
) -> tuple[LabelImage, bool]:
    planes: list[Plane]
    with reading(path, "a mask or a file of outlines", folders=is_zarr(Path(path))) as file:
        if holds_outlines(file):
            from napari_stainseg.nuclei.polygons import OutlinePlane, extent

            shapes, ids, record = read_outlines(file, scan_origin)
            if not record and not frame and needs_frame:
                raise OptionError(
                    f"{path} does not say how large its image is. Give shape or region."
                )
            region = recorded_region(record, None) or frame or extent(shapes)
            planes, is_placed = [OutlinePlane(shapes, ids, region)], True
        else:
            planes, record = _open_mask(file.absolute())
            found = recorded_region(record, planes[0].shape)
            region, is_placed = found or Region.covering(planes[0].shape), found is not None
        row, column = record.get("scan_origin", scan_origin)
        return LabelImage(
            planes, region, checked_mpp(record.get("mpp")), (row, column), record
        ), is_placed


def _open_mask(path: Path) -> tuple[list[Plane], dict[str, Any]]:
    from napari_stainseg.exchange.masks import read_mask

    if is_zarr(path):
        from napari_stainseg.slides.formats.ome_zarr import open_zarr

        slide = open_zarr(path, labels=True)
        if slide.planes[0].ndim != 2:
            raise ImageError(f"{path} holds a picture, and no labels.")
        return slide.planes[: slide.stored_levels if slide.record else 1], slide.record
    if is_tiff(path):
        from napari_stainseg.slides.formats.tiff import open_tiff

        ours = open_tiff(path, only_ours=True)
        if ours and not ours.is_rgb:
            return ours.planes[: ours.stored_levels], ours.record
    labels, record = read_mask(path)
    return [ArrayPlane(labels)], record
