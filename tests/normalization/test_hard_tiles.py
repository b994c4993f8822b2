"""What holds for every method with its default settings."""

from contextlib import suppress

import numpy as np
import pytest
from helpers import CLASSICAL, dab_image, glass, grey_levels_apart, stained
from skimage.color import rgb2hed, rgb2hsv

import napari_stainseg as ss
from napari_stainseg.normalization.registry import METHODS

pytestmark = pytest.mark.parametrize("method", CLASSICAL)


def test_a_source_without_tissue_is_unchanged(method):
    speck = np.full((64, 64, 3), 255, np.uint8)
    speck[9, 9] = 120, 60, 140
    flat = np.full((64, 64, 3), (200, 90, 160), np.uint8)
    for image in (speck[32:], speck, speck[:1, :1], flat, glass((200, 200)), flat * 0):
        assert np.array_equal(ss.normalize(image, method=method), image)


@pytest.mark.parametrize("name", ["background_blank", "pen_green_no_tissue", "generated_blank"])
def test_glass_and_ink_are_unchanged(tile, method, name):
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


@pytest.mark.parametrize(
    "names",
    [
        ("purple_heavy", "template_vivid", "template_weak_eosin"),
        ("generated", "generated_dark", "generated_pale"),
    ],
)
def test_several_references_land_between_their_results(tile, method, names):
    source, first, second = map(tile, names)
    one, both, other = (
        ss.normalize(source, reference, method) for reference in (first, [first, second], second)
    )
    assert grey_levels_apart(both, one / 2 + other / 2) < 0.3 * grey_levels_apart(one, other)


REAL_TISSUE = ["template_dark", "template_vivid", "template_weak_eosin", "purple_heavy"]


@pytest.mark.parametrize("name", [*REAL_TISSUE, "pen_red_over_tissue", "eosin_only", "fat_1"])
def test_a_real_tile_normalized_to_itself_is_unchanged(tile, method, name):
    assert grey_levels_apart(ss.normalize(tile(name), tile(name), method), tile(name)) < 0.5


@pytest.mark.parametrize("name", [*REAL_TISSUE, "generated"])
@pytest.mark.parametrize(("side", "color"), [(913, 257), (913, 241), (2500, 244)])
def test_added_glass_does_not_move_the_tissue(tile, method, name, side, color):
    tissue = tile(name)[:250, :250] if side > 1000 else tile(name)[:500, :500]
    image, place = glass((side, side), color), np.s_[99 : 99 + len(tissue), 7 : 7 + len(tissue)]
    image[place] = tissue
    moved = ss.fit(image, method=method)(tissue)
    assert grey_levels_apart(moved, ss.normalize(tissue, method=method)) < 2


# In the repeating tile a stroke hides no color altogether, as it does not in real tissue.
@pytest.mark.parametrize("name", [*REAL_TISSUE, "generated_repeating"])
@pytest.mark.parametrize("ink", [(40, 160, 120), (40, 70, 200), (220, 40, 50), (70, 70, 75)])
def test_a_pen_stroke_does_not_move_the_clean_tissue(tile, method, name, ink):
    clean = tile(name)
    rows, columns = np.indices(clean.shape[:2]) / len(clean)
    stroke = np.abs(rows - columns) < 0.106
    marked = np.where(stroke[..., None], clean * np.divide(ink, 255), clean).astype(np.uint8)
    results = (ss.normalize(image, method=method)[~stroke] for image in (marked, clean))
    assert grey_levels_apart(*results) < 2


@pytest.mark.parametrize("ink", [(40, 160, 120), (20, 90, 70), (30, 60, 170), (60, 130, 210)])
def test_green_and_blue_ink_keep_their_color(sample, method, ink):
    image = sample.image.copy()
    image[200:300] = glass((100, 512), ink)
    assert grey_levels_apart(ss.normalize(image, method=method)[200:300], image[200:300]) < 1


