"""A model fitted to one slide. It gives the same nuclei on any region, in any process."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import islice
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.staining import staining
from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.core.files import PathLike
from napari_stainseg.core.pixels import Labels
from napari_stainseg.core.progress import Progress, portion, silent, track
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.classes import UNCLASSIFIED, Classification
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.segmentation.catalog import Threshold
from napari_stainseg.segmentation.devices import choose_device
from napari_stainseg.segmentation.grid import model_zoom, nearest, resample
from napari_stainseg.segmentation.inference import Member, Source, in_fixed_windows, predict_maps
from napari_stainseg.segmentation.instances import (
    Thresholds,
    find_cores,
    grow_cores,
    heights,
)
from napari_stainseg.segmentation.model import Model, load_model
from napari_stainseg.segmentation.networks.base import MAPS
from napari_stainseg.segmentation.networks.darc import Darc
from napari_stainseg.slides.sampling import read_patches, sample_colors
from napari_stainseg.slides.slide import Slide

Maps = NDArray[np.uint8]

NUCLEUS_MARGIN = 64
"""Model pixels around a region that are segmented too, so that a cut nucleus keeps its shape."""
_OTSU_PATCHES = 16
_OTSU_RANGE = (0.25, 0.75)
"""Otsu's method would split even the faint noise of a slide with no nuclei."""


