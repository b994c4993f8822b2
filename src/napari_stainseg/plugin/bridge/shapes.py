"""What the user has drawn in a Shapes layer, as an area of an image."""

from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Shapes

from napari_stainseg.core.errors import OptionError
from napari_stainseg.plugin.bridge import layers


def drawn_area(viewer: ViewerModel, image: Image) -> Any:
    """Return the selected Shapes layer, else the topmost, as one shapely outline in pixels."""
    import shapely

    drawn = [each for each in viewer.layers if isinstance(each, Shapes) and each.nshapes]
    if not drawn:
        raise OptionError("Add a Shapes layer, and draw around the tissue to segment.")
    shapes = next((each for each in drawn if each in viewer.layers.selection), drawn[-1])
    to_image, outlines = layers.between(viewer, shapes, image), []
    for vertices, kind in zip(shapes.data, shapes.shape_type, strict=True):
        points = vertices[:, -2:] @ to_image[:2, :2].T + to_image[:2, 2] + 0.5
        if kind == "ellipse":  # given by the corners of its box
            turn = np.linspace(0, 2 * np.pi, 90)[:, None]
            along, across = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
            points = points.mean(axis=0) + np.cos(turn) * along + np.sin(turn) * across
        if kind not in ("line", "path"):
            outlines.append(shapely.make_valid(shapely.Polygon(points[:, ::-1])))
    if not (area := shapely.union_all(outlines)).area:
        raise OptionError("Lines enclose nothing. Draw a rectangle, an ellipse or a polygon.")
    return area
