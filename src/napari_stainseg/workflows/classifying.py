"""Classifying nuclei or images: from folders of examples to a validated classifier, and back."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_stainseg.analysis.classifier import Classifier
from napari_stainseg.analysis.features import PLACES, Features
from napari_stainseg.analysis.learning import (
    Labelled,
    Learning,
    Validation,
    cross_validate,
    train_classifier,
)
from napari_stainseg.errors import FileError, ImageError, OptionError
from napari_stainseg.files import PathLike, check_writable, is_zarr
from napari_stainseg.io.opening import SLIDE_SUFFIXES
from napari_stainseg.io.pairing import barcode_patient
from napari_stainseg.io.tables import decimal_number, read_table, write_table
from napari_stainseg.progress import Progress, portion, silent
from napari_stainseg.workflows.measuring import (
    Source,
    as_frame,
    harmonized,
    rows_of,
    sources_of,
    write_frame,
)

OUTPUTS = ("classifier.safetensors", "folds.csv", "predictions.csv", "validation.png")
_CLASS_COLUMNS = ("class", "label", "diagnosis")


class Example(NamedTuple):
    """An image, its class, and the patient whose images must stay in one fold."""

    source: Source
    name: str
    patient: str


class Trained(NamedTuple):
    """A classifier, its cross-validation, and each row's class as predicted when held out."""

    classifier: Classifier
    validation: Validation
    predictions: Any

    def save(self, folder: PathLike, *, overwrite: bool = False) -> None:
        """Write the `OUTPUTS`."""
        from napari_stainseg.workflows.validation_plots import save_validation

        model, folds, predictions, figure = (Path(folder, name) for name in OUTPUTS)
        self.classifier.save(model, overwrite=overwrite)
        rows: list[Any] = [(n, *fold) for n, fold in enumerate(self.validation.folds, start=1)]
        accuracy, auc = self.validation.accuracy, self.validation.auc
        rows += [
            ("mean", accuracy.mean, auc.mean, ""),
            ("sd", accuracy.deviation, auc.deviation, ""),
        ]
        write_table(folds, ("fold", "accuracy", "auc", "features"), rows, overwrite=overwrite)
        write_frame(predictions, self.predictions, overwrite=overwrite)
        save_validation(self.validation, figure, overwrite=overwrite)


def learn_classes(
    folders: PathLike | Sequence[PathLike],
    features: str = "pathomics",
    *,
    out: PathLike | None = None,
    labels: PathLike | None = None,
    table: PathLike | None = None,
    column: str | None = None,
    group: str | None = None,
    mpp: float | None = None,
    harmonize: bool = False,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = silent,
    **options: Any,
) -> Trained:
    """Measure labelled images, cross-validate a classifier on them, and train it on all.

    Parameters
    ----------
    folders
        A folder that holds one for each class; with a `table`, folders of images. Each has
        `images` and `labels` inside, or is H&E images whose nuclei the default model finds.
    table, column, group
        A CSV with a column of image names; the column of classes, by default `class`, `label` or
        `diagnosis`; and the column of patients, by default one so named.
    **options
        The fields of `Features` (rows are `per` image by default) and of `Learning`.
    """
    learning = Learning(
        **{name: options.pop(name) for name in options.keys() & Learning.model_fields}
    )
    chosen = Features(**{"kind": features, "per": "image"} | options)
    for name in OUTPUTS if out else ():
        check_writable(Path(out or "", name), overwrite=overwrite)
    paths = [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))
    if table:
        sources = [each for path in paths for each in sources_of(path, labels, mpp, "default")]
        examples = _by_table(sources, table, column, group)
    else:
        examples = _by_folder(paths, mpp)
    if harmonize:
        chosen = harmonized(chosen, [each.source for each in examples], device)
    data, frame = labelled_features(examples, chosen, device, portion(progress, 0, 0.6))
    validation = cross_validate(data, learning, portion(progress, 0.6, 0.96))
    predictions = _predictions(frame, data.names, validation.scores)
    predictions.insert(1, "true_class", np.take(data.names, data.classes))
    trained = Trained(train_classifier(data, learning), validation, predictions)
    if out:
        trained.save(out, overwrite=overwrite)
    return trained


