"""The grid of previews, which borrows the canvas and gives it back as it was."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_stainseg.plugin.layers import PREVIEW_KEY, place, placement
from napari_stainseg.workflows.comparison import Preview


@dataclass(frozen=True)
class _SavedView:
    grid: dict[str, Any]
    center: tuple[float, ...]
    zoom: float
    shown: list[Layer]
    selected: list[Layer]
    active: Layer | None


class SideBySide:
    """One titled cell per method, all on one camera.

    Adding and removing layers is slow, so the cells are made once and refilled in place.
    """

    def __init__(self, viewer: ViewerModel) -> None:
        self._viewer = viewer
        self._saved: _SavedView | None = None
        self.cells: dict[str, Image] = {}

    @property
    def is_open(self) -> bool:
        """Whether the grid has the canvas."""
        return self._saved is not None

    def open(self, image: Image, preview: Preview) -> None:
        """Hide the user's layers, and show in each cell what filled the canvas."""
        viewer = self._viewer
        camera, grid = viewer.scene.camera, viewer.canvas.grid
        self._saved = saved = _SavedView(
            grid.model_dump(),
            camera.center,
            camera.zoom,
            [layer for layer in viewer.layers if layer.visible],
            list(viewer.layers.selection),
            viewer.layers.selection.active,
        )
        before = np.array(viewer.canvas.viewbox_size(viewer.layers))
        grid.enabled = False
        for layer in saved.shown:
            layer.visible = False
        for name, pixels in preview.images.items():
            cell = Image(
                pixels,
                name=name.capitalize(),
                rgb=True,
                contrast_limits=(0, 255),
                metadata={PREVIEW_KEY: name},
                **placement(image, preview.corner, preview.step),
            )
            cell.name_overlay.update({"visible": True, "font_size": 9})
            self.cells[name] = viewer.add_layer(cell)
        # Hidden layers count toward a stride, so any other than 1 would pair cells up.
        grid.update({"stride": 1, "shape": self._best_shape(), "spacing": 4})
        grid.enabled = True
        camera.center = saved.center
        shrink = np.array(viewer.canvas.viewbox_size(viewer.layers)) / before
        camera.zoom = saved.zoom * shrink.max()

    def _best_shape(self) -> tuple[int, int]:
        """Choose the rows and columns that give the squarest, largest cells."""
        height, width = self._viewer.canvas.size
        shapes = [(-(-len(self.cells) // count), count) for count in range(1, len(self.cells) + 1)]
        return max(shapes, key=lambda shape: min(height / shape[0], width / shape[1]))

    def show(self, image: Image, preview: Preview) -> None:
        """Refill the cells."""
        where = placement(image, preview.corner, preview.step)
        for name, cell in self.cells.items():
            cell.data = preview.images[name]
            place(cell, where)

    def close(self) -> None:
        """Put back the user's layers, selection, grid and camera."""
        saved, self._saved = self._saved, None
        if saved is None:
            return
        viewer, present = self._viewer, self._viewer.layers.__contains__
        cells, self.cells = self.cells.values(), {}
        viewer.canvas.grid.enabled = False
        viewer.layers.selection = set(filter(present, cells))
        viewer.layers.remove_selected()
        for layer in saved.shown:
            layer.visible = True
        viewer.layers.selection = set(filter(present, saved.selected))
        if present(saved.active):
            viewer.layers.selection.active = saved.active
        viewer.canvas.grid.update(saved.grid)
        viewer.scene.camera.center, viewer.scene.camera.zoom = saved.center, saved.zoom
