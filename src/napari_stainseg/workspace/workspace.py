"""The `Workspace`: what a user has open and has chosen. Every dock of a window shows the same."""

from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any
from uuid import uuid4

from psygnal import Signal

from napari_stainseg.normalization.reference import Reference
from napari_stainseg.slides.slide import Slide, plausible_mpp
from napari_stainseg.workflows.recipe import Recipe
from napari_stainseg.workspace.gallery import Entry, builtin_entry, entries_of
from napari_stainseg.workspace.open_result import OpenResult


class SlideState:
    """One slide in a workspace, and what the user has said of it.

    Parameters
    ----------
    opener
        Gives its pixels. It is called once, when they are first needed.
    path
        The file that it came from, if any.

    Attributes
    ----------
    key
        What ties results to it. A file that is opened again has the same.
    typed_mpp, stains
        The pixel size and the stains' title that the user gave, in place of the slide's own.
    result
        The nuclei that are being counted and corrected.
    """

    def __init__(self, opener: Callable[[], Slide], path: Path | None = None) -> None:
        self._opener, self.path = opener, path
        self._slide: Slide | None = None
        self.key: Hashable = path or uuid4()
        self.typed_mpp: float | None = None
        self.stains: str | None = None
        self.result: OpenResult | None = None

    @property
    def slide(self) -> Slide:
        """Its pixels: always the same `Slide`, so that what is learnt of it is learnt once."""
        if self._slide is None:
            self._slide = self._opener()
        return self._slide

    def replace_pixels(self, opener: Callable[[], Slide]) -> None:
        """Take other pixels, and forget what was learnt of the last."""
        self._opener, self._slide = opener, None


class Workspace:
    """The slides, the recipe and the device of one window. It needs no window.

    Docks observe its signals, and never reach into one another.

    Attributes
    ----------
    slides, current
        The slides that are open, and the one that is being worked on.
    recipe, references
        The recipe, and the gallery from whose entries its reference is made.
    device
        Where networks run.
    folder
        Where the user last saved.
    """

    slide_changed = Signal()
    """Another slide became the current one."""
    pixel_size_changed = Signal()
    recipe_changed = Signal()
    recipe_loaded = Signal()
    """The whole recipe was replaced, references and all. `recipe_changed` follows."""

    def __init__(self) -> None:
        self.slides: list[SlideState] = []
        self.current: SlideState | None = None
        self.recipe, self.references = Recipe(), [builtin_entry()]
        self.device, self.folder = "auto", Path()

    def set_slides(self, slides: Iterable[SlideState]) -> None:
        """Replace the list of slides. If the current one has gone, there is none."""
        self.slides = list(slides)
        if self.current not in self.slides:
            self.choose(None)

    def choose(self, state: SlideState | None) -> None:
        """Work on another slide, which joins the list if it is new."""
        if state and state not in self.slides:
            self.slides.append(state)
        if state is not self.current:
            self.current = state
            self.slide_changed.emit()

    def type_pixel_size(self, state: SlideState, mpp: float | None) -> None:
        """Overrule a slide's pixel size. One that is not plausible, such as 0, takes that back."""
        state.typed_mpp = plausible_mpp(mpp)
        self.pixel_size_changed.emit()

    def slide_with(self, fingerprint: str) -> Slide | None:
        """Return the open slide that has a fingerprint. That reads each one's overview, once."""
        slides = (state.slide for state in self.slides if fingerprint)
        return next(
            (each for each in slides if each.is_rgb and each.fingerprint == fingerprint), None
        )

    def edit_recipe(self, **changes: Any) -> None:
        """Replace some of the recipe's fields.

        Raises
        ------
        OptionError
            If a change is not valid. The recipe is then as it was.
        """
        self.recipe = self.recipe.replace(**changes)
        self.recipe_changed.emit()

    def load_recipe(self, recipe: Recipe) -> None:
        """Replace the recipe, and the gallery with the parts of its reference."""
        self.recipe, self.references = recipe, entries_of(recipe.reference)
        self.recipe_loaded.emit()
        self.recipe_changed.emit()

    @property
    def used_references(self) -> list[Entry]:
        """The entries of the gallery that are switched on."""
        return [entry for entry in self.references if entry.used]

    def set_references(self, entries: Iterable[Entry]) -> None:
        """Replace the gallery, and make the recipe's reference from those that are switched on."""
        self.references = list(entries)
        used = self.used_references
        parts, weights = [each.reference for each in used], [each.weight for each in used]
        self.edit_recipe(reference=Reference(parts, weights))
