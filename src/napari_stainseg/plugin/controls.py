"""Small widgets that the tabs share. Names and messages are always shown as plain text."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import QComboBox, QFileDialog, QLabel, QPushButton, QSizePolicy, QWidget

from napari_stainseg.plugin.session import Session


def text_label(text: str = "", *, large: bool = False) -> QLabel:
    """Make a wrapping label that never reads its text as markup."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(not large)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    if large:
        label.setStyleSheet("font-size: 12pt; font-weight: bold;")
    return label


def action_button(
    session: Session, text: str, tooltip: str, action: Callable[[], object]
) -> QPushButton:
    """Make a button whose action's errors are shown in words."""
    button = QPushButton(text)
    button.setToolTip(tooltip)
    button.clicked.connect(lambda: session.attempt(action))
    return button


def debouncer(owner: QWidget, milliseconds: int, action: Callable[[], object]) -> QTimer:
    """Make a timer that acts once its `start` has not been called for a while."""
    timer = QTimer(owner)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(action)
    return timer


def file_filter(title: str, suffixes: Iterable[str]) -> str:
    """Describe a kind of file to a file dialog."""
    return f"{title} ({' '.join(f'*{suffix}' for suffix in suffixes)})"


def ask_to_open(parent: QWidget, caption: str, suffixes: Iterable[str]) -> list[Path]:
    """Let the user pick files; none if they cancel."""
    filters = f"{file_filter('Supported files', suffixes)};;All files (*)"
    return [Path(name) for name in QFileDialog.getOpenFileNames(parent, caption, "", filters)[0]]


def narrow_combo(tooltip: str) -> QComboBox:
    """Make a combo box that a long entry does not widen."""
    return _narrowed(QComboBox(), tooltip)


def _narrowed(combo: QComboBox, tooltip: str) -> QComboBox:
    combo.setToolTip(tooltip)
    combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    combo.setMinimumContentsLength(10)
    combo.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return combo


class LayerChooser(QComboBox):
    """A list of the viewer's layers of one kind, which follows the viewer.

    A newly added layer is chosen if it is `preferred`. With `optional`, so can none be.
    """

    chosen = Signal(object)

    def __init__(
        self,
        viewer: ViewerModel,
        accepts: Callable[[Layer], bool],
        *,
        tooltip: str,
        empty: str,
        optional: bool = False,
        preferred: Callable[[Layer], bool] = lambda layer: True,
    ) -> None:
        super().__init__()
        _narrowed(self, tooltip)
        self._viewer, self._accepts, self._preferred = viewer, accepts, preferred
        self._empty, self._optional = empty, optional
        self._choices: list[Layer | None] = []
        self.layer: Layer | None = None
        self.currentIndexChanged.connect(lambda index: self.choose(self._choices[index]))
        for event in ("inserted", "removed", "reordered"):
            getattr(viewer.layers.events, event).connect(self._refresh)
        self._refresh()

    def choose(self, layer: Layer | None) -> None:
        """Select a layer."""
        self.blockSignals(True)
        self.setCurrentIndex(self._choices.index(layer))
        self.blockSignals(False)
        if layer is not self.layer:
            self.layer = layer
            self.chosen.emit(layer)

    def _refresh(self, event: Any = None) -> None:
        layers = [layer for layer in reversed(self._viewer.layers) if self._accepts(layer)]
        new = [layer for layer in layers if layer not in self._choices]
        for layer in new:
            layer.events.name.connect(self._refresh)
        self._choices = [None, *layers] if self._optional or not layers else layers
        self.blockSignals(True)
        self.clear()
        self.addItems([self._empty if layer is None else layer.name for layer in self._choices])
        self.blockSignals(False)
        kept = self.layer if self.layer in self._choices else self._choices[0]
        self.choose(next(filter(self._preferred, new), kept))
