"""The user's own folder.

It is private to this computer. Unlike a recipe, what is in it may hold names and pictures.
"""

import os
from pathlib import Path

from platformdirs import user_data_path


def home() -> Path:
    """Return the folder: `STAINSEG_HOME`, or the system's place for a program's data."""
    return Path(os.environ.get("STAINSEG_HOME") or user_data_path("napari-stainseg", False))
