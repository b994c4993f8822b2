"""QuPath's GeoJSON. Coordinates in the file count from the slide's scan origin."""

import gzip
import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import shapely
from pydantic_core import from_json, to_json

from napari_stainseg.color.palette import Color
from napari_stainseg.core.errors import TooLargeError
from napari_stainseg.core.progress import Progress
from napari_stainseg.exchange.records import record_of
from napari_stainseg.nuclei.annotations import Annotation
from napari_stainseg.nuclei.classes import NO_CLASS
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.nuclei.polygons import Outlines, traced_nuclei
from napari_stainseg.slides.provenance import OUTLINES_RECORD_KEY

ID_MEASUREMENT = "Nucleus ID"
COUNTED_MEASUREMENT = "Counted"
"""0 for a nucleus that only reaches into the region; absent for the others."""

MAX_OWN_BYTES = 4 << 30
MAX_PARSED_BYTES = 512 << 20
"""Our own files are read a line at a time. Others are parsed whole, in ten times their size."""

_OPENING = b'{"type":"FeatureCollection","' + OUTLINES_RECORD_KEY.encode() + b'":'
_FEATURES = b',"features":['
# QuPath refuses a classification that has a name but no color.
_UNCLASSIFIED = {"name": "Nucleus", "color": [0, 200, 110]}


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with path.open(mode) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        # By default the header would hold the file's name.
        with gzip.GzipFile("", mode, compresslevel=3, fileobj=file, mtime=0) as unpacked:
            yield unpacked  # type: ignore[misc]


def write_geojson(path: Path, nuclei: Nuclei, progress: Progress) -> None:
    """Write one detection per nucleus, each on its own line, with its class if it has one."""
    record = json.dumps(record_of(nuclei, lists_classes=False), allow_nan=False)
    classes = [{"name": name, "color": color} for name, color in nuclei.classes.items()]
    area_name = "Area px^2" if nuclei.mpp is None else "Area µm^2"
    pixel_area, uncounted = (nuclei.mpp or 1) ** 2, set(nuclei.uncounted.tolist())
    separator = b"\n"
    with _opened(path, "wb") as file:
        file.write(_OPENING + record.encode() + _FEATURES)
        for (label, area, polygons), code in traced_nuclei(nuclei, nuclei.scan_origin, progress):
            kind, rings = ("MultiPolygon", polygons) if polygons[1:] else ("Polygon", polygons[0])
            geometry = to_json({"type": kind, "coordinates": rings})
            # QuPath keeps an id only if it is a UUID. The same outline always gets the same one.
            name = uuid.UUID(bytes=hashlib.blake2b(geometry, digest_size=16).digest(), version=4)
            measurements = {ID_MEASUREMENT: label, area_name: round(area * pixel_area, 3)}
            if label in uncounted:
                measurements[COUNTED_MEASUREMENT] = 0
            properties = {
                "objectType": "detection",
                "classification": _UNCLASSIFIED if code == NO_CLASS else classes[code],
                "measurements": measurements,
            }
            parts = separator, str(name).encode(), geometry, to_json(properties)
            file.write(b'%b{"type":"Feature","id":"%b","geometry":%b,"properties":%b}' % parts)
            separator = b",\n"
        file.write(b"\n]}\n")


def read_geojson(path: Path, *, regions: bool = False) -> Outlines:
    """Read a file's nuclei, or with `regions` the annotations drawn around them.

    A cell gives its nucleus. Where there are detections or cells, annotations are not nuclei.
    Points and lines have no area.
    """
    with _opened(path, "rb") as file:
        first = file.readline(MAX_PARSED_BYTES + 1)
        if first.startswith(_OPENING) and (opening := first.rstrip()).endswith(_FEATURES):
            return _outlines(
                _own_features(file, path), json.loads(opening + b"]}")[OUTLINES_RECORD_KEY]
            )
        text = first + file.read(max(MAX_PARSED_BYTES + 1 - len(first), 0))
    if len(text) > MAX_PARSED_BYTES:
        raise TooLargeError(f"{path} is over the limit of 512 MiB of GeoJSON. Split it by region.")
    content = json.loads(text)
    features = content if isinstance(content, list) else content.get("features", [content])
    wanted = [feature for feature in features if _is_detection(feature) != regions]
    record = content.get(OUTLINES_RECORD_KEY, {}) if isinstance(content, dict) else {}
    return _outlines(wanted or features, record)


def _own_features(file: IO[bytes], path: Path) -> Iterable[dict[str, Any]]:
    while (line := file.readline(MAX_PARSED_BYTES)).strip() != b"]}":
        if file.tell() > MAX_OWN_BYTES:
            raise TooLargeError(
                f"{path} is over the limit of 4 GiB of outlines. Split it by region."
            )
        if not line.isspace():
            yield from_json(line.rstrip(b", \r\n"))
    file.read(1)  # gzip checks its sum only on reaching the end


def _outlines(features: Iterable[dict[str, Any]], record: dict[str, Any]) -> Outlines:
    annotations, ids = [], []
    for feature in features:
        geometry = feature.get("nucleusGeometry") or feature.get("geometry", feature)
        if geometry and geometry["type"] in ("Polygon", "MultiPolygon") and geometry["coordinates"]:
            properties = feature.get("properties") or {}
            shape, name = shapely.geometry.shape(geometry), str(properties.get("name") or "")
            annotations.append(Annotation(shape, name, *_class_of(properties)))
            measurements = properties.get("measurements")
            ids.append(measurements.get(ID_MEASUREMENT) if isinstance(measurements, dict) else None)
    are_ids = all(isinstance(label, int | float) and 1 <= label < 2**31 for label in ids)
    # A copied outline keeps its measurements, and so its id.
    if are_ids and len(set(ids)) == len(ids):
        return Outlines(annotations, np.array(ids, int).tolist(), record)
    # The record lists nuclei by ids that no longer hold.
    renumbered = {name: value for name, value in record.items() if name != "uncounted"}
    return Outlines(annotations, list(range(1, len(ids) + 1)), renumbered)


def _class_of(properties: dict[str, Any]) -> tuple[str, Color | None]:
    """Return a feature's class and its color, in any of the ways that QuPath has written them."""
    given = properties.get("classification")
    if isinstance(given, str):
        return given, None
    if not isinstance(given, dict) or given == _UNCLASSIFIED:
        return "", None
    name = str(given.get("name") or ": ".join(given.get("names", ())))
    match given.get("color", given.get("colorRGB")):
        case [int(red), int(green), int(blue), *_]:
            return name, (red & 255, green & 255, blue & 255)
        case int(packed):
            return name, (packed >> 16 & 255, packed >> 8 & 255, packed & 255)
    return name, None


def _is_detection(feature: dict[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    # QuPath before 0.4 used `object_type`, and before 0.3 put the class in `id`.
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return kind in ("detection", "cell", "PathDetectionObject", "PathCellObject")
