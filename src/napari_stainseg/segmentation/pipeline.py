"""Pixels to nuclei: the one path that serves an array, the visible tile and a slide's region."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.errors import OptionError, PixelSizeError, TooLargeError
from napari_stainseg.files import PathLike
from napari_stainseg.io.opening import as_slide
from napari_stainseg.io.slide import Slide, checked_mpp
from napari_stainseg.normalization.sampling import read_patches
from napari_stainseg.pixels import Labels
from napari_stainseg.progress import Progress, portion, silent, track
from napari_stainseg.region import Region
from napari_stainseg.segmentation.catalog import Threshold, checked_threshold
from napari_stainseg.segmentation.devices import choose_device
from napari_stainseg.segmentation.grid import model_zoom, nearest, resample
from napari_stainseg.segmentation.inference import predict_maps
from napari_stainseg.segmentation.instances import (
    Thresholds,
    find_cores,
    grow_cores,
    heights,
    renumber,
)
from napari_stainseg.segmentation.members import Member, ready_members
from napari_stainseg.segmentation.model import Model, load_model
from napari_stainseg.segmentation.network import MAPS
from napari_stainseg.segmentation.result import Segmentation

Maps = NDArray[np.uint8]

MAX_REGION_PIXELS = 256_000_000
"""The most that one call segments, on the finer of the slide's grid and the model's."""

COARSEST_MPP = 2.0
_MIN_CHUNK = 64
_NUCLEUS_MARGIN = 64
"""Model pixels around a region that are segmented too, so that a cut nucleus keeps its shape."""
_OTSU_PATCHES = 16
_OTSU_RANGE = (0.25, 0.75)
"""Otsu's method would split even the faint noise of a slide with no nuclei."""


def segment(
    image: Any,
    mpp: float | None = None,
    model: PathLike | Model = "default",
    device: str = "auto",
    *,
    threshold: Threshold = "model",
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
        `default`, `ensemble`, or a model file.
    device
        `auto` (CUDA, else Apple's MPS, else the CPU), `cpu`, `mps`, `cuda` or `cuda:N`.
    threshold
        The least probability inside a nucleus: the `model`'s own, `otsu`'s for this slide,
        or a number.
    chunk
        The side, in pixels, of what the network sees at once. It sets memory, not the result.
    """
    settings: Any = {"mpp": mpp, "model": model, "device": device, "chunk": chunk}
    return segment_region(as_slide(image), threshold=threshold, **settings).labels


def segment_region(
    slide: Slide,
    region: Region | None = None,
    *,
    mpp: float | None = None,
    model: PathLike | Model = "default",
    device: str = "auto",
    threshold: Threshold = "model",
    chunk: int | None = None,
    fit: Callable[[], ColorTransform] | None = None,
    keep_maps: bool = False,
    max_pixels: int = MAX_REGION_PIXELS,
    progress: Progress = silent,
) -> Segmentation:
    """Segment a region as it would be within the whole slide, reading the margin that takes.

    `fit` gives the transform to look through. It is called once all else has been checked,
    and not for a model that has a normalizer of its own.
    """
    region = slide.clip(region)
    slide.check_rgb()
    mpp, threshold = _pixel_size(slide, mpp), checked_threshold(threshold)
    if chunk is not None and chunk < _MIN_CHUNK:
        raise OptionError(f"A chunk of {chunk} pixels is too small. Use at least {_MIN_CHUNK}.")
    model = load_model(model)
    zoom = model_zoom(mpp, model.spec.mpp)
    _check_area(region, mpp, zoom, max_pixels)
    members = ready_members(model, slide, choose_device(device), fit, portion(progress, 0, 0.05))
    view = _View(slide, mpp, zoom, members, chunk and int(chunk * zoom))
    thresholds = model.spec.thresholds
    if threshold == "otsu":
        key = model, zoom, None if model.normalizes else members[0].transform
        if key not in slide.memo:
            slide.memo[key] = view.otsu_threshold(portion(progress, 0.05, 0.1))
        threshold = slide.memo[key]
    if threshold != "model":
        thresholds = thresholds.replace(nucleus=threshold)

    predicted = region.scaled(zoom).grown(_NUCLEUS_MARGIN) & slide.bounds.scaled(zoom)
    keep_members = keep_maps and len(members) > 1
    mean, *each = view.predict(predicted, keep_members, portion(progress, 0.1, 0.9))
    kept = dict(zip(MAPS, mean, strict=True)) if keep_maps else {}
    if each:
        # The deviation of probabilities is at most a half, which becomes 255.
        deviation = np.std([maps[0] for maps in each], axis=0, dtype=np.float32)
        kept["disagreement"] = np.rint(2 * deviation).astype(np.uint8)
    nuclei = partial(view.nuclei, held=predicted, region=region, thresholds=thresholds)
    result = Segmentation(
        nuclei(mean),
        region,
        mpp,
        maps={name: view.on_slide(values, predicted, region) for name, values in kept.items()},
        members={member.name: nuclei(maps) for member, maps in zip(members, each, strict=False)},
        transform=None if model.normalizes and len(members) > 1 else members[0].transform,
        scan_origin=slide.scan_origin,
    )
    progress(1.0)
    return result


@dataclass(frozen=True)
class _View:
    """A slide as a model sees it, on a grid `zoom` times finer than its own."""

    slide: Slide
    mpp: float
    zoom: Fraction
    members: list[Member]
    window: int | None

    def predict(self, box: Region, keep_members: bool, progress: Progress) -> Maps:
        return predict_maps(
            self.members,
            partial(resample, self.slide.read, self.slide.bounds, self.zoom),
            self.slide.bounds.scaled(self.zoom),
            box,
            window=self.window,
            keep_members=keep_members,
            progress=progress,
        )

    def on_slide(self, values: Maps, held: Region, wanted: Region) -> Maps:
        return resample(lambda part: values[part.within(held)], held, 1 / self.zoom, wanted)

    def nuclei(self, maps: Maps, *, held: Region, region: Region, thresholds: Thresholds) -> Labels:
        """Tell nuclei apart at the model's resolution, and outline them at the slide's."""
        relief = heights(maps[1], maps[2])
        around = held.scaled(1 / self.zoom) & self.slide.bounds
        cores = find_cores(relief, thresholds, float(self.mpp / self.zoom))
        nucleus, relief = (self.on_slide(values, held, around) for values in (maps[0], relief))
        cores = nearest(cores, held, 1 / self.zoom, around)
        labels = grow_cores(cores, nucleus, relief, thresholds, self.mpp)
        if around == region:
            return labels
        return renumber(np.ascontiguousarray(labels[region.within(around)]), 0.0)

    def otsu_threshold(self, progress: Progress) -> float:
        """Split the probabilities of patches from all over the slide, so that no view matters."""
        boxes = list(islice(read_patches(self.slide).pixels, _OTSU_PATCHES))
        seen = [
            self.predict(box.scaled(self.zoom), False, silent)[0, 0].ravel()
            for box in track(boxes, progress)
        ]
        level, _ = cv2.threshold(np.concatenate(seen)[None], 0, 255, cv2.THRESH_OTSU)
        return float(np.clip((level + 0.5) / 255, *_OTSU_RANGE))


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
