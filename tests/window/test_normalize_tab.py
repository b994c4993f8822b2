import threading

import numpy as np
import pytest
from helpers import CLASSICAL, ISLAND, grey_levels_apart
from qtpy.QtCore import Qt

import napari_stainseg as ss
from napari_stainseg.normalization.barycenter import Barycenter
from napari_stainseg.workflows.comparison import Comparison
from napari_stainseg.workflows.scores import method_title


def test_cells_are_titled_and_leaving_restores_everything(user):
    viewer, tab = user.viewer, user.bench.normalize
    image, truth = user.open_sample()
    viewer.add_points([[100, 100]], units="um")
    viewer.layers.selection = {image, truth}
    viewer.canvas.grid.stride = -2
    user.look_at(image, (400, 600), magnification=2)

    def state():
        layers = [(layer.name, layer.visible) for layer in viewer.layers]
        view = user.camera.center, user.camera.zoom, viewer.canvas.grid.model_dump()
        return layers, set(viewer.layers.selection), view

    before, picture = state(), user.canvas()
    user.go_to(tab)
    cells = tab.grid.cells
    places = {
        viewer.canvas.grid.position(viewer.layers.index(c), viewer.layers) for c in cells.values()
    }
    assert [layer for layer in viewer.layers if layer.visible] == list(cells.values())
    assert len(places) == len(cells)
    assert all(c.name_overlay.visible and c.name == method_title(name) for name, c in cells.items())

    user.look_at(image, (800, 100), magnification=0.5)
    user.click(tab.toggle)
    assert state() == before
    assert grey_levels_apart(user.canvas(), picture) < 0.1


def test_previews_follow_references_and_options_but_a_pan_never_refits(user, monkeypatch):
    tab, fits, fit = user.bench.normalize, [], Barycenter.stages

    def noting(*arguments):
        if arguments[1] is not ss.Reference.builtin().samples[0]:  # the warm-up
            fits.append(threading.current_thread())
        return fit(*arguments)

    monkeypatch.setattr(Barycenter, "stages", noting)
    image, _ = user.open_sample()
    user.go_to(tab)
    cells, first_scores = tab.grid.cells, user.scores()
    user.look_at(image, (100, 100), magnification=2)
    assert user.scores()["original"] != first_scores["original"]
    assert len(fits) == 1
    assert fits[0] is not threading.main_thread()

    assert grey_levels_apart(cells["barycenter"].data, cells["original"].data) > 2
    tab.table.selectRow(tab.table.names.index("barycenter"))
    tab.forms["barycenter"].t.value = 0
    user.wait()
    assert user.bench.session.recipe == ss.Recipe(method="barycenter", options={"t": 0})
    assert grey_levels_apart(cells["barycenter"].data, cells["original"].data) < 0.5

    user.go_to(user.bench.references)
    user.click(user.bench.references.layer_button)
    assert grey_levels_apart(cells["histogram"].data, cells["original"].data) < 0.5


def test_a_stale_preview_is_dropped(user, monkeypatch):
    tab, gate, preview = user.bench.normalize, threading.Event(), Comparison.preview
    image, _ = user.open_sample()
    user.go_to(tab)
    user.look_at(image, (500, 500), magnification=4)
    asked, shown = [], []

    def slow(self, visible, *rest):
        asked.append(visible)
        gate.wait(20)
        return preview(self, visible, *rest)

    monkeypatch.setattr(Comparison, "preview", slow)
    cell = tab.grid.cells["original"]
    cell.events.data.connect(lambda: shown.append(cell.data))
    user.camera.center = (30, 30)
    user.qtbot.waitUntil(lambda: bool(asked))
    user.camera.center = (200, 200)
    user.qtbot.wait(400)
    gate.set()
    user.wait()
    assert (len(asked), len(shown)) == (2, 1)
    assert np.all(cell.translate > 150)


@pytest.mark.parametrize(
    "action", ["delete a cell", "delete the image", "add a layer", "close the dock"]
)
def test_the_comparison_gives_way(user, action):
    viewer, tab = user.viewer, user.bench.normalize
    image, truth = user.open_sample()
    user.go_to(tab)
    {
        "delete a cell": lambda: viewer.layers.remove(tab.grid.cells["macenko"]),
        "delete the image": lambda: viewer.layers.remove(image),
        "add a layer": lambda: viewer.add_points(units="um"),
        "close the dock": lambda: user.bench.parent().close(),
    }[action]()
    user.wait()
    assert not any([tab.toggle.isChecked(), viewer.canvas.grid.enabled, truth.visible])
    assert image.visible
    assert {layer.name for layer in viewer.layers} <= {image.name, truth.name, "Points"}


def test_a_view_off_the_slide_has_no_scores(user):
    image, _ = user.open_sample()
    user.go_to(user.bench.normalize)
    user.look_at(image, (-9000, 0))
    assert set(user.scores()["original"]) == {""}
    user.look_at(image, (0, 0))
    assert float(user.scores()["original"][0]) > 0.9


def test_every_method_is_shown_until_it_is_unticked(user):
    tab = user.bench.normalize
    image, _ = user.open_sample()
    user.go_to(tab)
    assert list(tab.grid.cells) == ["original", *CLASSICAL]
    assert all(float(figure) >= 0 for name in CLASSICAL for figure in user.scores()[name])

    tick = tab.table.item(tab.table.names.index("khan"), 0)
    for state in (Qt.CheckState.Unchecked, Qt.CheckState.Checked):
        tick.setCheckState(state)
        user.look_at(image, (300, 200 + 50 * state.value))
        assert tab.grid.cells["khan"].visible == (state == Qt.CheckState.Checked)
    expected = ss.fit(np.asarray(image.data), method="khan")(tab.grid.cells["original"].data)
    assert np.array_equal(tab.grid.cells["khan"].data, expected)

    tab.table.selectRow(tab.table.names.index("khan"))
    tab.forms["khan"].classifier.value = "missing.json"
    assert "does not exist" in user.message
    tab.table.selectRow(tab.table.names.index("reinhard"))
    tab.forms["reinhard"].space.value = "ruderman"
    user.wait()
    assert user.bench.session.recipe.options.space == "ruderman"


def test_a_brown_slide_keeps_the_methods_that_suit_it(user, data):
    user.open(min((data / "nuclei/deepliif/images").iterdir()))
    user.go_to(user.bench.normalize)
    suited = ["original", "histogram", "unique-colors", "reinhard", "barycenter"]
    assert list(user.bench.normalize.grid.cells) == suited
    assert "brown stain" in user.message
    assert set(user.scores()["macenko"]) == {""}


def test_the_tissue_mask_and_the_stains_become_lazy_layers(user, huge_slide, island, tiles_read):
    image = user.open(huge_slide)
    user.go_to(user.bench.normalize)
    buttons = user.bench.normalize.stain_layers
    for button in (buttons.stains_button, buttons.tissue_button, buttons.tissue_button):
        user.click(button)
        assert user.bench.session.image is image
    _, hematoxylin, _, tissue = user.viewer.layers
    assert tiles_read.count(0) <= 64
    assert np.array_equal(tissue.scale, image.scale)
    assert (tissue.data[0][ISLAND.slices] == ss.tissue_mask(island.image)).mean() > 0.999
    darkness = 255 - np.asarray(hematoxylin.data[0][ISLAND.slices]).mean(2)
    assert darkness[island.labels > 0].mean() > 2 * darkness[island.labels == 0].mean()
