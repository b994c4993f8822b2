"""What every dock has: a session, a choice of image, and a foot that shows its jobs."""

from collections.abc import Callable

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QMainWindow, QVBoxLayout, QWidget

from napari_stainseg.plugin.bridge.canvas import guard_layer_removal
from napari_stainseg.plugin.widgets.controls import LayerChooser, row
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.plugin.widgets.status import StatusArea


class Dock(QWidget):
    """A subclass makes its parts, and then calls `lay_out`.

    It works on the workspace's slide if it `accepts` that layer, and else on its own last one.
    """

    def __init__(
        self, napari_viewer: ViewerModel, accepts: Callable[[Layer], bool], tooltip: str
    ) -> None:
        super().__init__()
        self.session = Session(napari_viewer, self, accepts)
        self.image = LayerChooser(self.session.viewer, accepts, tooltip=tooltip, empty="None open")
        self.status = StatusArea(self.session)
        guard_layer_removal(self.session.viewer)
        self.session.soon(self._join_others)

    def _join_others(self) -> None:
        """Share tabs with another of our docks. One above the other, neither has room."""
        window, frame = self.window(), self.parentWidget()
        others = [each.parentWidget() for each in window.findChildren(Dock) if each is not self]
        others = [each for each in others if not (each.isHidden() or each.isFloating())]
        if isinstance(window, QMainWindow) and others and not window.tabifiedDockWidgets(frame):
            window.tabifyDockWidget(others[0], frame)
            self.session.soon(frame.raise_)

    def lay_out(self, body: QWidget, *beside_image: QWidget) -> None:
        """Put the choice of image, the body and the foot one above the other, and start."""
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 6, 4)
        layout.addLayout(row("Image", self.image, *beside_image, stretch=self.image))
        layout.addWidget(body, 1)
        layout.addWidget(self.status)
        if (current := self.session.current_image()) is not None:
            self.image.choose(current)
        self.image.chosen.connect(self.session.choose_image)
        self.session.choose_image(self.image.layer)
        self.session.image_changed.connect(self._show_image)

    def _show_image(self) -> None:
        """Follow a choice that was made in another dock."""
        if self.image.layer is not self.session.image:
            self.image.refresh()
            self.image.choose(self.session.image)

    def sizeHint(self) -> QSize:
        """Ask for no more than a 1366 x 768 screen can spare."""
        return QSize(410, 600)
