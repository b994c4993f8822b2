import numpy as np
import pytest
from helpers import glass
from skimage.color import deltaE_cie76, hsv2rgb, rgb2hsv, rgb2lab
from skimage.metrics import structural_similarity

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


def test_the_literal_nmh_collapses_across_red():
    hsv = np.dstack(
        [np.linspace(-30, 50, 100).reshape(10, 10) / 360 % 1, np.full((10, 10, 2), 0.7)]
    )
    assert ss.metrics.nmh(hsv2rgb(hsv), literal=True) == pytest.approx(40 / 356, abs=0.01)


def test_ssim_and_delta_e_match_scikit_image(sample):
    first, second = sample.image[:200], ss.normalize(np.roll(sample.image, 1, 0))[:200]
    whole, similarity = structural_similarity(first, second, channel_axis=2, full=True)
    tissue = ss.tissue_mask(first)
    assert ss.metrics.ssim(first, second, literal=True) == pytest.approx(whole, abs=1e-4)
    on_tissue = similarity[3:-3, 3:-3][tissue[3:-3, 3:-3]].mean()
    assert ss.metrics.ssim(first, second) == pytest.approx(on_tissue, abs=1e-4)
    distances = deltaE_cie76(rgb2lab(first), rgb2lab(second))[tissue]
    assert ss.metrics.delta_e(first, second) == pytest.approx(distances.mean(), abs=0.05)


@pytest.mark.parametrize(
    ("name", "color", "piq_gives"),
    [
        ("03_r0_c0.png", True, 0.8340),
        ("03_r0_c0.png", False, 0.8417),
        ("05_r2_c1.png", True, 0.7910),
    ],
)
def test_fsim_matches_piq(data, name, color, piq_gives):
    pair = [ss.open_slide(data / "pairs" / each / name).read() for each in ("aperio", "hamamatsu")]
    assert ss.metrics.fsim(*pair, color=color, literal=True) == pytest.approx(piq_gives, abs=5e-4)


def test_contrast_difference_of_a_worked_example():
    def stripes(dark, light):
        return np.tile(np.uint8([dark, light])[:, None], (16, 8, 3))

    # Deviation over mean rises from 10 / 100 to 60 / 120.
    difference = ss.metrics.contrast_difference(stripes(90, 110), stripes(60, 180), literal=True)
    assert difference == pytest.approx(0.4)


def test_a_flat_image_of_the_right_color_wins_amce_and_loses_structure(sample):
    reference, mask = ss.Reference(sample.image), ss.tissue_mask(sample.image)
    flat = np.broadcast_to(sample.image[mask].mean(0).round().astype(np.uint8), (512, 512, 3))
    assert max(ss.metrics.amce(flat, reference, mask=mask)) < 1
    assert ss.metrics.ssim(sample.image, flat) < 0.5
    assert ss.metrics.contrast_difference(sample.image, flat) < 0


def test_variation_leaves_out_undefined_scores():
    assert ss.metrics.variation([2, np.nan, 4, 6]) == (4, 2, 0.5, 3)


@pytest.mark.parametrize("score", ["ssim", "fsim", "delta_e", "contrast_difference"])
def test_pair_scores_need_the_same_pixels_and_some_tissue(sample, score):
    function = getattr(ss.metrics, score)
    assert np.isnan(function(glass((40, 40)), glass((40, 40), seed=1)))
    with pytest.raises(ss.ImageError, match="same pixels"):
        function(sample.image, sample.image[1:])
