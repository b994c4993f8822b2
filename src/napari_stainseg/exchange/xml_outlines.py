"""Outlines in ImageScope's and ASAP's XML, in level-0 pixels."""

import json
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any
from xml.parsers.expat import ParserCreate
from xml.sax.saxutils import quoteattr

import shapely

from napari_stainseg.color.palette import Color
from napari_stainseg.core.errors import FileError, TooLargeError
from napari_stainseg.core.progress import Progress
from napari_stainseg.exchange.records import record_of
from napari_stainseg.nuclei.annotations import Annotation
from napari_stainseg.nuclei.classes import NO_CLASS
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.nuclei.polygons import Outlines, Traced, traced_nuclei
from napari_stainseg.slides.provenance import OUTLINES_RECORD_KEY

MAX_DEPTH = 32
_UNCLASSIFIED = "Nuclei", (0, 255, 0)
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f]")


def write_imagescope(path: Path, nuclei: Nuclei, progress: Progress) -> None:
    """Write a layer of regions for each class. A region's text is its nucleus's id."""
    record = quoteattr(json.dumps(record_of(nuclei, lists_classes=False)))
    attributes = f'<Attribute Id="0" Name="{OUTLINES_RECORD_KEY}" Value={record}/>'
    scale = "" if nuclei.mpp is None else f' MicronsPerPixel="{nuclei.mpp}"'
    layers = {NO_CLASS: _UNCLASSIFIED} | dict(enumerate(nuclei.classes.items()))
    with ExitStack() as stack, path.open("w", encoding="utf-8") as file:
        # Nuclei come in the slide's order, so each layer waits in a file of its own.
        spools = {
            code: stack.enter_context(TemporaryFile("w+", encoding="utf-8", dir=path.parent))
            for code in layers
        }
        numbers = count(1)
        for nucleus, code in traced_nuclei(nuclei, (0, 0), progress):
            spools[code].writelines(_regions(nucleus, numbers))
        file.write(f"<Annotations{scale}>\n")
        for number, (code, (name, (red, green, blue))) in enumerate(layers.items(), start=1):
            file.write(
                f'<Annotation Id="{number}" Name={quoteattr(_NOT_XML.sub(" ", name))} Type="4" '
                f'LineColor="{blue << 16 | green << 8 | red}" Visible="1">\n'
                f"<Attributes>{attributes if number == 1 else ''}</Attributes>\n"
                "<Regions>\n<RegionAttributeHeaders/>\n"
            )
            spools[code].seek(0)
            shutil.copyfileobj(spools[code], file)
            file.write("</Regions>\n</Annotation>\n")
        file.write("</Annotations>\n")


def _regions(nucleus: Traced, numbers: Iterator[int]) -> Iterator[str]:
    """Yield a region for each of a nucleus's rings. Holes are negative regions."""
    for polygon in nucleus.polygons:
        for index, ring in enumerate(polygon):
            number, is_hole = next(numbers), index > 0
            vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in ring)
            yield (
                f'<Region Id="{number}" DisplayId="{number}" Type="0" Text="{nucleus.id}" '
                f'NegativeROA="{is_hole:d}"><Vertices>{vertices}</Vertices></Region>\n'
            )


def read_xml(path: Path) -> Outlines:
    """Return every outline that has area. Its class is its layer's name, or its group's."""
    reader, parser = _Reader(path), ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
    parser.EntityDeclHandler = reader.refuse_entity
    with path.open("rb") as file:
        parser.ParseFile(file)
    kept = [
        each._replace(color=reader.colors.get(each.class_name))
        for each in reader.annotations
        if each.shape.area > 0
    ]
    ids = [int(each.name) for each in kept] if reader.record else list(range(1, len(kept) + 1))
    return Outlines(kept, ids, reader.record)


class _Reader:
    """Collects outlines as the parser streams past them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record: dict[str, Any] = {}
        self.annotations: list[Annotation] = []
        self.colors: dict[str, Color] = {}
        self._open: list[dict[str, str]] = []
        self._is_asap = False
        self._points: list[tuple[float, ...]] = []
        self._layer: list[Annotation] = []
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
        elif tag == "Attribute" and attributes.get("Name") == OUTLINES_RECORD_KEY:
            self.record = json.loads(attributes["Value"])
        elif tag == "Group" and re.fullmatch("#[0-9a-fA-F]{6}", attributes.get("Color", "")):
            red, green, blue = bytes.fromhex(attributes["Color"][1:])
            self.colors[attributes.get("Name", "")] = red, green, blue

    def end(self, tag: str) -> None:
        attributes = self._open.pop()
        if tag == "Region":
            self._add_region(attributes, _imagescope(attributes.get("Type", "0"), self._points))
        elif tag != "Annotation":
            return
        elif not self._is_asap:
            self._finish_layer(attributes)
        elif attributes.get("Type") in ("Polygon", "Spline", "Rectangle"):
            name, group = attributes.get("Name", ""), attributes.get("PartOfGroup", "None")
            class_name = "" if group == "None" else group
            self.annotations.append(Annotation(_polygon(self._points), name, class_name))
        self._points = []

    def _add_region(self, attributes: dict[str, str], shape: Any) -> None:
        text = attributes.get("Text", "")
        # Regions that someone added to our file have no id, so the record no longer holds.
        self.record = self.record if text.isdecimal() else {}
        if attributes.get("NegativeROA") != "1":
            self._layer.append(Annotation(shape, text))
        elif self.record:  # our holes follow their own shell, and may hold other nuclei
            self._layer[-1] = self._layer[-1]._replace(shape=self._layer[-1].shape - shape)
        else:
            self._holes.append(shape)

    def _finish_layer(self, attributes: dict[str, str]) -> None:
        name, packed = attributes.get("Name", ""), attributes.get("LineColor", "")
        color = None
        if packed.isdecimal():
            color = int(packed) & 255, int(packed) >> 8 & 255, int(packed) >> 16 & 255
            self.colors[name] = color
        class_name = "" if (name, color) == _UNCLASSIFIED else name
        holes = shapely.union_all(self._holes)
        self.annotations += [
            Annotation(each.shape - holes if self._holes else each.shape, each.name, class_name)
            for each in self._layer
        ]
        self._layer, self._holes = [], []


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
