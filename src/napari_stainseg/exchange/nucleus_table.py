"""A row for each nucleus, as CSV or Parquet. Places count from the slide's corner."""

import csv
import hashlib
import json
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.errors import FileError, OptionError
from napari_stainseg.core.files import PathLike, reading
from napari_stainseg.core.tables import safe_cell
from napari_stainseg.nuclei.morphometry import Columns, measure
from napari_stainseg.nuclei.runs import NO_RUNS, Runs
from napari_stainseg.slides.provenance import RECORD_KEY
from napari_stainseg.slides.slide import Slide

TABLE_SUFFIXES = (".csv", ".parquet")


def write_nucleus_table(
    path: Path,
    nuclei: Iterable[Runs],
    record: dict[str, Any],
    slide: Slide | None,
    classes: Mapping[int, str],
) -> None:
    """Write the table. Parquet holds the record, and CSV a digest of its recipe in each row."""
    recipe = record.get("recipe")
    digest = f"sha-{hashlib.sha256(json.dumps(recipe).encode()).hexdigest()[:10]}" if recipe else ""

    def columns(runs: Runs) -> Columns:
        found = measure(runs, record["mpp"], slide)
        if classes:
            found["class"] = np.array([classes.get(each, "") for each in found["id"].tolist()], str)
        if path.suffix.lower() == ".csv":
            found["recipe"] = np.full(len(found["id"]), digest)
        return found

    write_columns(path, map(columns, chain([NO_RUNS], nuclei)), record)


def write_columns(path: Path, parts: Iterable[Columns], record: dict[str, Any]) -> None:
    """Write one or more parts of a table, as they come. In CSV, NaN is an empty cell."""
    first = next(rest := iter(parts))
    if path.suffix.lower() == ".parquet":
        arrow, parquet = _arrow()
        schema = arrow.table(first).schema.with_metadata({RECORD_KEY: json.dumps(record)})
        with parquet.ParquetWriter(path, schema) as writer:
            for part in chain([first], rest):
                writer.write_table(arrow.table(part))
        return
    with path.open("w", encoding="utf-8", newline="") as file:
        lines = csv.writer(file)
        lines.writerow(map(safe_cell, first))
        for part in chain([first], rest):
            lines.writerows(zip(*map(_cells, part.values()), strict=True))


def _cells(values: NDArray[Any]) -> list[Any]:
    if values.dtype.kind in "UO":
        return list(map(safe_cell, values.tolist()))
    if values.dtype == np.float32:  # as doubles they would show nine digits of noise
        return np.where(np.isnan(values), "", values.astype(str)).tolist()
    return [each if each == each else "" for each in values.tolist()]


def read_nucleus_table(path: PathLike) -> Columns:
    """Read a table that we wrote."""
    with reading(path, "a table of nuclei") as file:
        if file.suffix.lower() == ".parquet":
            table = _arrow()[1].read_table(file)
            columns = {name: table[name].to_numpy() for name in table.column_names}
        else:
            import pandas

            numbers = pandas.read_csv(file).drop(columns="recipe", errors="ignore")
            columns = {str(name): numbers[name].to_numpy() for name in numbers}
        unit = "um" if "x_um" in columns else "px"
        places = (columns.get(name, np.array("")) for name in ("id", f"x_{unit}", f"y_{unit}"))
        if any(each.size and each.dtype.kind not in "iuf" for each in places):
            raise FileError(f"{path} is not a table of nuclei from napari-stainseg.")
        return columns | {"id": columns["id"].astype(np.int32)}


def _arrow() -> tuple[Any, Any]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise OptionError("Parquet needs pyarrow: pip install 'napari-stainseg[parquet]'") from None
    return pyarrow, pyarrow.parquet
