"""The grid of previews, which borrows the canvas and gives it back as it was."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Image, Layer

from napari_stainseg.normalization.registry import METHODS
from napari_stainseg.plugin.layers import PREVIEW_KEY, place, placement
from napari_stainseg.workflows.comparison import Preview
from napari_stainseg.workflows.scores import ORIGINAL, method_title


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
        with viewer.layers.batched_update():
            self._add_cells(image, preview)
        # Hidden layers count toward a stride, so any other than 1 would pair cells up.
        grid.update({"stride": 1, "shape": self._best_shape(len(preview.images)), "spacing": 4})
        grid.enabled = True
        camera.center = saved.center
        shrink = np.array(viewer.canvas.viewbox_size(viewer.layers)) / before
        camera.zoom = saved.zoom * shrink.max()

    def _add_cells(self, image: Image, preview: Preview) -> None:
        order = [ORIGINAL, *METHODS]
        for name in filter(lambda name: name not in self.cells, preview.images):
            cell = Image(
                preview.images[name],
                name=method_title(name),
                rgb=True,
                contrast_limits=(0, 255),
                metadata={PREVIEW_KEY: name},
                **placement(image, preview.corner, preview.step),
            )
            cell.name_overlay.update({"visible": True, "font_size": 9})
            later = sum(order.index(other) > order.index(name) for other in self.cells)
            self._viewer.layers.insert(len(self._viewer.layers) - later, cell)
            self.cells[name] = cell

    def _best_shape(self, cells: int) -> tuple[int, int]:
        """Choose the rows and columns that give the squarest, largest cells."""
        height, width = self._viewer.canvas.size
        shapes = [(-(-cells // count), count) for count in range(1, cells + 1)]
        return max(shapes, key=lambda shape: min(height / shape[0], width / shape[1]))

    def show(self, image: Image, preview: Preview) -> None:
        """Refill the cells, and hide those of methods that the preview lacks."""
        where = placement(image, preview.corner, preview.step)
        for name, cell in self.cells.items():
            if name in preview.images:
                cell.data = preview.images[name]
                place(cell, where)
        if {name for name, cell in self.cells.items() if cell.visible} != preview.images.keys():
            self._rearrange(image, preview)

    def _rearrange(self, image: Image, preview: Preview) -> None:
        camera, grid = self._viewer.scene.camera, self._viewer.canvas.grid
        view = camera.center, camera.zoom
        grid.enabled = False
        self._add_cells(image, preview)
        for name, cell in self.cells.items():
            cell.visible = name in preview.images
        grid.shape = self._best_shape(len(preview.images))
        grid.enabled = True
        camera.center, camera.zoom = view

    def close(self) -> None:
        """Put back the user's layers, selection, grid and camera."""
        saved, self._saved = self._saved, None
        if saved is None:
            return
        viewer, present = self._viewer, self._viewer.layers.__contains__
        cells, self.cells = self.cells.values(), {}
        viewer.canvas.grid.enabled = False
        # Each change of the selection rebuilds napari's layer controls.
        viewer.layers.selection.clear()
        with viewer.layers.batched_update():
            for cell in filter(present, reversed(cells)):
                viewer.layers.remove(cell)
        for layer in saved.shown:
            layer.visible = True
        viewer.layers.selection = set(filter(present, saved.selected))
        if present(saved.active):
            viewer.layers.selection.active = saved.active
        viewer.canvas.grid.update(saved.grid)
        viewer.scene.camera.center, viewer.scene.camera.zoom = saved.center, saved.zoom
