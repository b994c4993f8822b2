"""The References tab: the colors that slides are normalized toward."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from napari.layers import Image, Shapes
from qtpy.QtCore import QSize, Qt, QTimer
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QGridLayout, QListWidget, QListWidgetItem, QMenu, QVBoxLayout, QWidget

from napari_stainseg.errors import OptionError, StainSegError
from napari_stainseg.io.opening import SLIDE_SUFFIXES, open_slide
from napari_stainseg.io.slide import Slide
from napari_stainseg.normalization.choosing import check_reference
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.normalization.sampling import sample_colors
from napari_stainseg.pixels import Rgb
from napari_stainseg.plugin import layers
from napari_stainseg.plugin.controls import action_button, ask_to_open, text_label
from napari_stainseg.plugin.session import Session
from napari_stainseg.progress import Progress
from napari_stainseg.region import Region
from napari_stainseg.workflows.thumbnails import palette_thumbnail, slide_thumbnail

_ENTRY = Qt.ItemDataRole.UserRole
_TICKED, _UNTICKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class Entry(NamedTuple):
    """A reference in the list. Its name and thumbnail stay out of the recipe."""

    name: str
    reference: Reference
    thumbnail: Rgb
    problems: list[str]

    @classmethod
    def stored(cls, name: str, reference: Reference) -> "Entry":
        """Show a reference that has no picture by its colors."""
        return cls(name, reference, palette_thumbnail(reference.pooled), check_reference(reference))

    @classmethod
    def sampled(cls, name: str, slide: Slide, region: Region | None, progress: Progress) -> "Entry":
        """Sample a slide or a region at full resolution, whatever the zoom."""
        entry = cls.stored(name, Reference(sample_colors(slide, region, progress=progress)))
        picture = slide_thumbnail(slide, region)
        return entry if picture is None else entry._replace(thumbnail=picture)

    @classmethod
    def from_file(cls, path: Path, progress: Progress) -> "Entry":
        """Read an image, a slide or a saved reference."""
        if path.suffix.lower() == ".json":
            return cls.stored(path.stem, Reference.load(path))
        return cls.sampled(path.stem, open_slide(path), None, progress)


class ReferencesTab(QWidget):
    """A list of thumbnails, and the four ways to add to it."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session, self._viewer = session, session.viewer
        self.job = session.new_job("Reading the reference")
        self.job.busy_changed.connect(self._on_busy_changed)
        self._waiting: list[tuple[str, Callable[[Progress], Entry]]] = []
        self._drawing: Shapes | None = None

        self.gallery = QListWidget()
        self.gallery.setToolTip("Ticked references are used together, with equal weights")
        self.gallery.setWordWrap(True)
        self.gallery.setIconSize(QSize(72, 72))
        self.gallery.setStyleSheet("QListWidget::item { padding: 3px; }")
        self.gallery.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.gallery.setSelectionMode(QListWidget.SelectionMode.ExtendedSelection)
        self.gallery.itemChanged.connect(self._update_recipe)

        button = partial(action_button, session)
        self.file_button = button("From file…", "Add images, slides or saved references", self._ask)
        self.layer_button = button(
            "From layer", "Add the whole of an open image", self._offer_layers
        )
        self.view_button = button("Current view", "Add what is on screen now", self.add_view)
        self.box_button = button(
            "Drawn box", "Drag a box on the image, or use the selected Shapes layer's", self.add_box
        )
        self.remove_button = button(
            "Remove", "Remove the selected references", self.remove_selected
        )
        self.layer_menu = QMenu(self)

        buttons = QGridLayout()
        adders = self.file_button, self.layer_button, self.view_button, self.box_button
        for index, adder in enumerate(adders):
            buttons.addWidget(adder, *divmod(index, 2))
        layout = QVBoxLayout(self)
        layout.addWidget(text_label("Add tissue whose colors you want:"))
        layout.addLayout(buttons)
        layout.addWidget(self.gallery, 1)
        layout.addWidget(self.remove_button)
        self._update_recipe()

    def add_files(self, paths: list[Path]) -> None:
        """Add images, slides or saved references."""
        for path in paths:
            self._enqueue(path.name, partial(Entry.from_file, path))

    def add_layer(self, image: Image, region: Region | None = None, part: str = "") -> None:
        """Add a layer, or a region of it."""
        name = f"{part} of {image.name}" if part else image.name
        self._enqueue(name, partial(Entry.sampled, name, self._session.slide(image), region))

    def add_view(self) -> None:
        """Add the visible part of the chosen image."""
        image = self._session.require_image()
        self.add_layer(image, layers.visible_region(self._viewer, image), "View")

    def add_box(self) -> None:
        """Add the box around the selected shapes, or let the user draw one."""
        image = self._session.require_image()
        self._session.layers_needed.emit()
        active = self._viewer.layers.selection.active
        if isinstance(active, Shapes) and active.nshapes:
            self._add_shapes(active)
            return
        if self._drawing not in self._viewer.layers:
            self._drawing = self._viewer.add_shapes(
                name="Reference box",
                face_color="transparent",
                edge_color="lime",
                edge_width=3 * layers.pixels_per_screen_pixel(self._viewer, image),
                **layers.placement(image),
            )
            self._drawing.events.data.connect(self._on_drawn)
        self._viewer.layers.selection.active = self._drawing
        self._viewer.layers.selection.active.mode = "add_rectangle"
        self._session.say("Drag a box over well-stained tissue.")

    def remove_selected(self) -> None:
        """Remove the selected references. With none left, the built-in one returns."""
        if not self.gallery.selectedItems():
            raise OptionError("Click a reference in the list first.")
        for item in self.gallery.selectedItems():
            self.gallery.takeItem(self.gallery.row(item))
        self._update_recipe()

    def _ask(self) -> None:
        self.add_files(ask_to_open(self, "Add references", (*SLIDE_SUFFIXES, ".json")))

    def _offer_layers(self) -> None:
        self._session.require_image()
        images = [layer for layer in reversed(self._viewer.layers) if layers.is_rgb_image(layer)]
        if len(images) == 1:
            self.add_layer(images[0])
            return
        self.layer_menu.clear()
        for image in images:
            add = partial(self._session.attempt, partial(self.add_layer, image))
            self.layer_menu.addAction(image.name.replace("&", "&&"), add)
        self.layer_menu.popup(self.layer_button.mapToGlobal(self.layer_button.rect().bottomLeft()))

    def _on_drawn(self, event: Any) -> None:
        if event.action == "added":
            # napari is still inside its mouse handler for this layer.
            QTimer.singleShot(0, lambda: self._session.attempt(self._finish_drawing))

    def _finish_drawing(self) -> None:
        drawing, self._drawing = self._drawing, None
        if drawing in self._viewer.layers:
            try:
                self._add_shapes(drawing)
            finally:
                self._viewer.layers.remove(drawing)

    def _add_shapes(self, shapes: Shapes) -> None:
        image = self._session.require_image()
        to_image = layers.between(self._viewer, shapes, image)
        for index in sorted(shapes.selected_data) or [-1]:
            region = layers.covering_region(image, to_image, np.array(shapes.data[index])[:, -2:])
            if not region.area:
                raise OptionError("That box is off the image. Draw it over tissue.")
            self.add_layer(image, region, "Box")

    def _enqueue(self, name: str, read: Callable[[Progress], Entry]) -> None:
        self._waiting.append((name, read))
        if not self.job.busy:
            self._read_waiting()

    def _read_waiting(self) -> None:
        waiting, self._waiting = self._waiting, []

        def read_all(progress: Progress) -> tuple[list[Entry], list[str]]:
            entries, problems = [], []
            for name, read in waiting:
                try:
                    entries.append(read(progress))
                except StainSegError as error:
                    problems.append(str(error) if name in str(error) else f"{name}: {error}")
            return entries, problems

        if waiting:
            self.job.start(read_all, lambda found: self._show(*found))

    def _on_busy_changed(self, busy: bool) -> None:
        if not busy:
            QTimer.singleShot(0, self._read_waiting)

    def _show(self, entries: list[Entry], problems: list[str]) -> None:
        builtin = self._builtin_item()
        if entries:
            replaces_builtin = builtin is not None and self._ticked() == [builtin]
            for entry in entries:
                self._add_item(entry)
            if builtin is not None and replaces_builtin:
                builtin.setCheckState(_UNTICKED)
                self._session.say(
                    "Your reference replaces the built-in one. Tick both to mix them."
                )
            self._update_recipe()
        if problems:
            self._session.complain("\n".join(problems))

    def _add_item(self, entry: Entry) -> QListWidgetItem:
        height, width, _ = entry.thumbnail.shape
        pixels = entry.thumbnail.tobytes()
        pixmap = QPixmap(
            QImage(pixels, width, height, 3 * width, QImage.Format.Format_RGB888).copy()
        )
        icon = QIcon(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)  # Qt would tint it, and color is the point
        verdict = " ".join(["\nA poor reference.", *entry.problems]) if entry.problems else ""
        item = QListWidgetItem(icon, entry.name + verdict)
        item.setData(_ENTRY, entry.reference)
        item.setCheckState(_TICKED)
        self.gallery.addItem(item)
        return item

    def _items(self) -> list[QListWidgetItem]:
        return [self.gallery.item(row) for row in range(self.gallery.count())]

    def _ticked(self) -> list[QListWidgetItem]:
        return [item for item in self._items() if item.checkState() == _TICKED]

    def _builtin_item(self) -> QListWidgetItem | None:
        return next(
            (item for item in self._items() if item.data(_ENTRY) is Reference.builtin()), None
        )

    def _update_recipe(self) -> None:
        if not self._ticked():
            builtin = self._builtin_item()
            if builtin is None:
                builtin = self._add_item(Entry.stored("Built-in H&E", Reference.builtin()))
            builtin.setCheckState(_TICKED)
        self._session.edit_recipe(
            reference=Reference([item.data(_ENTRY) for item in self._ticked()])
        )
