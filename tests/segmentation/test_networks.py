import numpy as np
import pytest
import torch
from torch.nn.functional import instance_norm, pad

import napari_stainseg as ss
from napari_stainseg.segmentation.networks import darc, darc_layers
from napari_stainseg.segmentation.networks.base import Targets
from napari_stainseg.segmentation.networks.registry import build_network


def noise(*shape):
    return torch.randint(0, 256, shape, generator=torch.Generator().manual_seed(0)).float()


@pytest.mark.parametrize(("variant", "millions"), [("baseline", 5.03), ("enc", 5.47)])
def test_darc_has_as_many_parameters_as_chen_reports(variant, millions):
    count = sum(each.numel() for each in build_network("darc", variant=variant).parameters())
    assert round(count / 1e6, 2) == millions


@pytest.mark.parametrize("architecture", ["unet3", "cnn3", "darc"])
def test_each_network_runs_at_its_papers_size(architecture):
    with torch.no_grad():
        maps = build_network(architecture).eval().maps(noise(1, 3, 64, 64))
    assert maps.shape == (1, 3, 64, 64)
    assert 0 <= maps.min() < maps.max() <= 1


def test_cnn3_gives_densely_what_it_gives_patch_by_patch():
    network, image = build_network("cnn3", widths=(5, 6, 7, 16)).eval(), noise(1, 3, 32, 36)
    patches = pad(image, (25,) * 4, "reflect").unfold(2, 51, 1).unfold(3, 51, 1)
    with torch.no_grad():
        expected = network.classify_patches(patches[0].permute(1, 2, 0, 3, 4).flatten(0, 1))
        assert torch.allclose(network(image)[0].flatten(1).T, expected, atol=1e-4)
        assert torch.allclose(network(image, 2), network(image)[..., ::2, ::2], atol=1e-4)


def test_sort_matching_keeps_the_values_and_takes_the_guides_order():
    values, guide = torch.tensor([0.5, -2.0, 3.0, -0.25]), torch.tensor([200.0, 10, 30, 255])
    matched = darc_layers.sort_matched(values.view(1, 1, 2, 2), guide.view(1, 1, 2, 2))
    assert matched.flatten().tolist() == [0.5, -2, -0.25, 3]


def test_instance_norm_and_its_gradient_equal_torchs():
    features, found = noise(2, 3, 8, 8).requires_grad_(), []
    for norm in (darc_layers.InstanceNorm(3), instance_norm):
        result = norm(features)
        found.append((result, *torch.autograd.grad((result**3).sum(), features)))
    assert all(torch.allclose(*pair, atol=1e-4) for pair in zip(*found, strict=True))


@pytest.mark.parametrize("variant", darc.VARIANTS)
def test_every_darc_variant_learns(variant):
    network, image = build_network("darc", widths=(8, 8), variant=variant), noise(2, 3, 32, 32)
    optimizer, losses = torch.optim.Adam(network.parameters(), 0.02), []
    targets = Targets((image > 128).float(), *[None] * 6)
    for _ in range(25):
        optimizer.zero_grad()
        (loss := network.loss(image, targets)).backward()
        optimizer.step()
        losses.append(loss.item())
    assert losses[-1] < 0.75 * losses[0]


@pytest.mark.parametrize("model", ["unet3", "cnn3", "darc"])
def test_shipped_networks_find_real_nuclei_and_the_same_in_any_view(data, model):
    image, labels = (data / f"nuclei/tnbc/{kind}/07_1.png" for kind in ("images", "labels"))
    whole = ss.Recipe(model=model).segment(image, mpp=0.25).labels
    assert ss.metrics.dice(ss.read_labels(labels), whole) > 0.7
    box = ss.Region(203, 171, 420, 400)
    part = ss.Recipe(model=model).segment(image, box, mpp=0.25).labels
    assert np.mean((part > 0) != (whole[box.slices] > 0)) < 0.001


def test_networks_of_different_kinds_make_an_ensemble(sample, tmp_path):
    ss.assemble(["unet3", "cnn3", "darc"]).save(tmp_path / "three.safetensors")
    for threshold in ("model", "argmax"):
        found = ss.segment(
            sample.image[:256, :256], 0.25, tmp_path / "three.safetensors", threshold=threshold
        )
        assert ss.metrics.dice(sample.labels[:256, :256], found) > 0.8
