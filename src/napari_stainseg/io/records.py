"""What each result says of itself: what it is, where it lies, and how it was made."""

import json
from dataclasses import astuple
from typing import Any

from napari_stainseg.errors import FileError
from napari_stainseg.files import PathLike
from napari_stainseg.region import Region

LABELS_FORMAT = "napari-stainseg-labels"
IMAGE_FORMAT = "napari-stainseg-image"
VERSION = 1


def make_record(
    kind: str,
    region: Region,
    mpp: float | None,
    scan_origin: tuple[int, int] = (0, 0),
    provenance: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the JSON values to store. The format comes first, so that it is found quickly."""
    own = {"format": kind, "version": VERSION, "region": astuple(region), "mpp": mpp}
    own["scan_origin"] = scan_origin
    return own | (provenance or {}) | own


def parse_record(text: object) -> dict[str, Any]:
    """Return the record in a file's description; {} where that is some other text."""
    is_ours = isinstance(text, str) and text.startswith('{"format": "napari-stainseg-')
    return json.loads(str(text)) if is_ours else {}


def recorded_region(
    record: dict[str, Any], shape: tuple[int, ...] | None, path: PathLike
) -> Region | None:
    """Return where a result lies. Editors keep a file's text when they crop it, hence `shape`."""
    if record.get("version", 0) > VERSION:
        raise FileError(f"{path} is from a newer napari-stainseg. Upgrade to open it.")
    region = Region(*map(int, record["region"])) if "region" in record else None
    return region if region and (shape is None or region.shape == shape[:2]) else None
