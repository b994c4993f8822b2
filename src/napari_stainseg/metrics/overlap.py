"""How well predicted nuclei match the true ones. Two empty masks score NaN."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.errors import ImageError
from napari_stainseg.pixels import Labels, as_labels

Counts = NDArray[np.int64]


def dice(truth: Any, labels: Any) -> float:
    """Return the Dice similarity coefficient (DSC) of the two foregrounds."""
    true, predicted = (mask > 0 for mask in _checked(truth, labels))
    total = np.count_nonzero(true) + np.count_nonzero(predicted)
    return float(2 * np.count_nonzero(true & predicted) / total) if total else math.nan


def aji(truth: Any, labels: Any) -> float:
    """Return Kumar's aggregated Jaccard index.

    Each true nucleus takes the prediction of highest IoU, which may serve several.
    """
    pairs = _overlaps(truth, labels)
    # Pairs are sorted by prediction, and the sort is stable, so ties go to the lowest label.
    order = np.lexsort((-pairs.shared / pairs.union, pairs.true))
    best = order[np.unique(pairs.true[order], return_index=True)[1]]
    missed = np.delete(pairs.true_areas, pairs.true[best]).sum()
    unused = np.delete(pairs.predicted_areas, pairs.predicted[best]).sum()
    total = pairs.union[best].sum() + missed + unused
    return float(pairs.shared[best].sum() / total) if total else math.nan


def pq(truth: Any, labels: Any) -> float:
    """Return the panoptic quality: the summed IoU of matches above 0.5, over the mean count."""
    pairs = _overlaps(truth, labels)
    iou = pairs.shared / pairs.union
    mean_count = (len(pairs.true_areas) + len(pairs.predicted_areas)) / 2
    return float(iou[iou > 0.5].sum() / mean_count) if mean_count else math.nan


class _Overlaps(NamedTuple):
    """Each nucleus's area, and one entry per overlapping pair, which indexes the areas."""

    true_areas: Counts
    predicted_areas: Counts
    true: Counts
    predicted: Counts
    shared: Counts
    union: Counts


def _checked(truth: Any, labels: Any) -> tuple[Labels, Labels]:
    truth, labels = as_labels(truth), as_labels(labels)
    if truth.shape != labels.shape:
        raise ImageError(
            f"The truth is {truth.shape} but the labels are {labels.shape}. "
            "Both must cover the same pixels."
        )
    return truth, labels


def _overlaps(truth: Any, labels: Any) -> _Overlaps:
    truth, labels = _checked(truth, labels)
    keys = (truth.astype(np.int64) << 32 | labels).ravel()
    # Neighbors mostly agree, so sorting runs of pixels is far cheaper than sorting pixels.
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    pairs, run_pair = np.unique(keys[starts], return_inverse=True)
    sizes = np.bincount(run_pair, np.diff(starts, append=keys.size)).astype(np.int64)

    def areas(ids: Counts) -> tuple[Counts, Counts]:
        _, index = np.unique(np.append(ids, 0), return_inverse=True)
        return np.bincount(index[:-1], sizes)[1:].astype(np.int64), index[:-1] - 1

    (true_areas, true), (predicted_areas, predicted) = areas(pairs >> 32), areas(pairs & 0xFFFFFFFF)
    both = (true >= 0) & (predicted >= 0)
    true, predicted, shared = true[both], predicted[both], sizes[both]
    union = true_areas[true] + predicted_areas[predicted] - shared
    return _Overlaps(true_areas, predicted_areas, true, predicted, shared, union)
