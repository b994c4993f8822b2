"""Keeping a Labels layer equal to its result plus its journal."""

import dataclasses
from typing import Any

import numpy as np
from napari.layers import Labels

from napari_stainseg.core.region import Region
from napari_stainseg.exchange.labels import label_image
from napari_stainseg.nuclei.corrections import Corrections
from napari_stainseg.nuclei.journal import Journal
from napari_stainseg.plugin.bridge import layers
from napari_stainseg.slides.slide import Slide


@dataclasses.dataclass(eq=False)
class Editing:
    """What a layer's metadata holds of its corrections.

    `pyramid` is a large result's own, and `slide_key` names the slide whose results share them.
    """

    corrections: Corrections
    pyramid: Slide | None = None
    slide_key: str = ""
    _shown: Any = None

    @classmethod
    def of(cls, layer: Labels) -> "Editing":
        """Return a layer's own, or begin one that lasts as long as the layer."""
        if not layer.metadata.get(layers.EDITING_KEY):
            stored = layers.current_labels(layer)
            plain = label_image(np.array(layer.data), layers.pixel_size(layer))
            result = dataclasses.replace(stored, planes=plain.planes) if stored else plain
            layer.metadata[layers.EDITING_KEY] = cls(
                Corrections(result, Journal()), _shown=layer.data
            )
        return layer.metadata[layers.EDITING_KEY]

    def data(self) -> Any:
        """Return what the layer should show: an array to paint on, or a lazy pyramid."""
        if self.pyramid is None:
            self._shown = self.corrections.labels().read().copy()
            return self._shown
        return Slide(self.corrections.levels(self.pyramid.planes), is_rgb=False).levels

    def is_of(self, layer: Labels) -> bool:
        """Tell the layer itself from a duplicate, which has its metadata and other pixels."""
        return self.pyramid is not None or layer.data is self._shown

    def show_in(self, layer: Labels) -> None:
        """Bring a layer up to date."""
        layers.refill(layer, self.data())

    def take_painting(self, layer: Labels, view: Region) -> None:
        """Journal what was done to a layer with napari's own tools."""
        region, edits = self.corrections.result.region, self.corrections.journal.edits
        if self.pyramid is None and layer.data.shape == region.shape:
            renamed = self.corrections.record(region, layer.data, view)
            if self.corrections.journal.edits is not edits:
                self.show_in(layer)
                layer.selected_label = renamed.get(layer.selected_label, layer.selected_label)
