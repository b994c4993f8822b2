"""Segmenting a whole slide, or the shapes drawn on it, into a file."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from napari.layers import Image, Shapes
from qtpy.QtWidgets import QFileDialog, QGridLayout, QGroupBox

from napari_stainseg.errors import OptionError
from napari_stainseg.io.labels import open_labels
from napari_stainseg.plugin import layers
from napari_stainseg.plugin.controls import action_button, text_label
from napari_stainseg.plugin.reader import LayerData, labels_layer
from napari_stainseg.plugin.session import Session
from napari_stainseg.progress import Progress, portion


class SlideJobs(QGroupBox):
    """Says what a job will take, and starts it when the user agrees.

    `settings` gives the pixel size and the device for an image.
    """

    def __init__(self, session: Session, settings: Callable[[Image], dict[str, Any]]) -> None:
        super().__init__("Beyond the view")
        self._session, self._viewer, self._settings = session, session.viewer, settings
        self.plan_job, self.job = session.new_job("Planning"), session.new_job("Segmenting slide")
        self._planned: Any = None
        button = partial(action_button, session)
        self.slide_button = button("Whole slide…", "Segment all its tissue into a file", self._plan)
        self.shapes_button = button(
            "Drawn shapes…", "The same, inside a Shapes layer's outlines", self._plan_shapes
        )
        self.start_button = button("Start", "A cancelled job goes on when repeated", self._start)
        self.note = text_label()
        layout = QGridLayout(self)
        layout.addWidget(self.slide_button, 0, 0)
        layout.addWidget(self.shapes_button, 0, 1)
        layout.addWidget(self.note, 1, 0, 1, 2)
        layout.addWidget(self.start_button, 2, 0, 1, 2)
        self.job.busy_changed.connect(self._on_busy_changed)
        for outdated in (session.recipe_changed, session.image_changed):
            outdated.connect(self.forget)
        self.forget()

    def forget(self) -> None:
        """Drop a plan that has not been started."""
        self.plan_job.cancel()
        self._planned = None
        self.start_button.hide()
        self.note.setVisible(self.job.busy)

    def _on_busy_changed(self, busy: bool) -> None:
        self.setDisabled(busy)
        self.note.setText("Finished chunks are kept. Repeat it with the same file to go on.")

    def _plan_shapes(self) -> None:
        import shapely

        image = self._session.require_image()
        drawn = [each for each in self._viewer.layers if isinstance(each, Shapes) and each.nshapes]
        if not drawn:
            raise OptionError("Add a Shapes layer, and draw around the tissue to segment.")
        shapes = next((each for each in drawn if each in self._viewer.layers.selection), drawn[-1])
        to_image, outlines = layers.between(self._viewer, shapes, image), []
        for index in range(shapes.nshapes):
            points = shapes.data[index][:, -2:] @ to_image[:2, :2].T + to_image[:2, 2] + 0.5
            if shapes.shape_type[index] == "ellipse":  # given by the corners of its box
                turn = np.linspace(0, 2 * np.pi, 90)[:, None]
                along, across = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
                points = points.mean(axis=0) + np.cos(turn) * along + np.sin(turn) * across
            if shapes.shape_type[index] not in ("line", "path"):
                outlines.append(shapely.make_valid(shapely.Polygon(points[:, ::-1])))
        if not (area := shapely.union_all(outlines)).area:
            raise OptionError("Lines enclose nothing. Draw a rectangle, an ellipse or a polygon.")
        self._plan(area)

    def _plan(self, area: Any = None) -> None:
        image = self._session.require_image()
        settings, slide = self._settings(image), self._session.slide(image)
        name, _ = QFileDialog.getSaveFileName(
            self, "Write the nuclei to", "nuclei.ome.zarr", "OME-Zarr (*.zarr)"
        )
        if not name:
            return
        out = Path(name if name.lower().endswith(".zarr") else f"{name}.ome.zarr")
        plan = partial(self._session.recipe.plan, slide, out, area, **settings)

        def estimated(progress: Progress) -> tuple[Any, str]:
            job = plan(progress=progress)
            return job, f"{job.estimate()}."

        self.forget()
        self.plan_job.start(estimated, lambda found: self._offer(image, *found))

    def _offer(self, image: Image, job: Any, estimate: str) -> None:
        self._planned = image, job
        self.note.setText(estimate)
        self.note.show()
        self.start_button.show()

    def _start(self) -> None:
        (image, job), self._planned = self._planned, None
        self.start_button.hide()

        def run(progress: Progress) -> tuple[LayerData, str]:
            path, count, area = job.run(progress=portion(progress, 0, 0.98))
            layer = labels_layer(open_labels(path), f"Nuclei of {image.name}")
            return layer, f"{count:,} nuclei in {area:,.1f} mm², in {path.name}"

        self.job.start(run, lambda found: self._show(image, job.worker.region, *found))

    def _show(self, image: Image, region: Any, layer: LayerData, summary: str) -> None:
        self.note.setText(summary)
        if image in self._viewer.layers:
            self._session.layers_needed.emit()
            data, settings, _ = layer
            where = layers.placement(image, (region.top, region.left))
            self._viewer.add_labels(data, **settings | where)
