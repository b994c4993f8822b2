"""Pixels to nuclei: the one path that serves an array, the visible tile and a slide's region."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.errors import OptionError, PixelSizeError, TooLargeError
from napari_stainseg.files import PathLike
from napari_stainseg.io.opening import as_slide
from napari_stainseg.io.slide import Slide, checked_mpp
from napari_stainseg.pixels import Labels, Rgb
from napari_stainseg.progress import Progress, portion, silent
from napari_stainseg.region import Region
from napari_stainseg.segmentation.devices import choose_device
from napari_stainseg.segmentation.grid import model_zoom, nearest, resample
from napari_stainseg.segmentation.inference import DEFAULT_WINDOW, predict_maps
from napari_stainseg.segmentation.instances import find_cores, grow_cores, heights, renumber
from napari_stainseg.segmentation.model import Model, load_model
from napari_stainseg.segmentation.network import MAPS
from napari_stainseg.segmentation.result import Segmentation

MAX_REGION_PIXELS = 256_000_000
"""The most that one call segments, on the finer of the slide's grid and the model's."""

COARSEST_MPP = 2.0
_MIN_CHUNK = 64
_NUCLEUS_MARGIN = 64
"""Model pixels around a region that are segmented too, so that a cut nucleus keeps its shape."""


def segment(
    image: Any,
    mpp: float | None = None,
    model: PathLike | Model = "default",
    device: str = "auto",
    *,
    chunk: int | None = None,
) -> Labels:
    """Find the nuclei in an image, and return (H, W) int32 labels, 0 for background.

    Parameters
    ----------
    image
        An RGB array, a `Slide` or a path.
    mpp
        Microns per pixel. It may be left out only where the file records it.
    model
        A shipped model's name, or a model file.
    device
        `auto` (CUDA, else Apple's MPS, else the CPU), `cpu`, `mps`, `cuda` or `cuda:N`.
    chunk
        The side, in pixels, of what the network sees at once. It sets memory, not the result.
    """
    return segment_region(as_slide(image), mpp=mpp, model=model, device=device, chunk=chunk).labels


def segment_region(
    slide: Slide,
    region: Region | None = None,
    *,
    mpp: float | None = None,
    model: PathLike | Model = "default",
    device: str = "auto",
    chunk: int | None = None,
    fit: Callable[[], ColorTransform] | None = None,
    keep_maps: bool = False,
    max_pixels: int = MAX_REGION_PIXELS,
    progress: Progress = silent,
) -> Segmentation:
    """Segment a region as it would be within the whole slide, reading the margin that takes.

    `fit` gives the transform to look through. It is called once all else has been checked.
    """
    region = slide.clip(region)
    slide.check_rgb()
    mpp = _pixel_size(slide, mpp)
    if chunk is not None and chunk < _MIN_CHUNK:
        raise OptionError(f"A chunk of {chunk} pixels is too small. Use at least {_MIN_CHUNK}.")
    model = load_model(model)
    zoom = model_zoom(mpp, model.spec.mpp)
    _check_area(region, mpp, zoom, max_pixels)
    network = model.prepared_for(choose_device(device))
    transform = fit() if fit else None

    def read(box: Region) -> Rgb:
        return transform.recolor(slide.read(box)) if transform else slide.read(box)

    model_bounds = slide.bounds.scaled(zoom)
    predicted = region.scaled(zoom).grown(_NUCLEUS_MARGIN) & model_bounds
    maps = predict_maps(
        network,
        partial(resample, read, slide.bounds, zoom),
        model_bounds,
        predicted,
        window=DEFAULT_WINDOW if chunk is None else int(chunk * zoom),
        progress=portion(progress, 0, 0.9),
    )

    def on_slide(values: Any, box: Region) -> Any:
        return resample(lambda part: values[part.within(predicted)], predicted, 1 / zoom, box)

    # Nuclei are told apart at the model's resolution, and outlined at the slide's.
    thresholds, relief = model.spec.thresholds, heights(maps[1], maps[2])
    around = predicted.scaled(1 / zoom) & slide.bounds
    cores = nearest(find_cores(relief, thresholds, float(mpp / zoom)), predicted, 1 / zoom, around)
    labels = grow_cores(cores, on_slide(maps[0], around), on_slide(relief, around), thresholds, mpp)
    if around != region:
        labels = renumber(np.ascontiguousarray(labels[region.within(around)]), 0.0)
    kept = zip(MAPS, maps, strict=True) if keep_maps else ()
    progress(1.0)
    return Segmentation(
        labels,
        region,
        mpp,
        maps={name: on_slide(values, region) for name, values in kept},
        transform=transform,
        scan_origin=slide.scan_origin,
    )


def _pixel_size(slide: Slide, given: float | None) -> float:
    mpp = checked_mpp(given) or slide.mpp
    if mpp is None:
        raise PixelSizeError(
            "This image's pixel size is unknown. Give it in microns per pixel (mpp): "
            "about 0.25 for a 40x scan and 0.5 for 20x."
        )
    if mpp > COARSEST_MPP:
        raise PixelSizeError(
            f"At {mpp:g} microns per pixel nuclei cannot be made out. "
            f"Use a scan at {COARSEST_MPP:g} or finer, or correct the pixel size."
        )
    return mpp


def _check_area(region: Region, mpp: float, zoom: Fraction, max_pixels: int) -> None:
    limit = max_pixels / max(float(zoom), 1) ** 2
    if region.area > limit:
        mm2 = (mpp / 1000) ** 2
        raise TooLargeError(
            f"This area ({region.area * mm2:,.1f} mm²) is too large to segment at the model's "
            f"resolution; the limit is {limit * mm2:,.1f} mm². Zoom in, or choose a smaller region."
        )
