"""An image with its nuclei, and the one grey channel in which they are measured."""

import dataclasses
import os
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.errors import ImageError, OptionError
from napari_stainseg.core.pixels import as_labels, check_size
from napari_stainseg.core.progress import silent
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.labels import holds_outlines, label_image, open_labels
from napari_stainseg.exchange.masks import separated
from napari_stainseg.nuclei.channels import channel_names, channel_values
from napari_stainseg.nuclei.label_image import LabelImage
from napari_stainseg.nuclei.runs import by_id, whole_nuclei
from napari_stainseg.slides.fluorescence import WHOLE_PIXELS
from napari_stainseg.slides.planes import ArrayPlane
from napari_stainseg.slides.slide import Slide, checked_mpp

_STEPS_PER_DENSITY, _DARKEST = 100, 400


@dataclass(frozen=True, eq=False)
class Specimen:
    """A slide and labels on it. `channel`, from 1, picks among fluorescence channels."""

    slide: Slide
    labels: LabelImage
    channel: int | None = None

    @classmethod
    def of(cls, slide: Slide, labels: Any, mpp: float | None, channel: int | None = None) -> Self:
        """Take a `measurable_slide`, and a path, a `LabelImage` or an array."""
        if isinstance(labels, str | os.PathLike):
            frame = slide.bounds if holds_outlines(labels) else None
            path, labels = labels, open_labels(labels, region=frame, scan_origin=slide.scan_origin)
            if frame and not labels.provenance and not _has_nuclei(labels):
                raise ImageError(f"{path} outlines nothing on this image. Is it its own?")
        elif not isinstance(labels, LabelImage):
            labels = label_image(
                labels if hasattr(labels, "chunks") else separated(as_labels(labels))
            )
        if labels.region.shape == slide.bounds.shape:
            labels = dataclasses.replace(labels, region=slide.bounds)
        elif not labels.provenance or labels.region & slide.bounds != labels.region:
            raise ImageError(
                f"The labels are {labels.region.shape[1]} x {labels.region.shape[0]} pixels and "
                f"the image {slide.shape[1]} x {slide.shape[0]}. Are they this image's?"
            )
        mpp = checked_mpp(mpp) or slide.mpp or labels.mpp
        return cls(slide, dataclasses.replace(labels, mpp=mpp), channel)

    def grey(self, box: Region) -> NDArray[Any]:
        """Read a box with nuclei bright: hematoxylin in hundredths of density, or fluorescence."""
        pixels = self.slide.planes[0].read(box)
        values = channel_values(self.slide, pixels)[self._channel_index].reshape(box.shape)
        if self.slide.is_rgb:
            return np.rint(values * _STEPS_PER_DENSITY).clip(0, _DARKEST).astype(np.uint16)
        return values

    @cached_property
    def _channel_index(self) -> int:
        count = 1 if self.slide.is_rgb else len(channel_names(self.slide))
        if not 1 <= (self.channel or int(count == 1)) <= count:
            raise OptionError(f"Say which channel shows the nuclei: this image has 1 to {count}.")
        return (self.channel or 1) - 1

    @cached_property
    def brightest(self) -> float:
        """The whole image's peak in `grey`; for a large brightfield slide, the most it can be."""
        if self.slide.is_rgb and self.slide.bounds.area > WHOLE_PIXELS:
            return _DARKEST
        peaks = (np.nanmax(np.abs(self.grey(box))) for box in self.slide.bounds.tiles(4096))
        return float(max(peaks))

    def mean_area(self) -> float:
        """Return the mean area of the nuclei in pixels; NaN if there are none."""
        batches = [by_id(runs) for runs in whole_nuclei(self.labels.planes[0], 0, 0, silent)]
        count = sum(len(ends) - 1 for _, ends in batches)
        pixels = sum(int((runs[:, 3] - runs[:, 2]).sum()) for runs, _ in batches)
        return pixels / count if count else np.nan

    def resized(self, zoom: float) -> "Specimen":
        """Return the labelled part, larger by a factor."""
        region = self.labels.region
        if not np.isfinite(zoom) or abs(zoom - 1) < 1e-6:
            return self
        size = [max(round(side * zoom), 1) for side in region.shape[::-1]]
        check_size(max(region.shape, tuple(size), key=np.prod))
        method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
        pixels = self.slide.planes[0].read(region)
        pixels = pixels if pixels.dtype in (np.uint8, np.uint16) else pixels.astype(np.float32)
        slide = Slide(
            [ArrayPlane(cv2.resize(pixels, size, None, 0, 0, method))], is_rgb=self.slide.is_rgb
        )
        ids = cv2.resize(self.labels.read(), size, interpolation=cv2.INTER_NEAREST_EXACT)
        mpp = self.labels.mpp and self.labels.mpp / zoom
        return Specimen(slide, dataclasses.replace(label_image(ids), mpp=mpp), self.channel)


def _has_nuclei(labels: LabelImage) -> bool:
    return any(map(len, whole_nuclei(labels.planes[0], 0, 0, silent)))
