import os
import sys

import numpy as np
import pytest
from npe2 import PluginManifest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QFileDialog

from napari_stainseg.plugin.launch import PLUGIN, dock_workbench


@pytest.fixture(scope="session", autouse=True)
def _display():
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        pytest.fail("The window tests need a display or Xvfb. 'make test' sets one up.")


class User:
    """Drives a real window with the Workbench docked."""

    def __init__(self, viewer, qtbot, monkeypatch):
        self.viewer, self.qtbot, self.monkeypatch = viewer, qtbot, monkeypatch
        viewer.window.resize(1400, 800)
        self.bench = dock_workbench(viewer)
        self.camera = viewer.scene.camera
        qtbot.wait(50)

    def wait(self):
        bench = self.bench

        def settled():
            self.qtbot.wait(20)
            tabs = bench.normalize, bench.segment.readout
            return all(tab.is_settled for tab in tabs) and not bench.session.busy

        self.qtbot.waitUntil(lambda: settled() and settled(), timeout=90_000)

    def click(self, button, *, wait=True):
        assert button.isVisible()
        self.qtbot.mouseClick(button, Qt.MouseButton.LeftButton)
        if wait:
            self.wait()

    def go_to(self, tab):
        self.bench.tabs.setCurrentWidget(tab)
        self.wait()

    def pick_files(self, button, *paths):
        names = [str(path) for path in paths]
        self.monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: (names, ""))
        self.monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (names[0], ""))
        self.click(button)

    def open(self, path):
        self.pick_files(self.bench.open_button, path)
        return self.viewer.layers[-1]

    def open_sample(self):
        layers = self.viewer.open_sample(PLUGIN, "synthetic")
        self.see_everything()
        return layers

    def see_everything(self):
        """Zoom out with room to spare, as napari's docks change width with the active layer."""
        self.wait()
        self.viewer.fit_to_view(margin=0.25)

    def look_at(self, layer, pixel, magnification=1):
        self.camera.center = tuple(layer.data_to_world(pixel))
        self.camera.zoom = magnification / abs(layer.scale[-1])
        self.wait()

    def segment(self):
        self.go_to(self.bench.segment)
        self.click(self.bench.segment.button)
        return self.bench.segment.readout.nuclei

    def canvas(self):
        return np.array(self.viewer.screenshot(flash=False))[..., :3]

    def scores(self):
        table = self.bench.normalize.table
        columns = range(1, table.columnCount())
        return {
            name: [table.item(row, column).text() for column in columns]
            for row, name in enumerate(table.names)
        }

    @property
    def message(self):
        return self.bench.status.message.text()


@pytest.fixture
def user(make_napari_viewer, npe2pm, qtbot, monkeypatch):
    npe2pm.register(PluginManifest.from_distribution(PLUGIN))
    driver = User(make_napari_viewer(show=True), qtbot, monkeypatch)
    yield driver
    driver.bench.normalize.stop()
    driver.wait()
