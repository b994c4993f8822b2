"""The state that a dock's parts share."""

from collections.abc import Callable
from pathlib import Path
from threading import Event
from typing import Any
from weakref import WeakKeyDictionary

from napari.components import ViewerModel
from napari.layers import Image, Labels
from qtpy.QtCore import QObject, QTimer, Signal

from napari_stainseg.core.errors import OptionError, PixelSizeError
from napari_stainseg.core.region import Region
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.plugin.bridge import layers
from napari_stainseg.plugin.widgets.jobs import Job, explain
from napari_stainseg.slides.profile import slide_key
from napari_stainseg.slides.slide import Slide, plausible_mpp
from napari_stainseg.workflows.evaluation import PlacedTruth
from napari_stainseg.workflows.recipe import Recipe
from napari_stainseg.workspace.gallery import Entry


class Session(QObject):
    """The viewer, the chosen image, the recipe, and the running jobs.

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
    recipe_changed = Signal()
    recipe_loaded = Signal()
    truth_changed = Signal()
    job_added = Signal(object)
    said = Signal(str, bool)
    layers_needed = Signal()

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        # napari's proxy would wrap our own objects too, as their modules' names start like its
        # own, and it hides which layer is which.
        self.viewer = getattr(viewer, "__wrapped__", viewer)
        self.image: Image | None = None
        self.truth: Labels | None = None
        self.recipe = Recipe()
        self.references: list[Entry] = []
        self.device, self.folder = "auto", Path()
        self.shown_instead: Callable[[], Region] | None = None
        self.jobs: list[Job] = []
        self._slides: WeakKeyDictionary[Image, Slide] = WeakKeyDictionary()
        # The viewer and its layers outlive a closed dock, and still call it.
        self.closed = closed = Event()
        parent.destroyed.connect(lambda: closed.set())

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
        self.recipe = self.recipe.replace(**changes)
        self.recipe_changed.emit()

    def load_recipe(self, recipe: Recipe) -> None:
        """Replace the recipe."""
        self.recipe = recipe
        self.recipe_loaded.emit()
        self.recipe_changed.emit()

    def use_references(self, entries: list[Entry]) -> None:
        """Make the recipe's reference from the entries that are switched on."""
        self.references = used = [entry for entry in entries if entry.used]
        parts, weights = [each.reference for each in used], [each.weight for each in used]
        self.edit_recipe(reference=Reference(parts, weights))

    def choose_image(self, image: Image | None) -> None:
        """Work on another layer."""
        self.image = image
        self.image_changed.emit()

    def is_on_image(self, layer: Labels) -> bool:
        """Tell a layer that is not known to be of another image than the chosen one."""
        if self.image is None:
            return True
        if owner := layer.metadata.get(layers.OWNER_KEY):
            return owner == layers.owned_by(self.image)[layers.OWNER_KEY]
        stored = layer.metadata.get(layers.LABELS_KEY)
        if not (key := stored and stored.provenance.get("slide")):
            return True
        images = filter(layers.is_rgb_image, self.viewer.layers)
        owners = [image for image in images if slide_key(self.slide(image)) == key]
        return not owners or self.image in owners

    def require_image(self) -> Image:
        """Return the chosen image, or say how to get one."""
        if self.image is None:
            raise OptionError("Open a slide or an RGB image first.")
        return self.image

    def visible_region(self) -> Region:
        """Return the part of the chosen image that the user sees, on the canvas or the wall."""
        image = self.require_image()
        return (self.shown_instead or (lambda: layers.visible_region(self.viewer, image)))()

    def slide(self, image: Image) -> Slide:
        """Return a layer's slide, always the same one, so that its colors are sampled once."""
        if image not in self._slides:
            self._slides[image] = layers.slide_of(image)
            image.events.data.connect(self._on_pixels_replaced)
        return self._slides[image]

    def _on_pixels_replaced(self, event: Any) -> None:
        self._slides.pop(event.source, None)
        if event.source is self.image:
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
        return plausible_mpp(image.metadata.get(layers.MPP_KEY)) or layers.pixel_size(image)

    def require_mpp(self, image: Image) -> float:
        """Return the pixel size, or ask for it."""
        if (mpp := self.mpp(image)) is None:
            raise PixelSizeError(
                "This image does not say how large its pixels are. Type the pixel size "
                "(about 0.25 µm for a 40× scan, 0.5 µm for 20×), then try again."
            )
        return mpp
