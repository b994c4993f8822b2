"""From a model's maps to nuclei with their classes, on the slide's grid."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.palette import class_colors
from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.pixels import Labels
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.classes import UNCLASSIFIED, Classification
from napari_stainseg.segmentation.decoders.base import Cores, Maps, Thresholds, relief
from napari_stainseg.segmentation.decoders.flood import areas_of, flood, renumber, sums_of
from napari_stainseg.segmentation.decoders.papers import argmax_cores, growing_cores
from napari_stainseg.segmentation.decoders.voting import voting_cores
from napari_stainseg.segmentation.decoders.watershed import watershed_cores
from napari_stainseg.segmentation.detection import DecoderName, Detection
from napari_stainseg.segmentation.grid import nearest, resample
from napari_stainseg.segmentation.outputs import OFFSETS, Map, class_output

DECODERS: dict[DecoderName, Callable[[Maps, Thresholds, float], Cores]] = {
    "voting": voting_cores,
    "watershed": watershed_cores,
    "argmax": argmax_cores,
    "growing": growing_cores,
}

_TYPE_COLORS = {"epithelial": (230, 159, 0), "immune": (86, 180, 233), "stromal": (0, 158, 115)}
"""They stay the same when a model learns further classes."""
_ODDS_RANGE = 8.0
"""How many times the odds of being a nucleus are raised or lowered at the sensitivity's ends."""


@dataclass(frozen=True)
class Decoding:
    """A decoder with all its settings: the model's, changed by the user's `Detection`.

    Voting takes its own threshold relative to each nucleus's highest probability. A threshold
    that the user gives `is_absolute`.
    """

    decoder: DecoderName
    thresholds: Thresholds
    sensitivity: float = 0.5
    max_area: float = np.inf
    is_absolute: bool = False

    def changed(self, detection: Detection, otsu: Callable[[], float]) -> "Decoding":
        """Return this as the user wants it. `otsu` gives the slide's threshold."""
        decoder = self.decoder if detection.decoder == "model" else detection.decoder
        thresholds = self.thresholds
        if detection.threshold != "model":
            level = otsu() if detection.threshold == "otsu" else detection.threshold
            thresholds = thresholds.replace(nucleus=level)
            if decoder != "voting" and detection.decoder == "model":
                decoder = "watershed"  # the papers' rules have no use for a probability
        if detection.min_area is not None:
            thresholds = thresholds.replace(min_area=detection.min_area)
        is_absolute = decoder == "voting" and detection.threshold != "model"
        largest = detection.max_area or np.inf
        return Decoding(decoder, thresholds, detection.sensitivity, largest, is_absolute)

    def raised(self, probability: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return probabilities with their odds scaled by the sensitivity."""
        scaled = probability * _ODDS_RANGE ** (2 * self.sensitivity - 1)
        return scaled / (scaled + 1 - probability)


class Instances(NamedTuple):
    """Nuclei as a decoder gives them.

    Attributes
    ----------
    labels : (H, W) int32
        Ids from 1, in reading order.
    box
        Where the labels lie on the slide.
    classes, probabilities
        The classes' names and, for each id from 1, their (N, C) probabilities.
    """

    labels: Labels
    box: Region
    classes: tuple[str, ...]
    probabilities: NDArray[np.float32]

    @property
    def classification(self) -> Classification:
        """Each nucleus's likeliest class."""
        if not self.classes:
            return UNCLASSIFIED
        ids = np.arange(1, len(self.probabilities) + 1)
        own_colors = {name: _TYPE_COLORS[name] for name in self.classes if name in _TYPE_COLORS}
        colors = class_colors(self.classes, own_colors)
        in_order = {name: colors[name] for name in self.classes}
        return Classification.from_codes(ids, self.probabilities.argmax(axis=1), in_order)


@dataclass(frozen=True, eq=False)
class Prediction:
    """A model's outputs for a box. Decoding them again is far quicker than predicting.

    Attributes
    ----------
    maps, held
        The planes by name, and the box that they fill on the model's grid.
    zoom
        Model pixels per slide pixel.
    mpp, bounds
        The slide's microns per pixel, and its extent.
    classes
        The classes to give the nuclei.
    """

    maps: Maps
    held: Region
    zoom: Fraction
    mpp: float
    bounds: Region
    classes: tuple[str, ...] = ()

    def on_slide(self, values: Map, wanted: Region) -> Map:
        """Resample a plane of the held box to a box of the slide."""
        held = self.held
        return resample(lambda part: values[part.within(held)], held, 1 / self.zoom, wanted)

    def decode(self, decoding: Decoding) -> Instances:
        """Tell nuclei apart at the model's resolution, and outline them at the slide's."""
        thresholds, maps = decoding.thresholds, self._sensitive_maps(decoding)
        cores = DECODERS[decoding.decoder](maps, thresholds, float(self.mpp / self.zoom))
        probabilities = self._class_probabilities(cores.labels)

        box = self.held.scaled(1 / self.zoom) & self.bounds
        labels = nearest(cores.labels, self.held, 1 / self.zoom, box)
        support = maps["nucleus"] if decoding.is_absolute else cores.support
        inside = self.on_slide(support, box) > int(thresholds.nucleus * 255)
        flood(labels, inside, self.on_slide(relief(maps), box))

        # Nuclei are dropped only now, so that their neighbors never grow into their place.
        areas = areas_of(labels) * self.mpp**2
        keep = (areas >= thresholds.min_area) & (areas <= decoding.max_area)
        if cores.confidence is not None:
            keep &= decoding.raised(cores.confidence[: len(keep)]) >= thresholds.confidence
        return Instances(labels, box, self.classes, probabilities[renumber(labels, keep)])

    def _sensitive_maps(self, decoding: Decoding) -> Maps:
        """Voting applies the sensitivity to whole nuclei. The others have only pixels for it."""
        if decoding.decoder == "voting":
            if not self.maps.keys() >= set(OFFSETS):
                raise OptionError("This model predicts no offsets to vote by. Use its own decoder.")
            return self.maps
        if decoding.sensitivity == 0.5:
            return self.maps
        curve = np.rint(255 * decoding.raised(np.arange(256) / 255)).astype(np.uint8)
        nucleus = curve[self.maps["nucleus"]]
        # The distance is learnt as its height in a nucleus times the chance that there is one.
        gain = nucleus / np.maximum(self.maps["nucleus"], 1, dtype=np.float32)
        distance = np.minimum(self.maps["distance"] * gain, 255).astype(np.uint8)
        return self.maps | {"nucleus": nucleus, "distance": distance}

    def _class_probabilities(self, cores: Labels) -> NDArray[np.float32]:
        """Return each label's (N + 1, C) mean probabilities, the background's first."""
        sums = np.zeros((cores.max() + 1, len(self.classes)), np.float32)
        for index, name in enumerate(self.classes):
            sums[:, index] = sums_of(cores, self.maps[class_output(name)])
        return sums / np.maximum(sums.sum(axis=1, keepdims=True), 1)
