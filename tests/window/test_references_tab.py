import numpy as np
from helpers import glass
from PIL import Image
from qtpy.QtCore import QPoint, Qt

import napari_stainseg as ss
from napari_stainseg.plugin.layers import visible_region


def names(tab):
    return [tab.gallery.item(row).text() for row in range(tab.gallery.count())]


def test_references_come_from_every_source_and_can_be_removed(user, sample, tmp_path):
    tab, session = user.bench.references, user.bench.session
    assert (names(tab), session.recipe.reference) == (["Built-in H&E"], ss.Reference.builtin())

    image = user.viewer.add_image(sample.image, name="<b>tile", scale=(2, 2), translate=(50, 70))
    user.look_at(image, (100, 100), magnification=4)
    view = visible_region(user.viewer, image)
    Image.fromarray(sample.image[:99]).save(tmp_path / "file.png")
    user.pick_files(tab.file_button, tmp_path / "file.png")
    user.click(tab.layer_button)
    user.click(tab.view_button)
    user.viewer.add_shapes([[[249, 469], [449, 769]]], shape_type="rectangle")
    user.click(tab.box_button)

    small_box = "Box of <b>tile\nA poor reference. It shows too little tissue to be typical."
    assert names(tab) == ["Built-in H&E", "file", "<b>tile", "View of <b>tile", small_box]
    parts = [
        sample.image[:99],
        sample.image,
        sample.image[view.slices],
        sample.image[100:200, 200:350],
    ]
    assert session.recipe.reference == ss.Reference(parts)
    thumbnail = (
        tab.gallery.item(2)
        .icon()
        .pixmap(64)
        .toImage()
        .scaled(1, 1, transformMode=Qt.TransformationMode.SmoothTransformation)
    )
    assert np.abs(thumbnail.pixelColor(0, 0).getRgb()[:3] - sample.image.mean((0, 1))).max() < 4

    tab.gallery.setCurrentRow(2)
    user.click(tab.remove_button)
    assert session.recipe.reference == ss.Reference([parts[0], *parts[2:]])
    tab.gallery.selectAll()
    user.click(tab.remove_button)
    assert (names(tab), session.recipe.reference) == (["Built-in H&E"], ss.Reference.builtin())


def test_a_box_is_drawn_with_the_mouse(user):
    image, _ = user.open_sample()
    tab = user.bench.references
    user.click(tab.box_button)
    canvas = user.viewer.window._qt_viewer.canvas.native
    user.qtbot.mousePress(canvas, Qt.MouseButton.LeftButton, pos=QPoint(200, 250))
    for step in (260, 330, 400):
        user.qtbot.mouseMove(canvas, QPoint(step, step + 50))
        user.qtbot.wait(40)
    user.qtbot.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=QPoint(400, 450))
    user.wait()
    assert names(tab) == ["Built-in H&E", f"Box of {image.name}"]
    assert len(user.viewer.layers) == 2


def test_glass_is_refused_in_words(user):
    user.click(user.bench.references.view_button)
    assert "Open a slide" in user.message
    user.viewer.add_image(glass((99, 99)))
    user.click(user.bench.references.view_button)
    assert "too little stained tissue" in user.message
    assert names(user.bench.references) == ["Built-in H&E"]