@dataclass(frozen=True)
class Segmenter:
    """All that is decided once for a slide.

    Attributes
    ----------
    zoom
        Model pixels per slide pixel.
    transforms
        What each member sees the slide through, by name. One that sits out is absent.
    device, window
        Where the networks run, and the most model pixels a side that they see at once.
    """

    model: PathLike | Model
    mpp: float
    zoom: Fraction
    thresholds: Thresholds
    transforms: dict[str, ColorTransform | None]
    device: str = "auto"
    window: int | None = None

    @classmethod
    def fit(
        cls,
        slide: Slide,
        mpp: float,
        model: PathLike | Model,
        *,
        threshold: Threshold,
        fit: Callable[[], ColorTransform] | None,
        device: str,
        window: int | None = None,
        progress: Progress = silent,
    ) -> Self:
        """Fit the normalizers, and any Otsu threshold. `fit` serves a model with no normalizer."""
        loaded = load_model(model)
        choose_device(device)
        outer = fit() if fit and not loaded.normalizes else None
        transforms = _member_transforms(loaded, slide, outer, portion(progress, 0, 0.5))
        zoom = model_zoom(mpp, loaded.spec.mpp)
        fitted = cls(model, mpp, zoom, loaded.spec.thresholds, transforms, device, window)
        if threshold == "otsu":
            if (key := (loaded, zoom, outer)) not in slide.profile.thresholds:
                found = fitted._otsu_threshold(slide, portion(progress, 0.5, 1))
                slide.profile.thresholds[key] = found
            threshold = slide.profile.thresholds[key]
        if threshold == "model":
            return fitted
        # A probability is a matter of the watershed alone.
        is_rule = isinstance(threshold, str)
        chosen = {"rule": threshold} if is_rule else {"rule": "watershed", "nucleus": threshold}
        return dataclasses.replace(fitted, thresholds=fitted.thresholds.replace(**chosen))

    @property
    def transform(self) -> ColorTransform | None:
        """What the model sees the slide through, if all its members see the same."""
        first, *others = self.transforms.values()
        return first if all(each is first for each in others) else None

    def segment(
        self, slide: Slide, region: Region, *, keep_maps: bool = False, progress: Progress = silent
    ) -> Nuclei:
        """Segment a region as it would be within the whole slide, reading the margin that takes."""
        held = region.scaled(self.zoom).grown(NUCLEUS_MARGIN) & slide.bounds.scaled(self.zoom)
        keep_members = keep_maps and len(self.transforms) > 1
        mean, *each = self._predict(slide, held, keep_members, progress=portion(progress, 0, 0.9))
        kept = dict(zip(MAPS, mean, strict=True)) if keep_maps else {}
        kept |= self._recolored(slide, held) if keep_maps else {}
        if each:
            # The deviation of probabilities is at most a half, which becomes 255.
            deviation = np.std([maps[0] for maps in each], axis=0, dtype=np.float32)
            kept["disagreement"] = np.rint(2 * deviation).astype(np.uint8)

        def nuclei(maps: Maps) -> Nuclei:
            return Nuclei.found_in(slide, region, self.mpp, *self._nuclei(slide, maps, held))

        return dataclasses.replace(
            nuclei(mean).with_provenance(transform=self.transform),
            maps={name: self._on_slide(values, held, region) for name, values in kept.items()},
            members=dict(
                zip(self.transforms, (nuclei(maps).labels for maps in each), strict=False)
            ),
        )

    def segment_around(
        self, slide: Slide, region: Region, margin: int
    ) -> tuple[Labels, Region, Classification]:
        """Return the labels of a region and a margin of model pixels, their box and their classes.

        The margin counts toward the networks' halo, so its outer part is slightly less exact.
        """
        held = region.scaled(self.zoom).grown(margin) & slide.bounds.scaled(self.zoom)
        return self._nuclei(slide, self._predict(slide, held, halo_given=NUCLEUS_MARGIN)[0], held)

    def _predict(
        self,
        slide: Slide,
        box: Region,
        keep_members: bool = False,
        *,
        halo_given: int = 0,
        progress: Progress = silent,
    ) -> Maps:
        return predict_maps(
            self._members(),
            self._source(slide),
            box,
            halo_given=halo_given,
            window=self.window,
            keep_members=keep_members,
            progress=progress,
        )

    def _members(self) -> list[Member]:
        model = load_model(self.model)
        networks = model.prepared_for(choose_device(self.device))
        return [
            Member(network, self.transforms[spec.name], spec.mirror)
            for spec, network in zip(model.spec.members, networks, strict=True)
            if spec.name in self.transforms
        ]

    def _source(self, slide: Slide) -> Source:
        read = partial(resample, slide.read, slide.bounds, self.zoom)
        return Source(read, slide.bounds.scaled(self.zoom))

    def _recolored(self, slide: Slide, box: Region) -> dict[str, Maps]:
        """Return what DARC's re-coloring makes of a box, if a member has one."""
        for member in self._members():
            if isinstance(darc := member.network, Darc) and darc.recoloring:
                planes = in_fixed_windows(member, self._source(slide), box, darc.recolored_picture)
                return {"recolored": np.asarray(planes[0].permute(1, 2, 0).cpu())}
        return {}

    def _on_slide(self, values: Maps, held: Region, wanted: Region) -> Maps:
        return resample(lambda part: values[part.within(held)], held, 1 / self.zoom, wanted)

    def _nuclei(
        self, slide: Slide, maps: Maps, held: Region
    ) -> tuple[Labels, Region, Classification]:
        """Tell nuclei apart at the model's resolution, and outline them at the slide's."""
        relief = heights(maps[1], maps[2])
        around = held.scaled(1 / self.zoom) & slide.bounds
        model_mpp = float(self.mpp / self.zoom)
        cores, nucleus = find_cores(maps[0], maps[1], relief, self.thresholds, model_mpp)
        nucleus, relief = (self._on_slide(values, held, around) for values in (nucleus, relief))
        cores = nearest(cores, held, 1 / self.zoom, around)
        return grow_cores(cores, nucleus, relief, self.thresholds, self.mpp), around, UNCLASSIFIED

    def _otsu_threshold(self, slide: Slide, progress: Progress) -> float:
        """Split the probabilities of patches from all over the slide, so that no view matters."""
        boxes = list(islice(read_patches(slide).pixels, _OTSU_PATCHES))
        seen = [
            self._predict(slide, box.scaled(self.zoom))[0, 0].ravel()
            for box in track(boxes, progress)
        ]
        level, _ = cv2.threshold(np.concatenate(seen)[None], 0, 255, cv2.THRESH_OTSU)
        return float(np.clip((level + 0.5) / 255, *_OTSU_RANGE))


def _member_transforms(
    model: Model, slide: Slide, outer: ColorTransform | None, progress: Progress
) -> dict[str, ColorTransform | None]:
    """Fit once per slide. A member made for another stain sits out, unless all would."""
    members = model.spec.members
    if model.normalizes:
        stain = staining(sample_colors(slide, count_distinct=False, progress=progress))
        suited = (
            each for each in members if not each.normalization or each.normalization.suits(stain)
        )
        members = tuple(suited) or members
    fitted = slide.profile.transforms
    for member in members:
        if member.normalization and (model, member.name) not in fitted:
            fitted[model, member.name] = member.normalization.fit(slide)
    return {member.name: fitted.get((model, member.name), outer) for member in members}
