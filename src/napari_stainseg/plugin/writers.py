"""The napari writers. They write full resolution, and replace only masks and slides of our own.

napari picks a writer by suffix alone, so what is no mask or slide goes on to its own writers.
"""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from napari_builtins.io import napari_write_image, napari_write_labels
from pint import Quantity

from napari_stainseg.core.errors import OutputExistsError, StainSegError
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.labels import label_image
from napari_stainseg.plugin.bridge.layers import CLASSES_KEY, SLIDE_KEY
from napari_stainseg.plugin.bridge.masks import own_labels
from napari_stainseg.slides.opening import open_slide
from napari_stainseg.slides.provenance import IMAGE_FORMAT, LABELS_FORMAT, make_record
from napari_stainseg.slides.pyramids import write_image
from napari_stainseg.slides.slide import Slide, plausible_mpp


def write_labels_layer(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Write a Labels layer as a mask, outlines or a table."""
    labels = own_labels(data, meta["metadata"], bool(meta.get("multiscale")))
    if labels is None:
        finest = data[0] if meta.get("multiscale") else data
        if finest.ndim != 2:
            return [napari_write_labels(path, finest, meta)]
        classes = meta["metadata"].get(CLASSES_KEY, {})
        labels = replace(label_image(finest, *_placing(finest, meta)), classes=classes)
    labels.save(path, overwrite=_may_replace(path, LABELS_FORMAT))
    return [path]


def write_image_layer(path: str, data: Any, meta: dict[str, Any]) -> list[str]:
    """Write an RGB layer as a pyramid."""
    if not meta.get("rgb"):
        return [napari_write_image(path, data, meta)]
    finest, source = data[0] if meta.get("multiscale") else data, meta["metadata"].get(SLIDE_KEY)
    is_source = source is not None and getattr(finest, "name", None) == source.levels[0].name
    slide = source if is_source else Slide.from_arrays(finest)
    mpp, region = _placing(finest, meta)
    record = make_record(IMAGE_FORMAT, region, mpp, slide.scan_origin, slide.record)
    write_image(path, slide.planes[0], record, overwrite=_may_replace(path, IMAGE_FORMAT))
    return [path]


def _may_replace(path: str, kind: str) -> bool:
    """Tell a file that we wrote. Any other may be a slide, or its annotations."""
    if not Path(path).exists():
        return False
    with suppress(StainSegError):
        if open_slide(path).record.get("format") == kind:
            return True
    raise OutputExistsError(f"{path} already exists. Choose another name, or use the Export tab.")


def _placing(finest: Any, meta: dict[str, Any]) -> tuple[float | None, Region]:
    scale, length = meta["scale"][-2:], Quantity(meta["scale"][-1], str(meta["units"][-1]))
    mpp = plausible_mpp(length.m_as("micrometer")) if length.check("[length]") else None
    top, left = np.rint(np.divide(meta["translate"][-2:], scale)).astype(int)
    return mpp, Region.covering(finest.shape).moved(top, left)
