"""Outlines in ImageScope's and ASAP's XML, in level-0 pixels."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from xml.parsers.expat import ParserCreate
from xml.sax.saxutils import quoteattr

import shapely

from napari_stainseg.core.errors import FileError, TooLargeError
from napari_stainseg.exchange.geojson import RECORD_KEY
from napari_stainseg.nuclei.polygons import Outlines, Traced

MAX_DEPTH = 32


def write_imagescope(path: Path, nuclei: Iterable[Traced], record: dict[str, Any]) -> None:
    """Write one layer of regions, whose text is their nucleus's id. Holes are negative regions."""
    scale = "" if record["mpp"] is None else f' MicronsPerPixel="{record["mpp"]}"'
    with path.open("w", encoding="utf-8") as file:
        file.write(
            f'<Annotations{scale}>\n<Annotation Id="1" Name="Nuclei" Type="4" LineColor="65280" '
            f'Visible="1">\n<Attributes><Attribute Id="0" Name="{RECORD_KEY}" '
            f"Value={quoteattr(json.dumps(record))}/></Attributes>\n<Regions>\n"
            "<RegionAttributeHeaders/>\n"
        )
        rings = (
            (nucleus.id, index > 0, ring)
            for nucleus in nuclei
            for polygon in nucleus.polygons
            for index, ring in enumerate(polygon)
        )
        for number, (label, is_hole, ring) in enumerate(rings, start=1):
            vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ring)
            file.write(
                f'<Region Id="{number}" DisplayId="{number}" Type="0" Text="{label}" '
                f'NegativeROA="{is_hole:d}"><Vertices>{vertices}</Vertices></Region>\n'
            )
        file.write("</Regions>\n</Annotation>\n</Annotations>\n")


def read_xml(path: Path) -> Outlines:
    """Return every outline that has area."""
    reader, parser = _Reader(path), ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.EntityDeclHandler = reader.refuse_entity
    with path.open("rb") as file:
        parser.ParseFile(file)
    kept = [(label, shape) for label, shape in reader.shapes if shape.area > 0]
    ids = [label for label, _ in kept] if reader.record else list(range(1, len(kept) + 1))
    return Outlines([shape for _, shape in kept], ids, reader.record)


class _Reader:
    """Collects outlines as the parser streams past them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record: dict[str, Any] = {}
        self.shapes: list[tuple[int, Any]] = []
        self._open: list[dict[str, str]] = []
        self._is_asap = False
        self._points: list[tuple[float, ...]] = []
        self._layer: list[tuple[int, Any]] = []
        self._holes: list[Any] = []

    def refuse_entity(self, *_: object) -> None:
        raise FileError(f"{self.path} declares XML entities, which no annotation file needs.")

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        if not self._open:
            self._is_asap = {"Annotations": False, "ASAP_Annotations": True}[tag]
        if len(self._open) == MAX_DEPTH:
            raise TooLargeError(f"{self.path} is nested over {MAX_DEPTH} deep, unlike annotations.")
        self._open.append(attributes)
        if tag in ("Vertex", "V", "Coordinate"):  # HALO shortens `Vertex`
            # Both programs write the decimal comma of the computer's locale.
            self._points.append(tuple(float(attributes[axis].replace(",", ".")) for axis in "XY"))
        elif tag == "Attribute" and attributes.get("Name") == RECORD_KEY:
            self.record = json.loads(attributes["Value"])

    def end(self, tag: str) -> None:
        attributes = self._open.pop()
        if tag == "Region":
            self._add_region(attributes, _imagescope(attributes.get("Type", "0"), self._points))
        elif tag != "Annotation":
            return
        elif not self._is_asap:
            holes = shapely.union_all(self._holes)
            self.shapes += [
                (n, shape - holes if self._holes else shape) for n, shape in self._layer
            ]
            self._layer, self._holes = [], []
        elif attributes.get("Type") in ("Polygon", "Spline", "Rectangle"):
            self.shapes.append((0, _polygon(self._points)))
        self._points = []

    def _add_region(self, attributes: dict[str, str], shape: Any) -> None:
        text = attributes.get("Text", "")
        # Regions that someone added to our file have no id, so the record no longer holds.
        self.record = self.record if text.isdecimal() else {}
        if attributes.get("NegativeROA") != "1":
            self._layer.append((int(text) if self.record else 0, shape))
        elif self.record:  # our holes follow their own shell, and may hold other nuclei
            self._layer[-1] = self._layer[-1][0], self._layer[-1][1] - shape
        else:
            self._holes.append(shape)


def _polygon(points: list[tuple[float, ...]]) -> Any:
    polygon = shapely.Polygon(points if len(points) >= 3 else None)
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _imagescope(kind: str, points: list[tuple[float, ...]]) -> Any:
    """HALO spells the types out."""
    if kind not in ("1", "2", "Rectangle", "Ellipse") or len(points) != 2:
        return _polygon([] if kind in ("3", "4", "Ruler") else points)
    box = shapely.box(*points[0], *points[1])
    if kind in ("1", "Rectangle"):
        return box
    left, top, right, bottom = box.bounds
    circle = box.centroid.buffer(0.5, quad_segs=32)
    return shapely.affinity.scale(circle, right - left, bottom - top)
