"""QuPath's GeoJSON. Coordinates in the file count from the slide's scan origin."""

import gzip
import hashlib
import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
import shapely
from pydantic_core import from_json, to_json

from napari_stainseg.color.palette import class_colors
from napari_stainseg.core.errors import TooLargeError
from napari_stainseg.nuclei.polygons import Outlines, Traced

ID_MEASUREMENT = "Nucleus ID"
RECORD_KEY = "napari_stainseg"

MAX_ANNOTATION_BYTES = 4 << 30
MAX_PARSED_BYTES = 512 << 20
"""Our own files are read a line at a time. Others are parsed whole, in ten times their size."""

_OPENING = b'{"type":"FeatureCollection","' + RECORD_KEY.encode() + b'":'
_FEATURES = b',"features":['
# QuPath refuses a classification that has a name but no color.
_CLASSIFICATION = {"name": "Nucleus", "color": [0, 200, 110]}


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[IO[bytes]]:
    with path.open(mode) as file:
        if path.suffix.lower() != ".gz":
            yield file
            return
        # By default the header would hold the file's name.
        with gzip.GzipFile("", mode, compresslevel=3, fileobj=file, mtime=0) as unpacked:
            yield unpacked  # type: ignore[misc]


def write_geojson(
    path: Path, nuclei: Iterable[Traced], record: dict[str, Any], classes: Mapping[int, str]
) -> None:
    """Write one detection per nucleus, each on its own line, with its class if it has one."""
    colors = class_colors(classes.values())
    mpp, separator = record["mpp"], b"\n"
    area_name = "Area px^2" if mpp is None else "Area µm^2"
    with _opened(path, "wb") as file:
        file.write(_OPENING + json.dumps(record, allow_nan=False).encode() + _FEATURES)
        for label, area, polygons in nuclei:
            kind, rings = ("MultiPolygon", polygons) if polygons[1:] else ("Polygon", polygons[0])
            geometry = to_json({"type": kind, "coordinates": rings})
            # QuPath keeps an id only if it is a UUID. The same outline always gets the same one.
            name = uuid.UUID(bytes=hashlib.blake2b(geometry, digest_size=16).digest(), version=4)
            measurements = {ID_MEASUREMENT: label, area_name: round(area * (mpp or 1) ** 2, 3)}
            properties = {
                "objectType": "detection",
                "classification": (
                    {"name": classes[label], "color": colors[classes[label]]}
                    if label in classes
                    else _CLASSIFICATION
                ),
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
            return _outlines(_own_features(file, path), json.loads(opening + b"]}")[RECORD_KEY])
        text = first + file.read(max(MAX_PARSED_BYTES + 1 - len(first), 0))
    if len(text) > MAX_PARSED_BYTES:
        raise TooLargeError(f"{path} is over the limit of 512 MiB of GeoJSON. Split it by region.")
    content = json.loads(text)
    features = content if isinstance(content, list) else content.get("features", [content])
    wanted = [feature for feature in features if _is_detection(feature) != regions]
    record = content.get(RECORD_KEY, {}) if isinstance(content, dict) else {}
    return _outlines(wanted or features, record)


def _own_features(file: IO[bytes], path: Path) -> Iterable[dict[str, Any]]:
    while (line := file.readline(MAX_PARSED_BYTES)).strip() != b"]}":
        if file.tell() > MAX_ANNOTATION_BYTES:
            raise TooLargeError(
                f"{path} is over the limit of 4 GiB of outlines. Split it by region."
            )
        if not line.isspace():
            yield from_json(line.rstrip(b", \r\n"))
    file.read(1)  # gzip checks its sum only on reaching the end


def _outlines(features: Iterable[dict[str, Any]], record: dict[str, Any]) -> Outlines:
    shapes, ids = [], []
    for feature in features:
        geometry = feature.get("nucleusGeometry") or feature.get("geometry", feature)
        if geometry and geometry["type"] in ("Polygon", "MultiPolygon") and geometry["coordinates"]:
            shapes.append(shapely.geometry.shape(geometry))
            measurements = (feature.get("properties") or {}).get("measurements")
            ids.append(measurements.get(ID_MEASUREMENT) if isinstance(measurements, dict) else None)
    kept = all(isinstance(label, int | float) and 1 <= label < 2**31 for label in ids)
    kept = kept and len(set(ids)) == len(ids)  # a copied outline keeps its measurements
    return Outlines(
        shapes, np.array(ids, int).tolist() if kept else list(range(1, len(ids) + 1)), record
    )


def _is_detection(feature: dict[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    # QuPath before 0.4 used `object_type`, and before 0.3 put the class in `id`.
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return kind in ("detection", "cell", "PathDetectionObject", "PathCellObject")
