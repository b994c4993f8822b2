import cv2
import numpy as np
import pytest
import torch
from helpers import glass, same_nuclei
from skimage.segmentation import watershed

import napari_stainseg as ss
from napari_stainseg.segmentation import devices, instances
from napari_stainseg.segmentation.model import load_model
from napari_stainseg.segmentation.network import NucleusNet
from napari_stainseg.segmentation.pipeline import segment_region


@pytest.fixture(scope="module")
def labels(sample):
    return ss.segment(sample.image, sample.mpp)


def test_the_phantom_is_segmented_well(sample, labels):
    assert labels.dtype == np.int32
    assert np.array_equal(np.unique(labels), np.arange(labels.max() + 1))
    assert ss.metrics.dice(sample.labels, labels) > 0.9
    assert ss.metrics.aji(sample.labels, labels) > 0.8


def test_the_shipped_model_keeps_its_scores_on_monuseg(data):
    scores = []
    for image in sorted((data / "nuclei/monuseg-test/images").iterdir()):
        truth, found = (
            ss.read_labels(image.parents[1] / "labels" / image.name),
            ss.segment(image, 0.25),
        )
        scores.append([ss.metrics.dice(truth, found), ss.metrics.aji(truth, found)])
    assert len(scores) == 14
    assert (np.mean(scores, axis=0) >= [0.81, 0.64]).all()


@pytest.mark.parametrize("mpp", [0.125, 0.25, 0.34, 0.5])
def test_a_nucleus_depends_on_neither_view_nor_chunk(sample, mpp):
    image = cv2.resize(sample.image, None, fx=0.25 / mpp, fy=0.25 / mpp)[:-7, :-2]
    slide = ss.Slide.from_arrays(image, mpp=mpp)
    whole, side = ss.segment(slide), len(image)
    region = ss.Region(side // 3 + 1, side // 2 + 3, side, side - 11)
    # Another window's size can round a sum differently, so allow a stray pixel.
    assert ss.metrics.pq(whole, ss.segment(slide, chunk=side // 3)) > 0.995
    assert ss.metrics.pq(whole[region.slices], segment_region(slide, region).labels) > 0.995


@pytest.mark.parametrize("mpp", [0.125, 0.4, 0.5])
def test_other_magnifications_find_the_same_nuclei_in_the_same_place(sample, labels, mpp):
    size = (round(512 * 0.25 / mpp),) * 2
    found = ss.segment(cv2.resize(sample.image, size, interpolation=cv2.INTER_AREA), mpp)
    assert found.max() == pytest.approx(labels.max(), rel=0.05)
    # A shift would make the two masks overlap best somewhere other than in place.
    back = cv2.resize((found > 0).astype(np.float32), (512, 512), interpolation=cv2.INTER_AREA)
    shift, _ = cv2.phaseCorrelate(
        *(cv2.GaussianBlur(m, (0, 0), 2) for m in (back, np.float32(labels > 0)))
    )
    assert np.abs(shift).max() < 0.25


def test_the_halo_covers_all_that_an_output_depends_on():
    network = NucleusNet((4, 4, 4, 4)).eval()
    for parameter in network.parameters():
        torch.nn.init.constant_(parameter, 0.1)
    image = torch.full((1, 3, 272, 272), 200.0, requires_grad=True)
    network(image)[..., 128:144, 128:144].sum().backward()
    rows = np.flatnonzero(image.grad.abs().sum((0, 1, 3)))
    assert network.halo - network.stride < max(128 - rows[0], rows[-1] - 143) < network.halo


def test_the_folded_low_precision_network_agrees_with_the_plain_one(sample):
    with torch.no_grad():
        batch = torch.tensor(sample.image).permute(2, 0, 1)[None].float()
        plain = load_model().network(batch).sigmoid()[0, 0].numpy()
    fast = ss.Recipe().segment(sample.image, mpp=0.25, keep_maps=True).maps["nucleus"] / 255
    assert np.abs(fast - plain).mean() < 0.003


def test_the_flood_is_scikit_images_watershed(sample):
    maps = ss.Recipe().segment(sample.image, mpp=0.25, keep_maps=True).maps
    thresholds, relief = (
        instances.Thresholds(min_area=0),
        instances.heights(maps["boundary"], maps["distance"]),
    )
    cores = instances.find_cores(relief, thresholds, 0.25)
    expected = watershed(255 - relief, cores, mask=maps["nucleus"] > 127)
    grown = instances.grow_cores(cores, maps["nucleus"], relief, thresholds, 0.25)
    assert np.array_equal(grown > 0, expected > 0)
    assert ss.metrics.aji(expected, grown) > 0.999


@pytest.mark.parametrize("shape", [(1, 1), (20, 20), (17, 301), (1025, 513)])
@pytest.mark.parametrize("mpp", [0.1, 0.25, 0.46])
def test_glass_of_any_shape_has_no_nuclei(shape, mpp):
    assert same_nuclei(ss.segment(glass(shape), mpp), np.zeros(shape, int))


@pytest.mark.parametrize("name", ["background_blank", "pen_green_no_tissue"])
def test_real_glass_and_pen_have_no_nuclei(tile, name):
    assert ss.segment(tile(name), 0.5).max() == 0


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({"mpp": None}, ss.PixelSizeError, "unknown"),
        ({"mpp": 352.8}, ss.PixelSizeError, "not a plausible"),
        ({"mpp": float("nan")}, ss.PixelSizeError, "not a plausible"),
        ({"mpp": 8}, ss.PixelSizeError, "cannot be made out"),
        ({"device": "tpu"}, ss.OptionError, "Choose from auto"),
        ({"model": "stardist"}, ss.OptionError, "no model 'stardist'"),
        ({"chunk": 0}, ss.OptionError, "too small"),
    ],
)
def test_wrong_settings_are_explained(sample, settings, error, cause):
    with pytest.raises(error, match=cause):
        ss.segment(sample.image, **{"mpp": 0.25} | settings)


def test_a_whole_huge_slide_is_refused_before_anything_is_read(huge_slide, tiles_read):
    with pytest.raises(ss.TooLargeError, match=r"500\.0 mm²"):
        ss.Recipe(segment_on="normalized").segment(huge_slide)
    assert not tiles_read


def test_running_out_of_memory_is_said_in_words(sample, monkeypatch):
    def fail(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(NucleusNet, "forward", fail)
    with pytest.raises(ss.TooLargeError, match="ran out of memory"):
        ss.segment(sample.image, 0.25)


@pytest.mark.parametrize(
    ("gpus", "mps", "expected"), [(2, True, "cuda:0"), (0, True, "mps"), (0, False, "cpu")]
)
def test_the_automatic_device(monkeypatch, gpus, mps, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert str(devices.choose_device()) == expected


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
def test_cuda_finds_the_cpus_nuclei(sample):
    on_cpu, on_gpu = (ss.segment(sample.image, 0.25, device=name) for name in ("cpu", "cuda"))
    assert ss.metrics.pq(on_cpu, on_gpu) > 0.98
