"""Tables as CSV that spreadsheets open safely."""

import csv
import math
from collections.abc import Iterable, Sequence

from napari_stainseg.files import PathLike, atomic_write


def write_table(
    path: PathLike,
    header: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    overwrite: bool = False,
) -> None:
    """Write rows atomically. NaN becomes an empty cell, and text never becomes a formula."""
    with (
        atomic_write(path, overwrite=overwrite) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows([header, *([_cell(value) for value in row] for row in rows)])


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"
    return value
