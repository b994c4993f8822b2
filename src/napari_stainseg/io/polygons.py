"""Between labels and polygons. Vertices are (x, y), and a pixel's corners are whole numbers."""

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import shapely
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from napari_stainseg.pixels import Labels
from napari_stainseg.region import Region

Outlines = NDArray[Any]
"""An array of shapely polygons and multipolygons."""


def trace(labels: Labels) -> tuple[Labels, Outlines]:
    """Return each label's id, and a valid outline that covers exactly its pixels."""
    ids = np.unique(labels[labels > 0])
    # Boxes are listed up to the largest id, which may be in the billions.
    ranks = labels if ids.max(initial=0) == len(ids) else np.searchsorted(ids, labels, side="right")
    rings: list[NDArray[np.int32]] = []
    polygon_ends, nucleus_ends = [0], [0]
    for rank, (rows, columns) in enumerate(find_objects(ranks), start=1):
        # Contours join pixel centers. On a mask twice as fine they round to pixel corners.
        doubled = (ranks[rows, columns] == rank).view(np.uint8).repeat(2, 0).repeat(2, 1)
        contours, (links,) = cv2.findContours(
            doubled,
            cv2.RETR_CCOMP,
            cv2.CHAIN_APPROX_SIMPLE,
            offset=(2 * columns.start + 1, 2 * rows.start + 1),
        )
        for shell in np.flatnonzero(links[:, 3] < 0):
            rings += [
                contours[ring][:, 0] for ring in (shell, *np.flatnonzero(links[:, 3] == shell))
            ]
            polygon_ends.append(len(rings))
        nucleus_ends.append(len(polygon_ends) - 1)
    if not rings:
        return ids, np.empty(0, object)

    owners = np.repeat(np.arange(len(rings)), [len(ring) for ring in rings])
    closed = shapely.remove_repeated_points(
        shapely.linearrings(np.concatenate(rings) // 2, indices=owners)
    )
    polygons = shapely.polygons(closed, indices=_owners(polygon_ends))
    outlines = shapely.multipolygons(polygons, indices=_owners(nucleus_ends))
    single = np.diff(nucleus_ends) == 1
    outlines[single] = polygons[np.array(nucleus_ends[:-1])[single]]
    # Pixels that meet only at a corner make a ring touch itself, which QuPath may refuse.
    invalid = ~shapely.is_valid(outlines)
    outlines[invalid] = shapely.make_valid(outlines[invalid])
    return ids, shapely.orient_polygons(outlines)


def _owners(ends: list[int]) -> NDArray[np.intp]:
    return np.repeat(np.arange(len(ends) - 1), np.diff(ends))


def rasterize(outlines: Sequence[Any], ids: Sequence[int], region: Region) -> Labels:
    """Label the pixels of a region whose centers lie in each outline; later outlines win."""
    labels = np.zeros(region.shape, np.int32)
    for outline, label in zip(outlines, ids, strict=True):
        left, top, right, bottom = outline.bounds
        box = Region(int(top // 1), int(left // 1), int(bottom // 1) + 1, int(right // 1) + 1)
        for block in (box & region).tiles(1024):
            rows, columns = np.ogrid[block.slices]
            # The nudge gives a center that is exactly on a shared edge to one side only.
            inside = shapely.contains_xy(outline, columns + 0.500001, rows + 0.5000013)
            labels[block.within(region)][inside] = label
    return labels
