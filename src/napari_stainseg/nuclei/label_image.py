"""Labels of any size, read a box at a time, and written in every format without loading them."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.files import PathLike, atomic_write, check_writable
from napari_stainseg.core.pixels import Labels, as_labels, check_size
from napari_stainseg.core.progress import Progress, silent
from napari_stainseg.core.region import Region
from napari_stainseg.core.tasks import LOCAL, Scheduler
from napari_stainseg.slides import provenance
from napari_stainseg.slides.planes import ArrayPlane, Plane, ThinnedPlane
from napari_stainseg.slides.slide import OVERVIEW_SIDE, PYRAMID_SUFFIXES, Slide

if TYPE_CHECKING:
    import dask.array

    from napari_stainseg.nuclei.polygons import Traced

GEOJSON_SUFFIXES = (".geojson", ".json", ".geojson.gz", ".json.gz")
READABLE_SUFFIXES = (".png", ".tif", ".tiff", ".zarr", *GEOJSON_SUFFIXES, ".xml")
WRITABLE_SUFFIXES = (*PYRAMID_SUFFIXES, *READABLE_SUFFIXES, ".csv", ".parquet")

NUCLEUS_REACH = 192
"""No nucleus is taken to be wider than this many pixels."""


def check_labels_path(path: PathLike, *, overwrite: bool) -> None:
    """Refuse a name that `LabelImage.save` would."""
    if not Path(path).name.lower().endswith(WRITABLE_SUFFIXES):
        raise OptionError(f"{path}: end a mask's name with {', '.join(WRITABLE_SUFFIXES)}.")
    check_writable(path, overwrite=overwrite)


@dataclass(frozen=True, eq=False)
class LabelImage:
    """Labels on a slide's level-0 grid. `open_labels` makes one from a file.

    Attributes
    ----------
    planes
        The levels that are stored, finest first, each half the size of the one before.
    region, mpp, scan_origin
        Where they lie on their slide, its microns per pixel, and its `scan_origin`.
    provenance
        JSON values that say how they were made: for a model's, `recipe` and `transform`.
    slide
        The image under them. With it, a table has their intensities too.
    classes
        A class's name by id, for GeoJSON and tables.
    """

    planes: list[Plane] = field(repr=False)
    region: Region
    mpp: float | None = None
    scan_origin: tuple[int, int] = (0, 0)
    provenance: dict[str, Any] = field(default_factory=dict, repr=False)
    slide: Slide | None = field(default=None, repr=False)
    classes: Mapping[int, str] = field(default_factory=dict, repr=False)

    def read(self, region: Region | None = None) -> Labels:
        """Read a box of the slide, by default all that the labels cover, as (H, W) int32."""
        region = region or self.region
        check_size(region.shape)
        if region == self.region:
            return as_labels(self.planes[0].read(Region.covering(region.shape)))
        labels = np.zeros(region.shape, np.int32)
        if (shared := region & self.region).area:
            labels[shared.within(region)] = as_labels(self.planes[0][shared.within(self.region)])
        return labels

    def nuclei_in(self, box: Region, bounds: Region) -> "LabelImage":
        """Read the nuclei that reach into a box, each whole as far as it lies within `bounds`."""
        around = box.grown(NUCLEUS_REACH) & self.region & bounds
        labels = self.read(around)
        if around != box:
            labels = labels * np.isin(labels, np.unique(labels[box.within(around)]))
        return replace(self, planes=[ArrayPlane(labels)], region=around)

    def as_slide(self) -> Slide:
        """Return the pyramid as a grey slide. Each level's ids are among the first one's."""
        planes, factor = list(self.planes), 2
        while max(planes[-1].shape) > OVERVIEW_SIDE:
            planes.append(ThinnedPlane(self.planes[-1], factor))
            factor *= 2
        return Slide(planes, mpp=self.mpp, is_rgb=False)

    @cached_property
    def levels(self) -> "list[dask.array.Array]":
        """The pyramid as dask arrays, largest first."""
        return self.as_slide().levels

    def save(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        scheduler: Scheduler = LOCAL,
        progress: Progress = silent,
    ) -> None:
        """Write a mask, outlines or a table, as the suffix says, atomically."""
        check_labels_path(path, overwrite=overwrite)
        record = provenance.make_record(
            provenance.LABELS_FORMAT, self.region, self.mpp, self.scan_origin, self.provenance
        )
        with atomic_write(path, overwrite=overwrite) as temporary:
            self._write(temporary, Path(path).name.lower(), record, scheduler, progress)

    def _write(
        self,
        path: Path,
        name: str,
        record: dict[str, Any],
        scheduler: Scheduler,
        progress: Progress,
    ) -> None:
        from napari_stainseg.exchange import geojson, masks, nucleus_table, xml_outlines
        from napari_stainseg.nuclei.runs import whole_nuclei
        from napari_stainseg.slides.pyramids import write_pyramid

        if name.endswith(PYRAMID_SUFFIXES):
            write_pyramid(path, _Int32Plane(self.planes[0]), record, scheduler, progress)
        elif name.endswith(".png"):
            masks.write_png_mask(path, self.read(), self.mpp, record)
        elif name.endswith((".tif", ".tiff")):
            from napari_stainseg.slides.formats.tiff import write_tiff

            write_tiff(path, self.read(), mpp=self.mpp, description=json.dumps(record))
        elif name.endswith(GEOJSON_SUFFIXES):
            geojson.write_geojson(
                path, self._traced(self.scan_origin, progress), record, self.classes
            )
        elif name.endswith(".xml"):
            xml_outlines.write_imagescope(path, self._traced((0, 0), progress), record)
        else:
            nuclei = whole_nuclei(self.planes[0], self.region.top, self.region.left, progress)
            nucleus_table.write_nucleus_table(path, nuclei, record, self.slide, self.classes)

    def _traced(self, origin: tuple[int, int], progress: Progress) -> "Iterator[Traced]":
        from napari_stainseg.nuclei.polygons import trace
        from napari_stainseg.nuclei.runs import whole_nuclei

        top, left = self.region.top - origin[0], self.region.left - origin[1]
        for runs in whole_nuclei(self.planes[0], top, left, progress):
            yield from trace(runs)


class _Int32Plane(Plane):
    """QuPath's reader has no unsigned 32-bit type."""

    dtype = np.dtype(np.int32)

    def __init__(self, plane: Plane) -> None:
        self._plane, self.shape = plane, plane.shape

    def read(self, region: Region) -> Labels:
        return as_labels(self._plane.read(region))

    def blocks(self, side: int) -> list[Region]:
        return self._plane.blocks(side)
