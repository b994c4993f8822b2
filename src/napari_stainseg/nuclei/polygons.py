"""Between labels and polygons. Vertices are (x, y), and a pixel's corners are whole numbers."""

from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import shapely
from numba import njit
from numpy.typing import NDArray

from napari_stainseg.core.pixels import Labels
from napari_stainseg.core.progress import Progress
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.annotations import Annotation
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.nuclei.runs import Runs, by_id, whole_nuclei
from napari_stainseg.slides.planes import Plane

Ring = list[list[int]]

_MAX_TRACED_BOX = 1 << 22


class Traced(NamedTuple):
    """A nucleus as valid polygons that cover exactly its pixels: each a shell, then its holes."""

    id: int
    area: int
    polygons: list[list[Ring]]


class Outlines(NamedTuple):
    """A file's outlines, the ids that they have as nuclei, and our record if it has one."""

    annotations: list[Annotation]
    ids: list[int]
    record: dict[str, Any]


def traced_nuclei(
    nuclei: Nuclei, origin: tuple[int, int], progress: Progress
) -> Iterator[tuple[Traced, int]]:
    """Yield every nucleus's outline, counted from a row and column, with its class's code."""
    top, left = nuclei.region.top - origin[0], nuclei.region.left - origin[1]
    for runs in whole_nuclei(nuclei.planes[0], top, left, progress):
        codes = nuclei.classification.codes_of(np.unique(runs[:, 0]))
        yield from zip(trace(runs), codes.tolist(), strict=True)


def trace(runs: Runs) -> Iterator[Traced]:
    """Outline each id of the runs. Rings are closed, and shells turn as GeoJSON asks."""
    runs, ends = by_id(runs)
    vertices, stops, areas = _trace_simple(runs, ends)
    rings = pairwise(stops.tolist())
    for (first, last), (start, stop), area in zip(
        pairwise(ends.tolist()), rings, areas.tolist(), strict=True
    ):
        polygons = [[vertices[start:stop].tolist()]] if stop > start else _merged(runs[first:last])
        yield Traced(int(runs[first, 0]), area, polygons)


def _merged(runs: Runs) -> list[list[Ring]]:
    """Outline a nucleus that has pieces or holes, or touches itself at a corner."""
    _, rows, starts, stops = runs.T
    union = shapely.simplify(shapely.union_all(shapely.box(starts, rows, stops, rows + 1)), 0)
    return [
        [shapely.get_coordinates(ring).astype(int).tolist() for ring in shapely.get_rings(part)]
        for part in shapely.get_parts(shapely.orient_polygons(union))
    ]


@njit(cache=True, nogil=True)
def _trace_simple(runs: Runs, ends: NDArray[np.intp]) -> tuple[Any, Any, Any]:
    """Walk around each nucleus. One that a single plain ring does not hold gets no vertices."""
    vertices = np.empty((4 * len(runs) + len(ends), 2), np.int32)
    stops, areas = np.zeros(len(ends), np.int64), np.zeros(len(ends) - 1, np.int64)
    for nucleus in range(len(areas)):
        own = runs[ends[nucleus] : ends[nucleus + 1]]
        areas[nucleus] = (own[:, 3] - own[:, 2]).sum()
        stops[nucleus + 1] = count = stops[nucleus]
        top, left = own[:, 1].min() - 1, own[:, 2].min() - 1
        height, width = own[:, 1].max() + 2 - top, own[:, 3].max() + 1 - left
        if height * width > _MAX_TRACED_BOX:
            continue
        inside = np.zeros((height, width), np.bool_)
        for index in range(len(own)):
            inside[own[index, 1] - top, own[index, 2] - left : own[index, 3] - left] = True
        # From the first pixel's top left corner, heading right, with the nucleus on the right.
        first_x, y, across, down, enclosed = inside[1].argmax(), 1, 1, 0, 0
        x = first_x
        vertices[count, 0], vertices[count, 1] = left + x, top + y
        while True:
            x, y, enclosed = x + across, y + down, enclosed + x * down
            on_right = inside[y + (down + across - 1) // 2, x + (across - down - 1) // 2]
            on_left = inside[y + (down - across - 1) // 2, x + (across + down - 1) // 2]
            if on_left and not on_right:  # two pixels meet only at this corner
                break
            if on_left or not on_right:
                across, down = (down, -across) if on_left else (-down, across)
                count += 1
                vertices[count, 0], vertices[count, 1] = left + x, top + y
            if x == first_x and y == 1:
                if enclosed == areas[nucleus]:
                    stops[nucleus + 1] = count + 1
                break
    return vertices, stops, areas


def holds(outline: Any, x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Mark the points that lie in an outline, from any thread.

    GEOS builds an index inside the geometry as it answers, and crashes if two threads share one.
    """
    return np.asarray(shapely.contains_xy(copy(outline), x, y))


def extent(outlines: Sequence[Any]) -> Region:
    """Return the box of pixels around some outlines."""
    left, top, right, bottom = shapely.total_bounds(outlines)
    return Region(int(top // 1), int(left // 1), -int(-bottom // 1), -int(-right // 1))


class OutlinePlane(Plane):
    """A region of some shapely outlines, drawn where it is read. Later ones win."""

    dtype = np.dtype(np.int32)

    def __init__(self, outlines: Sequence[Any], ids: Sequence[int], region: Region) -> None:
        self.outlines, self.ids = np.array(outlines, object), np.array(ids, np.int32)
        self.region, self.shape = region, region.shape

    @cached_property
    def _bounds(self) -> NDArray[np.float64]:
        """(4, N) top, left, bottom and right, from the region's corner."""
        corner = self.region.top, self.region.left
        return (
            shapely.bounds(self.outlines).reshape(-1, 4)[:, [1, 0, 3, 2]] - np.tile(corner, 2)
        ).T.copy()

    def read(self, region: Region) -> Labels:
        """Label the pixels whose centers lie in an outline."""
        return self.read_thinned(region, 1)

    def read_thinned(self, region: Region, step: int) -> Labels:
        """Draw only every `step`-th pixel."""
        labels = np.zeros(region.shape, np.int32)
        tops, lefts = np.ceil((self._bounds[:2] - 0.51) / step)
        bottoms, rights = np.floor((self._bounds[2:] - 0.49) / step) + 1
        boxes = np.array(
            [
                np.maximum(tops, region.top),
                np.maximum(lefts, region.left),
                np.minimum(bottoms, region.bottom),
                np.minimum(rights, region.right),
            ]
        )
        for index in np.flatnonzero((boxes[2:] > boxes[:2]).all(axis=0)):
            for block in Region(*boxes[:, index].astype(int)).tiles(1024):
                rows, columns = np.ogrid[block.slices]
                # The nudge gives a center that is exactly on a shared edge to one side only.
                x, y = (
                    columns * step + self.region.left + 0.500001,
                    rows * step + self.region.top + 0.5000013,
                )
                labels[block.within(region)][holds(self.outlines[index], x, y)] = self.ids[index]
        return labels
