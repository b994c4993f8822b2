"""Slides, labels and tables as napari's layer data."""

from typing import Any

import numpy as np

from napari_stainseg.core.files import PathLike
from napari_stainseg.core.progress import Progress, silent
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.nucleus_table import read_nucleus_table
from napari_stainseg.nuclei.corrections import Corrections
from napari_stainseg.nuclei.label_image import LabelImage
from napari_stainseg.plugin.bridge.editing import Editing
from napari_stainseg.plugin.bridge.layers import (
    EDITING_KEY,
    LABELS_KEY,
    SLIDE_KEY,
    nucleus_colors,
)
from napari_stainseg.slides.slide import Slide

LayerData = tuple[Any, dict[str, Any], str]

UNCACHED = {"cache": False}
"""napari would keep every view that was ever seen, up to a quarter of the computer's memory."""
_EDITABLE_PIXELS = 16_000_000
"""Smaller labels are loaded, so that they can be painted. Larger ones stay a lazy pyramid."""


def slide_layer(slide: Slide, name: str) -> LayerData:
    """Describe a slide's layer. The channels of one that is not RGB get a layer each."""
    multiscale = len(slide.levels) > 1
    settings: dict[str, Any] = {"name": name, "multiscale": multiscale, **scale_settings(slide.mpp)}
    settings |= UNCACHED
    if slide.is_rgb:
        settings |= {"rgb": True, "contrast_limits": (0, 255), "metadata": {SLIDE_KEY: slide}}
    elif len(slide.shape) == 3:
        settings["channel_axis"] = 2
    return slide.levels if multiscale else slide.levels[0], settings, "image"


def labels_layer(
    source: LabelImage | Corrections, name: str, progress: Progress = silent
) -> LayerData:
    """Describe a Labels layer, which keeps its corrections if it is given any."""
    labels = source.result if isinstance(source, Corrections) else source
    metadata: dict[str, Any] = {LABELS_KEY: labels}
    settings = {"name": name, "colormap": nucleus_colors(), "metadata": metadata}
    settings |= scale_settings(labels.mpp, labels.region) | UNCACHED
    pyramid = labels.as_slide() if labels.region.area > _EDITABLE_PIXELS else None
    if pyramid:
        pyramid.load_overview(progress)
        settings["multiscale"] = True
    if isinstance(source, Corrections):
        metadata[EDITING_KEY] = editing = Editing(
            source, pyramid, labels.provenance.get("slide", "")
        )
        return editing.data(), settings, "labels"
    return pyramid.levels if pyramid else labels.read().copy(), settings, "labels"


def table_layer(path: PathLike, name: str) -> LayerData:
    """Describe a table's nuclei as points."""
    columns = read_nucleus_table(path)
    unit = "um" if "x_um" in columns else "px"
    centers = np.column_stack([columns[f"y_{unit}"], columns[f"x_{unit}"]])
    settings = {"name": name, "features": columns, "size": 2 if unit == "um" else 8}
    return centers, settings | ({"units": "micrometer"} if unit == "um" else {}), "points"


def scale_settings(mpp: float | None, region: Region | None = None) -> dict[str, Any]:
    """Return the layer settings for a pixel size and a place on the slide."""
    settings: dict[str, Any] = {} if mpp is None else {"scale": (mpp, mpp), "units": "micrometer"}
    if region:
        settings["translate"] = region.top * (mpp or 1), region.left * (mpp or 1)
    return settings