def test_real_blue_ink_stays_as_it_is(tile, method):
    image = tile("pen_blue_over_tissue")
    assert grey_levels_apart(ss.normalize(image, method=method)[:, :50], image[:, :50]) < 3


@pytest.mark.parametrize("name", ["camelyon17_centre1", "camelyon17_centre3", "blood_dark"])
def test_clipped_blacks_stay_the_darkest(tile, method, name):
    before, after = tile(name).mean(2), ss.normalize(tile(name), method=method).mean(2)
    assert np.percentile(after[(before < 35) & ss.tissue_mask(tile(name))], 98) < np.median(after)


@pytest.mark.parametrize("name", ["template_dark", "generated_dark"])
def test_black_padding_is_neither_tissue_nor_fluorescence(tile, method, name):
    image = tile(name)
    padded = ss.normalize(np.vstack([image, 0 * image]), method=method)
    assert grey_levels_apart(padded[:500], ss.normalize(image, method=method)) < 2


@pytest.mark.parametrize("noise", [1, 3])
@pytest.mark.parametrize(
    ("stain", "bluest", "reddest"),
    [((0.07, 0.99, 0.11), 315, 360), ((0.21, 0.8, 0.5), 315, 360), ((0.65, 0.7, 0.29), 220, 290)],
)
def test_an_absent_stain_is_not_invented(method, stain, bluest, reddest, noise):
    amounts = np.random.default_rng(1).uniform(0.4, 1.2, (128, 128, 1))
    hues = rgb2hsv(ss.normalize(stained(amounts, [stain], noise), method=method))[..., 0] * 360
    assert ((hues > bluest) & (hues < reddest)).mean() > 0.97


def test_real_eosin_gains_no_nuclei(tile, method):
    before, after = (
        np.percentile(rgb2hed(image)[..., 0], 99)
        for image in (tile("eosin_only"), ss.normalize(tile("eosin_only"), method=method))
    )
    assert after < 1.2 * before


def test_transparent_areas_are_not_tissue(sample, method):
    image = np.zeros((900, 512, 4), np.uint8)
    image[:512] = np.dstack([sample.image, np.full((512, 512), 255)])
    result = ss.normalize(image, method=method)
    assert (result[512:] == 255).all()
    assert grey_levels_apart(result[:512], ss.normalize(sample.image, method=method)) < 1


@pytest.fixture(params=["real", "generated"])
def brown(request, sample):
    if request.param == "generated":
        return dab_image(sample.labels)[0]
    folder = request.getfixturevalue("data") / "nuclei/deepliif/images"
    return ss.open_slide(min(folder.iterdir())).read()


def test_other_stains_are_refused_by_methods_for_hematoxylin_and_eosin(brown, sample, method):
    glowing = np.dstack([sample.labels % 3 * 40, (sample.labels > 0) * 20, 5 + sample.labels % 250])
    if not METHODS[method].separates_stains:
        assert grey_levels_apart(ss.normalize(brown, brown, method), brown) < 0.5
        return
    with pytest.raises(ss.StainError, match=r"This image shows a brown stain.*Use histogram"):
        ss.normalize(brown, method=method)
    with pytest.raises(ss.StainError, match="A reference shows a brown stain"):
        ss.normalize(sample.image, brown, method)
    with pytest.raises(ss.StainError, match="fluorescence"):
        ss.normalize(glowing, method=method)


@pytest.mark.parametrize("seed", range(8))
def test_any_small_image_gives_pixels_or_a_plain_refusal(sample, method, seed):
    rng = np.random.default_rng(seed)
    height, width = rng.integers(1, 90, 2)
    palette = rng.permutation(sample.image.reshape(-1, 3))[: rng.choice([2, 3, 500])]
    odd = palette[rng.integers(len(palette), size=(height, width))]
    for source, reference in ((odd, None), (sample.image[:64, :64], odd)):
        with suppress(ss.NoTissueError, ss.StainError):
            result = ss.normalize(source, reference, method)
            assert result.shape == source.shape
            assert result.mean() > 20
