"""Segmenting a whole slide, or a part too large for memory, into a file."""

import dataclasses
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from uuid import uuid4

from napari.components import ViewerModel
from napari.layers import Image, Labels
from qtpy.QtCore import QTimer, Signal
from qtpy.QtWidgets import QFileDialog, QWidget

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.progress import Progress, portion
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.journal_files import slide_folder
from napari_stainseg.plugin.bridge import bindings, layers
from napari_stainseg.plugin.bridge.layer_data import UNCACHED, nuclei_layer
from napari_stainseg.plugin.bridge.shapes import drawn_area
from napari_stainseg.plugin.widgets.controls import (
    action_button,
    column,
    plain_tooltip,
    row,
    text_label,
)
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.workspace import results
from napari_stainseg.workspace.open_result import OpenResult

_POLL_MILLISECONDS = 1500
_GROWING = "growing"


@dataclasses.dataclass
class _Offer:
    image: Image
    job: Any
    is_view: bool


class SlideJobs(QWidget):
    """Says what a job will take, starts it when the user agrees, and shows it as it grows."""

    started = Signal()

    def __init__(self, session: Session, require_mpp: Callable[[], float]) -> None:
        super().__init__()
        self._session, self._viewer, self._require_mpp = session, session.viewer, require_mpp
        self.plan_job, self.job = session.new_job("Planning"), session.new_job("Segmenting slide")
        self._poll_job, self._open_job = session.new_job("Drawing"), session.new_job("Opening")
        self._find_job = session.new_job("Looking for results")
        self._offer: _Offer | None = None
        self._growing: Any = None
        self.growing_layer: Labels | None = None
        self._poll = QTimer(self)
        self._poll.timeout.connect(self._look_for_chunks)

        button = partial(action_button, session)
        self.slide_button = button("Whole slide…", "Segment all its tissue into a file", self.plan)
        self.shapes_button = button(
            "Drawn shapes…", "The same, inside a Shapes layer's outlines", self._plan_shapes
        )
        self.reopen_button = button(
            "Last result", "Open this slide's latest result, with its corrections", self._reopen
        )
        self.start_button = button(
            "Start", "The result is kept with this computer's work on the slide", self._start
        )
        self.choose_button = button("Start, saving as…", "Choose the result's place", self._choose)
        self.note = text_label()
        self.setLayout(
            column(
                row(self.slide_button, self.shapes_button, self.reopen_button),
                self.note,
                row(self.start_button, self.choose_button),
            )
        )
        self.reopen_button.hide()
        self.job.busy_changed.connect(self._on_busy_changed)
        session.recipe_changed.connect(self.forget)
        session.image_changed.connect(self._on_image_changed)
        self.destroyed.connect(partial(_remove_growing, self._viewer))
        self.forget()

    def forget(self) -> None:
        """Drop a plan that has not been started."""
        self.plan_job.cancel()
        self._offer = None
        self.start_button.hide()
        self.choose_button.hide()
        self.note.setVisible(self.job.busy)

    def forget_view(self) -> None:
        """Drop the offer for a view that has been left."""
        if self._offer and self._offer.is_view:
            self.forget()

    def look_for_last_result(self) -> None:
        """Offer the chosen slide's latest result, if it has one."""
        if (image := self._session.image) is not None:
            slide = self._session.slide(image)
            found = self.reopen_button.setVisible
            self._find_job.start(lambda progress: bool(results.last_result(slide)), found)

    def plan(self, area: Any = None) -> None:
        """Estimate a job on a `Region` or an outline, by default the slide, and offer it."""
        session, image = self._session, self._session.require_image()
        session.require_idle(self.job)
        slide, recipe = session.slide(image), session.recipe
        mpp, stains, device = (
            self._require_mpp(),
            bindings.state_of(image).stains,
            session.workspace.device,
        )
        is_view = isinstance(area, Region)

        def estimated(progress: Progress) -> tuple[Any, str]:
            folder = slide_folder(slide.fingerprint)
            unnamed = folder / f"{uuid4().hex}.ome.zarr"
            job = recipe.plan(
                slide, unnamed, area, mpp=mpp, stains=stains, device=device, progress=progress
            )
            # Named by what decides it, the same job resumes, or is found done.
            out = folder / f"nuclei-{job.identity[:12]}.ome.zarr"
            if out.exists():
                results.adopt_result(slide, out)
                return out, ""
            job = job.into(out)
            return job, f"This view has {job.estimate()}." if is_view else f"{job.estimate()}."

        def offer(found: tuple[Any, str]) -> None:
            if isinstance(found[0], Path):
                session.say("This was segmented before, with the same recipe. Here is the result.")
                self._reopen()
                return
            self._offer = _Offer(image, found[0], is_view)
            self.note.setText(found[1])
            for widget in (self.note, self.start_button, self.choose_button):
                widget.show()

        self.forget()
        self.plan_job.start(estimated, offer)

    def _on_image_changed(self) -> None:
        self.forget()
        self.reopen_button.hide()
        self._find_job.cancel()
        if self.isVisible():
            self.look_for_last_result()

    def _plan_shapes(self) -> None:
        self.plan(drawn_area(self._viewer, self._session.require_image()))

    def _choose(self) -> None:
        suggested = str(self._session.workspace.folder / "nuclei.ome.zarr")
        name, _ = QFileDialog.getSaveFileName(self, "Save as", suggested, "OME-Zarr (*.zarr)")
        if name and self._offer:
            out = Path(name if name.lower().endswith(".zarr") else f"{name}.ome.zarr")
            self._offer.job = self._offer.job.into(out)
            self._start()

    def _start(self) -> None:
        from napari_stainseg.workflows.whole_slide.growing import GrowingResult

        if self._offer is None:
            raise OptionError("Press 'Whole slide…' first.")
        image, job = self._offer.image, self._offer.job
        self.started.emit()

        def run(progress: Progress) -> OpenResult:
            job.run(progress=portion(progress, 0, 0.98))
            results.adopt_result(job.worker.slide, job.out)
            return OpenResult.from_file(job.out)

        self.forget()
        self._growing = GrowingResult(job)
        self.growing_layer = self._viewer.add_labels(
            self._growing.pyramid.levels,
            name="Nuclei so far",
            multiscale=True,
            colormap=layers.nucleus_colors(),
            metadata=bindings.as_metadata(bindings.DerivedBinding(_GROWING)),
            **UNCACHED,
            **layers.placement(image, (job.worker.region.top, job.worker.region.left)),
        )
        self.job.start(run, partial(self._show, image))
        self.note.show()

    def _on_busy_changed(self, busy: bool) -> None:
        self.note.setText("Finished parts are kept. If it is stopped, start it again to go on.")
        if busy:
            self._poll.start(_POLL_MILLISECONDS)
            return
        self._poll.stop()
        self._poll_job.cancel()
        _remove_growing(self._viewer)
        self._growing = self.growing_layer = None

    def _look_for_chunks(self) -> None:
        growing, layer = self._growing, self.growing_layer

        def redraw(has_grown: bool) -> None:
            if has_grown and layer is not None:
                layer.data = growing.pyramid.levels

        if growing and not self._poll_job.busy:
            self._poll_job.start(lambda progress: growing.update(), redraw)

    def _reopen(self) -> None:
        image = self._session.require_image()
        slide = self._session.slide(image)

        def read(progress: Progress) -> OpenResult:
            if (path := results.last_result(slide)) is None:
                raise OptionError("The last result has been moved or deleted.")
            return OpenResult.from_file(path, progress)

        self._open_job.start(read, partial(self._show, image))

    def _show(self, image: Image, result: OpenResult) -> None:
        path, box = result.found.path or Path(), result.found.image_region
        self.note.setText(f"The result is {path.name}. Hover here for its place.")
        self.note.setToolTip(plain_tooltip(str(path)))
        self.note.show()
        self.look_for_last_result()
        if image not in self._viewer.layers:
            return
        self._session.layers_needed.emit()
        for twin in [each for each in self._viewer.layers if bindings.path_of(each) == path]:
            self._viewer.layers.remove(twin)
        owner = bindings.state_of(image).key
        data, settings, _ = nuclei_layer(result, f"Nuclei of {image.name}", owner)
        self._viewer.add_labels(data, **settings | layers.placement(image, (box.top, box.left)))


def _remove_growing(viewer: ViewerModel, *_: object) -> None:
    for layer in [each for each in viewer.layers if bindings.derived_tag(each) == _GROWING]:
        viewer.layers.remove(layer)
