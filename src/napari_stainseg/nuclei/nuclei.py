"""`Nuclei`: the one type for a view's result, a slide's store and another tool's file."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.palette import Color
from napari_stainseg.color.stains import StainSet
from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.core.errors import ImageError
from napari_stainseg.core.files import PathLike
from napari_stainseg.core.pixels import Labels, as_labels, check_size, is_tensor
from napari_stainseg.core.progress import Progress, silent
from napari_stainseg.core.region import Region, square_mm
from napari_stainseg.core.tasks import LOCAL, Scheduler
from napari_stainseg.nuclei.annotations import as_shape, lie_in
from napari_stainseg.nuclei.channels import Channels
from napari_stainseg.nuclei.classes import UNCLASSIFIED, Classification
from napari_stainseg.nuclei.morphometry import Columns, joined_rows, measure, moved_rows
from napari_stainseg.nuclei.provenance import Provenance
from napari_stainseg.nuclei.runs import (
    NO_IDS,
    NO_RUNS,
    Ids,
    Runs,
    centers_of,
    painted,
    runs_of,
    touching,
    whole_nuclei,
)
from napari_stainseg.slides.planes import ArrayPlane, Plane, ThinnedPlane
from napari_stainseg.slides.sampling import stains_of
from napari_stainseg.slides.slide import OVERVIEW_SIDE, Slide, checked_mpp
from napari_stainseg.slides.tissue import TissueMap, find_tissue

if TYPE_CHECKING:
    import dask.array
    import pandas

NUCLEUS_REACH = 192
"""No nucleus is taken to be wider than this many pixels."""

RowSource = Callable[[], Iterable[Columns]]
"""Gives a table's rows, some at a time."""


class Tally(NamedTuple):
    """How many nuclei are counted, and the highest id of any."""

    counted: int
    highest_id: int


