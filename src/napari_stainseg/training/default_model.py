"""Rebuild the shipped model: `python -m napari_stainseg.training.default_model DATA OUT`.

DATA holds `manifest.csv` (dataset, id, mpp, role) and, for each data set, `images/<id>.png`
and `labels/<id>.png`. Only the roles `train` and `validation` are ever opened.
"""

import csv
from dataclasses import asdict
from pathlib import Path

import typer
from rich.progress import Progress

from napari_stainseg.files import check_writable
from napari_stainseg.io.labels import read_labels
from napari_stainseg.io.opening import open_slide
from napari_stainseg.segmentation.model import Model, ModelSpec
from napari_stainseg.training.calibration import choose_thresholds
from napari_stainseg.training.examples import Example
from napari_stainseg.training.loop import Schedule, train_network

MPP = 0.25


def read_examples(data: Path, role: str) -> list[Example]:
    """Read the manifest's images that have this role."""
    with (data / "manifest.csv").open(encoding="utf-8", newline="") as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["role"] == role]
    return [
        Example(
            open_slide(data / row["dataset"] / "images" / f"{row['id']}.png").read(),
            read_labels(data / row["dataset"] / "labels" / f"{row['id']}.png"),
            float(row["mpp"]),
        )
        for row in rows
    ]


def rebuild(
    data: Path, out: Path, steps: int = 24000, checkpoints: Path = Path("checkpoints")
) -> None:
    """Train, choose thresholds on the validation images, and write the model. It resumes."""
    check_writable(out, overwrite=False)
    training, validation = read_examples(data, "train"), read_examples(data, "validation")
    schedule = Schedule(steps)
    with Progress() as bar:
        task = bar.add_task("Training", total=steps)
        network = train_network(
            training,
            schedule,
            mpp=MPP,
            checkpoint=checkpoints / f"default-{steps}.pt",
            on_step=lambda step, loss: bar.update(task, completed=step, description=f"{loss=:.3f}"),
        )
    spec = ModelSpec(widths=network.widths, mpp=MPP)
    thresholds, score = choose_thresholds(Model(spec, network), validation)
    provenance = {
        "data": "MoNuSeg (Kumar et al. 2017, 2020) and TNBC (Naylor et al. 2019)",
        "license": "CC-BY-NC-SA-4.0",
        "use": "Research only, not diagnosis",
        "training_images": len(training),
        "validation_images": len(validation),
        "validation_mean_of_aji_and_pq": round(score, 4),
        "schedule": asdict(schedule),
    }
    Model(spec.replace(thresholds=thresholds, provenance=provenance), network).save(out)
    print(f"Wrote {out}: {thresholds}; validation score {score:.4f}")


if __name__ == "__main__":
    typer.run(rebuild)
