"""What holds for every method with its default settings."""

import numpy as np
import pytest
from helpers import glass, grey_levels_apart

import napari_stainseg as ss
from napari_stainseg.normalization.registry import METHODS

pytestmark = pytest.mark.parametrize("method", METHODS)


def test_a_source_without_tissue_is_unchanged(method):
    speck = np.full((64, 64, 3), 255, np.uint8)
    speck[9, 9] = 120, 60, 140
    flat = np.full((64, 64, 3), (200, 90, 160), np.uint8)
    for image in (speck[32:], speck, speck[:1, :1], flat, glass((200, 200)), flat * 0):
        assert np.array_equal(ss.normalize(image, method=method), image)


@pytest.mark.parametrize("name", ["background_blank", "pen_green_no_tissue"])
def test_real_glass_and_ink_are_unchanged(tile, method, name):
    assert grey_levels_apart(ss.normalize(tile(name), method=method), tile(name)) < 0.5


@pytest.mark.parametrize("color", [243, (226, 228, 233), (236, 228, 205)])
def test_glass_stays_glass_around_a_little_tissue(sample, method, color):
    image = glass((1300, 1300), color)
    image[:128, :128] = sample.image[:128, :128]
    result = ss.normalize(image, method=method)
    assert np.array_equal(result[128:], image[128:])
    assert grey_levels_apart(result[:128, :128], image[:128, :128]) > 3


def test_an_image_normalized_to_itself_is_unchanged(sample, method):
    assert grey_levels_apart(ss.normalize(sample.image, sample.image, method), sample.image) < 0.5


def test_the_same_fit_twice_is_identical(sample, method):
    first, second = (ss.fit(sample.image.copy(), method=method) for _ in range(2))
    assert first == second


def test_overlapping_views_agree(sample, method):
    transform = ss.fit(sample.image, method=method)
    assert np.array_equal(transform(sample.image[:300])[200:], transform(sample.image[200:])[:100])


def test_a_reference_of_no_weight_has_no_effect(sample, method):
    both = ss.Reference([ss.Reference.builtin(), sample.image], weights=[1, 0])
    alone = ss.normalize(sample.image, method=method)
    assert grey_levels_apart(ss.normalize(sample.image, both, method), alone) < 0.5
