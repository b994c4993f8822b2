"""Choosing a model's thresholds on validation images."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from napari_stainseg.io.slide import Slide
from napari_stainseg.metrics import aji, pq
from napari_stainseg.segmentation.instances import Thresholds, find_cores, grow_cores, heights
from napari_stainseg.segmentation.model import Model
from napari_stainseg.segmentation.pipeline import segment_region
from napari_stainseg.training.examples import Example

_GRID = {
    "nucleus": (0.4, 0.5, 0.6, 0.7),
    "core": (0.3, 0.35, 0.4, 0.45, 0.5, 0.55),
    "min_core_area": (0.5, 1.0, 1.5, 2.0),
    "min_area": (2.0, 4.0),
}


def choose_thresholds(model: Model, validation: Sequence[Example]) -> tuple[Thresholds, float]:
    """Return the thresholds with the best mean of AJI and PQ, and that mean.

    Images count by their area, as they do in training.
    """
    predictions = [
        segment_region(
            Slide.from_arrays(each.image), mpp=each.mpp, model=model, keep_maps=True
        ).maps
        for each in validation
    ]

    def score(thresholds: Thresholds) -> float:
        scores = []
        for example, maps in zip(validation, predictions, strict=True):
            relief = heights(maps["boundary"], maps["distance"])
            cores = find_cores(relief, thresholds, example.mpp)
            labels = grow_cores(cores, maps["nucleus"], relief, thresholds, example.mpp)
            scores.append((aji(example.labels, labels) + pq(example.labels, labels)) / 2)
        return float(np.average(scores, weights=[each.labels.size for each in validation]))

    candidates = [
        Thresholds(**dict(zip(_GRID, row, strict=True))) for row in product(*_GRID.values())
    ]
    scores = [score(candidate) for candidate in candidates]
    return candidates[np.argmax(scores)], max(scores)
