"""A dock's way to the workspace, and its own jobs and messages."""

from collections.abc import Callable
from functools import partial
from threading import Event
from typing import Any

from napari.components import ViewerModel
from napari.layers import Image, Labels, Layer
from psygnal import SignalInstance
from qtpy.QtCore import QObject, QTimer, Signal

from napari_stainseg.core.errors import OptionError, PixelSizeError
from napari_stainseg.core.region import Region
from napari_stainseg.plugin.bridge import bindings, layers
from napari_stainseg.plugin.widgets.jobs import Job, explain
from napari_stainseg.slides.slide import Slide
from napari_stainseg.workflows.evaluation import PlacedTruth
from napari_stainseg.workflows.recipe import Recipe


class Session(QObject):
    """What a dock's parts share. All that outlasts the dock is in its `workspace`.

    The workspace's events are passed on as Qt's signals, which end with the dock.

    Parameters
    ----------
    viewer, parent
        The viewer and the dock.
    accepts
        Tells the images that the dock can work on. It follows the workspace's slide among those.

    Signals
    -------
    image_changed
        Another image was chosen, or the chosen one's pixels were replaced.
    recipe_loaded
        The whole recipe was replaced, so every control must show it anew.
    said(text, is_error)
        A message for the user; an empty one clears it.
    layers_needed
        A tab is about to use the user's own layers, so the side-by-side view must give way.
    """

    image_changed = Signal()
    pixel_size_changed = Signal()
    recipe_changed = Signal()
    recipe_loaded = Signal()
    truth_changed = Signal()
    job_added = Signal(object)
    said = Signal(str, bool)
    layers_needed = Signal()

    def __init__(
        self, viewer: ViewerModel, parent: QObject, accepts: Callable[[Layer], bool]
    ) -> None:
        super().__init__(parent)
        # napari's proxy would wrap our own objects too, as their modules' names start like its
        # own, and it hides which layer is which.
        self.viewer = getattr(viewer, "__wrapped__", viewer)
        self.workspace, self._accepts = bindings.workspace_of(self.viewer), accepts
        self.image: Image | None = None
        self.truth: Labels | None = None
        self.shown_instead: Callable[[], Region] | None = None
        self.jobs: list[Job] = []
        # The viewer and its layers outlive a closed dock, and still call it.
        self.closed = Event()
        relays = {
            self.workspace.slide_changed: self._on_slide_changed,
            self.workspace.pixel_size_changed: self.pixel_size_changed.emit,
            self.workspace.recipe_changed: self.recipe_changed.emit,
            self.workspace.recipe_loaded: self.recipe_loaded.emit,
        }
        endings = [self.closed.set, *(_relay(*pair) for pair in relays.items())]
        parent.destroyed.connect(lambda: [end() for end in endings])
        self.viewer.layers.events.inserted.connect(self._list_slides)
        self.viewer.layers.events.removed.connect(self._list_slides)
        self._list_slides()

    @property
    def recipe(self) -> Recipe:
        """The workspace's recipe."""
        return self.workspace.recipe

    def new_job(self, title: str) -> Job:
        """Make a job whose progress and errors the dock shows."""
        job = Job(title, self)
        job.failed.connect(self.complain)
        self.jobs.append(job)
        self.job_added.emit(job)
        return job

    @property
    def busy(self) -> bool:
        """Whether any job is running."""
        return any(job.busy for job in self.jobs)

    def require_idle(self, job: Job) -> None:
        """Refuse to replace work that must be finished."""
        if job.busy:
            raise OptionError("The last one is still running. Wait for it, or cancel it.")

    def say(self, text: str) -> None:
        """Show a message."""
        self.said.emit(text, False)

    def complain(self, text: str) -> None:
        """Show an error."""
        self.said.emit(text, True)

    def attempt(self, action: Callable[[], object]) -> bool:
        """Do what the user asked for, showing any error in words; return whether it worked."""
        self.say("")
        try:
            action()
        except Exception as error:
            self.complain(explain(error))
            return False
        return True

    def soon(self, action: Callable[[], object]) -> None:
        """Do something once napari has finished with the event at hand, showing any error."""

        def act() -> None:
            try:
                action()
            except Exception as error:
                self.complain(explain(error))

        timer = QTimer(self)
        timer.timeout.connect(act)
        timer.timeout.connect(timer.deleteLater)
        timer.setSingleShot(True)
        timer.start(0)

    def edit_recipe(self, **changes: object) -> None:
        """Replace some of the recipe's fields."""
        self.workspace.edit_recipe(**changes)

    def choose_image(self, image: Image | None) -> None:
        """Work on another layer, as every other dock that can then does."""
        if image is not self.image:
            self._take(image)
        if image is not None:
            self.workspace.choose(bindings.state_of(image))

    def current_image(self) -> Image | None:
        """Return the layer of the workspace's slide, if this dock can work on it."""
        images = filter(self._accepts, self.viewer.layers)
        current = self.workspace.current
        return next((each for each in images if bindings.state_of(each) is current), None)

    def _on_slide_changed(self) -> None:
        image = self.current_image()
        if image is not None and image is not self.image:
            self._take(image)

    def _take(self, image: Image | None) -> None:
        self.image = image
        if image is not None:
            image.events.data.connect(self._on_pixels_replaced)
        self.image_changed.emit()

    def _list_slides(self) -> None:
        images = filter(bindings.is_flat_image, self.viewer.layers)
        self.workspace.set_slides(map(bindings.state_of, images))

    def is_on_image(self, layer: Layer) -> bool:
        """Tell a layer that is not known to be of another image than the chosen one."""
        if self.image is None or not bindings.is_nuclei(layer):
            return True
        if owner := bindings.nuclei_binding(layer).owner:
            return owner == bindings.state_of(self.image).key
        result = bindings.result_of(layer)
        made = result.found.provenance if result else None
        slide = self.workspace.slide_with(made.slide) if made else None
        return slide is None or slide.fingerprint == self.slide(self.image).fingerprint

    def require_image(self) -> Image:
        """Return the chosen image, or say how to get one."""
        if self.image is None:
            raise OptionError("Open a slide or an RGB image first.")
        return self.image

    def visible_region(self) -> Region:
        """Return the part of the chosen image that the user sees, on the canvas or the grid."""
        image = self.require_image()
        return (self.shown_instead or (lambda: layers.visible_region(self.viewer, image)))()

    def slide(self, image: Image) -> Slide:
        """Return a layer's slide, always the same one, so that its colors are sampled once."""
        return bindings.state_of(image).slide

    def _on_pixels_replaced(self, event: Any) -> None:
        bindings.forget_pixels(event.source)
        if event.source is self.image and not self.closed.is_set():
            self.image_changed.emit()

    def choose_truth(self, truth: Labels | None) -> None:
        """Score against another layer."""
        self.truth = truth
        self.truth_changed.emit()

    def truth_for(self, image: Image) -> PlacedTruth | None:
        """Return the truth in an image's frame."""
        if self.truth is None:
            return None
        return PlacedTruth(self.truth.data, layers.between(self.viewer, image, self.truth))

    def mpp(self, image: Image) -> float | None:
        """Return the pixel size that the user typed for a layer, else its own."""
        return bindings.state_of(image).typed_mpp or layers.pixel_size(image)

    def require_mpp(self, image: Image) -> float:
        """Return the pixel size, or ask for it."""
        if (mpp := self.mpp(image)) is None:
            raise PixelSizeError(
                "This image does not say how large its pixels are. Type the pixel size "
                "(about 0.25 µm for a 40× scan, 0.5 µm for 20×), then try again."
            )
        return mpp


def _relay(source: SignalInstance, receive: Callable[[], object]) -> Callable[[], object]:
    """Connect to one of the workspace's signals, and return what disconnects again."""

    def relay() -> None:
        receive()

    source.connect(relay)
    return partial(source.disconnect, relay)
