"""Finding each image's class and patient, from folders or from a table."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from napari_stainseg.core.errors import FileError, OptionError
from napari_stainseg.core.files import PathLike, is_zarr
from napari_stainseg.core.tables import decimal_number, read_table
from napari_stainseg.exchange.patients import guess_patients, patient_column
from napari_stainseg.slides.formats.registry import SLIDE_SUFFIXES
from napari_stainseg.workflows.measuring import SpecimenSource, sources_of

Row = dict[str, str]

_CLASS_COLUMNS = ("class", "diagnosis", "label")
_NO_CLASS = {"", "na", "n/a", "#n/a", "nan", "?"}


class ClassExample(NamedTuple):
    """An image, its class, and the patient whose images must stay in one fold."""

    source: SpecimenSource
    name: str
    patient: str = ""


def by_folder(paths: list[Path], mpp: float | None) -> list[ClassExample]:
    """Take a folder for each class, or one folder that holds those."""
    if len(paths) == 1:
        inner = sorted(paths[0].glob("[!.]*"))
        paths = [each for each in inner if each.is_dir() and not is_zarr(each)]
    if len(paths) < 2 or "images" in {path.name.casefold() for path in paths}:
        raise OptionError("Give a folder that holds one for each class, or a table of classes.")
    return _with_guessed_patients(
        [
            ClassExample(replace(source, name=f"{path.name}/{source.name}"), path.name)
            for path in paths
            for source in sources_of(path, None, mpp, "default")
        ]
    )


def by_table(
    sources: list[SpecimenSource], table: PathLike, column: str | None, group: str | None
) -> list[ClassExample]:
    """Look each source up in a CSV. `column` has the classes, and `group` the patients."""
    wanted = (column.strip().casefold(),) if column else _CLASS_COLUMNS
    rows = read_table(table, wanted)
    column = next(name for name in wanted if name in rows[0])
    key = _name_column(rows, sources, table)
    group = group.strip().casefold() if group else patient_column(rows[0])
    if group and group not in rows[0]:
        raise FileError(f"{table} has no column '{group}'. It has {', '.join(rows[0])}.")
    by_stem, examples = defaultdict(list), []
    spellings: dict[str, str] = {}
    for row in rows:
        by_stem[_stem(row[key])].append(row)
    for source in sources:
        own = by_stem[_stem(source.name)]
        own = [row for row in own if _is_in(row[key], source.image)] or own
        classes = {row[column].casefold().rstrip(".") for row in own} - _NO_CLASS
        if len(classes) != 1:
            problem = "two classes" if classes else "no class"
            raise FileError(f"{table} gives {problem} for {source.name}. Give it one.")
        row = next(row for row in own if row[column].casefold().rstrip(".") in classes)
        if group and not row[group]:
            raise FileError(f"{table} has no '{group}' for {source.name}. Fill in every row.")
        if row.get("mpp"):
            source = replace(source, mpp=decimal_number(row["mpp"], f"{source.name}'s mpp"))
        name = spellings.setdefault(classes.pop(), row[column])
        examples.append(ClassExample(source, name, row[group].casefold() if group else ""))
    return examples if group else _with_guessed_patients(examples)


def _name_column(rows: list[Row], sources: list[SpecimenSource], table: PathLike) -> str:
    """Find the column of images by what it holds, and among equals by how it is called."""
    names, stems = {_base(each.name) for each in sources}, {_stem(each.name) for each in sources}
    merits = {
        heading: (
            len(stems & {_stem(row[heading]) for row in rows}),
            len(names & {_base(row[heading]) for row in rows}),
            any(word in heading for word in ("image", "file", "slide", "tile")),
        )
        for heading in rows[0]
    }
    first, *others = (name for name in merits if merits[name] == max(merits.values()))
    for other in others if merits[first][0] else ():
        if any(_stem(row[first]) != _stem(row[other]) for row in rows):
            raise FileError(f"'{first}' or '{other}' could name {table}'s images. Call it 'image'.")
    return first


def _with_guessed_patients(examples: list[ClassExample]) -> list[ClassExample]:
    """Guess from all names together, or within a class whose names all start with one word."""
    stems, members = [_stem(each.source.name) for each in examples], defaultdict(list)
    for index, each in enumerate(examples):
        members[each.name].append(index)
    patients = dict(enumerate(guess_patients(stems)))
    for own in members.values():
        first, *others = {patients[index] for index in own}
        if not others and first.isalpha():
            patients |= zip(own, guess_patients([stems[index] for index in own]), strict=True)
    return [each._replace(patient=patients[index]) for index, each in enumerate(examples)]


def _is_in(written: str, image: Path) -> bool:
    """Tell whether a table's path ends with the folders that an image is in."""
    folders = PureWindowsPath(written.casefold()).parent.parts[-2:]
    return Path(str(image.absolute()).casefold()).parent.parts[-len(folders) :] == folders


def _base(name: str) -> str:
    return PureWindowsPath(name.casefold()).name


def _stem(name: str) -> str:
    suffix = next((each for each in SLIDE_SUFFIXES if _base(name).endswith(each)), "")
    return _base(name).removesuffix(suffix).removesuffix(".ome")
