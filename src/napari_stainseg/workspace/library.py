"""The user's own folder: reference sets, trained models, and each slide's work.

It is private to this computer. Unlike a recipe, what is in it may hold names and pictures.
"""

import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from platformdirs import user_data_path

from napari_stainseg.core.errors import OptionError, StainSegError
from napari_stainseg.core.files import JOURNAL_NAME, atomic_write
from napari_stainseg.nuclei.journal import Journal
from napari_stainseg.slides.opening import open_slide
from napari_stainseg.slides.profile import slide_key
from napari_stainseg.slides.slide import Slide

SUFFIXES = {"references": ".json", "models": ".safetensors", "cyclegans": ".safetensors"}
_RESULTS = "results.txt"


def home() -> Path:
    """Return the folder: `STAINSEG_HOME`, or the system's place for a program's data."""
    return Path(os.environ.get("STAINSEG_HOME") or user_data_path("napari-stainseg", False))


def saved(shelf: str) -> list[Path]:
    """List the files on one of the shelves of `SUFFIXES`, by name."""
    files = (home() / shelf).glob(f"[!.]*{SUFFIXES[shelf]}")
    return sorted(files, key=lambda path: path.stem.casefold())


def path_for(shelf: str, name: str) -> Path:
    """Return the file for a name that the user typed."""
    if not re.fullmatch(r"\w[\w ,.()+&-]{0,79}", name := name.strip()):
        raise OptionError(
            f"'{name}' cannot be a name. Use up to 80 letters, digits, spaces and hyphens."
        )
    return home() / shelf / f"{name}{SUFFIXES[shelf]}"


def slide_folder(slide: Slide) -> Path:
    """Return where a slide's corrections and results are kept."""
    return home() / "slides" / slide_key(slide)


def slide_journal(slide: Slide) -> Journal:
    """Return a slide's corrections."""
    (journal := _journal_in(slide_folder(slide))).catch_up()
    return journal


def last_result(slide: Slide) -> Path | None:
    """Return the store of the slide's latest job that is still there."""
    return next(reversed(_results(slide_key(slide))), None)


def adopt_result(slide: Slide, store: Path) -> None:
    """Make a job's store the slide's latest, and have it share the slide's corrections."""
    key = slide_key(slide)
    stores = [each for each in _listed(key) if each != store.absolute()]
    with atomic_write(slide_folder(slide) / _RESULTS, overwrite=True) as temporary:
        temporary.write_text("\n".join(map(str, [*stores, store.absolute()])), "utf-8")
    share_corrections(key)


def share_corrections(key: str) -> None:
    """Make the corrections of a slide and of each of its results the same."""
    own, stores = _journal_in(home() / "slides" / key), _results(key)
    for store in stores * 2:  # the second round hands on what the first has gathered
        # One that is damaged or read-only says so when it is opened or corrected.
        with suppress(StainSegError):
            (other := _journal_in(store)).catch_up()
            own.absorb(other)
            other.absorb(own)


@lru_cache(maxsize=64)
def _journal_in(folder: Path) -> Journal:
    return Journal(folder / JOURNAL_NAME)


def _listed(key: str) -> list[Path]:
    file = home() / "slides" / key / _RESULTS
    return list(map(Path, file.read_text("utf-8").splitlines())) if file.exists() else []


def _results(key: str) -> list[Path]:
    """List the stores that are still there, and have not since been given to another slide."""
    found = []
    for store in _listed(key):
        with suppress(StainSegError):
            found += [store] * (open_slide(store).record.get("slide") == key)
    return found
