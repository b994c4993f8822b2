import pickle

import numpy as np
import pytest
import torch
from helpers import grey_levels_apart
from skimage.color import rgb2hsv, rgb2lab
from torch.utils.data import DataLoader

import napari_stainseg as ss

KINDS = [ss.augment.HedPerturbation, ss.augment.HsvJitter, ss.augment.BarycenterInterpolation]


@pytest.fixture
def patch(sample):
    return sample.image[:96, :128]


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_repeats_a_sequence_of_different_images(patch, kind):
    first, again, other = kind(seed=1), pickle.loads(pickle.dumps(kind(seed=1))), kind(seed=2)
    sequence = [first(patch) for _ in range(3)]
    assert np.array_equal(sequence, [again(patch) for _ in range(3)])
    assert len({image.tobytes() for image in (*sequence, other(patch), patch)}) == 5


@pytest.mark.parametrize("kind", KINDS)
def test_a_float_tensor_keeps_its_form(patch, kind):
    tensor = torch.tensor(patch).permute(2, 0, 1) / 255
    result = kind()(tensor)
    assert (result.shape, result.dtype) == (tensor.shape, tensor.dtype)
    assert np.allclose(result.permute(1, 2, 0) * 255, kind()(patch), atol=1e-3)


@pytest.mark.filterwarnings("ignore")
def test_loader_workers_and_epochs_differ_and_torchs_seed_repeats_them(patch):
    def epochs():
        loader = DataLoader(
            [torch.tensor(patch)] * 4,
            batch_size=None,
            num_workers=2,
            collate_fn=ss.augment.HedPerturbation(),
            generator=torch.Generator().manual_seed(0),
        )
        return [image.numpy().tobytes() for _ in range(2) for image in loader]

    images = epochs()
    assert len(set(images)) == 8
    assert epochs() == images


def test_hed_scales_and_shifts_each_stain(patch):
    stains = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
    stains /= np.linalg.norm(stains, axis=1, keepdims=True)
    scale, shift = np.random.default_rng(5).uniform(-0.2, 0.2, (2, 3))
    amounts = -np.log((patch + 1.0) / 256) @ np.linalg.inv(stains) * (1 + scale) + shift
    expected = np.clip(256 * np.exp(-amounts @ stains) - 1, 0, 255)
    result = ss.augment.HedPerturbation(sigma=0.2)(patch, np.random.default_rng(5))
    assert grey_levels_apart(result, expected) < 0.3


def test_hsv_turns_the_hue_by_what_it_drew(patch):
    turn = np.random.default_rng(3).uniform(-1, 1) * 0.2 / 2
    jitter = ss.augment.HsvJitter(hue=0.2, saturation=0, value=0)
    change = rgb2hsv(jitter(patch, np.random.default_rng(3))) - rgb2hsv(patch)
    assert np.median((change[..., 0] + 0.5) % 1 - 0.5) == pytest.approx(turn, abs=0.005)
    assert np.abs(change[..., 1:]).mean() < 0.005


def test_barycenter_draws_lie_between_the_image_and_the_reference(patch):
    pale = (243 * (patch / 243) ** 0.5).clip(0, 255).astype(np.uint8)
    augment = ss.augment.BarycenterInterpolation(pale)
    start, end, *drawn = (
        rgb2lab(image)[..., 0].mean()
        for image in (patch, pale, *(augment(patch) for _ in range(8)))
    )
    ways = (np.array(drawn) - start) / (end - start)
    assert -0.05 < ways.min() < 0.3 < 0.7 < ways.max() < 1.05
