"""The state that the Workbench's tabs share."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from napari.components import ViewerModel
from napari.layers import Image
from qtpy.QtCore import QObject, Signal

from napari_stainseg.errors import OptionError
from napari_stainseg.io.slide import Slide
from napari_stainseg.plugin.jobs import Job, explain
from napari_stainseg.plugin.layers import pixel_size, slide_of
from napari_stainseg.workflows.recipe import Recipe


class Session(QObject):
    """The viewer, the chosen image, the recipe, and the running jobs.

    Signals
    -------
    image_changed
        Another image was chosen, or the chosen one's pixels were replaced.
    said(text, is_error)
        A message for the user; an empty one clears it.
    layers_needed
        A tab is about to use the user's own layers, so the side-by-side view must give way.
    """

    image_changed = Signal()
    recipe_changed = Signal()
    job_added = Signal(object)
    said = Signal(str, bool)
    layers_needed = Signal()

    def __init__(self, viewer: ViewerModel, parent: QObject) -> None:
        super().__init__(parent)
        self.viewer = viewer
        self.image: Image | None = None
        self.recipe = Recipe()
        self.jobs: list[Job] = []
        self._slides: WeakKeyDictionary[Image, Slide] = WeakKeyDictionary()
        self._typed_mpp: WeakKeyDictionary[Image, float] = WeakKeyDictionary()

    def new_job(self, title: str) -> Job:
        """Make a job whose progress and errors the Workbench shows."""
        job = Job(title, self)
        job.failed.connect(self.complain)
        self.jobs.append(job)
        self.job_added.emit(job)
        return job

    @property
    def busy(self) -> bool:
        """Whether any job is running."""
        return any(job.busy for job in self.jobs)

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

    def edit_recipe(self, **changes: object) -> None:
        """Replace some of the recipe's fields."""
        self.recipe = self.recipe.replace(**changes)
        self.recipe_changed.emit()

    def choose_image(self, image: Image | None) -> None:
        """Work on another layer."""
        self.image = image
        self.image_changed.emit()

    def require_image(self) -> Image:
        """Return the chosen image, or say how to get one."""
        if self.image is None:
            raise OptionError("Open a slide or an RGB image first.")
        return self.image

    def slide(self, image: Image) -> Slide:
        """Return a layer's slide, always the same one, so that its colors are sampled once."""
        if image not in self._slides:
            self._slides[image] = slide_of(image)
            image.events.data.connect(self._on_pixels_replaced)
        return self._slides[image]

    def _on_pixels_replaced(self, event: object) -> None:
        image = event.source  # type: ignore[attr-defined]
        self._slides.pop(image, None)
        if image is self.image:
            self.image_changed.emit()

    def mpp(self, image: Image) -> float | None:
        """Return the pixel size that the user typed for a layer, else its own."""
        return self._typed_mpp.get(image) or pixel_size(image)

    def set_mpp(self, image: Image, mpp: float | None) -> None:
        """Remember a typed pixel size. The layer itself stays where it is."""
        self._typed_mpp[image] = mpp or 0
