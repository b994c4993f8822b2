"""The napari reader."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from napari_stainseg.files import PathLike
from napari_stainseg.io.opening import open_slide
from napari_stainseg.io.slide import Slide
from napari_stainseg.plugin.layers import PATH_KEY, SLIDE_KEY
from napari_stainseg.progress import Progress, silent

LayerData = tuple[Any, dict[str, Any], str]


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]]:
    """Accept every file that matches our patterns, so that a bad one gets our explanation."""
    return _read_all


def _read_all(path: str | list[str]) -> list[LayerData]:
    return [read_slide(each) for each in (path if isinstance(path, list) else [path])]


def read_slide(path: PathLike, progress: Progress = silent) -> LayerData:
    """Open a file as a lazy image layer, scaled in microns where its pixel size is known."""
    slide = open_slide(path)
    slide.load_overview(progress)
    data, settings, kind = slide_layer(slide, Path(path).stem)
    settings.setdefault("metadata", {})[PATH_KEY] = Path(path).absolute()
    return data, settings, kind


def slide_layer(slide: Slide, name: str) -> LayerData:
    """Describe a slide's layer. The channels of one that is not RGB get a layer each."""
    multiscale = len(slide.levels) > 1
    settings: dict[str, Any] = {"name": name, "multiscale": multiscale, **scale_settings(slide.mpp)}
    if slide.is_rgb:
        settings |= {"rgb": True, "contrast_limits": (0, 255), "metadata": {SLIDE_KEY: slide}}
    elif len(slide.shape) == 3:
        settings["channel_axis"] = 2
    return slide.levels if multiscale else slide.levels[0], settings, "image"


def scale_settings(mpp: float | None) -> dict[str, Any]:
    """Return the layer settings for a pixel size."""
    return {} if mpp is None else {"scale": (mpp, mpp), "units": "micrometer"}
