"""Each method against an outside truth: a peer, or data whose answer is known."""

import numpy as np
import pytest
from helpers import grey_levels_apart
from skimage.color import lab2rgb, rgb2lab
from skimage.exposure import match_histograms

import napari_stainseg as ss
from napari_stainseg.color.tissue import tissue_mask


@pytest.fixture(scope="module")
def pair(tile):
    """A source, a reference, and the tissue of each. The source is dense, with little glass."""
    source, reference = tile("template_dark"), tile("template_vivid")
    return source, reference, tissue_mask(source), tissue_mask(reference)


def test_histogram_matches_scikit_image(pair):
    source, reference, own, wanted = pair
    expected = match_histograms(source[own][None] * 1.0, reference[wanted][None], channel_axis=2)
    assert grey_levels_apart(ss.normalize(source, reference, "histogram")[own], expected[0]) < 1


def test_reinhard_matches_the_formula_in_scikit_images_lab(pair):
    source, reference, own, wanted = pair
    lab, goal = rgb2lab(source[own]), rgb2lab(reference[wanted])
    expected = 255 * lab2rgb((lab - lab.mean(0)) / lab.std(0) * goal.std(0) + goal.mean(0))
    assert grey_levels_apart(ss.normalize(source, reference, "reinhard")[own], expected) < 1


def stained(concentrations, stains):
    stains = stains / np.linalg.norm(stains, axis=1, keepdims=True)
    return np.rint(243 * np.exp(-concentrations @ stains) - 1).astype(np.uint8)


def test_macenko_recovers_a_known_restaining():
    rng = np.random.default_rng(0)
    amounts = rng.uniform(0.4, 1.4, (300, 300, 2)) * (rng.random((300, 300, 2)) > 0.25)
    source = stained(amounts * [1.3, 0.7], np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11]]))
    truth = stained(amounts, np.array([[0.56, 0.72, 0.41], [0.22, 0.80, 0.45]]))
    assert grey_levels_apart(source, truth) > 12
    assert grey_levels_apart(ss.normalize(source, truth[::-1], "macenko"), truth) < 2


def test_barycenter_reaches_the_references_distribution(pair):
    source, reference, own, wanted = pair
    result, goal = (
        rgb2lab(ss.normalize(source, reference, "barycenter")[own]),
        rgb2lab(reference[wanted]),
    )
    assert result.mean(0) == pytest.approx(goal.mean(0), abs=0.5)
    assert result.std(0) == pytest.approx(goal.std(0), rel=0.12)


@pytest.mark.parametrize("t", [0, 0.5, 1])
def test_a_barycenters_mean_is_the_weighted_mean_of_the_means(pair, tile, t):
    source, first, own, _ = pair
    second = tile("purple_heavy")
    means = [rgb2lab(image[tissue_mask(image)]).mean(0) for image in (source, first, second)]
    result = ss.normalize(source, ss.Reference([first, second], [3, 1]), "barycenter", t=t)
    expected = np.dot([1 - t, 0.75 * t, 0.25 * t], means)
    assert rgb2lab(result[own]).mean(0) == pytest.approx(expected, abs=0.5)


@pytest.mark.parametrize(
    ("method", "options", "cause"),
    [
        ("makenko", {}, "Choose from histogram"),
        ("barycenter", {"t": 2}, "less than or equal to 1"),
        ("barycenter", {"tea": 1}, "no option 'tea'"),
    ],
)
def test_a_wrong_method_or_option_is_explained(sample, method, options, cause):
    with pytest.raises(ss.OptionError, match=cause):
        ss.normalize(sample.image, method=method, **options)
