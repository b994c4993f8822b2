"""A running job's nuclei so far, as a pyramid to look at."""

from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.runs import NO_RUNS, Runs, moved, painted, thinned
from napari_stainseg.slides.planes import ArrayPlane, Plane
from napari_stainseg.slides.slide import OVERVIEW_SIDE, Slide
from napari_stainseg.workflows.whole_slide.chunk_file import read_runs
from napari_stainseg.workflows.whole_slide.job import SlideJob

_HELD_STEP = 8
"""Coarser levels are kept in memory, since a view of one spans too many chunks' files."""


class GrowingResult:
    """Its values only tell neighbors apart: ids are given when the job ends."""

    def __init__(self, job: SlideJob) -> None:
        self._worker, self.region = job.worker, job.worker.region
        self._waiting = {chunk.cell for chunk in job.chunks}
        self.done: list[Region] = []
        self._held = np.zeros(_shape(self.region, _HELD_STEP), np.uint8)
        planes: list[Plane] = []
        while len(planes) < 2 or max(planes[-1].shape) > OVERVIEW_SIDE:
            step = 1 << len(planes)
            skip = step // _HELD_STEP
            planes.append(ArrayPlane(self._held[::skip, ::skip]) if skip else _Level(self, step))
        self.pyramid = Slide(planes, is_rgb=False)

    def update(self) -> bool:
        """Take in the chunks that have been finished since, and return whether there were any."""
        fresh = [cell for cell in self._waiting if self._worker.path(cell).exists()]
        for cell in fresh:
            box = self.own_frame(cell).scaled(1 / _HELD_STEP) & Region.covering(self._held.shape)
            held = self._held[box.slices]
            np.maximum(
                held, painted(thinned(self.runs(cell), _HELD_STEP), box).astype(np.uint8), out=held
            )
            self._waiting.remove(cell)
            self.done.append(cell)
        return bool(fresh)

    def own_frame(self, cell: Region) -> Region:
        """Return all that a chunk's nuclei can reach, from the region's corner."""
        return cell.grown(self._worker.reach).moved(-self.region.top, -self.region.left)

    def runs(self, cell: Region) -> Runs:
        """Return a chunk's nuclei, from the region's corner. The job deletes them as it ends."""
        with suppress(OSError):
            runs = moved(read_runs(self._worker.path(cell)), -self.region.top, -self.region.left)
            runs[:, 0] = runs[:, 0] % 255 + 1
            return runs
        return NO_RUNS


class _Level(Plane):
    dtype = np.dtype(np.uint8)

    def __init__(self, result: GrowingResult, step: int) -> None:
        self._result, self._step, self.shape = result, step, _shape(result.region, step)

    def read(self, region: Region) -> NDArray[np.uint8]:
        result, under = self._result, region.scaled(self._step)
        near = (cell for cell in result.done if (result.own_frame(cell) & under).area)
        runs = np.concatenate([NO_RUNS, *map(result.runs, near)])
        return painted(thinned(runs, self._step), region).astype(np.uint8)


def _shape(region: Region, step: int) -> tuple[int, int]:
    return Region.covering(region.shape).scaled(1 / step).shape
