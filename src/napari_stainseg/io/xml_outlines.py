"""Outlines from ImageScope's and ASAP's XML, in level-0 pixels."""

from typing import Any
from xml.etree.ElementTree import Element, fromstring

import shapely


def parse_xml(content: bytes) -> list[Any]:
    """Return every outline that has area. Expat itself refuses runaway entities."""
    root = fromstring(content)
    reader = {"Annotations": _imagescope, "ASAP_Annotations": _asap}[root.tag]
    return [outline for outline in reader(root) if outline.area > 0]


def _points(vertices: list[Element]) -> list[tuple[float, ...]]:
    # Both programs write the decimal comma of the computer's locale.
    return [
        tuple(float(vertex.attrib[axis].replace(",", ".")) for axis in "XY") for vertex in vertices
    ]


def _polygon(points: list[tuple[float, ...]]) -> Any:
    polygon = shapely.Polygon(points if len(points) >= 3 else None)
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)


def _imagescope(root: Element) -> list[Any]:
    outlines = []
    for layer in root.iter("Annotation"):
        drawn: list[Any] = []
        holes: list[Any] = []
        for region in layer.iter("Region"):
            # HALO shortens `Vertex` to `V`, and spells the types out.
            points = _points(region.findall("Vertices/*"))
            kind = region.get("Type", "0")
            if kind in ("1", "2", "Rectangle", "Ellipse") and len(points) == 2:
                box = shapely.box(*points[0], *points[1])
                outline = _ellipse(box) if kind in ("2", "Ellipse") else box
            else:
                outline = _polygon([] if kind in ("3", "4", "Ruler") else points)
            (holes if region.get("NegativeROA") == "1" else drawn).append(outline)
        outlines += list(shapely.difference(drawn, shapely.union_all(holes))) if holes else drawn
    return outlines


def _ellipse(box: Any) -> Any:
    left, top, right, bottom = box.bounds
    circle = box.centroid.buffer(0.5, quad_segs=32)
    return shapely.affinity.scale(circle, right - left, bottom - top)


def _asap(root: Element) -> list[Any]:
    return [
        _polygon(_points(annotation.findall("Coordinates/Coordinate")))
        for annotation in root.iter("Annotation")
        if annotation.get("Type") in ("Polygon", "Spline", "Rectangle")
    ]
