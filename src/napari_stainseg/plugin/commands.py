"""The entries in napari's menus. Each opens the Workbench if it is closed."""

from typing import Any

from napari import Viewer

from napari_stainseg.plugin.launch import dock_workbench


def compare(viewer: Viewer) -> None:
    """Show the view under every normalizer."""
    _at(viewer, "normalize").start()


def segment_view(viewer: Viewer) -> None:
    """Segment the nuclei in view."""
    _at(viewer, "segment").button.click()


def segment_slide(viewer: Viewer) -> None:
    """Offer to segment the whole slide."""
    tab = _at(viewer, "segment")
    tab.folds["slide"].open()
    tab.slide_jobs.slide_button.click()


def save_recipe(viewer: Viewer) -> None:
    """Ask where to save the recipe."""
    _at(viewer, "export").recipe_button.click()


def load_recipe(viewer: Viewer) -> None:
    """Ask for a recipe to load."""
    _at(viewer, "export").load_button.click()


def _at(viewer: Viewer, name: str) -> Any:
    bench = dock_workbench(getattr(viewer, "__wrapped__", viewer))
    bench.parent().show()
    bench.parent().raise_()
    tab = getattr(bench, name)
    bench.go_to(tab)
    return tab
