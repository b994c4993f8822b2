"""The formats of nuclei: what each is called, and how it is read and written.

The reader, the writers, the commands and the Export tab all go by `NUCLEI_FORMATS`. A format's
own library is imported only when it is used.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.files import JOURNAL_NAME, PathLike, atomic_write, check_writable
from napari_stainseg.core.progress import Progress, silent
from napari_stainseg.core.tasks import LOCAL, Scheduler
from napari_stainseg.exchange import masks
from napari_stainseg.exchange.nucleus_table import write_nucleus_table
from napari_stainseg.nuclei.corrections import Corrections
from napari_stainseg.nuclei.journal import Journal
from napari_stainseg.nuclei.nuclei import Nuclei

if TYPE_CHECKING:
    from napari_stainseg.nuclei.polygons import Outlines


class Holds(Enum):
    """What a file has of each nucleus."""

    PIXELS = auto()
    OUTLINES = auto()
    ROWS = auto()


class NucleiFormat(NamedTuple):
    """One kind of file.

    Attributes
    ----------
    title, summary
        Its name for people, and what it is good for.
    suffixes
        What its files are called, the usual one first.
    holds
        What it has of each nucleus. A mask is recognized by its content, and others by suffix.
    write
        Writes nuclei to a new path.
    read_outlines
        For outlines: reads a file's nuclei, or if its second argument is true the regions that
        were drawn around them.
    """

    title: str
    summary: str
    suffixes: tuple[str, ...]
    holds: Holds
    write: Callable[[Path, Nuclei, Scheduler, Progress], None]
    read_outlines: "Callable[[Path, bool], Outlines] | None" = None


def _write_geojson(path: Path, nuclei: Nuclei, _: Scheduler, progress: Progress) -> None:
    from napari_stainseg.exchange.geojson import write_geojson

    write_geojson(path, nuclei, progress)


def _read_geojson(path: Path, regions: bool) -> "Outlines":
    from napari_stainseg.exchange.geojson import read_geojson

    return read_geojson(path, regions=regions)


def _write_xml(path: Path, nuclei: Nuclei, _: Scheduler, progress: Progress) -> None:
    from napari_stainseg.exchange.xml_outlines import write_imagescope

    write_imagescope(path, nuclei, progress)


def _read_xml(path: Path, _: bool) -> "Outlines":
    from napari_stainseg.exchange.xml_outlines import read_xml

    return read_xml(path)


def _write_store(path: Path, nuclei: Nuclei, scheduler: Scheduler, progress: Progress) -> None:
    from napari_stainseg.exchange.store import write_store

    write_store(path, nuclei, scheduler, progress)


def _write_table(path: Path, nuclei: Nuclei, _: Scheduler, progress: Progress) -> None:
    write_nucleus_table(path, nuclei, progress)


GEOJSON = NucleiFormat(
    "QuPath GeoJSON",
    "Outlines in the slide's own coordinates, for QuPath.",
    (".geojson", ".json", ".geojson.gz", ".json.gz"),
    Holds.OUTLINES,
    _write_geojson,
    _read_geojson,
)
STORE = NucleiFormat(
    "OME-Zarr",
    "A pyramid in a folder, with the table, for whole slides.",
    (".ome.zarr", ".zarr"),
    Holds.PIXELS,
    _write_store,
)
_TABLE_SUMMARY = "Each nucleus's place, size, shape, stains and class."

NUCLEI_FORMATS = (
    GEOJSON,
    NucleiFormat(
        "TIFF",
        "One number per nucleus, at full resolution, in 32 bits.",
        (".tif", ".tiff"),
        Holds.PIXELS,
        lambda path, nuclei, *_: masks.write_tiff_mask(path, nuclei),
    ),
    NucleiFormat(
        "PNG",
        "One number per nucleus, in 16 bits. Picture viewers show it nearly black.",
        (".png",),
        Holds.PIXELS,
        lambda path, nuclei, *_: masks.write_png_mask(path, nuclei),
    ),
    NucleiFormat(
        "OME-TIFF",
        "A pyramid in one file, for whole slides.",
        (".ome.tif", ".ome.tiff"),
        Holds.PIXELS,
        lambda path, nuclei, _, progress: masks.write_pyramid_mask(path, nuclei, progress),
    ),
    STORE,
    NucleiFormat(
        "ImageScope XML",
        "Outlines for ImageScope, in which it has not been tested.",
        (".xml",),
        Holds.OUTLINES,
        _write_xml,
        _read_xml,
    ),
    NucleiFormat("CSV table", _TABLE_SUMMARY, (".csv",), Holds.ROWS, _write_table),
    NucleiFormat("Parquet table", _TABLE_SUMMARY, (".parquet",), Holds.ROWS, _write_table),
)


def _suffixes(*kinds: Holds) -> tuple[str, ...]:
    chosen = (each for each in NUCLEI_FORMATS if each.holds in kinds)
    return tuple(suffix for each in chosen for suffix in each.suffixes)


WRITABLE_SUFFIXES = _suffixes(*Holds)
READABLE_SUFFIXES = _suffixes(Holds.PIXELS, Holds.OUTLINES)
TABLE_SUFFIXES = _suffixes(Holds.ROWS)


def format_of(path: PathLike) -> NucleiFormat | None:
    """Return the format that a name ends in. `.ome.tif` goes before `.tif`."""
    name = Path(path).name.lower()
    matches = {
        len(suffix): each
        for each in NUCLEI_FORMATS
        for suffix in each.suffixes
        if name.endswith(suffix)
    }
    return matches[max(matches)] if matches else None


def holds_outlines(path: PathLike) -> bool:
    """Tell an annotation file from a mask or a table."""
    return (found := format_of(path)) is not None and found.holds is Holds.OUTLINES


def check_labels_path(
    path: PathLike, *, overwrite: bool, journal: Journal | None = None
) -> NucleiFormat:
    """Refuse a name that `save_nuclei` would, before slow work, and return its format."""
    if (found := format_of(path)) is None:
        raise OptionError(f"{path}: end a mask's name with {', '.join(WRITABLE_SUFFIXES)}.")
    check_writable(path, overwrite=overwrite, keeps_corrections=_has_all_of(journal, path))
    return found


def save_nuclei(
    nuclei: Nuclei,
    path: PathLike,
    *,
    journal: Journal | None = None,
    overwrite: bool = False,
    scheduler: Scheduler = LOCAL,
    progress: Progress = silent,
) -> Nuclei:
    """Write nuclei as `Nuclei.save` does, with the corrections of a `journal`; return them so.

    A store takes a copy of the journal, so that its corrections can still be undone.
    """
    chosen = check_labels_path(path, overwrite=overwrite, journal=journal)
    corrected = Corrections(nuclei, journal).nuclei() if journal else nuclei
    keeps_corrections = _has_all_of(journal, path)
    with atomic_write(path, overwrite=overwrite, keeps_corrections=keeps_corrections) as temporary:
        if journal and chosen is STORE:
            from napari_stainseg.exchange.store import publish

            chosen.write(temporary, nuclei, scheduler, progress)
            Journal(temporary / JOURNAL_NAME).absorb(journal)
            publish(temporary.absolute(), nuclei.slide)
        else:
            chosen.write(temporary, corrected, scheduler, progress)
    return corrected


def _has_all_of(journal: Journal | None, store: PathLike) -> bool:
    """Tell whether a journal has every correction that a store about to be replaced has."""
    own = Path(store, JOURNAL_NAME)
    return journal is not None and own.is_file() and not journal.lacks(Journal(own))


def save_details(nuclei: Nuclei, folder: Path, *, overwrite: bool) -> None:
    """Write each of a result's maps, and each member's labels, as a TIFF in a folder."""
    from napari_stainseg.slides.formats.tiff import write_tiff

    for name, values in nuclei.maps.items():
        with atomic_write(folder / f"{name}.tif", overwrite=overwrite) as temporary:
            write_tiff(temporary, values, mpp=nuclei.mpp)
    for name, labels in nuclei.members.items():
        path = folder / f"member-{re.sub(r'[^a-z0-9]+', '-', name.lower())}.tif"
        member = Nuclei.from_array(labels, nuclei.mpp, nuclei.region, nuclei.scan_origin)
        member.save(path, overwrite=overwrite)
