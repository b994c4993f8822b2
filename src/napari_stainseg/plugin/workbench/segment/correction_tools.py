"""The tools that add, delete, split and merge nuclei."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from napari.components import ViewerModel
from napari.layers import Labels
from napari.utils.events import Event
from qtpy.QtCore import QPointF, Qt
from qtpy.QtGui import QHideEvent, QPainter, QPaintEvent, QPen, QPolygonF
from qtpy.QtWidgets import QButtonGroup, QPushButton, QWidget

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.corrections import Corrections
from napari_stainseg.nuclei.journal import Edit
from napari_stainseg.plugin.bridge import bindings, layers
from napari_stainseg.plugin.bridge.canvas import Cover
from napari_stainseg.plugin.widgets.controls import (
    LayerChooser,
    action_button,
    column,
    confirm,
    row,
    text_label,
)
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.workspace.open_result import follow_journals, publish_corrections

_PAN = "pan"
_TOOLS = {
    _PAN: ("Q", "Move about without changing anything"),
    "add": ("A", "Draw around a nucleus, or click on a small one"),
    "delete": ("D", "Click on a nucleus, or drag over several"),
    "split": ("S", "Drag a line across a nucleus"),
    "merge": ("W", "Drag from one nucleus into another"),
}
_LEFT_BUTTON = 1


class CorrectionTools(QWidget):
    """Works on the chosen nuclei layer. Every edit is journaled before it is shown."""

    def __init__(self, session: Session, nuclei: LayerChooser) -> None:
        super().__init__()
        self._session, self._viewer, self._nuclei = session, session.viewer, nuclei
        self.publish_job = session.new_job("Saving corrections")
        self.tool, self.stroke = _PAN, _Stroke(session.viewer)
        self.buttons: dict[str, QPushButton] = {}
        group = QButtonGroup(self)
        for tool, (key, hint) in _TOOLS.items():
            choose = partial(self.choose, tool)
            button = action_button(session, tool.capitalize(), f"{hint} ({key})", choose)
            button.setCheckable(True)
            group.addButton(button)
            self.buttons[tool] = button
        self.buttons[_PAN].setChecked(True)
        button_for = partial(action_button, session)
        self.undo_button = button_for("Undo", "Take back the last correction (Ctrl+Z)", self.undo)
        self.redo_button = button_for("Redo", "Make it again (Ctrl+Shift+Z)", self.redo)
        self.approve_button = button_for(
            "View is right", "Mark the view as reviewed, so that a model can learn it", self.approve
        )
        self.discard_button = button_for("Undo all…", "On the whole slide", self.discard)
        self.note = text_label()
        history = row(self.undo_button, self.redo_button, self.discard_button, self.approve_button)
        self.setLayout(column(row(*self.buttons.values()), history, self.note))

        self._viewer.mouse_drag_callbacks.append(self._on_drag)
        self._viewer.layers.events.inserted.connect(self._on_inserted)
        self._viewer.layers.selection.events.active.connect(self._on_active_changed)
        nuclei.chosen.connect(self._on_layer_chosen)
        for layer in filter(bindings.is_nuclei, self._viewer.layers):
            self._attach(layer)
            self._keep_painting(layer)  # done while the dock was closed
        self.describe()

    def choose(self, tool: str) -> None:
        """Take up a tool."""
        try:
            if tool != _PAN:
                self._corrections()
                self._session.layers_needed.emit()
                layer = self._viewer.layers.selection.active = self._layer()
                layer.mode, layer.visible = "pan_zoom", True
            was_drawing, self.tool = self.tool != _PAN, tool
            active = self._viewer.layers.selection.active
            if was_drawing or tool != _PAN:
                self._viewer.scene.camera.mouse_pan = tool == _PAN and (
                    active is None or active.mouse_pan
                )
        finally:
            self.buttons[self.tool].setChecked(True)
            self.describe()

    def undo(self) -> None:
        """Take back the last correction."""
        journal = self._corrections().journal
        self._require_here(journal.edits, "undo")
        journal.undo()
        self.catch_up()

    def redo(self) -> None:
        """Repeat the correction that was last taken back."""
        journal = self._corrections().journal
        self._require_here(journal.undone, "redo")
        journal.redo()
        self.catch_up()

    def _require_here(self, edits: Sequence[Edit], verb: str) -> None:
        """Refuse to change what cannot be seen, and go to where it is."""
        if not edits:
            raise OptionError(f"Nothing to {verb}.")
        view, region = edits[-1].view, self._corrections().region
        if not (view & region).area:
            middle = np.add(
                (view.top - region.top, view.left - region.left), np.divide(view.shape, 2)
            )
            layers.look_at(self._viewer, self._layer(), middle, min(view.shape))
            raise OptionError(f"That correction was made here. Segment this view to {verb} it.")

    def discard(self) -> None:
        """Take back all of the slide's corrections, if the user is sure."""
        journal = self._corrections().journal
        if confirm(self, f"Take back all {len(journal.edits):,} corrections of this slide?"):
            journal.undo(len(journal.edits))
            self.catch_up()

    def approve(self) -> None:
        """Mark the view as reviewed."""
        self._corrections().approve(self._view(self._layer()))
        self.catch_up()
        self._session.say("This view counts as reviewed. Fine-tune on it in the Training dock.")

    def catch_up(self) -> None:
        """Show every layer's latest corrections, and write them into the stores that share them."""
        shown = {layer: bindings.result_of(layer) for layer in self._viewer.layers}
        results = [result for result in shown.values() if result]
        changed = follow_journals(results)
        for layer in (layer for layer, result in shown.items() if result in changed):
            bindings.show_result(layer)
        self.describe()
        slide_with = self._session.workspace.slide_with
        self.publish_job.start(lambda _: publish_corrections(results, slide_with), lambda _: None)

    def describe(self) -> None:
        """Say what to do next, and where the corrections are."""
        layer = self._nuclei.layer
        result = bindings.result_of(layer)
        lines = ["Segment a view, then correct it here."] if layer is None else []
        if self.tool != _PAN:
            lines.append(f"{_TOOLS[self.tool][1]}. Drag with the right button to pan.")
        if result and (count := len(result.corrections.edits)):
            kept = "saved" if result.is_saved else "not saved: export to keep"
            lines.append(f"{count:,} {'correction' if count == 1 else 'corrections'}, {kept}.")
        self.note.setText("\n".join(lines))
        self.note.setVisible(bool(lines))

    def _layer(self) -> Labels:
        if self._nuclei.layer is None:
            raise OptionError("There are no nuclei to correct yet. Segment a view first.")
        return self._nuclei.layer

    def _corrections(self) -> Corrections:
        """Return the chosen layer's, with any painting on it taken in."""
        layer = self._layer()
        if layer.multiscale and not bindings.is_result(layer):
            raise OptionError("To correct so large a result, export it as OME-Zarr and open that.")
        result = bindings.begin_correcting(layer)
        bindings.take_painting(layer, self._view(layer))
        return result.corrections

    def _view(self, layer: Labels) -> Region:
        """Return what is seen of a layer, in its image's pixels."""
        region = bindings.begin_correcting(layer).corrections.region
        try:
            return layers.visible_region(self._viewer, layer).moved(region.top, region.left)
        except OptionError:
            return region

    def _on_inserted(self, event: Event) -> None:
        if bindings.is_nuclei(event.value):
            self._attach(event.value)

    def _attach(self, layer: Labels) -> None:
        self._session.soon(partial(self._restore, layer))
        layer.events.paint.connect(self._on_painted)
        layer.events.mode.connect(self._put_down)
        for tool, (key, _) in _TOOLS.items():
            layer.bind_key(key, partial(self._on_key, partial(self.choose, tool)), overwrite=True)
        layer.bind_key("Control-Z", partial(self._on_history_key, "undo"), overwrite=True)
        layer.bind_key("Control-Shift-Z", partial(self._on_history_key, "redo"), overwrite=True)

    def _restore(self, layer: Labels) -> None:
        """Show a new layer's saved corrections, and finish any writing that was cut short."""
        bindings.restore_corrections(layer)
        if (result := bindings.result_of(layer)) and result.corrections.journal.history:
            self.catch_up()

    def _on_key(self, action: Any, layer: Labels) -> None:
        if not self._session.closed.is_set() and self._session.is_on_image(layer):
            self._nuclei.choose(layer)
            self._session.attempt(action)

    def _on_history_key(self, name: str, layer: Labels) -> None:
        if bindings.is_result(layer) and not self._session.closed.is_set():
            self._on_key(getattr(self, name), layer)
        else:
            getattr(layer, name)()

    def _on_painted(self, event: Event) -> None:
        if not self._session.closed.is_set():
            self._keep_painting(event.source)

    def _keep_painting(self, layer: Labels) -> None:
        if bindings.is_result(layer):
            # napari announces a stroke before it has finished with it.
            self._session.soon(lambda: bindings.take_painting(layer, self._view(layer)))
            self._session.soon(self.catch_up)

    def _on_layer_chosen(self) -> None:
        self.choose(_PAN)

    def _on_active_changed(self) -> None:
        if self._viewer.layers.selection.active is not self._nuclei.layer:
            self._put_down()

    def _put_down(self) -> None:
        if self.tool != _PAN:
            self.choose(_PAN)

    def _on_drag(self, viewer: ViewerModel, event: Any) -> Iterator[None]:
        if self.tool == _PAN:
            return
        camera, is_tool = viewer.scene.camera, event.button == _LEFT_BUTTON
        path: list[Any] = []
        try:
            while not path or event.type == "mouse_move":
                path.append(np.array(event.position[-2:]))
                if is_tool:
                    self.stroke.extend(QPointF(*map(float, event.pos)))
                else:
                    shift = (path[0] - path[-1])[np.argsort(viewer.dims.displayed)]
                    camera.center = tuple(camera.center[-2:] + shift)
                yield
        finally:
            self.stroke.clear()
        if is_tool and self.tool != _PAN:
            self._session.attempt(lambda: self._apply(np.array(path)))

    def _apply(self, path: Any) -> None:
        from napari_stainseg.nuclei.strokes import correct

        layer, corrections = self._layer(), self._corrections()
        to_layer = np.linalg.inv(layers.to_world(self._viewer, layer))
        corner = corrections.region.top, corrections.region.left
        stroke = path @ to_layer[:2, :2].T + to_layer[:2, 2] + corner
        correct(corrections, self.tool, stroke, self._view(layer))
        bindings.show_result(layer)
        self.catch_up()

    def hideEvent(self, event: QHideEvent) -> None:
        """Put the tool down when its buttons go out of sight."""
        if not event.spontaneous():
            self._put_down()


class _Stroke(Cover):
    """The line that follows the pointer."""

    def __init__(self, viewer: ViewerModel) -> None:
        super().__init__(viewer)
        self._points: list[QPointF] = []
        self.setAttribute(Qt.WidgetAttribute.WA_TransparentForMouseEvents)
        self.setStyleSheet("background: transparent;")

    def extend(self, point: QPointF) -> None:
        self._points.append(point)
        self.setVisible(self.parent() is not None)
        self.update()

    def clear(self) -> None:
        self._points = []
        self.hide()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for color, width in ((Qt.GlobalColor.black, 4), (Qt.GlobalColor.yellow, 2)):
                painter.setPen(QPen(color, width))
                painter.drawPolyline(QPolygonF(self._points))
