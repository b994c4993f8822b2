"""More ways to look at a result: outlines, probabilities, members, and where it is unsure."""

from typing import Any

import numpy as np
from napari.layers import Image, Labels, Points
from qtpy.QtCore import Signal
from qtpy.QtWidgets import QWidget

from napari_stainseg.core.errors import OptionError
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.plugin.bridge import bindings, layers
from napari_stainseg.plugin.bridge.derived_layers import Derived, DerivedLayers
from napari_stainseg.plugin.widgets.controls import (
    LayerChooser,
    action_button,
    check_box,
    column,
    row,
)
from napari_stainseg.plugin.widgets.session import Session
from napari_stainseg.segmentation.uncertainty import least_certain_places
from napari_stainseg.workflows.scores import method_title

_FIELD_MICRONS = 100
_MAX_OUTLINED_PIXELS = 8_000_000
"""napari outlines on the GUI thread. In a wider view outlines are too thin to see anyway."""


class ResultViews(QWidget):
    """The layers follow the latest result of the chosen nuclei layer."""

    touring = Signal()

    def __init__(self, session: Session, nuclei: LayerChooser) -> None:
        super().__init__()
        self._session, self._viewer, self._nuclei = session, session.viewer, nuclei
        self.job = session.new_job("Finding doubt")
        self.derived, self._marker = DerivedLayers(self._viewer), DerivedLayers(self._viewer)
        self._places: list[tuple[int, int]] = []
        self.outlines = check_box("Outlines", "Draw outlines, not filled nuclei", self._restyle)
        self.outlines.setChecked(True)
        self.probability = check_box(
            "Probability", "Add a layer of how sure the model is of each pixel", self._on_ticked
        )
        self.members = check_box(
            "Each member", "Add a layer for each of the ensemble's models", self._on_ticked
        )
        self.disagreement = check_box(
            "Disagreement", "Add a layer of where the ensemble's models differ", self._on_ticked
        )
        self.recolored = check_box(
            "Re-colored", "Add the image as the model DARC sees it", self._on_ticked
        )
        self.tour_button = action_button(
            session, "Go to the least certain place", "Press again for the next", self._tour
        )
        boxes = (
            row(self.outlines, self.probability, self.recolored),
            row(self.members, self.disagreement),
        )
        self.setLayout(column(*boxes, self.tour_button))
        nuclei.chosen.connect(lambda: session.soon(self._on_chosen))

    def _on_chosen(self) -> None:
        if (result := self._result()) and result.path:
            self._restyle()
        self.refresh()

    def style_for(self, pixels: int) -> dict[str, Any]:
        """Return the settings of a nuclei layer that draws so many pixels at once."""
        is_outlined = self.outlines.isChecked() and pixels <= _MAX_OUTLINED_PIXELS
        return {"contour": int(is_outlined), "opacity": 1.0 if is_outlined else 0.55}

    def refresh(self) -> None:
        """Show what is ticked of the result, if there is one."""
        self._places = []
        self._marker.show({})
        layer, wanted = self._nuclei.layer, {}
        if result := self._result():
            wanted = self._layers_of(result, layers.placement(layer))
        self.derived.show(wanted)

    def _result(self) -> Nuclei | None:
        result = bindings.result_of(self._nuclei.layer)
        return result.found if result else None

    def _layers_of(self, result: Nuclei, where: dict[str, Any]) -> dict[str, Derived]:
        wanted: dict[str, Derived] = {}
        heat = {"contrast_limits": (0, 255), "opacity": 0.7}
        for box, name, colors in (
            (self.probability, "nucleus", "viridis"),
            (self.disagreement, "disagreement", "inferno"),
        ):
            if box.isChecked() and name in result.maps:
                wanted[box.text()] = Image, result.maps[name], heat | {"colormap": colors}, where
        if self.recolored.isChecked() and "recolored" in result.maps:
            wanted[self.recolored.text()] = Image, result.maps["recolored"], {"rgb": True}, where
        for name, labels in result.members.items() if self.members.isChecked() else ():
            style = {"colormap": layers.nucleus_colors(), "visible": False, "opacity": 0.55}
            wanted[f"Member: {method_title(name)}"] = Labels, labels, style, where
        return wanted

    def _restyle(self) -> None:
        if (layer := self._nuclei.layer) is not None:
            layers.place(layer, self.style_for(0 if layer.multiscale else layer.data.size))

    def _on_ticked(self, ticked: bool) -> None:
        self.refresh()
        box, result = self.sender(), self._result()
        needs = {self.probability: ("nucleus", ""), self.recolored: ("recolored", " with DARC")}
        name, model = needs.get(box, ("disagreement", " with the ensemble"))
        if ticked and not (result and name in result.maps):
            self._session.say(f"Segment a view of up to 1 mm²{model} to see this.")
        elif ticked and box is self.members:
            self._session.say("The members are in the layer list. Click an eye to see one.")

    def _tour(self) -> None:
        result = self._result()
        if not result or not result.maps:
            raise OptionError("Segment a view of up to 1 mm² first.")
        self.touring.emit()
        if self._places:
            self._visit(self._places)
        else:
            self.job.start(lambda progress: least_certain_places(result), self._visit)

    def _visit(self, places: list[tuple[int, int]]) -> None:
        layer, result = self._nuclei.layer, self._result()
        if not (places and result and result.mpp):
            raise OptionError("The model is sure of all of this view.")
        place, *self._places = places
        point = np.subtract(place, (result.region.top, result.region.left))
        layers.look_at(self._viewer, layer, point, _FIELD_MICRONS / result.mpp)
        ring = {"size": 20 / result.mpp, "face_color": "transparent", "border_color": "white"}
        self._marker.show({"Least certain": (Points, point[None], ring, layers.placement(layer))})
        self._session.say(f"The ring marks the doubt. {len(self._places)} more places follow.")
