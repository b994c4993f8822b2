"""Where napari's layers lie, how large their pixels are, and what of them is in view."""

from itertools import product
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels, Layer
from napari.utils import CyclicLabelColormap
from numpy.typing import NDArray

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.region import Region
from napari_stainseg.slides.slide import plausible_mpp

Affine = NDArray[np.floating[Any]]
"""3 x 3, acting on (row, column, 1). Pixel centers are whole numbers, as in napari."""

# Background, then hues that H&E lacks. Half of napari's own vanish against the stains.
_COLORS = (
    *("#00000000", "#00e676", "#ffea00", "#00e5ff", "#aeea00", "#ff9100", "#64ffda"),
    *("#ffff8d", "#40a4ff", "#69f0ae", "#ffc400", "#b2ff59"),
)

_FAR = 1 << 20
"""Measuring a scale over a long baseline keeps a large translation from rounding it."""


def nucleus_colors() -> CyclicLabelColormap:
    """Make a colormap. Each layer needs its own, since napari keeps the selected label in it."""
    return CyclicLabelColormap(colors=list(_COLORS))


def bounds(layer: Layer) -> Region:
    """Return the whole of an image or of labels, in its finest pixels."""
    shape = layer.data.shape
    return Region.covering(shape[-3:] if getattr(layer, "rgb", False) else shape[-2:])


def refill(layer: Labels, data: Any) -> None:
    """Replace a layer's labels. napari's own undo would put back ids that are gone."""
    layer.data = data
    layer._reset_history()


def add_quietly(viewer: ViewerModel, layer: Layer) -> None:
    """Add a layer, and leave the user's own the active one."""
    active = viewer.layers.selection.active
    viewer.layers._activate_on_insert = False
    try:
        viewer.add_layer(layer)
    finally:
        viewer.layers._activate_on_insert = True
    viewer.layers.selection.active = active


def warm_up(labels: Any) -> None:
    """Have napari compile its loops for drawing labels, which it would do on the GUI thread."""
    nucleus_colors().map(labels)


def pixel_size(layer: Layer) -> float | None:
    """Return microns per pixel; None unless the layer has units of length and a credible scale."""
    unit = layer.units[-1]
    if not unit.is_compatible_with("micrometer"):
        return None
    return plausible_mpp(_spacing(to_own_units(layer)) * (1 * unit).m_as("micrometer"))


def to_world(viewer: ViewerModel, layer: Layer) -> Affine:
    """Map a layer's pixels to the canvas's world, which is in the smallest unit of any layer."""
    units = viewer.layers.units
    if units is None:
        return to_own_units(layer)
    pairs = zip(layer.units[-2:], units[-2:], strict=True)
    return np.diag([*((1 * own).m_as(world) for own, world in pairs), 1]) @ to_own_units(layer)


def between(viewer: ViewerModel, source: Layer, target: Layer) -> Affine:
    """Map one layer's pixels to another's."""
    return np.linalg.inv(to_world(viewer, target)) @ to_world(viewer, source)


def placement(image: Layer, corner: tuple[float, float] = (0, 0)) -> dict[str, Any]:
    """Return the layer settings that put a tile exactly over an image, from one of its pixels."""
    tile = np.eye(3)
    tile[:2, 2] = corner
    affine = to_own_units(image) @ tile
    units = {"units": image.units[-2:]}
    if affine[0, 1] or affine[1, 0]:
        return units | {"scale": (1, 1), "translate": (0, 0), "affine": affine}
    return units | {"scale": affine.diagonal()[:2], "translate": affine[:2, 2], "affine": np.eye(3)}


def place(layer: Layer, settings: dict[str, Any]) -> None:
    """Apply a `placement`, or other settings. Those that hold are skipped, as each redraws."""
    for name, value in settings.items():
        current = layer.affine.affine_matrix if name == "affine" else getattr(layer, name)
        if not np.array_equal(current, value):
            setattr(layer, name, value)


def visible_region(viewer: ViewerModel, image: Layer) -> Region:
    """Return the level-0 box that the canvas, or one cell of its grid, shows of an image.

    It is worked out from the camera, since `corner_pixels` is the box last loaded.
    """
    if viewer.dims.ndisplay != 2 or sorted(viewer.dims.displayed)[0] != viewer.dims.ndim - 2:
        raise OptionError("Switch the viewer back to the flat, 2-D view of the image.")
    camera = viewer.scene.camera
    half = np.array(viewer.canvas.viewbox_size(viewer.layers)) / (2 * camera.zoom)
    corners = np.array(camera.center[-2:]) + half * list(product((-1, 1), repeat=2))
    in_axis_order = corners[:, np.argsort(viewer.dims.displayed)]
    region = covering_region(image, np.linalg.inv(to_world(viewer, image)), in_axis_order)
    if not region.area:
        raise OptionError("The image is out of view. Pan back to it.")
    return region


def covering_region(image: Layer, to_image: Affine, points: NDArray[Any]) -> Region:
    """Return the box of an image's pixels that holds (N, 2) points of another frame."""
    edges = (points @ to_image[:2, :2].T + to_image[:2, 2] + 0.5).round(6)
    start, stop = np.floor(edges.min(0)).astype(int), np.ceil(edges.max(0)).astype(int)
    return Region(*start, *stop) & bounds(image)


def field_of_view(viewer: ViewerModel, image: Layer) -> tuple[Any, float]:
    """Return the middle of the view in an image's pixels, and the side of a square as large."""
    center = np.array(viewer.scene.camera.center[-2:])[np.argsort(viewer.dims.displayed[-2:])]
    side = np.sqrt(np.prod(viewer.canvas.viewbox_size(viewer.layers)))
    middle = (np.linalg.inv(to_world(viewer, image)) @ (*center, 1))[:2] + 0.5
    return middle, side * pixels_per_screen_pixel(viewer, image)


def look_at(viewer: ViewerModel, layer: Layer, point: Any, span: float) -> None:
    """Center the canvas on a layer's pixel, with `span` of them across its shorter side."""
    to_canvas, camera = to_world(viewer, layer), viewer.scene.camera
    camera.center = tuple((to_canvas @ (*point, 1))[np.argsort(viewer.dims.displayed[-2:])])
    camera.zoom = min(viewer.canvas.viewbox_size(viewer.layers)) / span / _spacing(to_canvas)


def pixels_per_screen_pixel(viewer: ViewerModel, image: Layer) -> float:
    """Return how many level-0 pixels one pixel of the screen spans."""
    return float(1 / (viewer.scene.camera.zoom * _spacing(to_world(viewer, image))))


def to_own_units(layer: Layer) -> Affine:
    """Map a layer's pixels to the world, in the layer's own units."""
    leading = (0,) * (layer.ndim - 2)
    origin, down, right = (
        np.array(layer.data_to_world((*leading, *point))[-2:], float)
        for point in ((0, 0), (_FAR, 0), (0, _FAR))
    )
    linear = np.column_stack([down - origin, right - origin]) / _FAR
    return np.vstack([np.column_stack([linear, origin]), (0, 0, 1)])


def _spacing(affine: Affine) -> float:
    return float(abs(np.linalg.det(affine[:2, :2])) ** 0.5)
