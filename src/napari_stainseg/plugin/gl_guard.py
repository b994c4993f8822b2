"""A guard against a crash in napari 0.9 and 0.10.

When a layer is removed, napari flushes its OpenGL deletions without making the canvas's
context current. If Qt has drawn anything since, they go to Qt's context, and a later draw
of the canvas segfaults. Leaving the comparison removes layers, so it would hit this daily.
"""

from typing import Any

from napari import Viewer


def guard_layer_removal(viewer: Any) -> None:
    """Make the canvas's context current before any of a window's layers is removed."""
    if isinstance(viewer, Viewer):
        # napari has no public route to its canvas widget.
        canvas = viewer.window._qt_viewer.canvas.native
        viewer.layers.events.removing.connect(lambda event: canvas.makeCurrent())
