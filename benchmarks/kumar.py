"""The default recipe at half length, from scratch on Kumar's 16 images, tested on his 14.

It takes half an hour of one core, and resumes. Two of the 16 are held out for validation.
"""

import csv
from pathlib import Path

from measuring import print_table, verdict

import napari_stainseg as ss

FOLDER = Path("checkpoints/kumar")


def run(data: Path) -> None:
    home = data / "nuclei/monuseg-train"
    with (data / "nuclei/manifest.csv").open(encoding="utf-8", newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["kumar_split"]]
    FOLDER.mkdir(parents=True, exist_ok=True)
    lines = [f"{row['id']},{row['mpp']},{row['kumar_split']}" for row in rows]
    (FOLDER / "split.csv").write_text("\n".join(["image,mpp,role", *lines]))
    first, final = FOLDER / "first.safetensors", FOLDER / "final.safetensors"
    stages = {
        first: {"steps": 12000, "augmentations": ["geometry", "stain", "artifacts", "scanner"]}
        | {"architecture": "nucleus-net"},
        final: {"steps": 1750, "rate": 2e-3, "start_from": first},
    }
    for out, settings in stages.items():
        if not out.exists():
            split = {"table": FOLDER / "split.csv", "validation": 2 / 16}
            ss.train(home / "images", home / "labels", out, **split, **settings)

    scores = [
        ss.metrics.nuclei_scores(
            ss.read_labels(home / "labels" / f"{row['id']}.png"),
            ss.segment(home / "images" / f"{row['id']}.png", float(row["mpp"]), final),
        )
        for row in rows
        if row["kumar_split"] != "train"
    ]
    mean = ss.metrics.mean_scores(scores)
    figures = [f"{score:.3f}" for score in (mean.dice, mean.aji, mean.pq)]
    target = verdict("Kumar's split", "AJI 0.62", mean.aji >= 0.62)
    print_table(
        "Kumar's split",
        ["Images", "Dice", "AJI", "PQ", "Target"],
        [[len(scores), *figures, target]],
    )
