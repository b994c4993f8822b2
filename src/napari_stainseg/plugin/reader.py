"""The napari reader: slides, and every result that we write."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image

from napari_stainseg.core.files import PathLike, is_zarr
from napari_stainseg.core.progress import Progress, silent
from napari_stainseg.exchange.formats import TABLE_SUFFIXES, holds_outlines
from napari_stainseg.plugin.bridge import bindings, layers
from napari_stainseg.plugin.bridge.layer_data import (
    LayerData,
    nuclei_layer,
    slide_layer,
    table_layer,
)
from napari_stainseg.slides.opening import open_slide, slide_name
from napari_stainseg.slides.provenance import LABELS_FORMAT
from napari_stainseg.workspace.open_result import OpenResult

_SIGNATURES = {".csv": b"id,x_", ".xml": b"Annotations", ".parquet": b"PAR1"}
"""Suffixes that other readers want too, and what is near the start of the files that we read."""


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """Accept every slide that matches our patterns, so that a bad one gets our explanation."""
    paths = map(Path, path if isinstance(path, list) else [path])
    return _read_all if all(map(_is_ours, paths)) else None


def _is_ours(path: Path) -> bool:
    if path.is_dir():
        described = (path / name for name in (".zattrs", "zarr.json"))
        text = b"".join(file.read_bytes() for file in described if file.is_file())
        is_image = b"multiscales" in text or b"bioformats2raw" in text
        return is_image if is_zarr(path) else any(path.glob("*.[dD][cC][mM]"))
    if signature := _SIGNATURES.get(path.suffix.lower()):
        with suppress(OSError), path.open("rb") as file:
            return signature in file.read(1024)
    return True


def _read_all(path: str | list[str]) -> list[LayerData]:
    viewer = napari.current_viewer()
    image = next(filter(bindings.is_rgb_image, reversed(viewer.layers)), None) if viewer else None
    paths = path if isinstance(path, list) else [path]
    return [laid_over(image, read_layer(each, scan_origin=scan_origin_of(image))) for each in paths]


def scan_origin_of(image: Image | None) -> tuple[int, int]:
    """Return where QuPath's coordinates start on an open image."""
    binding = None if image is None else bindings.binding_in(image.metadata, bindings.ImageBinding)
    slide = binding.source if binding else None
    # Outlines that were drawn on an exported region count from its own corner.
    return slide.scan_origin if slide and not any(slide.origin) else (0, 0)


def laid_over(image: Image | None, layer: LayerData) -> LayerData:
    """Put nuclei on an image's pixels, unless both know their size in microns."""
    data, settings, kind = layer
    binding = bindings.binding_in(settings.get("metadata", {}), bindings.NucleiBinding)
    if not (binding and binding.result) or image is None:
        return layer
    if "units" in settings and layers.pixel_size(image):
        return layer
    box = binding.result.found.image_region
    return data, settings | layers.placement(image, (box.top, box.left)), kind


def read_layer(
    path: PathLike, progress: Progress = silent, *, scan_origin: tuple[int, int] = (0, 0)
) -> LayerData:
    """Open a file as a lazy layer, in its place, scaled in microns where that is known."""
    file, name = Path(path).absolute(), slide_name(path)
    if file.suffix.lower() in TABLE_SUFFIXES:
        return table_layer(path, name)
    slide = None if holds_outlines(file) else open_slide(file)
    if slide is None or slide.record.get("format") == LABELS_FORMAT:
        return nuclei_layer(OpenResult.from_file(file, progress, scan_origin=scan_origin), name)
    slide.load_overview(progress)
    return slide_layer(slide, name, file)
