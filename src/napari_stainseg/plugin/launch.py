"""Starting napari with the Workbench docked."""

from collections.abc import Sequence
from pathlib import Path

import napari

from napari_stainseg.plugin.workbench.dock import Workbench

PLUGIN = "napari-stainseg"


def dock_workbench(viewer: napari.Viewer) -> Workbench:
    """Add the Workbench to a window, as the Plugins menu does."""
    return viewer.window.add_plugin_dock_widget(PLUGIN, "Workbench")[1]


def launch(paths: Sequence[Path], *, sample: bool = False) -> None:
    """Open a window on some files or on the synthetic sample, and run until it is closed."""
    viewer = napari.Viewer(title="napari-stainseg")
    workbench = dock_workbench(viewer)
    viewer.canvas.overlays.scale_bar.visible = True
    if sample:
        viewer.open_sample(PLUGIN, "synthetic")
    workbench.open_paths(paths)
    napari.run()
