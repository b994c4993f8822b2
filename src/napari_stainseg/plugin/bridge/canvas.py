"""napari's canvas widget, which it has no public route to."""

from napari import Viewer
from napari.components import ViewerModel
from qtpy.QtCore import QEvent, QObject
from qtpy.QtWidgets import QWidget


def canvas_widget(viewer: ViewerModel) -> QWidget | None:
    """Return the widget that shows the layers; None for a viewer without a window."""
    return viewer.window._qt_viewer.canvas.native if isinstance(viewer, Viewer) else None


def guard_layer_removal(viewer: ViewerModel) -> None:
    """Make the canvas's context current before any of a window's layers is removed.

    napari 0.9 and 0.10 flush their OpenGL deletions without doing so. If Qt has drawn anything
    since, they go to Qt's context, and a later draw of the canvas segfaults.
    """
    if canvas := canvas_widget(viewer):
        viewer.layers.events.removing.connect(lambda event: canvas.makeCurrent())


class Cover(QWidget):
    """A widget that lies over the whole canvas while it is shown."""

    def __init__(self, viewer: ViewerModel) -> None:
        canvas = canvas_widget(viewer)
        super().__init__(canvas)
        self.hide()
        if canvas:
            canvas.installEventFilter(self)
            self.resize(canvas.size())

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        """Follow the canvas's size."""
        if event.type() == QEvent.Type.Resize:
            self.resize(event.size())
        return False
