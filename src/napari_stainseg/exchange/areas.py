"""The part of a slide to work on: a box, or outlines drawn in any annotation tool."""

import os
from typing import Any

import numpy as np
import shapely

from napari_stainseg.core.errors import ImageError
from napari_stainseg.core.files import PathLike
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.formats import holds_outlines
from napari_stainseg.exchange.labels import read_annotations, read_placed_labels
from napari_stainseg.nuclei.annotations import marked_area
from napari_stainseg.nuclei.polygons import extent
from napari_stainseg.nuclei.runs import runs_of
from napari_stainseg.slides.slide import Slide


def as_area(given: Any, slide: Slide) -> tuple[Region, Any]:
    """Take None, a `Region`, a shapely outline or a file, and return its box and any outline."""
    if isinstance(given, str | os.PathLike):
        given = read_area(given, slide)
    if isinstance(given, shapely.Geometry):
        return slide.clip(extent([given])), shapely.make_valid(given)
    return slide.clip(given), None


def read_area(path: PathLike, slide: Slide) -> Any:
    """Return all that a file marks as one outline, less what it says to leave out.

    A mask may be of the whole slide, reduced.
    """
    if holds_outlines(path):
        # Outlines that were drawn on an exported region count from its own corner.
        scan_origin = (0, 0) if any(slide.origin) else slide.scan_origin
        area = marked_area(read_annotations(path, scan_origin), slide.bounds)
    else:
        labels, covered = read_placed_labels(path, None)
        covered = covered or slide.bounds
        down, across = np.divide(covered.shape, labels.shape)
        if abs(down / across - 1) > 0.02:
            raise ImageError(f"{path} is not this slide's shape. Is it this slide's mask?")
        _, rows, starts, stops = runs_of((labels > 0).astype(np.int32)).T
        boxes = shapely.box(starts, rows, stops, rows + 1)
        placing = [across, 0, 0, down, covered.left, covered.top]
        area = shapely.affinity.affine_transform(shapely.union_all(boxes), placing)
    if area.is_empty:
        raise ImageError(f"{path} marks no area. Draw one.")
    return area
