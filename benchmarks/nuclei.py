"""The default model: its speed beside StarDist, and its scores."""

import csv
import os
from functools import partial
from pathlib import Path

import numpy as np
from llvmlite.binding import get_host_cpu_features
from measuring import best_seconds, print_table, real_image, verdict

import napari_stainseg as ss


def run(data: Path) -> None:
    print_table(
        "Image to labels, 1000 px at 0.25 µm",
        ["Ours, ms", "StarDist's network, ms", "Its instances, ms", "Times faster", "Target"],
        [_beside_stardist(data)],
    )
    print_table(
        "Scores", ["Set", "Images", "Dice", "AJI", "PQ", "Target"], _scores(data / "nuclei")
    )


def _beside_stardist(data: Path):
    """Time StarDist's network with random weights, and its instance step on ideal maps."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from stardist import edt_prob, star_dist
    from stardist.models import Config2D, StarDist2D

    image = real_image(data, 1000)
    truth = ss.read_labels(min((data / "nuclei/monuseg-test/labels").glob("*.png")))
    peer = StarDist2D(Config2D(n_rays=32, grid=(2, 2), n_channel_in=3), basedir=None)
    ideal = edt_prob(truth)[::2, ::2], star_dist(truth, 32, mode="cpp")[::2, ::2]
    calls = {
        "ours": partial(ss.segment, image, mpp=0.25, device="cpu"),
        "network": partial(peer.predict, image / np.float32(255), show_tile_progress=False),
        "instances": partial(peer._instances_from_prediction, truth.shape, *ideal),
    }
    ours, network, instances = seconds = best_seconds(calls, rounds=7).values()
    ratio, goal = (network + instances) / ours, 4 if get_host_cpu_features().get("amx-bf16") else 2
    target = verdict("segmentation", f"{goal}×", ratio >= goal)
    return *(f"{1e3 * each:.0f}" for each in seconds), f"{ratio:.1f}", target


def _scores(folder: Path):
    sets = {}
    with (folder / "manifest.csv").open(encoding="utf-8", newline="") as manifest:
        for row in csv.DictReader(manifest):
            if row["role"] != "train":
                home, name = folder / row["dataset"], f"{row['id']}.png"
                truth = ss.read_labels(home / "labels" / name)
                labels = ss.segment(home / "images" / name, mpp=float(row["mpp"]))
                scores = [
                    each(truth, labels) for each in (ss.metrics.dice, ss.metrics.aji, ss.metrics.pq)
                ]
                sets.setdefault((row["dataset"], row["role"]), []).append(scores)
    for (name, role), scores in sets.items():
        dice, aji, _ = means = np.nanmean(scores, axis=0)
        target = (
            verdict(name, "Dice 0.81, AJI 0.64", dice >= 0.81 and aji >= 0.64)
            if role == "test"
            else ""
        )
        yield f"{name} ({role})", len(scores), *(f"{mean:.3f}" for mean in means), target
