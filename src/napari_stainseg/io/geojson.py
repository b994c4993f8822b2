"""QuPath's GeoJSON. Coordinates in the file count from the slide's scan origin."""

import gzip
import hashlib
import json
import uuid
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from napari_stainseg.io.polygons import trace
from napari_stainseg.pixels import Labels

ID_MEASUREMENT = "Nucleus ID"
RECORD_KEY = "napari_stainseg"

# QuPath refuses a classification that has a name but no color.
_CLASSIFICATION = json.dumps({"name": "Nucleus", "color": [0, 200, 110]})


def write_geojson(
    path: Path, labels: Labels, corner: tuple[int, int], mpp: float | None, record: dict[str, Any]
) -> None:
    """Write one detection per nucleus; `corner` is the row and column of `labels[0, 0]`."""
    ids, outlines = trace(labels)
    outlines = shapely.transform(outlines, lambda points: points + corner[::-1])
    areas = shapely.area(outlines) * (mpp or 1) ** 2
    area_name = "Area px^2" if mpp is None else "Area µm^2"
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "wt", encoding="utf-8") as file:
        file.write('{"type":"FeatureCollection","features":[')
        for index, geometry in enumerate(shapely.to_geojson(outlines)):
            # QuPath keeps an id only if it is a UUID. The same outline always gets the same one.
            digest = hashlib.blake2b(geometry.encode(), digest_size=16).digest()
            measurements = {ID_MEASUREMENT: int(ids[index]), area_name: round(areas[index], 3)}
            file.write(",\n" if index else "\n")
            file.write(
                f'{{"type":"Feature","id":"{uuid.UUID(bytes=digest, version=4)}",'
                f'"geometry":{geometry},"properties":{{"objectType":"detection",'
                f'"classification":{_CLASSIFICATION},"measurements":{json.dumps(measurements)}}}}}'
            )
        file.write(f'\n],"{RECORD_KEY}":{json.dumps(record, allow_nan=False)}}}\n')


def parse_geojson(text: bytes) -> tuple[list[Any], list[int], dict[str, Any]]:
    """Return the outlines of a file's nuclei, their ids, and our record if it has one.

    A cell gives its nucleus. Where there are detections or cells, annotations are the
    regions drawn around them, and are left out. Points and lines have no area.
    """
    content = json.loads(text)
    features = content if isinstance(content, list) else content.get("features", [content])
    detected = [feature for feature in features if _is_detection(feature)]
    outlines, ids = [], []
    for feature in detected or features:
        geometry = feature.get("nucleusGeometry") or feature.get("geometry", feature)
        if geometry and geometry["type"] in ("Polygon", "MultiPolygon") and geometry["coordinates"]:
            outlines.append(shapely.geometry.shape(geometry))
            measurements = (feature.get("properties") or {}).get("measurements")
            ids.append(measurements.get(ID_MEASUREMENT) if isinstance(measurements, dict) else None)
    kept = all(isinstance(label, int | float) and 1 <= label < 2**31 for label in ids)
    numbered = np.array(ids, int).tolist() if kept else list(range(1, len(ids) + 1))
    return outlines, numbered, content.get(RECORD_KEY, {}) if isinstance(content, dict) else {}


def _is_detection(feature: dict[str, Any]) -> bool:
    properties = feature.get("properties") or {}
    # QuPath before 0.4 used `object_type`, and before 0.3 put the class in `id`.
    kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
    return kind in ("detection", "cell", "PathDetectionObject", "PathCellObject")
