"""The reference sets and the trained models in the user's own folder."""

import re
from pathlib import Path

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.home import home

SUFFIXES = {"references": ".json", "models": ".safetensors", "cyclegans": ".safetensors"}


def saved(shelf: str) -> list[Path]:
    """List the files on one of the shelves of `SUFFIXES`, by name."""
    files = (home() / shelf).glob(f"[!.]*{SUFFIXES[shelf]}")
    return sorted(files, key=lambda path: path.stem.casefold())


def path_for(shelf: str, name: str) -> Path:
    """Return the file for a name that the user typed."""
    name = name.strip()
    if not re.fullmatch(r"\w[\w ,.()+&-]{0,79}", name):
        raise OptionError(
            f"'{name}' cannot be a name. Use up to 80 letters, digits, spaces and hyphens."
        )
    return home() / shelf / f"{name}{SUFFIXES[shelf]}"
