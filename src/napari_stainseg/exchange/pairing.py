"""Pairing truth with images or predictions, by file name."""

from pathlib import Path

from napari_stainseg.core.errors import FileError
from napari_stainseg.core.files import is_zarr
from napari_stainseg.exchange.formats import READABLE_SUFFIXES
from napari_stainseg.slides.opening import find_files

_SUFFIX_PARTS = (".gz", ".geojson", ".json", ".ome", ".labels", ".nuclei")


def pair_files(truth: Path, other: Path, suffixes: tuple[str, ...]) -> list[tuple[Path, Path]]:
    """Pair two files, or each truth file with the one of the same name in the other folder."""
    if not _is_folder(truth) and not _is_folder(other):
        return [(truth, other)]
    truths = _by_name(find_files([truth], READABLE_SUFFIXES))
    others = _by_name(find_files([other], suffixes))
    names = truths if _is_folder(other) else others
    if missing := [path.name for name, path in names.items() if name not in truths.keys() & others]:
        raise FileError(
            f"{', '.join(missing[:5])}: no file of that name is in both {truth} and {other}. "
            "Files are paired by their names, without the suffix."
        )
    return [(truths[name], others[name]) for name in names]


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not is_zarr(path)


def _by_name(paths: list[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in paths:
        name = path.stem.casefold()
        for part in _SUFFIX_PARTS:
            name = name.removesuffix(part)
        if named.setdefault(name, path) != path:
            raise FileError(f"{named[name]} and {path} have the same name. Keep one of them there.")
    return named