def labelled_features(
    examples: Sequence[Example], features: Features, device: str, progress: Progress
) -> tuple[Labelled, Any]:
    """Measure the examples, and return them ready to learn from, and as a data frame."""
    found = list(rows_of([each.source for each in examples], features, device, progress))
    if not found:
        raise ImageError("The images have no nuclei to measure.")
    owners = [examples[index] for index, part in found for _ in part["image"]]
    frame = as_frame([part for _, part in found])
    classes, patients = [each.name for each in owners], [each.patient for each in owners]
    return Labelled.of(frame, classes, patients, features), frame


def classify(
    classifier: Classifier | PathLike,
    image: Any,
    labels: Any = None,
    mpp: float | None = None,
    *,
    device: str = "auto",
    progress: Progress = silent,
) -> Any:
    """Measure images as the classifier's own were, and return a frame of classes and scores."""
    classifier = classifier if isinstance(classifier, Classifier) else Classifier.load(classifier)
    sources = sources_of(image, labels, mpp, "default")
    parts = rows_of(sources, classifier.spec.features, device, progress)
    frames = (as_frame([part]) for _, part in parts)
    found = [
        _predictions(each, classifier.spec.classes, classifier.scores(each)) for each in frames
    ]
    return as_frame([{name: each[name].to_numpy() for name in each} for each in found])


def _predictions(frame: Any, names: Sequence[str], scores: Any) -> Any:
    columns = {name: frame[name].to_numpy() for name in frame if name in PLACES}
    columns["class"] = np.take(names, scores.argmax(1))
    scored = {f"score_{name}": each for name, each in zip(names, scores.round(4).T, strict=True)}
    return as_frame([columns | scored])


def _by_folder(paths: list[Path], mpp: float | None) -> list[Example]:
    if len(paths) == 1:
        inner = sorted(paths[0].glob("[!.]*"))
        paths = [each for each in inner if each.is_dir() and not is_zarr(each)]
    if len(paths) < 2 or "images" in {path.name.casefold() for path in paths}:
        raise OptionError(
            "Give a folder that holds one folder for each class, or a table of classes."
        )
    return [
        Example(replace(source, name=name), path.name, barcode_patient(source.name) or name)
        for path in paths
        for source in sources_of(path, None, mpp, "default")
        for name in [f"{path.name}/{source.name}"]
    ]


def _by_table(
    sources: list[Source], table: PathLike, column: str | None, group: str | None
) -> list[Example]:
    wanted = (column.strip().casefold(),) if column else _CLASS_COLUMNS
    rows = read_table(table, wanted)
    column = next(name for name in wanted if name in rows[0])
    patients = (name for name in rows[0] if name.startswith("patient"))
    group = group.strip().casefold() if group else next(patients, "")
    if group and group not in rows[0]:
        raise FileError(f"{table} has no column '{group}'. It has {', '.join(rows[0])}.")
    # The column of images goes by many names, so it is known by what it holds.
    stems = {_stem(each.name) for each in sources}
    key = max(rows[0], key=lambda name: len(stems & {_stem(row[name]) for row in rows}))
    spellings: dict[str, str] = {}
    examples = []
    for source in sources:
        own = [row for row in rows if _stem(row[key]) == _stem(source.name)]
        classes = {row[column].casefold() for row in own}
        if len(classes) != 1 or "" in classes:
            problem = "two classes" if len(classes) > 1 else "no class"
            raise FileError(f"{table} gives {problem} for {source.name}. Give it one.")
        name = spellings.setdefault(classes.pop(), own[0][column])
        patient = own[0].get(group, "").casefold() or barcode_patient(source.name) or source.name
        size = (
            decimal_number(own[0]["mpp"], f"{source.name}'s mpp")
            if own[0].get("mpp")
            else source.mpp
        )
        examples.append(Example(replace(source, mpp=size), name, patient))
    return examples


def _stem(name: str) -> str:
    """Reduce a path or a file's name to what identifies an image."""
    name = name.replace("\\", "/").rpartition("/")[2].casefold()
    suffix = next((each for each in SLIDE_SUFFIXES if name.endswith(each)), "")
    return name.removesuffix(suffix).removesuffix(".ome")
