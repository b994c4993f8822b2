"""The shipped models: their speed beside StarDist, and their scores."""

import csv
import dataclasses
import os
from collections import defaultdict
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from llvmlite.binding import get_host_cpu_features
from measuring import best_seconds, print_table, real_image, verdict

import napari_stainseg as ss
from napari_stainseg.segmentation import model

PAPERS = {"unet3": 0.62, "cnn3": 0.52, "darc": 0.60}
"""The papers' networks, and the least AJI that each should reach."""


def run(data: Path) -> None:
    print_table(
        "Image to labels, 1000 px at 0.25 µm",
        ["Model", "ms", "StarDist's ms", "Times faster", "Target"],
        _beside_stardist(data),
    )
    header = ["Set", "Images", "Model", "Dice", "AJI", "PQ", "Target"]
    print_table("Scores", header, _scores(data / "nuclei"))


def _beside_stardist(data: Path):
    """Time StarDist's network with random weights, and its instance step on ideal maps."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from stardist import edt_prob, star_dist
    from stardist.models import Config2D, StarDist2D

    image = real_image(data, 1000)
    truth = ss.read_labels(min((data / "nuclei/monuseg-test/labels").glob("*.png")))
    peer = StarDist2D(Config2D(n_rays=32, grid=(2, 2), n_channel_in=3), basedir=None)
    ideal = edt_prob(truth)[::2, ::2], star_dist(truth, 32, mode="cpp")[::2, ::2]
    with patch.object(model, "fastest_dtype", return_value=torch.float32):
        plain = dataclasses.replace(ss.load_model())
        plain.prepared_for(torch.device("cpu"))
    # Only AMX has a target of its own; other processors are held to that of float32.
    has_amx = get_host_cpu_features().get("amx-bf16")
    models = {
        "default": ("default", 6 if has_amx else 2.5),
        "default in float32": (plain, 2.5),
        "ensemble": ("ensemble", 1),
        **{each: (each, None) for each in PAPERS},
    }
    calls = {
        name: partial(ss.segment, image, 0.25, each, "cpu") for name, (each, _) in models.items()
    }
    calls["network"] = partial(peer.predict, image / np.float32(255), show_tile_progress=False)
    calls["instances"] = partial(peer._instances_from_prediction, truth.shape, *ideal)
    seconds = best_seconds(calls, rounds=6)
    theirs = seconds["network"] + seconds["instances"]
    for name, (_, goal) in models.items():
        ratio = theirs / seconds[name]
        target = verdict(f"{name}'s speed", f"{goal}×", ratio >= goal) if goal else ""
        yield name, f"{1e3 * seconds[name]:.0f}", f"{1e3 * theirs:.0f}", f"{ratio:.1f}", target


def _scores(folder: Path):
    sets = defaultdict(lambda: defaultdict(list))
    with (folder / "manifest.csv").open(encoding="utf-8", newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["role"] != "train"]
    for row in rows:
        home, name, mpp = folder / row["dataset"], f"{row['id']}.png", float(row["mpp"])
        truth, slide = ss.read_labels(home / "labels" / name), ss.open_slide(home / "images" / name)
        together = ss.Recipe(model="ensemble").segment(slide, mpp=mpp, keep_maps=True)
        found = {"default": ss.segment(slide, mpp), "ensemble": together.labels}
        if row["dataset"] in ("monuseg-test", "consep"):
            found["ensemble, Otsu"] = ss.segment(slide, mpp, "ensemble", threshold="otsu")
            found |= {each: ss.segment(slide, mpp, each) for each in PAPERS}
            found |= {f"member: {member}": labels for member, labels in together.members.items()}
        for kind, labels in found.items():
            sets[row["dataset"], row["role"]][kind].append(ss.metrics.nuclei_scores(truth, labels))
    for (name, role), by_model in sets.items():
        means = {kind: ss.metrics.mean_scores(scores) for kind, scores in by_model.items()}
        goals = {
            ("monuseg-test", "default"): {"aji": 0.68, "pq": 0.66},
            ("monuseg-test", "ensemble"): {"aji": 0.695, "pq": 0.675},
            ("consep", "default"): {"aji": 0.44},
            ("consep", "ensemble"): {"aji": round(means["default"].aji + 0.01, 3)},
            **{("monuseg-test", each): {"aji": least} for each, least in PAPERS.items()},
        }
        for kind, mean in means.items():
            targets = (
                verdict(
                    f"{kind} on {name}", f"{score.upper()} {goal}", getattr(mean, score) >= goal
                )
                for score, goal in goals.get((name, kind), {}).items()
            )
            figures = (f"{score:.3f}" for score in (mean.dice, mean.aji, mean.pq))
            yield f"{name} ({role})", len(by_model[kind]), kind, *figures, "; ".join(targets)
