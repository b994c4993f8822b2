"""The Workbench dock: the daily path, left to right."""

from collections.abc import Sequence
from pathlib import Path

from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QTabWidget, QWidget

from napari_stainseg.core.errors import StainSegError
from napari_stainseg.core.files import is_zarr
from napari_stainseg.core.progress import Progress
from napari_stainseg.exchange.formats import READABLE_SUFFIXES
from napari_stainseg.plugin.bridge import bindings
from napari_stainseg.plugin.bridge.layer_data import LayerData
from napari_stainseg.plugin.reader import laid_over, read_layer, scan_origin_of
from napari_stainseg.plugin.widgets.controls import (
    action_button,
    ask_to_open,
    scrolling,
)
from napari_stainseg.plugin.widgets.dock import Dock
from napari_stainseg.plugin.workbench.export_tab import ExportTab
from napari_stainseg.plugin.workbench.normalize.tab import NormalizeTab
from napari_stainseg.plugin.workbench.references.tab import ReferencesTab
from napari_stainseg.plugin.workbench.segment.tab import SegmentTab
from napari_stainseg.slides.formats.registry import SLIDE_SUFFIXES

_TITLES = ("References", "Normalize", "Segment", "Export")


class Workbench(Dock):
    """Choose an image, then go through References, Normalize, Segment and Export."""

    def __init__(self, napari_viewer: ViewerModel) -> None:
        super().__init__(napari_viewer, bindings.is_rgb_image, "The RGB layer to work on")
        session, self._viewer = self.session, self.session.viewer
        self.open_job = session.new_job("Opening")

        self.open_button = action_button(session, "Open…", "Open slides or pictures", self._ask)
        self.references, self.normalize = ReferencesTab(session), NormalizeTab(session)
        self.segment, self.export = SegmentTab(session), ExportTab(session)
        self.tabs = QTabWidget()
        self.tabs.setUsesScrollButtons(False)
        self._pages = [self.references, self.normalize, self.segment, self.export]
        for page, title in zip(self._pages, _TITLES, strict=True):
            self.tabs.addTab(scrolling(page), title)

        self.tabs.currentChanged.connect(self._on_tab_changed)
        self.image.activated.connect(self._uncover_image)
        self.segment.nuclei.chosen.connect(self.export.follow)
        self.lay_out(self.tabs, self.open_button)
        if self.image.layer is None:
            session.say("Open a slide, or try File > Open Sample > StainSeg.")
        session.image_changed.connect(lambda: session.say(""))

    def _uncover_image(self) -> None:
        """Hide the other slides and their nuclei, which lie at the same place."""
        for layer in self._viewer.layers:
            if bindings.is_rgb_image(layer):
                layer.visible = layer is self.image.layer
            elif not self.session.is_on_image(layer):
                layer.visible = False
        if (nuclei := self.segment.nuclei.layer) is not None:
            nuclei.visible = True

    def go_to(self, tab: QWidget) -> None:
        """Bring one of the four tabs to the front."""
        self.tabs.setCurrentIndex(self._pages.index(tab))

    def open_paths(self, paths: Sequence[Path]) -> None:
        """Open files in the background, and bring the last one into view."""
        origin = scan_origin_of(self.session.image)

        def read(progress: Progress) -> tuple[list[LayerData], list[str]]:
            opened, problems = [], []
            for path in paths:
                try:
                    opened.append(read_layer(path, progress, scan_origin=origin))
                except StainSegError as error:
                    problems.append(str(error))
            return opened, problems

        if paths:
            self.open_job.start(read, lambda found: self._show_opened(*found))

    def _ask(self) -> None:
        picked = ask_to_open(self, "Open slides or results", (*SLIDE_SUFFIXES, *READABLE_SUFFIXES))
        # A file dialog cannot pick a store's folder, so any file inside one stands for it.
        self.open_paths([next(filter(is_zarr, reversed(path.parents)), path) for path in picked])

    def _show_opened(self, opened: list[LayerData], problems: list[str]) -> None:
        self.normalize.stop()
        for data, settings, kind in opened:
            if kind != "image":
                placed = laid_over(self.session.image, (data, settings, kind))
                self._viewer.add_layer(Layer.create(*placed))
                continue
            added: Layer | list[Layer] = self._viewer.add_image(data, **settings)
            self._viewer.fit_to_view(layers=added if isinstance(added, list) else [added])
            if not settings.get("rgb"):
                problems.append(f"{settings['name']} is not RGB, so it can only be looked at.")
        if problems:
            self.session.complain("\n".join(problems))

    def _on_tab_changed(self) -> None:
        tab = self._pages[self.tabs.currentIndex()]
        # The comparison stays up on the References tab, to show what a reference does.
        if tab is self.normalize:
            self.normalize.start()
        elif tab is not self.references:
            self.normalize.stop()
        if tab is self.segment:
            self.segment.prepare()

    def hideEvent(self, event: QHideEvent) -> None:
        """Give the canvas back when the dock is closed, though not when the window is minimized."""
        if not event.spontaneous():
            self.normalize.stop()
        super().hideEvent(event)
