"""The Normalize tab: every method side by side, with its scores."""

from functools import partial
from typing import Any

from qtpy.QtWidgets import (
    QFormLayout,
    QGroupBox,
    QPushButton,
    QScrollArea,
    QSizePolicy,
    QStackedLayout,
    QVBoxLayout,
    QWidget,
)

from napari_stainseg.errors import StainSegError
from napari_stainseg.normalization.registry import METHODS, make_normalizers
from napari_stainseg.plugin import layers
from napari_stainseg.plugin.controls import debouncer, narrow_combo, text_label
from napari_stainseg.plugin.option_form import option_form
from napari_stainseg.plugin.score_table import ScoreTable
from napari_stainseg.plugin.session import Session
from napari_stainseg.plugin.side_by_side import SideBySide
from napari_stainseg.plugin.stain_layers import StainLayers
from napari_stainseg.progress import Progress
from napari_stainseg.workflows.comparison import Comparison, Preview, warm_up
from napari_stainseg.workflows.scores import SCORE_ADVICE, Scores, method_title

_PAN_MILLISECONDS = 120
_MARGIN = 0.25
"""The share of the view that is drawn beyond each edge, so that a short pan shows no gap."""


class NormalizeTab(QWidget):
    """Fits once per slide and reference, and after that only redraws as the view moves."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._viewer = session, session.viewer
        self.grid = SideBySide(self._viewer)
        self.fit_job = session.new_job("Fitting on the slide")
        self.preview_job = session.new_job("Drawing the view")
        self._normalizers = make_normalizers(METHODS)
        self._reference = session.recipe.reference
        self._comparison: Comparison | None = None
        self._view_scores: list[Scores] = []
        self._slide_scores: list[Scores] = []
        self._after_pan = debouncer(self, _PAN_MILLISECONDS, self._redraw)
        self._after_edit = debouncer(self, 30, self._fit)
        self._after_fit = debouncer(self, 0, self._stop_if_nothing_shown)
        self._after_layers_changed = debouncer(self, 0, self.stop)
        self._create_controls()
        self.fit_job.prepare(warm_up)

        session.recipe_changed.connect(self._on_recipe_changed)
        session.image_changed.connect(self._on_image_changed)
        session.layers_needed.connect(self.stop)
        for job in (self.fit_job, self.preview_job):
            job.busy_changed.connect(lambda: self._after_fit.start())
        camera, layer_events = self._viewer.scene.camera, self._viewer.layers.events
        for moved in (camera.events.center, camera.events.zoom, self._viewer.canvas.events.size):
            moved.connect(self._on_view_moved)
        layer_events.inserted.connect(self._on_layer_inserted)
        layer_events.removed.connect(self._on_layer_removed)

    def _create_controls(self) -> None:
        self.toggle = QPushButton("Compare side by side")
        self.toggle.setToolTip("Show the view under each method. Leaving puts your layers back")
        self.toggle.setCheckable(True)
        self.toggle.toggled.connect(self._on_toggled)
        self.scope = narrow_combo("Score the tissue in view, or a sample of the whole slide")
        self.scope.addItems(["Tissue in view", "Whole slide"])
        self.scope.currentIndexChanged.connect(self._show_scores)
        self.table = ScoreTable()
        self.table.ticks_changed.connect(self._on_view_moved)
        self.stain_layers = StainLayers(self._session)

        self.forms = {
            name: option_form(normalizer, partial(self._on_options_changed, name))
            for name, normalizer in self._normalizers.items()
        }
        self._options_box = QGroupBox()
        self._options_box.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self._form_stack = QStackedLayout(self._options_box)
        for form in self.forms.values():
            self._form_stack.addWidget(form.native)
        self.table.itemSelectionChanged.connect(self._on_row_selected)
        self.table.selectRow(self.table.names.index(self._session.recipe.method))

        scope_row = QFormLayout()
        scope_row.addRow("Scores for", self.scope)
        page = QWidget()
        layout = QVBoxLayout(page)
        layout.addWidget(self.toggle)
        layout.addLayout(scope_row)
        layout.addWidget(self.table)
        layout.addWidget(text_label(f"{SCORE_ADVICE} Click a row to choose its method."))
        layout.addWidget(self._options_box)
        layout.addWidget(self.stain_layers)
        layout.addStretch(1)
        # Without scrolling, the tall table would force the window past a laptop's screen.
        scroller = QScrollArea()
        scroller.setWidget(page)
        scroller.setWidgetResizable(True)
        scroller.setFrameShape(QScrollArea.Shape.NoFrame)
        QStackedLayout(self).addWidget(scroller)

    @property
    def is_settled(self) -> bool:
        """Whether the previews and scores match the view and the recipe."""
        timers = self._after_pan, self._after_edit, self._after_layers_changed
        waiting = any(timer.isActive() for timer in timers)
        return not (waiting or self.fit_job.busy or self.preview_job.busy)

    def start(self) -> None:
        """Enter the comparison, if there is an image to compare."""
        self.toggle.setChecked(self._session.image is not None)

    def stop(self) -> None:
        """Leave the comparison."""
        self.toggle.setChecked(False)

    def _on_toggled(self, comparing: bool) -> None:
        self.toggle.setText("Leave the comparison" if comparing else "Compare side by side")
        if comparing:
            if not self._session.attempt(self._session.require_image):
                self.stop()
            elif self._comparison is None:
                self._fit()
            else:
                self._redraw()
            return
        self.fit_job.cancel()
        self.preview_job.cancel()
        self.grid.close()
        self._view_scores = []
        self._show_scores()

    def _stop_if_nothing_shown(self) -> None:
        """After a cancel or an error, do not leave the grid showing an outdated fit."""
        if self.is_settled and (self._comparison is None or not self.grid.is_open):
            self.stop()

    def _on_image_changed(self) -> None:
        self._forget_fit()
        self._show_scores()
        if self.toggle.isChecked():
            self._after_layers_changed.start()

    def _on_layer_inserted(self, event: Any) -> None:
        # The list must not be edited from inside its own event, hence the timer.
        if self.grid.is_open and layers.PREVIEW_KEY not in event.value.metadata:
            self._after_layers_changed.start()

    def _on_layer_removed(self, event: Any) -> None:
        if event.value in self.grid.cells.values():
            self._after_layers_changed.start()

    def _on_recipe_changed(self) -> None:
        if self._session.recipe.reference is not self._reference:
            self._reference = self._session.recipe.reference
            self._forget_fit()
            self._after_edit.start()

    def _on_options_changed(self, method: str, options: dict[str, Any]) -> None:
        if self._session.attempt(lambda: self._session.edit_recipe(method=method, options=options)):
            self._normalizers[method] = self._session.recipe.options
            self._forget_fit()
            self._after_edit.start()

    def _on_row_selected(self) -> None:
        rows = self.table.selectionModel().selectedRows()
        method = self.table.names[rows[0].row()] if rows else None
        if method not in METHODS:
            self.table.selectRow(self.table.names.index(self._session.recipe.method))
            return
        self._form_stack.setCurrentWidget(self.forms[method].native)
        self._options_box.setTitle(f"Chosen: {method_title(method)}")
        self._session.edit_recipe(method=method, options=self._normalizers[method])
        if lacks := self._normalizers[method].lacks:
            self._session.say(lacks)

    def _on_view_moved(self) -> None:
        if self.grid.is_open:
            self._after_pan.start()

    def _forget_fit(self) -> None:
        self._comparison, self._view_scores, self._slide_scores = None, [], []
        self.fit_job.cancel()
        self.preview_job.cancel()

    def _fit(self) -> None:
        self._show_scores()
        image = self._session.image
        if image is None or not self.toggle.isChecked():
            return
        slide, reference = self._session.slide(image), self._reference
        normalizers = {name: each for name, each in self._normalizers.items() if not each.lacks}

        def fit(progress: Progress) -> tuple[Comparison, list[Scores]]:
            comparison = Comparison.fit(slide, reference, normalizers, progress)
            return comparison, comparison.scores()

        self.fit_job.start(fit, lambda fitted: self._on_fitted(*fitted))

    def _on_fitted(self, comparison: Comparison, scores: list[Scores]) -> None:
        self._comparison, self._slide_scores = comparison, scores
        if notes := comparison.notes():
            self._session.complain("\n".join(notes))
        self._redraw()

    def _redraw(self) -> None:
        comparison, image = self._comparison, self._session.image
        if comparison is None or image is None or not self.toggle.isChecked():
            return
        try:
            visible = layers.visible_region(self._viewer, image)
        except StainSegError as error:
            self.preview_job.cancel()
            self._view_scores = []
            self._show_scores()
            if not self.grid.is_open:
                self._session.complain(str(error))
                self.stop()
            return
        downsample = layers.pixels_per_screen_pixel(self._viewer, image) / self.devicePixelRatioF()
        hidden = self.table.unticked
        if not self.grid.is_open:  # what fills the canvas now is about to fill one cell
            downsample *= (len(comparison.transforms.keys() - hidden) ** 0.5) // 1
        margin = round(_MARGIN * max(visible.shape))

        def draw(progress: Progress) -> tuple[Preview, list[Scores]]:
            preview = comparison.preview(visible, downsample, margin, hidden)
            progress(0.5)
            return preview, comparison.view_scores(preview)

        self.preview_job.start(draw, lambda drawn: self._on_previewed(*drawn))

    def _on_previewed(self, preview: Preview, scores: list[Scores]) -> None:
        image = self._session.require_image()
        if self.grid.is_open:
            self.grid.show(image, preview)
        else:
            self.grid.open(image, preview)
            self._after_pan.start()
        # Evenness is a matter of the slide, whatever is in view.
        self._view_scores = [
            row._replace(nmh_deviation=whole.nmh_deviation)
            for row, whole in zip(scores, self._slide_scores, strict=True)
        ]
        self._show_scores()

    def _show_scores(self) -> None:
        self.table.show_scores(
            self._slide_scores if self.scope.currentIndex() else self._view_scores
        )
