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
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.formats import holds_outlines
from napari_stainseg.exchange.labels import open_labels
from napari_stainseg.exchange.masks import separated
from napari_stainseg.nuclei.channels import Channels
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.nuclei.runs import by_id
from napari_stainseg.slides.fluorescence import WHOLE_PIXELS
from napari_stainseg.slides.planes import ArrayPlane
from napari_stainseg.slides.sampling import stains_of
from napari_stainseg.slides.slide import Slide, checked_mpp

_STEPS_PER_DENSITY, _DARKEST = 100, 400


@dataclass(frozen=True, eq=False)
class Specimen:
    """An image and its nuclei, ready to be measured.

    Attributes
    ----------
    channels
        The image, and what is measured in it.
    nuclei
        The nuclei, in the image's own pixels.
    origin
        Where the image's corner lies on its slide, from whose corner a table's places count.
    channel
        Which of several fluorescence channels shows the nuclei, from 1.
    """

    channels: Channels
    nuclei: Nuclei
    origin: tuple[int, int] = (0, 0)
    channel: int | None = None

    @classmethod
    def of(
        cls,
        slide: Slide,
        labels: Any,
        mpp: float | None,
        channel: int | None = None,
        stains: str | None = None,
    ) -> Self:
        """Take a `measurable_slide`, and `Nuclei`, their file or an array of labels.

        `stains` overrule those that the nuclei record, or else that the slide shows.
        """
        if isinstance(labels, str | os.PathLike):
            nuclei = open_labels(labels, image=slide)
            if holds_outlines(labels) and not nuclei.provenance and not nuclei.count:
                raise ImageError(f"{labels} outlines nothing on this image. Is it its own?")
        elif isinstance(labels, Nuclei):
            nuclei = labels.on(slide)
        else:
            is_lazy = hasattr(labels, "chunks")
            nuclei = Nuclei.from_array(labels if is_lazy else separated(as_labels(labels))).on(
                slide
            )
        told = None
        if slide.is_rgb:
            told = stains_of(slide, stains) if stains else nuclei.stains
        mpp = checked_mpp(mpp) or slide.mpp or nuclei.mpp
        in_image = dataclasses.replace(nuclei.in_image(), mpp=mpp)
        return cls(Channels(slide, told), in_image, nuclei.image_origin, channel)

    @property
    def slide(self) -> Slide:
        """The image."""
        return self.channels.slide

    def grey(self, box: Region) -> NDArray[Any]:
        """Read a box with nuclei bright: hematoxylin in hundredths of density, or fluorescence."""
        pixels = self.slide.planes[0].read(box)
        values = self.channels.values(pixels)[self._channel_index].reshape(box.shape)
        if self.slide.is_rgb:
            return np.rint(values * _STEPS_PER_DENSITY).clip(0, _DARKEST).astype(np.uint16)
        return values

    @cached_property
    def _channel_index(self) -> int:
        count = 1 if self.slide.is_rgb else len(self.channels.names)
        if (self.channel or 1) > count or (self.channel is None and count > 1):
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
        batches = [by_id(runs) for runs in self.nuclei.counted_runs()]
        count = sum(len(ends) - 1 for _, ends in batches)
        pixels = sum(int((runs[:, 3] - runs[:, 2]).sum()) for runs, _ in batches)
        return pixels / count if count else np.nan

    def resized(self, zoom: float) -> "Specimen":
        """Return the labelled part, larger by a factor."""
        region = self.nuclei.region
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
        ids = cv2.resize(self.nuclei.read(), size, interpolation=cv2.INTER_NEAREST_EXACT)
        mpp = self.nuclei.mpp and self.nuclei.mpp / zoom
        nuclei = dataclasses.replace(self.nuclei.with_labels(ids, slide.bounds), mpp=mpp)
        return Specimen(Channels(slide, self.channels.stains), nuclei, channel=self.channel)
