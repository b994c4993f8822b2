import numpy as np
import pytest
from helpers import glass
from skimage.color import hsv2rgb, rgb2hsv, rgb2lab

import napari_stainseg as ss


def test_nmh_and_nmi_follow_their_definitions(sample):
    everywhere = np.ones(sample.labels.shape, bool)
    hues = rgb2hsv(sample.image)[..., 0] * 360
    hues[hues < 120] += 360
    intensity = sample.image.mean(axis=2)
    for score, values in ((ss.metrics.nmh, hues), (ss.metrics.nmi, intensity)):
        expected = np.median(values) / np.percentile(values, 95)
        assert score(sample.image, mask=everywhere) == pytest.approx(expected, abs=1e-3)


def test_nmh_moves_smoothly_as_hues_cross_red(sample):
    hsv = rgb2hsv(sample.image[::4, ::4])
    turned = (
        hsv2rgb((hsv + np.array([turn / 360, 0, 0])) % [1, 2, 2]) for turn in range(0, 70, 10)
    )
    scores = [ss.metrics.nmh(image, mask=hsv[..., 1] > 0.1) for image in turned]
    assert min(scores) > 0.95
    assert np.abs(np.diff(scores)).max() < 0.005


def test_amce_is_the_distance_between_mean_colors_of_tissue():
    pink, purple = np.uint8([[[220, 140, 180]]]), np.uint8([[[130, 80, 160]]])
    image = np.vstack([np.tile(pink, (30, 30, 1)), glass((70, 30))])
    _, *expected = np.abs(rgb2lab(pink) - rgb2lab(purple)).ravel()
    assert ss.metrics.amce(image, np.tile(purple, (9, 9, 1))) == pytest.approx(expected, abs=0.3)


def test_a_reference_scores_like_its_image(sample):
    reference = ss.Reference(sample.image)
    assert ss.metrics.amce(sample.image, reference) == pytest.approx((0, 0), abs=0.15)
    assert ss.metrics.nmh(reference) == pytest.approx(ss.metrics.nmh(sample.image), abs=0.002)


def test_glass_has_no_scores(sample):
    blank = glass((50, 50))
    scores = ss.metrics.nmh(blank), ss.metrics.nmi(blank), *ss.metrics.amce(blank, sample.image)
    assert np.isnan(scores).all()
