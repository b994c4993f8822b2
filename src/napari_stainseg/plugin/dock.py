"""What every dock has: a session, a foot that shows its jobs, and a width that suits a laptop."""

from napari.components import ViewerModel
from qtpy.QtCore import QSize
from qtpy.QtWidgets import QLayout, QVBoxLayout, QWidget

from napari_stainseg.plugin.canvas import guard_layer_removal
from napari_stainseg.plugin.session import Session
from napari_stainseg.plugin.status import StatusArea


class Dock(QWidget):
    """A subclass makes its parts, and then calls `lay_out`."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__()
        self.session = Session(napari_viewer, self)
        self.status = StatusArea(self.session)
        guard_layer_removal(self.session.viewer)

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
