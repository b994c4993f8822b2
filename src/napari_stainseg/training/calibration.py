"""Scoring a model, and choosing its thresholds, on validation images."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from napari_stainseg.core.pixels import Labels
from napari_stainseg.metrics import nuclei_scores
from napari_stainseg.segmentation.instances import Thresholds, find_cores, grow_cores, heights
from napari_stainseg.segmentation.model import Model
from napari_stainseg.segmentation.pipeline import segment, segment_region
from napari_stainseg.slides.slide import Slide
from napari_stainseg.training.examples import Example

_GRID = {
    "nucleus": (0.4, 0.5, 0.6, 0.7),
    "core": (0.3, 0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.7),
    "min_core_area": (0.5, 1.0, 1.5, 2.0),
}
_STEPS = {"nucleus": 0.1, "core": 0.05, "min_core_area": 1.0}
_COST_OF_A_STEP = 0.01
"""What one image must gain to justify one step; the cost grows with the square."""


def validation_score(model: Model, validation: Sequence[Example], device: str) -> float:
    """Return the mean of AJI and PQ. Images count by their area, as they do in training."""
    return _score(validation, [segment(each.image, each.mpp, model, device) for each in validation])


def choose_thresholds(model: Model, validation: Sequence[Example], device: str) -> Thresholds:
    """Return the best thresholds by `validation_score`.

    A move from the model's own must pay for itself, the more so the fewer images there are:
    two or three would otherwise pull the thresholds to their own labelling habits.
    """
    settings = {"model": model, "device": device, "keep_maps": True}
    predictions = [
        segment_region(Slide.from_arrays(each.image), mpp=each.mpp, **settings).maps  # type: ignore[arg-type]
        for each in validation
    ]
    reliefs = [heights(maps["boundary"], maps["distance"]) for maps in predictions]

    def score(thresholds: Thresholds) -> float:
        found = []
        for example, maps, relief in zip(validation, predictions, reliefs, strict=True):
            seeds = find_cores(maps["nucleus"], maps["boundary"], relief, thresholds, example.mpp)
            found.append(grow_cores(*seeds, relief, thresholds, example.mpp))
        return _score(validation, found)

    own = model.spec.thresholds
    grid = _GRID | ({} if own.rule == "watershed" else {"nucleus": (own.nucleus,)})
    candidates = [
        own.replace(**dict(zip(grid, row, strict=True))) for row in product(*grid.values())
    ]
    scores = [score(candidate) for candidate in candidates]
    steps = [
        sum(((getattr(each, name) - getattr(own, name)) / _STEPS[name]) ** 2 for name in _GRID)
        for each in candidates
    ]
    best = np.argmax(scores - _COST_OF_A_STEP * np.array(steps) / len(validation))
    return candidates[best]


def _score(validation: Sequence[Example], found: Sequence[Labels]) -> float:
    scores = map(nuclei_scores, (each.labels for each in validation), found)
    means = np.ma.masked_invalid([(each.aji + each.pq) / 2 for each in scores])
    return float(np.ma.average(means, weights=[each.labels.size for each in validation]))
