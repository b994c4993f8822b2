import numpy as np
import pytest

import napari_stainseg as ss
from napari_stainseg.metrics import aji, dice, pq


def by_definition(truth, labels):
    """AJI and PQ from one boolean mask per nucleus, as their papers state them."""
    true, found = ([mask == i for i in np.unique(mask) if i] for mask in (truth, labels))
    iou = np.array([[(t & f).sum() / (t | f).sum() for f in found] for t in true])
    shared = union = 0
    unused = set(range(len(found)))
    for nucleus, row in zip(true, iou, strict=True):
        match = found[row.argmax()] if row.max() else np.zeros_like(nucleus)
        unused -= {row.argmax()} if row.max() else set()
        shared, union = shared + (nucleus & match).sum(), union + (nucleus | match).sum()
    hits = (iou > 0.5).sum()
    misses = len(true) + len(found) - 2 * hits
    return shared / (union + sum(found[i].sum() for i in unused)), iou[iou > 0.5].sum() / (
        hits + misses / 2
    )


@pytest.mark.parametrize("seed", range(12))
def test_scores_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    truth, labels = np.zeros((2, 40, 50), np.int32)
    for label in rng.integers(1, 2**31, 14):
        corner, size = rng.integers(2, 38, 2), rng.integers(1, 12, 2)
        for mask, (top, left) in ((truth, corner), (labels, corner + rng.integers(-2, 3, 2))):
            if rng.random() < 0.85:
                mask[top : top + size[0], left : left + size[1]] = label
    assert (aji(truth, labels), pq(truth, labels)) == pytest.approx(by_definition(truth, labels))


def test_one_prediction_over_two_touching_nuclei():
    truth, merged = np.array([[1, 1, 2, 2]]), np.array([[7, 7, 7, 7]])
    assert (dice(truth, merged), aji(truth, merged), pq(truth, merged)) == (1, 0.5, 0)


@pytest.mark.parametrize("score", [dice, aji, pq])
def test_empty_masks(score):
    empty, one = np.zeros((3, 3), int), np.eye(3, dtype=int)
    assert np.isnan(score(empty, empty))
    assert (score(one, empty), score(empty, one), score(one, one)) == (0, 0, 1)


@pytest.mark.parametrize("labels", [np.ones((2, 3)), np.full((3, 3), 0.5), -np.ones((3, 3), int)])
def test_what_is_not_a_matching_mask_is_refused(labels):
    with pytest.raises(ss.ImageError):
        dice(np.ones((3, 3)), labels)


def test_every_score_of_a_worked_example():
    truth, labels = np.array([[1, 1, 1, 0, 2, 0, 0, 0]]), np.array([[0, 5, 5, 0, 0, 0, 6, 6]])
    expected = {"dice": 4 / 8, "jaccard": 2 / 6, "extra_fraction": 2 / 4, "precision": 2 / 4}
    expected |= {"recall": 2 / 4, "aji": 2 / 6, "pq": 1 / 3, "detection_f1": 1 / 2}
    assert ss.metrics.nuclei_scores(truth, labels)._asdict() == pytest.approx(expected)
    assert {name: getattr(ss.metrics, name)(truth, labels) for name in expected} == pytest.approx(
        expected
    )


def test_a_sets_mean_leaves_out_what_is_undefined():
    empty, one = np.zeros((3, 3), int), np.eye(3, dtype=int)
    scores = [
        ss.metrics.nuclei_scores(*pair) for pair in ((one, one), (one, empty), (empty, empty))
    ]
    mean = ss.metrics.mean_scores(scores)
    assert (mean.dice, mean.recall, mean.precision) == (0.5, 0.5, 1)
