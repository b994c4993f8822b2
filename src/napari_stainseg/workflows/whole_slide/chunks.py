"""Cutting a slide into chunks that hold tissue, and segmenting one of them into a file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
import torch
from numpy.typing import NDArray

from napari_stainseg.color.stains import StainSet
from napari_stainseg.core.progress import Progress
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.annotations import lie_in
from napari_stainseg.nuclei.channels import Channels
from napari_stainseg.nuclei.classes import UNCLASSIFIED, Classification
from napari_stainseg.nuclei.morphometry import measure
from napari_stainseg.nuclei.runs import NO_RUNS, Runs, by_id, clipped, moments, runs_of, touching
from napari_stainseg.segmentation.segmenter import MARGIN_MICRONS, Segmenter
from napari_stainseg.slides.slide import Slide
from napari_stainseg.slides.tissue import (
    Chunk,
    darker_than_glass,
    map_tissue,
    skip_glass,
    tissue_margin,
)
from napari_stainseg.workflows.whole_slide.chunk_file import ChunkFile

MARGINS = (MARGIN_MICRONS, 4 * MARGIN_MICRONS)
"""Microns around a chunk. The wider is used where a nucleus outgrows the narrower."""
OVERLAP = 1
"""Microns beyond a chunk in which it also claims nuclei, so that none falls between two."""
_READ_MICRONS = 48
"""Around a chunk, read in one piece: the shipped networks look no further."""


def find_chunks(
    slide: Slide, region: Region, outline: Any, side: int, mpp: float, progress: Progress
) -> list[Chunk]:
    """List the chunks that may hold nuclei. With no coarse level to tell by, that is all."""
    cells = region.tiles(side)
    if outline is not None:
        boxes = shapely.box(*np.transpose([(c.left, c.top, c.right, c.bottom) for c in cells]))
        touched = shapely.STRtree(boxes).query(outline, predicate="intersects")
        cells = [cells[index] for index in sorted(touched)]
    return skip_glass(slide, region, cells, mpp, progress)


class ChunkSummary(NamedTuple):
    """How many nuclei a chunk claims, and (n, 3) id, row and column of those near its edge."""

    claimed: int
    at_edge: NDArray[np.float64]


@dataclass(frozen=True)
class ChunkWorker:
    """Segments chunks into `folder`, each into a `ChunkFile`. One that is there is only looked up.

    It also measures the nuclei and maps the tissue, since it alone holds the pixels.
    """

    slide: Slide
    segmenter: Segmenter
    region: Region
    outline: Any
    stains: StainSet
    folder: Path
    torch_threads: int | None = None

    def path(self, cell: Region) -> Path:
        """Return a chunk's file."""
        return self.folder / f"{cell.top}-{cell.left}.npz"

    def __call__(self, chunk: Chunk) -> ChunkSummary:
        """Segment a chunk, unless that is done."""
        path = self.path(chunk.cell)
        if not path.exists():
            self._work_on(chunk).save(path)
        centers = ChunkFile.load(path).centers
        near_edge = np.flatnonzero(~_inside(centers, chunk.cell, -2 * self.overlap))
        return ChunkSummary(len(centers), np.column_stack([near_edge + 1, centers[near_edge]]))

    @property
    def overlap(self) -> float:
        """`OVERLAP` in the slide's pixels."""
        return OVERLAP / self.segmenter.mpp

    @property
    def reach(self) -> int:
        """How many of the slide's pixels a chunk's nuclei can reach beyond it."""
        return int((self.segmenter.model_pixels(MARGINS[-1]) + 1) / self.segmenter.zoom) + 2

    def _work_on(self, chunk: Chunk) -> ChunkFile:
        mpp = self.segmenter.mpp
        margin = max(int(_READ_MICRONS / mpp), tissue_margin(mpp))
        slide = self.slide.holding(chunk.occupied.grown(margin))
        runs, centers, classification, tissue = NO_RUNS, np.zeros((0, 2)), UNCLASSIFIED, None
        if darker_than_glass(slide.read(chunk.occupied)).any():
            runs, centers, classification = self._claimed(slide, chunk)
            tissue = map_tissue(slide, chunk.occupied, mpp)
        is_counted = lie_in(centers, self.region)
        counted = clipped(runs[is_counted[runs[:, 0] - 1]], self.region)
        rows = measure(counted, mpp, Channels(slide, self.stains))
        return ChunkFile(runs, centers, rows, classification, tissue)

    def _claimed(
        self, slide: Slide, chunk: Chunk
    ) -> tuple[Runs, NDArray[np.float64], Classification]:
        """Return the nuclei that are this chunk's, numbered from 1, their centers and classes."""
        if self.torch_threads:
            torch.set_num_threads(self.torch_threads)
        for margin in MARGINS:
            found = self.segmenter.segment_around(slide, chunk.occupied, margin)
            runs, ends = by_id(runs_of(found.labels, found.box.top, found.box.left))
            centers = moments(runs, ends)[1:3].T
            owners = np.repeat(np.arange(len(centers)), np.diff(ends))
            claimed = self._claims(chunk.cell, centers, owners[touching(runs, self.region)])
            if not claimed[owners[self._are_cut(runs, found.box)]].any():
                break
        classes = found.classification.renumbered(runs[ends[:-1], 0][claimed])
        runs[:, 0] = claimed.cumsum()[owners]
        return runs[claimed[owners]], centers[claimed], classes

    def _claims(self, cell: Region, centers: NDArray[np.float64], shown: Any) -> NDArray[np.bool_]:
        # A nucleus that only reaches into the region belongs to the chunk that it is nearest to.
        region = self.region
        nearest = centers.clip((region.top, region.left), (region.bottom, region.right))
        claimed = _inside(nearest, cell, self.overlap) & np.isin(np.arange(len(centers)), shown)
        if self.outline is not None:
            claimed &= lie_in(centers, region, self.outline)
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
