"""Finding labelled images, and splitting them by patient."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from napari_stainseg.core.errors import FileError, ImageError, OptionError, PixelSizeError
from napari_stainseg.core.files import PathLike, as_paths
from napari_stainseg.core.tables import decimal_number, read_table
from napari_stainseg.exchange.formats import holds_outlines
from napari_stainseg.exchange.labels import open_labels, read_labels
from napari_stainseg.exchange.pairing import pair_files
from napari_stainseg.exchange.patients import guess_patients, patient_column
from napari_stainseg.slides.formats.registry import SLIDE_SUFFIXES
from napari_stainseg.slides.opening import find_files, open_slide
from napari_stainseg.slides.slide import checked_mpp
from napari_stainseg.training.examples import Example

Folders = PathLike | Sequence[PathLike]

MAX_TRAINING_PIXELS = 64_000_000
_NAME_COLUMNS = ("image", "id", "name", "file")
_ROLES = ("train", "val", "test")


class Labelled(NamedTuple):
    """An image's file and its labels' file, with what is known of it."""

    image: Path
    labels: Path | None
    patient: str
    mpp: float | None
    default_mpp: float | None
    role: str
    row: dict[str, str]
    types: Path | None = None

    def read(self) -> Example:
        """Read the image and any labels."""
        slide = open_slide(self.image)
        if slide.bounds.area > MAX_TRAINING_PIXELS:
            raise ImageError(
                f"{self.image} is over the limit of {MAX_TRAINING_PIXELS:,} pixels for training. "
                "Export the annotated areas as tiles: what is not labelled counts as background."
            )
        if (mpp := self.mpp or slide.mpp or self.default_mpp) is None:
            raise PixelSizeError(
                f"{self.image} does not record its pixel size. Give mpp, or a table that has it."
            )
        if self.labels is None:
            nothing = np.zeros(slide.bounds.shape, np.int32)
            return Example(slide.read(), nothing, mpp, is_outlined=False, patient=self.patient)
        # Labels that we wrote for part of the image say which part was looked at.
        stored = open_labels(self.labels, region=slide.bounds)
        is_part = stored.provenance and stored.region & slide.bounds == stored.region
        labels = stored.read() if is_part else read_labels(self.labels, slide.shape)
        if holds_outlines(self.labels) and not stored.provenance and not labels.any():
            raise ImageError(f"{self.labels} outlines nothing on {self.image.name}. Is it its own?")
        image = slide.read(stored.region if is_part else None)
        return Example.of(image, labels, mpp, stored.classification, self.patient)


def folder_pairs(images: Folders, labels: Folders) -> list[tuple[Path, Path]]:
    """Return each folder of images with its folder of labels."""
    image_folders, label_folders = as_paths(images), as_paths(labels)
    if len(image_folders) != len(label_folders):
        raise OptionError("Give one folder of labels for each folder of images.")
    return list(zip(image_folders, label_folders, strict=True))


def find_labelled(
    images: Folders,
    labels: Folders | None,
    table: PathLike | None,
    mpp: float | None,
    *,
    roles: bool = True,
) -> list[Labelled]:
    """Pair folders by file name. A `table` may give each image's patient, mpp and role."""
    pairs: Sequence[tuple[Path | None, Path]]
    if labels is None:
        pairs = [(None, image) for image in find_files(as_paths(images), SLIDE_SUFFIXES)]
    else:
        pairs = [
            pair
            for image_folder, label_folder in folder_pairs(images, labels)
            for pair in pair_files(label_folder, image_folder, SLIDE_SUFFIXES)
        ]
    rows = {} if table is None else _rows_by_name(table)
    guessed = guess_patients([image.stem for _, image in pairs])
    found = []
    for (truth, image), patient in zip(pairs, guessed, strict=True):
        # A table gives an image by its stem, by its name, or by the end of its path.
        endings = ("/".join(image.parts[start:]) for start in range(len(image.parts)))
        names = (name.casefold() for name in (image.stem, *endings))
        row = next((rows[name] for name in names if name in rows), None)
        if row is None and table is not None:
            raise FileError(f"{table} has no row for {image.name}. Add one.")
        row = row or {}
        size = row.get("mpp") and checked_mpp(decimal_number(row["mpp"], f"{image.name}'s mpp"))
        patient = row.get("patient", "").casefold() or patient
        role = _role(row["role"], image) if roles and "role" in row else ""
        found.append(Labelled(image, truth, patient, size or None, checked_mpp(mpp), role, row))
    return found


def split(
    found: Sequence[Labelled], share: float, seed: int
) -> tuple[list[Labelled], list[Labelled]]:
    """Return training and validation images, with no patient in both.

    Where images have roles, `train` and `validation` are followed and the rest left unread.
    """
    if not 0 < share < 1:
        raise OptionError(f"The validation share is between 0 and 1, not {share}.")
    if any(each.role for each in found):
        training = [each for each in found if each.role == "train"]
        validation = [each for each in found if each.role == "val"]
        if not training:
            raise OptionError("No image has the role 'train'. Roles are train and validation.")
        if shared := {each.patient for each in training} & {each.patient for each in validation}:
            raise OptionError(f"Patient {min(shared)} is in both train and validation. Choose one.")
        if validation:
            return training, validation
        found = training
    patients = sorted({each.patient for each in found})
    if len(patients) < 2:
        raise OptionError(
            "All the images are one patient's, which leaves none to validate on. Add another "
            "patient's, or give a table whose 'patient' column says how to split them."
        )
    count = min(max(round(share * len(patients)), 1), len(patients) - 1)
    held_out = set(np.random.default_rng(seed).permutation(patients)[:count].tolist())
    return (
        [each for each in found if each.patient not in held_out],
        [each for each in found if each.patient in held_out],
    )


def _rows_by_name(table: PathLike) -> dict[str, dict[str, str]]:
    rows = read_table(table, _NAME_COLUMNS)
    if patient := patient_column(rows[0]):
        rows = [row | {"patient": row[patient]} for row in rows]
    column = next(name for name in _NAME_COLUMNS if name in rows[0])
    if rows[0].keys().isdisjoint(("patient", "mpp", "role")):
        raise FileError(f"{table} needs a column named patient, mpp or role.")
    named: dict[str, dict[str, str]] = {}
    for row in rows:
        name = PureWindowsPath(row[column]).as_posix().casefold()
        if named.setdefault(name, row) != row:
            raise FileError(f"{table} has two different rows for {row[column]}. Keep one.")
    return named


def _role(text: str, image: Path) -> str:
    if role := next((role for role in _ROLES if text.casefold().startswith(role)), None):
        return role
    if text.casefold().startswith("unseen"):
        return "test"
    raise OptionError(f"{image.name}'s role is '{text}'. Give train, validation or test.")
