import numpy as np
import pytest
import torch
from helpers import glass
from skimage.filters import threshold_otsu

import napari_stainseg as ss
from napari_stainseg.segmentation.catalog import SHIPPED_MODELS, model_path
from napari_stainseg.segmentation.detection import Detection
from napari_stainseg.segmentation.pipeline import segment_region


@pytest.fixture(scope="module")
def result(sample):
    return ss.Recipe(model="ensemble").segment(sample.image, mpp=0.25, keep_maps=True)


def test_it_averages_six_members_each_behind_its_own_normalizer(sample):
    image, model, probabilities = sample.image[::2, ::2].copy(), ss.load_model("ensemble"), []
    result = ss.Recipe(model="ensemble").segment(image, mpp=0.5, keep_maps=True)
    for member, network in zip(model.spec.members, model.networks, strict=True):
        seen = image
        if chosen := member.normalization:
            seen = ss.normalize(seen, chosen.reference, chosen.method, **dict(chosen.options))
        batch = torch.tensor(seen).permute(2, 0, 1)[None].float().flip(member.mirror)
        with torch.no_grad():
            probabilities.append(network.maps(batch).flip(member.mirror)[0, 0].numpy())
    assert list(result.members) == ["none", "histogram", "reinhard", "khan", "macenko", "cyclegan"]
    assert np.abs(result.maps["nucleus"] / 255 - np.mean(probabilities, 0)).mean() < 0.003
    assert np.abs(result.maps["disagreement"] / 510 - np.std(probabilities, 0)).mean() < 0.003
    assert ss.metrics.pq(result.members["none"], ss.segment(image, 0.5)) > 0.9


def test_mirrored_members_vote_for_the_same_centers(sample):
    mirrored = ss.assemble(["default"] * 4)
    assert (
        ss.metrics.pq(ss.segment(sample.image, 0.25), ss.segment(sample.image, 0.25, mirrored))
        > 0.9
    )


def test_models_of_two_resolutions_join(sample):
    mixed = ss.assemble(["default", "unet3"])
    assert (mixed.spec.mpp, mixed.spec.decoder, mixed.classes) == (0.25, "watershed", ())
    whole = ss.segment(sample.image, 0.25, mixed)
    assert ss.metrics.aji(sample.labels, whole) > 0.8
    assert ss.metrics.pq(whole, ss.segment(sample.image, 0.25, mixed, chunk=256)) > 0.99


def test_it_gets_original_pixels_whatever_the_recipe_says(sample, result):
    recipe = ss.Recipe(sample.image // 2, "histogram", "ensemble", segment_on="normalized")
    assert np.array_equal(recipe.segment(sample.image, mpp=0.25).labels, result.labels)


@pytest.mark.parametrize("threshold", ["model", "otsu"])
def test_a_view_changes_neither_its_fits_nor_its_threshold(sample, threshold):
    whole = ss.segment(sample.image, 0.25, "ensemble", threshold=threshold)
    region, slide = ss.Region(301, 13, 450, 140), ss.Slide.from_arrays(sample.image, mpp=0.25)
    part = segment_region(
        slide, region, model="ensemble", detection=Detection(threshold=threshold), chunk=128
    )
    assert ss.metrics.pq(whole[region.slices], part.labels) > 0.99


def test_otsus_and_fixed_thresholds_cut_the_mean_probability(sample, result):
    otsu = threshold_otsu(result.maps["nucleus"]) / 255
    for threshold, level in (("otsu", otsu), (0.85, 0.85)):
        found = ss.segment(sample.image, 0.25, "ensemble", threshold=threshold)
        assert ss.metrics.dice(result.maps["nucleus"] > 255 * level, found) > 0.99
    assert not ss.segment(glass((200, 200)), 0.25, "ensemble", threshold="otsu").any()
    with pytest.raises(ss.OptionError, match="not a threshold"):
        ss.Recipe(threshold=2)


def test_members_made_for_hematoxylin_and_eosin_sit_out_on_a_brown_stain(data):
    image = min((data / "nuclei/deepliif/images").iterdir())
    assert np.array_equal(ss.segment(image, 0.25, "ensemble"), ss.segment(image, 0.25))


def test_the_shipped_weights_stay_small():
    assert sum(model_path(name).stat().st_size for name in SHIPPED_MODELS) < 45e6
