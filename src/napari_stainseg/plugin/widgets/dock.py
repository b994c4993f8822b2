"""What every dock has: a session, a foot that shows its jobs, and a width that suits a laptop."""

from napari.components import ViewerModel
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QLayout, QMainWindow, QVBoxLayout, QWidget

from napari_stainseg.plugin.bridge.canvas import guard_layer_removal
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.plugin.widgets.status import StatusArea


class Dock(QWidget):
    """A subclass makes its parts, and then calls `lay_out`."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.session = Session(napari_viewer, self)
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

    def lay_out(self, body: QWidget, top: QLayout | None = None) -> None:
        """Put a row, the body and the foot one above the other."""
        layout = QVBoxLayout(self)
        layout.setContentsMargins(6, 2, 6, 4)
        if top:
            layout.addLayout(top)
        layout.addWidget(body, 1)
        layout.addWidget(self.status)

    def sizeHint(self) -> QSize:
        """Ask for no more than a 1366 x 768 screen can spare."""
        return QSize(410, 600)
