"""The napari reader: slides, and every result that we write."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import napari
from napari.layers import Image

from napari_stainseg.core.files import PathLike, is_zarr
from napari_stainseg.core.progress import Progress, silent
from napari_stainseg.exchange.labels import holds_outlines, open_corrections, open_labels
from napari_stainseg.exchange.nucleus_table import TABLE_SUFFIXES
from napari_stainseg.plugin.bridge.layer_data import (
    LayerData,
    labels_layer,
    scale_settings,
    slide_layer,
    table_layer,
)
from napari_stainseg.plugin.bridge.layers import (
    LABELS_KEY,
    PATH_KEY,
    SLIDE_KEY,
    is_rgb_image,
    pixel_size,
    placement,
    slide_of,
)
from napari_stainseg.slides.opening import open_slide, slide_name
from napari_stainseg.slides.provenance import LABELS_FORMAT, recorded_region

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
    image = next(filter(is_rgb_image, reversed(viewer.layers)), None) if viewer else None
    paths = path if isinstance(path, list) else [path]
    return [laid_over(image, read_layer(each, scan_origin=scan_origin_of(image))) for each in paths]


def scan_origin_of(image: Image | None) -> tuple[int, int]:
    """Return where QuPath's coordinates start on an open image."""
    return (
        slide_of(image).scan_origin if image is not None and SLIDE_KEY in image.metadata else (0, 0)
    )


def laid_over(image: Image | None, layer: LayerData) -> LayerData:
    """Put labels on an image's pixels, unless both know their size in microns."""
    data, settings, kind = layer
    if kind != "labels" or image is None or ("units" in settings and pixel_size(image)):
        return layer
    region = settings["metadata"][LABELS_KEY].region
    return data, settings | placement(image, (region.top, region.left)), kind


def read_layer(
    path: PathLike, progress: Progress = silent, *, scan_origin: tuple[int, int] = (0, 0)
) -> LayerData:
    """Open a file as a lazy layer, in its place, scaled in microns where that is known."""
    name = slide_name(path)
    if Path(path).suffix.lower() in TABLE_SUFFIXES:
        return table_layer(path, name)
    if holds_outlines(path):
        return labels_layer(open_labels(path, scan_origin=scan_origin), name, progress)
    slide = open_slide(path)
    if slide.record.get("format") == LABELS_FORMAT:
        store = Path(path).absolute()
        labels = open_corrections(store) if is_zarr(store) else open_labels(store)
        data, settings, kind = labels_layer(labels, name, progress)
        settings["metadata"][PATH_KEY] = store
        return data, settings, kind
    slide.load_overview(progress)
    data, settings, kind = slide_layer(slide, name)
    settings |= scale_settings(slide.mpp, recorded_region(slide.record, slide.shape))
    settings.setdefault("metadata", {})[PATH_KEY] = Path(path).absolute()
    return data, settings, kind
