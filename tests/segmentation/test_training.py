import numpy as np
import pytest
import torch
from safetensors.torch import save_file

import napari_stainseg as ss
from napari_stainseg.segmentation.catalog import model_path
from napari_stainseg.segmentation.model import Model, ModelSpec, load_model
from napari_stainseg.training.augmentation import random_crop
from napari_stainseg.training.examples import Example
from napari_stainseg.training.loop import Schedule, train_network
from napari_stainseg.training.targets import target_maps


def test_touching_nuclei_get_a_boundary_and_separate_peaks():
    labels = np.zeros((21, 40), np.int32)
    labels[3:18, 3:18], labels[3:18, 18:33] = 1, 2
    nucleus, boundary, distance = target_maps(labels)[10].T
    assert nucleus[3:33].all()
    assert np.flatnonzero(boundary[8:28]).tolist() == [8, 9, 10, 11]
    assert np.flatnonzero(distance == 255).tolist() == [10, 25]


def test_crops_keep_their_targets_on_the_nuclei(sample):
    rng, targets = np.random.default_rng(0), target_maps(sample.labels)
    contrasts = []
    for _ in range(30):
        image, maps = random_crop(sample.image, targets, 128, rng)
        inside = maps[..., 0] > 127
        if inside.sum() > 200:
            contrasts.append(image[~inside, 0].mean() - image[inside, 0].mean())
    assert np.median(contrasts) > 60


def test_training_learns_and_a_killed_run_resumes_to_the_same_model(sample, tmp_path):
    schedule = Schedule(steps=160, batch=4, crop=64, checkpoint_every=20)

    def train(name, on_step=lambda step, loss: None):
        arguments = {"mpp": 0.25, "checkpoint": tmp_path / name, "device": "cpu"}
        return train_network([Example(*sample)], schedule, on_step=on_step, **arguments)

    def kill(step, loss):
        if step == 145:
            raise KeyboardInterrupt

    unbroken = train("unbroken.pt")
    with pytest.raises(KeyboardInterrupt):
        train("killed.pt", kill)
    steps = []
    resumed = train("killed.pt", lambda step, loss: steps.append(step))
    assert steps[0] == 141
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict())

    Model(ModelSpec(widths=resumed.widths, mpp=0.25), resumed).save(tmp_path / "mine.safetensors")
    unseen = ss.phantom(256, seed=9)
    found = ss.segment(unseen.image, 0.25, tmp_path / "mine.safetensors")
    assert ss.metrics.dice(unseen.labels, found) > 0.7


def test_a_damaged_or_foreign_model_is_explained(tmp_path):
    (tmp_path / "cut.safetensors").write_bytes(model_path("default").read_bytes()[:-9])
    save_file({"weight": torch.ones(2)}, tmp_path / "foreign.safetensors")
    torch.save({"weight": torch.ones(2)}, tmp_path / "pickled.pt")
    for file in tmp_path.iterdir():
        with pytest.raises(ss.FileError, match="not a napari-stainseg model"):
            load_model(file)
