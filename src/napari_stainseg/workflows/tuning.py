"""Teaching a model the user's corrections."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.progress import Progress, portion, silent, track
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.corrections import Corrections
from napari_stainseg.nuclei.journal import Edit, Journal
from napari_stainseg.nuclei.nuclei import Nuclei
from napari_stainseg.nuclei.runs import box_of, touching
from napari_stainseg.slides.slide import Slide
from napari_stainseg.workflows.recipe import Recipe

_TILE_MICRONS = 64
_MAX_VIEW_TILES = 64
_MAX_TILES = 1000
_HELD_OUT_EVERY = 5


class Reviewed(NamedTuple):
    """A slide's corrections, and the whole-slide result that they were made on, if any."""

    slide: Slide
    mpp: float
    journal: Journal
    result: Nuclei | None = None


class Tuned(NamedTuple):
    """The tiles taught and held out, and the mean of AJI and PQ on the latter, before and after."""

    taught: int
    held_out: int
    before: float
    after: float


def reviewed_tiles(edits: Iterable[Edit], bounds: Region, mpp: float) -> list[Region]:
    """Return the squares of a fixed grid that were corrected, or mostly in view at the time.

    Of a view too wide to have been checked, only the corrected squares count.
    """
    side = round(_TILE_MICRONS / mpp)
    found: dict[Region, None] = {}
    for edit in edits:
        runs, view = np.concatenate([edit.cleared, edit.added]), edit.view & bounds
        is_close = view.area <= _MAX_VIEW_TILES * side**2
        if not is_close:
            if not len(runs):
                continue
            view = box_of(runs) & bounds
        for tile in (each & bounds for each in view.snapped(side).tiles(side)):
            was_seen = is_close and 2 * (tile & view).area >= tile.area
            if 2 * min(tile.shape) >= side and (was_seen or touching(runs, tile).any()):
                found[tile] = None
    return list(found)[-_MAX_TILES:]


def fine_tune(
    reviewed: Reviewed,
    recipe: Recipe,
    out: Path,
    *,
    device: str = "auto",
    progress: Progress = silent,
    **schedule: Any,
) -> Tuned:
    """Fine-tune the recipe's model on the reviewed tiles. A fifth are held out to validate on."""
    from napari_stainseg.segmentation.model import load_model
    from napari_stainseg.training.calibration import validation_score
    from napari_stainseg.training.examples import Example
    from napari_stainseg.training.nuclei import train_on
    from napari_stainseg.training.plan import Plan

    plan = Plan.of(out, start_from=recipe.model, device=device, **schedule)
    slide, mpp, journal, result = reviewed
    tiles = reviewed_tiles(journal.edits, result.image_region if result else slide.bounds, mpp)
    # Nuclei that a range of sizes leaves out are nuclei still, and must not become background.
    recipe = recipe.replace(min_area=None, max_area=None)
    made_with = (result and result.provenance and result.provenance.recipe) or {}
    is_whole = not (made_with.get("min_area") or made_with.get("max_area"))
    stored = Corrections(result, journal) if result and is_whole else None
    pixels = recipe.normalized(slide) if recipe.segment_on == "normalized" else slide
    examples = []
    for tile in track(tiles, portion(progress, 0, 0.05)):
        # A margin lets an edit at the tile's edge displace the whole of its nucleus.
        around = tile.grown(tile.shape[0] // 4)
        corrected = stored or Corrections(
            recipe.segment(slide, around, mpp=mpp, device=device), journal
        )
        labels = corrected.read(tile)
        classification = corrected.nuclei().classification
        examples.append(Example.of(pixels.read(tile), labels, mpp, classification))
    with_nuclei = [each for each in examples if each.labels.any()]
    if len(with_nuclei) < 2:
        raise OptionError("Too little has been reviewed. Correct a view with more nuclei in it.")
    held_out = with_nuclei[1::_HELD_OUT_EVERY]
    taught = [each for each in examples if each not in held_out]
    before = validation_score(load_model(recipe.model), held_out, device)
    after = train_on(plan, taught, held_out, portion(progress, 0.05, 1))
    return Tuned(len(taught), len(held_out), before, after)
