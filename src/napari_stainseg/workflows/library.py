"""The user's own folder: reference sets, trained models, and each slide's work.

It is private to this computer. Unlike a recipe, what is in it may hold names and pictures.
"""

import hashlib
import os
import re
from pathlib import Path

import numpy as np
from platformdirs import user_data_path

from napari_stainseg.errors import OptionError
from napari_stainseg.files import JOURNAL_NAME, atomic_write
from napari_stainseg.io.journal import Journal
from napari_stainseg.io.slide import Slide
from napari_stainseg.region import Region

SUFFIXES = {"references": ".json", "models": ".safetensors", "cyclegans": ".safetensors"}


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


def slide_key(slide: Slide) -> str:
    """Identify a slide by its overview's pixels, so that moving or renaming it loses nothing."""
    if slide_key not in slide.memo:
        overview = slide.planes[-1].read(Region.covering(slide.planes[-1].shape))
        digest = hashlib.sha256(repr(slide.shape).encode())
        digest.update(np.ascontiguousarray(overview).data)
        slide.memo[slide_key] = digest.hexdigest()[:24]
    return str(slide.memo[slide_key])


def slide_folder(slide: Slide) -> Path:
    """Return where a slide's corrections and results are kept."""
    return home() / "slides" / slide_key(slide)


def slide_journal(slide: Slide) -> Journal:
    """Return the corrections made in views of a slide."""
    if (path := slide_folder(slide) / JOURNAL_NAME) not in slide.memo:
        slide.memo[path] = Journal(path)
    return slide.memo[path]


def last_result(slide: Slide) -> Path | None:
    """Return the file of the slide's latest job, if it is still there."""
    note = slide_folder(slide) / "last-result.txt"
    path = Path(note.read_text("utf-8")) if note.exists() else None
    return path if path and path.exists() else None


def adopt_result(slide: Slide, store: Path) -> None:
    """Give a finished job's store all of the slide's corrections, and make it the latest."""
    journal, last = Journal(store / JOURNAL_NAME), last_result(slide)
    for folder in filter(None, (last, slide_folder(slide))):
        journal.absorb(Journal(folder / JOURNAL_NAME))
    with atomic_write(slide_folder(slide) / "last-result.txt", overwrite=True) as temporary:
        temporary.write_text(str(store), "utf-8")
