"""Cutting a slide into chunks that hold tissue, and segmenting one of them into a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import shapely
import torch
from numpy.typing import NDArray

from napari_stainseg.color.glass import estimate_white
from napari_stainseg.core.files import atomic_write
from napari_stainseg.core.progress import Progress, track
from napari_stainseg.core.region import Region
from napari_stainseg.core.tasks import map_ahead
from napari_stainseg.nuclei.polygons import holds
from napari_stainseg.nuclei.runs import NO_RUNS, Runs, by_id, moments, runs_of, touching
from napari_stainseg.segmentation.segmenter import NUCLEUS_MARGIN, Segmenter
from napari_stainseg.slides.slide import Slide

MARGINS = (NUCLEUS_MARGIN, 4 * NUCLEUS_MARGIN)
"""Model pixels around a chunk. The wider is used where a nucleus outgrows the narrower."""
OVERLAP = 4
"""Model pixels beyond a chunk in which it also claims nuclei, so that none falls between two."""

_COARSEST_OVERVIEW_MPP = 17
_MAX_OVERVIEW_PIXELS = 150_000_000
_DARKER_THAN_GLASS = 12


class Chunk(NamedTuple):
    """A square of the slide, and the box in it that is not bare glass."""

    cell: Region
    tissue: Region


def find_chunks(
    slide: Slide, region: Region, outline: Any, side: int, mpp: float, progress: Progress
) -> list[Chunk]:
    """List the chunks that may hold nuclei. With no coarse level to tell by, that is all."""
    cells = region.tiles(side)
    if outline is not None:
        boxes = shapely.box(*np.transpose([(c.left, c.top, c.right, c.bottom) for c in cells]))
        touched = shapely.STRtree(boxes).query(outline, predicate="intersects")
        cells = [cells[index] for index in sorted(touched)]
    level = min(slide.level_for(_COARSEST_OVERVIEW_MPP / mpp), slide.stored_levels - 1)
    box = slide.on_level(region, level)
    if not level or box.area > _MAX_OVERVIEW_PIXELS:
        return [Chunk(cell, cell) for cell in cells]
    marked, blocks = np.empty(box.shape, np.uint8), box.tiles(2048)
    for block, pixels in zip(
        blocks, map_ahead(slide.planes[level].read, track(blocks, progress)), strict=True
    ):
        marked[block.within(box)] = _not_glass(pixels)
    chunks = []
    for cell in cells:
        under = slide.on_level(cell, level).grown(1) & box
        left, top, width, height = cv2.boundingRect(marked[under.within(box)])
        if width:
            seen = Region(top, left, top + height, left + width).moved(under.top, under.left)
            chunks.append(Chunk(cell, seen.grown(1).scaled(*slide.downsample(level)) & cell))
    return [chunk for chunk in chunks if chunk.tissue.area]


def _not_glass(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Mark all that is a little darker than the glass: even one nucleus, in a coarse pixel."""
    darkest = np.clip(estimate_white(pixels).astype(int) - _DARKER_THAN_GLASS, 0, 255)
    return ~np.asarray(cv2.inRange(pixels, darkest, np.full(3, 255)), np.uint8)


@dataclass(frozen=True)
class ChunkWorker:
    """Segments chunks into `folder`. A chunk whose file is there already is only looked up.

    A file holds the runs of the nuclei whose centers are in the chunk, numbered from 1.
    """

    slide: Slide
    segmenter: Segmenter
    region: Region
    outline: Any
    folder: Path
    torch_threads: int | None

    def path(self, cell: Region) -> Path:
        """Return a chunk's file."""
        return self.folder / f"{cell.top}-{cell.left}.npz"

    def __call__(self, chunk: Chunk) -> tuple[int, NDArray[np.float64]]:
        """Return the count of a chunk's nuclei, and (id, row, column) of those at its edge."""
        path = self.path(chunk.cell)
        if not path.exists():
            runs, centers = self._claimed(chunk)
            with atomic_write(path, overwrite=True, sweep=False) as temporary:
                np.savez(temporary, runs=runs, centers=centers)
        with np.load(path, allow_pickle=False) as stored:
            centers = stored["centers"]
        near_edge = np.flatnonzero(~_inside(centers, chunk.cell, -2 * self.overlap))
        return len(centers), np.column_stack([near_edge + 1, centers[near_edge]])

    @property
    def overlap(self) -> float:
        """`OVERLAP` in the slide's pixels."""
        return float(OVERLAP / self.segmenter.zoom)

    def _claimed(self, chunk: Chunk) -> tuple[Runs, NDArray[np.float64]]:
        slide = self.slide.holding(
            chunk.tissue.grown(int(2 * NUCLEUS_MARGIN / self.segmenter.zoom) + 8)
        )
        if not _not_glass(slide.read(chunk.tissue)).any():
            return NO_RUNS, np.zeros((0, 2))
        if self.torch_threads:
            torch.set_num_threads(self.torch_threads)
        for margin in MARGINS:
            labels, box = self.segmenter.segment_around(slide, chunk.tissue, margin)
            runs, ends = by_id(runs_of(labels, box.top, box.left))
            centers = moments(runs, ends)[1:3].T
            owners = np.repeat(np.arange(len(centers)), np.diff(ends))
            claimed = self._claims(chunk.cell, centers, owners[touching(runs, self.region)])
            if not claimed[owners[self._are_cut(runs, box)]].any():
                break
        runs[:, 0] = claimed.cumsum()[owners]
        return runs[claimed[owners]], centers[claimed]

    def _claims(self, cell: Region, centers: NDArray[np.float64], shown: Any) -> NDArray[np.bool_]:
        # A nucleus that only reaches into the region belongs to the chunk that it is nearest to.
        region = self.region
        nearest = centers.clip((region.top, region.left), (region.bottom, region.right))
        claimed = _inside(nearest, cell, self.overlap) & np.isin(np.arange(len(centers)), shown)
        if self.outline is not None:
            claimed &= holds(self.outline, centers[:, 1], centers[:, 0])
        return claimed

    def _are_cut(self, runs: Runs, box: Region) -> NDArray[np.bool_]:
        """Mark the runs that end at the box's edge, where that is not the slide's."""
        bounds, (_, rows, starts, stops) = self.slide.bounds, runs.T
        return (
            (rows == box.top) & (box.top > 0)
            | (rows == box.bottom - 1) & (box.bottom < bounds.bottom)
            | (starts == box.left) & (box.left > 0)
            | (stops == box.right) & (box.right < bounds.right)
        )


def _inside(points: NDArray[np.float64], box: Region, slack: float) -> NDArray[np.bool_]:
    low, high = (box.top - slack, box.left - slack), (box.bottom + slack, box.right + slack)
    return np.asarray(((points >= low) & (points <= high)).all(axis=1))
