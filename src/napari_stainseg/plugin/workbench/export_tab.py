"""The Export tab: masks and the recipe."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.layers import Labels
from qtpy.QtWidgets import QApplication, QWidget

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.progress import Progress
from napari_stainseg.exchange.formats import NUCLEI_FORMATS, WRITABLE_SUFFIXES
from napari_stainseg.plugin.bridge import bindings, masks
from napari_stainseg.plugin.widgets.controls import (
    LayerChooser,
    action_button,
    ask_to_open,
    column,
    narrow_combo,
    row,
    text_label,
)
from napari_stainseg.plugin.widgets.saving import Saver
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.slides.pyramids import IMAGE_SUFFIXES
from napari_stainseg.workflows.batch import run_command
from napari_stainseg.workflows.recipe import Recipe

_FORMATS = {each.title: each for each in NUCLEI_FORMATS}


class ExportTab(QWidget):
    """Writes a Labels layer as it is now, with the user's edits."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._saver = session, Saver(session, self)
        self.load_job = session.new_job("Reading the recipe")
        self._saved: tuple[Recipe, Path] | None = None
        self.mask = LayerChooser(
            session.viewer,
            bindings.is_mask,
            tooltip="The Labels layer to write",
            empty="Segment a view first",
            preferred=bindings.is_result,
        )
        self.format = narrow_combo("The kind of file to write")
        explanation = text_label()
        self.format.currentTextChanged.connect(
            lambda title: explanation.setText(_FORMATS[title].summary)
        )
        self.format.addItems(list(_FORMATS))
        button = partial(action_button, session)
        self.button = button("Export the nuclei…", "With your corrections", self._ask_for_mask)
        self.slide_button = button(
            "Export the normalized slide…",
            "The whole image under the chosen method, as OME-TIFF or OME-Zarr",
            self._ask_for_slide,
        )
        self.recipe_button = button("Save…", "Save the recipe as a file", self._ask_for_recipe)
        self.load_button = button("Load…", "Set every tab from a saved recipe", self._load_recipe)
        self.command_button = button(
            "Copy the command",
            "Copy the 'stainseg run' line that applies the recipe to this slide, or to a folder",
            self._copy_command,
        )
        column(
            text_label("Nuclei", bold=True),
            row("Layer", self.mask),
            row("Format", self.format),
            explanation,
            self.button,
            text_label("\nSlide", bold=True),
            self.slide_button,
            text_label("\nRecipe", bold=True),
            text_label(
                "The references' colors, the method and the model, to repeat on other slides. "
                "It holds no picture and no slide's name."
            ),
            row(self.recipe_button, self.load_button, self.command_button),
            page=self,
        )

    def follow(self, nuclei: Labels | None) -> None:
        """Offer the layer that is being corrected."""
        if nuclei is not None:
            self.mask.refresh()
            self.mask.choose(nuclei)

    def _ask_for_mask(self) -> None:
        if self.mask.layer is None:
            raise OptionError("There is no mask to export yet. Segment a view first.")
        title = self.format.currentText()
        write = self._writer(self.mask.layer)
        self._saver.ask(title, "nuclei", (_FORMATS[title].suffixes[0], *WRITABLE_SUFFIXES), write)

    def _ask_for_recipe(self, then: Callable[[], None] = lambda: None) -> None:
        recipe = self._session.recipe

        def remember(path: Path) -> None:
            self._saved = recipe, path
            then()

        self._saver.ask(
            "Recipe",
            "recipe",
            (".json",),
            lambda path, overwrite, progress: recipe.save(path, overwrite=overwrite),
            remember,
        )

    def _load_recipe(self) -> None:
        for path in ask_to_open(self, "Load a recipe", (".json",))[:1]:

            def read(progress: object, path: Path = path) -> Recipe:
                recipe = Recipe.load(path)
                recipe.check_model()
                return recipe

            self.load_job.start(read, partial(self._adopt, path))

    def _adopt(self, path: Path, recipe: Recipe) -> None:
        self._session.workspace.load_recipe(recipe)
        self._saved = self._session.recipe, path
        self._session.say(f"Loaded {path.name}.")

    def _copy_command(self) -> None:
        session, image = self._session, self._session.image
        if not self._saved or self._saved[0] != session.recipe or not self._saved[1].exists():
            self._ask_for_recipe(self._copy_command)
            return
        path = None if image is None else bindings.path_of(image)
        typed = None if image is None else bindings.state_of(image).typed_mpp
        command = run_command(self._saved[1], path, typed)
        QApplication.clipboard().setText(command)
        session.say(f"Copied. A folder can take the slide's place:\n{command}")

    def _ask_for_slide(self) -> None:
        session, image = self._session, self._session.require_image()
        write = partial(
            session.recipe.normalize_slide, session.slide(image), mpp=session.mpp(image)
        )
        self._saver.ask("OME-TIFF", "normalized", (".ome.tif", *IMAGE_SUFFIXES), write)

    def _writer(self, mask: Labels) -> Callable[..., None]:
        """Capture the layer as it is now, with its place on the slide."""
        session = self._session
        if tissue := bindings.binding_in(mask.metadata, bindings.TissueBinding):
            return tissue.as_painted(mask.data).save
        needs_placing = (
            session.image is not None and not bindings.nuclei_binding(mask).knows_its_place
        )
        if needs_placing or not bindings.is_result(mask):
            return masks.on_image(session, mask, session.require_image()).save
        nuclei = masks.current_nuclei(mask)

        def write(path: Path, *, overwrite: bool, progress: Progress) -> None:
            # Stains are measured only in an image that is known to be the one segmented.
            made = nuclei.provenance
            slide = session.workspace.slide_with(made.slide) if made else None
            measurable = nuclei.on(slide) if slide else nuclei
            measurable.save(path, overwrite=overwrite, progress=progress)

        return write