@dataclass(frozen=True, eq=False)
class Nuclei:
    """Nuclei on a slide's level-0 grid: their labels, and a table with a row for each.

    `Recipe.segment`, `SlideJob.run` and `open_labels` all give one. Labels of any size are read a
    box at a time, and are written in every format without being loaded.

    A nucleus belongs where its center is. One that only reaches into `region` is in the labels,
    so that the mask is complete, but not in the `table` or the `count`.

    Attributes
    ----------
    planes
        The levels of the labels that are stored, finest first, each half the one before.
    region, mpp, scan_origin
        Where they lie on their slide, its microns per pixel, and its `scan_origin`.
    provenance
        How they were made; None for another tool's.
    slide
        The image that they were found in, if it is at hand. See `on`.
    image_origin
        Where that image's corner lies on the slide: not (0, 0) for an exported region.
    classification
        Each nucleus's class.
    outline
        The shapely shape that was searched, if that was not all of `region`.
    uncounted : (N,) int32
        The ids whose centers lie outside `region`.
    known_tally, known_rows, known_tissue
        What the worker that held the pixels has worked out already. What is None is worked out
        from the labels and the slide when it is first asked for.
    maps : dict of (H, W) uint8
        If they were asked for, the model's outputs by name, in 0..255. An ensemble adds its
        `disagreement`, where 255 is a split down the middle.
    members : dict of (H, W) int32
        With the maps, the labels that each member of an ensemble gives alone.
    decode_again
        With the maps, what finds the nuclei in them again with other settings: see `redetect`.
    path
        The file that they were read from or written to.
    """

    planes: list[Plane] = field(repr=False)
    region: Region
    mpp: float | None = None
    scan_origin: tuple[int, int] = (0, 0)
    provenance: Provenance | None = field(default=None, repr=False)
    slide: Slide | None = field(default=None, repr=False)
    image_origin: tuple[int, int] = field(default=(0, 0), repr=False)
    classification: Classification = field(default=UNCLASSIFIED, repr=False)
    outline: Any = field(default=None, repr=False)
    uncounted: Ids = field(default_factory=NO_IDS.copy, repr=False)
    known_tally: Tally | None = field(default=None, repr=False)
    known_rows: RowSource | None = field(default=None, repr=False)
    known_tissue: TissueMap | None = field(default=None, repr=False)
    maps: dict[str, NDArray[np.uint8]] = field(default_factory=dict, repr=False)
    members: dict[str, Labels] = field(default_factory=dict, repr=False)
    decode_again: Callable[[Any], Nuclei] | None = field(default=None, repr=False)
    path: Path | None = field(default=None, repr=False)

    @classmethod
    def from_array(
        cls,
        labels: Any,
        mpp: float | None = None,
        region: Region | None = None,
        scan_origin: tuple[int, int] = (0, 0),
    ) -> Self:
        """Wrap an array of labels. A dask or zarr array stays lazy.

        Parameters
        ----------
        labels : (H, W) array
            Ids from 1; 0 is background.
        mpp, region, scan_origin
            As the attributes. By default the labels lie at the slide's top left.

        Raises
        ------
        ImageError
            If they are not whole numbers, or do not fill the region.
        PixelSizeError
            If `mpp` is not plausible.
        """
        is_lazy = hasattr(labels, "chunks") and not is_tensor(labels) and labels.ndim == 2
        plane = ArrayPlane(labels if is_lazy else as_labels(labels))
        region = region or Region.covering(plane.shape)
        if region.shape != plane.shape or not region.area:
            raise ImageError(f"Labels of shape {plane.shape} do not fill {region}.")
        return cls([plane], region, checked_mpp(mpp), scan_origin)

    @classmethod
    def found_in(
        cls,
        slide: Slide,
        region: Region,
        mpp: float,
        labels: Labels,
        around: Region,
        classification: Classification = UNCLASSIFIED,
    ) -> Self:
        """Cut what a model found down to the region that was asked for.

        Parameters
        ----------
        slide, region, mpp
            The image, a box of its own pixels, and their size in microns.
        labels : (H, W) int32
            The nuclei of `around`.
        around
            The region with a margin, in which the nuclei at its edge are whole.
        classification
            Their classes, by the ids of `labels`.

        Returns
        -------
        Nuclei
            Those that reach into the region, numbered from 1, in their place on the slide.
        """
        uncounted = NO_IDS
        if around != region:
            runs = runs_of(labels, around.top, around.left)
            shown = np.unique(runs[touching(runs, region), 0])
            runs = runs[np.isin(runs[:, 0], shown)]
            runs[:, 0] = np.searchsorted(shown, runs[:, 0]) + 1
            ids, centers = centers_of(runs)
            labels, uncounted = painted(runs, region), ids[~lie_in(centers, region)]
            classification = classification.renumbered(shown)
        return cls(
            [ArrayPlane(labels)],
            region.moved(*slide.origin),
            mpp,
            slide.scan_origin,
            Provenance(),
            slide,
            slide.origin,
            classification,
            uncounted=uncounted,
        )

    # The labels

    @cached_property
    def labels(self) -> Labels:
        """All the labels, as (H, W) int32. Ids are from 1, and 0 is background."""
        return self.read()

    def read(self, region: Region | None = None) -> Labels:
        """Read some of the labels.

        Parameters
        ----------
        region
            A box of the slide; by default all that the labels cover.

        Returns
        -------
        (H, W) int32
            Ids, with 0 for background and beyond the labels.

        Raises
        ------
        TooLargeError
            If the box is too large to hold in memory.
        """
        region = region or self.region
        check_size(region.shape)
        if region == self.region:
            return as_labels(self.planes[0].read(Region.covering(region.shape)))
        labels = np.zeros(region.shape, np.int32)
        if (shared := region & self.region).area:
            labels[shared.within(region)] = as_labels(self.planes[0][shared.within(self.region)])
        return labels

    @cached_property
    def levels(self) -> list[dask.array.Array]:
        """The pyramid as dask arrays, largest first."""
        return self.as_slide().levels

    def as_slide(self) -> Slide:
        """Return the pyramid as a grey slide. Each level's ids are among the first one's."""
        planes, factor = list(self.planes), 2
        while max(planes[-1].shape) > OVERVIEW_SIDE:
            planes.append(ThinnedPlane(self.planes[-1], factor))
            factor *= 2
        return Slide(planes, mpp=self.mpp, is_rgb=False)

    def counted_runs(self, progress: Progress = silent) -> Iterator[Runs]:
        """Yield the counted nuclei, each whole and some at a time, in the image's own pixels."""
        box = self.image_region
        for runs in whole_nuclei(self.planes[0], box.top, box.left, progress):
            counted = runs[~np.isin(runs[:, 0], self.uncounted)] if len(self.uncounted) else runs
            if len(counted):
                yield counted

    # The table

    @cached_property
    def table(self) -> pandas.DataFrame:
        """A data frame by `id`: each nucleus's place, size, shape, stains and `class`.

        Places count from the slide's corner. A nucleus with no class has a blank one.
        """
        import pandas

        columns = joined_rows(list(self.rows()))
        columns["class"] = self.classification.names_of(columns["id"])
        return pandas.DataFrame(columns).set_index("id").sort_index()

    def rows(self, progress: Progress = silent) -> Iterator[Columns]:
        """Yield the measurements in one or more parts, so that a slide's need not be held."""
        if self.known_rows:
            parts = iter(self.known_rows())
        else:
            parts = map(self.measure, self.counted_runs(progress))
        yield from list(islice(parts, 1)) or [self.measure(NO_RUNS)]
        yield from parts

    def measure(self, runs: Runs) -> Columns:
        """Return the table's rows for some runs in the image's own pixels."""
        channels = Channels(self.slide, self.stains) if self.slide else None
        return moved_rows(measure(runs, self.mpp, channels), self.image_origin, self.mpp)

    @property
    def classes(self) -> dict[str, Color]:
        """Each class's red, green and blue, from 0 to 255, by its name."""
        return dict(self.classification.colors)

    @property
    def stains(self) -> StainSet | None:
        """The stains that the table is measured in; None where there is no brightfield image."""
        recorded = self.provenance.stains if self.provenance else None
        return stains_of(self.slide, recorded) if self.slide and self.slide.is_rgb else recorded

    @property
    def transform(self) -> ColorTransform | None:
        """The color transform that the model saw the slide through, if any."""
        return self.provenance.transform if self.provenance else None

    # Counts and areas

    @cached_property
    def tally(self) -> Tally:
        """The count and the highest id, for which the labels are read if they are not known."""
        if self.known_tally:
            return self.known_tally
        plane = self.planes[0]
        found = (runs_of(as_labels(plane.read(block)))[:, 0] for block in plane.blocks(2048))
        ids = np.unique(np.concatenate([NO_IDS, *map(np.unique, found)]))
        return Tally(len(np.setdiff1d(ids, self.uncounted)), int(ids.max(initial=0)))

    @property
    def count(self) -> int:
        """The number of nuclei whose centers lie in the area that was searched."""
        return self.tally.counted

    @property
    def area_mm2(self) -> float:
        """The area that was searched, glass included; NaN if the pixel size is unknown."""
        if self.provenance and self.provenance.area_mm2:
            return self.provenance.area_mm2
        shape = self.region if self.outline is None else self.outline & as_shape(self.region)
        return square_mm(shape.area, self.mpp or math.nan)

    @cached_property
    def tissue(self) -> TissueMap | None:
        """Where the region has tissue; None if that is not recorded and there is no image."""
        if self.known_tissue or not (self.slide and self.slide.is_rgb and self.mpp):
            return self.known_tissue
        # Version 1 records the area of a drawn outline, but not its shape.
        box_mm2 = square_mm(self.region.area, self.mpp)
        if self.outline is None and not math.isclose(self.area_mm2, box_mm2):
            return None
        return find_tissue(self.slide, self.image_region, self.mpp).moved(*self.image_origin)

    @cached_property
    def tissue_mm2(self) -> float:
        """The tissue in the area that was searched, small lumina included; NaN if unknown."""
        if not (self.tissue and self.mpp):
            return math.nan
        if self.outline is None:
            return square_mm(self.tissue.pixels_in(self.region), self.mpp)
        return square_mm(self.tissue.pixels_within(self.outline & as_shape(self.region)), self.mpp)

    @property
    def density(self) -> float:
        """Nuclei per square millimeter of tissue; NaN where there is none, or it is unknown."""
        return self.count / self.tissue_mm2 if self.tissue_mm2 else math.nan

    def summary(self) -> str:
        """State the count for people, with the tissue's area and the density if they are known."""
        nuclei = "1 nucleus" if self.count == 1 else f"{self.count:,} nuclei"
        if math.isnan(self.density):
            return nuclei
        area = f"{self.tissue_mm2:.3g}" if self.tissue_mm2 < 100 else f"{self.tissue_mm2:,.0f}"
        return f"{nuclei} in {area} mm² of tissue\n{self.density:,.0f} per mm²"

    # Copies

    @property
    def image_region(self) -> Region:
        """`region` in the own pixels of the image that they were found in."""
        return self.region.moved(-self.image_origin[0], -self.image_origin[1])

    def in_image(self) -> Self:
        """Return these nuclei in the own pixels of the image that they were found in."""
        return self.moved(-self.image_origin[0], -self.image_origin[1])

    def on(self, slide: Slide) -> Self:
        """Return these nuclei with an image under them, in which their stains are measured.

        Parameters
        ----------
        slide
            Their whole slide, or a part of it that holds them.

        Raises
        ------
        ImageError
            If they do not fit on it.
        """
        region, is_ours = self.region, self.provenance is not None
        fills_image = region.shape == slide.bounds.shape
        if fills_image and (region.top or region.left):
            return replace(self, slide=slide, image_origin=(region.top, region.left))
        if is_ours and slide.bounds.moved(*slide.origin).contains(region):
            return replace(self, slide=slide, image_origin=slide.origin)
        if fills_image or (is_ours and slide.bounds.contains(region)):
            # They count from the image's own corner, so they inherit its place.
            return replace(self.moved(*slide.origin), slide=slide, image_origin=slide.origin)
        raise ImageError(
            f"The labels are {region.shape[1]} x {region.shape[0]} pixels and "
            f"the image {slide.shape[1]} x {slide.shape[0]}. Are they this image's?"
        )

    def moved(self, down: int, across: int) -> Self:
        """Return these nuclei somewhere else, together with their image."""
        if not (down or across):
            return self
        outline, rows = self.outline, self.known_rows
        if outline is not None:
            from shapely.affinity import translate

            outline = translate(outline, across, down)
        return replace(
            self,
            region=self.region.moved(down, across),
            image_origin=(self.image_origin[0] + down, self.image_origin[1] + across),
            outline=outline,
            known_rows=rows and partial(_moved, rows, (down, across), self.mpp),
            known_tissue=self.known_tissue and self.known_tissue.moved(down, across),
        )

    def with_labels(self, labels: Any, region: Region | None = None) -> Self:
        """Return other labels for the same ids, by default in the same place."""
        wrapped = self.from_array(labels, region=region or self.region)
        return replace(
            self, planes=wrapped.planes, region=wrapped.region, known_tally=None, known_rows=None
        )

    def with_provenance(self, **changes: Any) -> Self:
        """Return a copy with some fields of its `Provenance` changed."""
        return replace(self, provenance=(self.provenance or Provenance()).replace(**changes))

    def with_stains_told(self) -> Self:
        """Return a copy that records the `stains` of its table, which is about to be written."""
        return self.with_provenance(stains=stains) if (stains := self.stains) else self

    def reaching_into(self, box: Region, bounds: Region) -> Self:
        """Read the nuclei that reach into a box, each whole as far as it lies within `bounds`."""
        around = box.grown(NUCLEUS_REACH) & self.region & bounds
        labels = self.read(around)
        if around != box:
            labels = np.where(np.isin(labels, np.unique(labels[box.within(around)])), labels, 0)
        return self.with_labels(labels, around)

    def save(
        self,
        path: PathLike,
        *,
        overwrite: bool = False,
        scheduler: Scheduler = LOCAL,
        progress: Progress = silent,
    ) -> None:
        """Write a mask, outlines or a table, atomically, with their place and their classes.

        Parameters
        ----------
        path
            Its suffix chooses the format.
        overwrite
            Whether a file that exists may be replaced.
        scheduler
            Where the chunks of an OME-Zarr store are written.
        progress
            Receives the finished fraction.

        Raises
        ------
        OptionError
            If no format has that suffix.
        FileError
            If the file exists, or cannot be written.
        """
        from napari_stainseg.exchange.formats import save_nuclei

        save_nuclei(self, path, overwrite=overwrite, scheduler=scheduler, progress=progress)

    def save_details(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write each of the `maps` and of the `members` as a TIFF in a folder."""
        from napari_stainseg.exchange.formats import save_details

        save_details(self, Path(folder), overwrite=overwrite)


def _moved(rows: RowSource, shift: tuple[int, int], mpp: float | None) -> Iterator[Columns]:
    return (moved_rows(part, shift, mpp) for part in rows())
