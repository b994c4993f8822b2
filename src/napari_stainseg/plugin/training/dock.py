"""The Training dock: fine-tuning on corrections, and CycleGAN toward the references."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from napari.components import ViewerModel
from qtpy.QtCore import QTimer
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QLineEdit, QSpinBox, QWidget

from napari_stainseg.core.errors import OptionError, OutputExistsError
from napari_stainseg.core.progress import Progress
from napari_stainseg.nuclei.journal_files import slide_journal
from napari_stainseg.plugin.bridge import bindings
from napari_stainseg.plugin.widgets.controls import (
    Fold,
    action_button,
    column,
    narrow_combo,
    row,
    scrolling,
    text_label,
)
from napari_stainseg.plugin.widgets.dock import Dock
from napari_stainseg.plugin.widgets.plot_view import PlotView
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.workflows.tuning import Reviewed, fine_tune
from napari_stainseg.workspace import library

_KINDS = {
    "A nuclei model, on my corrections": (
        "models",
        1000,
        "Correct a few views in the Workbench's Segment tab, or mark them as right. The chosen "
        "model then learns from all that you had in view, so leave no nucleus there wrong.",
    ),
    "CycleGAN, toward my references": (
        "cyclegans",
        2000,
        "It learns to restain the Workbench's slide like the references that are switched on. "
        "They need pictures, at about the slide's magnification.",
    ),
}


class TrainingDock(Dock):
    """Trains on the workspace's slide, and puts the result in its recipe."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, bindings.is_rgb_image, "The slide to learn from")
        session = self.session
        self.job = session.new_job("Training")
        self._plot_file = Path()
        self._poll = QTimer(self)
        self._poll.timeout.connect(self._show_plot)

        self.kind = narrow_combo("What to train")
        self.advice = text_label()
        self.name = QLineEdit()
        self.name.setToolTip("The result's name in the Workbench")
        self.name.setPlaceholderText("For example: Our lab")
        self.steps = QSpinBox()
        self.steps.setToolTip("More steps take longer: a thousand, a minute or two on a CPU")
        self.steps.setRange(12, 1_000_000)
        self.steps.setSingleStep(500)
        self.kind.currentTextChanged.connect(self._on_kind_chosen)
        self.kind.addItems(list(_KINDS))
        self.button = action_button(
            session, "Train", "If it is stopped, the same name and settings go on", self._train
        )
        self.plot = PlotView(session, 250, "The loss so far. Lower is better")
        page = QWidget()
        column(
            row("Train", self.kind),
            self.advice,
            row("Name", self.name),
            Fold("More settings", row("Steps", self.steps)),
            self.button,
            self.plot,
            page=page,
        )
        self.lay_out(scrolling(page))
        self.job.busy_changed.connect(self._on_busy_changed)

    def _on_kind_chosen(self, title: str) -> None:
        _, steps, advice = _KINDS[title]
        self.steps.setValue(steps)
        self.advice.setText(advice)

    def _train(self) -> None:
        shelf = _KINDS[self.kind.currentText()][0]
        if not self.name.text().strip():
            self.name.setFocus()
            raise OptionError("Give the result a name first.")
        if (out := library.path_for(shelf, self.name.text())).exists():
            raise OutputExistsError(f"You already have '{out.stem}'. Choose another name.")
        prepare = _fine_tuning if shelf == "models" else _cyclegan
        work, adopt = prepare(self.session, out, self.steps.value())
        self._plot_file = out.with_suffix(".loss.png")

        def finish(message: str) -> None:
            adopt()
            self.session.say(message)

        self.job.start(work, finish)

    def _on_busy_changed(self, busy: bool) -> None:
        for control in (self.button, self.kind, self.name, self.steps):
            control.setDisabled(busy)
        if busy:
            self._poll.start(1000)
        else:
            self._poll.stop()
        self._show_plot()

    def _show_plot(self) -> None:
        picture = QPixmap()
        if self._plot_file.is_file():
            picture.loadFromData(self._plot_file.read_bytes())
        self.plot.show_picture(picture)


_Training = tuple[Callable[[Progress], str], Callable[[], None]]
"""The work, which returns a message, and what then makes the Workbench use its result."""


def _fine_tuning(session: Session, out: Path, steps: int) -> _Training:
    image, device = session.require_image(), session.workspace.device
    slide, mpp, recipe = session.slide(image), session.require_mpp(image), session.recipe
    shown = bindings.state_of(image).result

    def work(progress: Progress) -> str:
        reviewed = Reviewed(slide, mpp, slide_journal(slide))
        if shown and shown.found.provenance and shown.found.provenance.slide == slide.fingerprint:
            reviewed = Reviewed(slide, mpp, shown.corrections.journal, shown.found)
        taught, held_out, before, after = fine_tune(
            reviewed, recipe, out, steps=steps, device=device, progress=progress
        )
        return (
            f"'{out.stem}' learned from {taught} small tiles, and is now the Workbench's model. On "
            f"{held_out} others, the mean of AJI and PQ went from {before:.2f} to {after:.2f}. "
            "What you left as it was favors the old model, so check on fresh tissue too."
        )

    # The tuned model has learnt from what the present sensitivity finds.
    return work, partial(session.edit_recipe, model=out, model_sha256=None, sensitivity=0.5)


def _cyclegan(session: Session, out: Path, steps: int) -> _Training:
    slide, device = session.slide(session.require_image()), session.workspace.device
    entries = session.workspace.used_references
    if blind := [entry.name for entry in entries if entry.picture is None]:
        raise OptionError(
            f"'{blind[0]}' holds colors but no picture. In the References tab, switch it off and "
            "add an image."
        )

    def work(progress: Progress) -> str:
        from napari_stainseg.training.cyclegan import train_cyclegan

        pictures = [entry.picture for entry in entries]
        train_cyclegan(slide, pictures, out, steps=steps, device=device, progress=progress)
        return f"'{out.stem}' is now the Workbench's method, in the row CycleGAN."

    return work, partial(session.edit_recipe, method="cyclegan", options={"model": out})
