"""Drawing a color sample from a slide of any size, at a fixed cost."""

from typing import Any, Literal

import cv2
import numpy as np
from pydantic import Field

from napari_stainseg.color.sample import SAMPLE_SIZE, ColorSample, scattered
from napari_stainseg.color.tissue import estimate_white, tissue_mask
from napari_stainseg.io.opening import as_slide
from napari_stainseg.io.slide import Slide
from napari_stainseg.pixels import Rgb
from napari_stainseg.progress import Progress, silent, track
from napari_stainseg.records import Record
from napari_stainseg.region import Region

PATCH_SIDE = 256
_MAX_OVERVIEW_PIXELS = 6000**2
_BLIND_TRIES_PER_PATCH = 8


class Sampling(Record):
    """The rule by which a slide's colors are sampled."""

    scope: Literal["slide", "region"] = Field(
        "slide", description="What a recipe fits on: the whole slide, or the region it is given"
    )
    colors: int = Field(SAMPLE_SIZE, ge=256, le=1 << 20, description="Tissue colors to keep")
    patches: int = Field(64, ge=1, le=4096, description="Full-resolution patches to read")
    seed: int = Field(0, ge=0)


DEFAULT_SAMPLING = Sampling()


def sample_colors(
    source: Any,
    region: Region | None = None,
    rule: Sampling = DEFAULT_SAMPLING,
    *,
    count_distinct: bool = True,
    progress: Progress = silent,
) -> ColorSample:
    """Sample the tissue of an image, a slide or a path, or of one region of it.

    Colors always come from full-resolution pixels: averaging narrows their range.
    A slide remembers its whole-slide sample, so every method and every view shares one.
    """
    if isinstance(source, ColorSample):
        return source
    slide = as_slide(source)
    box = slide.clip(region)
    key = (rule, count_distinct)
    if box == slide.bounds and key in slide.samples:
        return slide.samples[key]
    if slide.in_memory or box.area <= 2 * rule.patches * PATCH_SIDE**2:
        pixels, white = slide.read(box), None
    else:
        pixels, white = _read_patches(slide, box, rule, progress)
    sample = ColorSample.of(
        pixels, size=rule.colors, seed=rule.seed, white=white, count_distinct=count_distinct
    )
    if box == slide.bounds:
        slide.samples[key] = sample
    return sample


def _read_patches(
    slide: Slide, box: Region, rule: Sampling, progress: Progress
) -> tuple[Rgb, Rgb | None]:
    """Return the (N, 3) colors of patches spread over the tissue, and the white if seen."""
    cells = box.scaled(1 / PATCH_SIDE)
    candidates, white = _cells_with_tissue(slide, box, cells)
    blind = not len(candidates)
    tries = rule.patches * (_BLIND_TRIES_PER_PATCH if blind else 1)
    order = next(scattered(cells.area if blind else len(candidates), tries, rule.seed))
    patches: list[Rgb] = []
    for cell in track((order if blind else candidates[order]).tolist(), progress):
        row, column = np.add(divmod(cell, cells.shape[1]), (cells.top, cells.left))
        patch = slide.read(Region(row, column, row + 1, column + 1).scaled(PATCH_SIDE) & box)
        if not blind or not patches or tissue_mask(patch, white).mean() > 0.02:
            patches.append(patch.reshape(-1, 3))
        if len(patches) == rule.patches:
            break
    return np.concatenate(patches), white


def _cells_with_tissue(slide: Slide, box: Region, cells: Region) -> tuple[Any, Rgb | None]:
    """Find tissue on a stored coarse level, as flat indices into `cells`; none without one."""
    level = min(slide.level_for((box.area / 1024**2) ** 0.5), slide.stored_levels - 1)
    if slide.on_level(box, level).area > _MAX_OVERVIEW_PIXELS:
        return [], None
    overview = slide.read(cells.scaled(PATCH_SIDE), level)
    white = estimate_white(overview)
    tissue = tissue_mask(overview, white).astype(np.float32)
    share = cv2.resize(tissue, cells.shape[::-1], interpolation=cv2.INTER_AREA).ravel()
    # Dust would otherwise use up the budget of a slide with little tissue.
    return np.flatnonzero(share > 0.15 * share.max()), white
