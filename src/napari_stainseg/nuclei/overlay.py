"""What corrections come to on one result, and its labels and its table under that."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from napari_stainseg.core.pixels import Labels, as_labels
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.morphometry import Columns, chosen_rows, joined_rows
from napari_stainseg.nuclei.nuclei import NUCLEUS_REACH, Nuclei, RowSource
from napari_stainseg.nuclei.runs import (
    NO_IDS,
    NO_RUNS,
    Ids,
    Runs,
    cells_touched,
    moved,
    painted,
    runs_of,
    thinned,
)
from napari_stainseg.slides.planes import Plane


class Overlay(NamedTuple):
    """The net effect of a journal.

    Attributes
    ----------
    displaced
        The result's ids that are gone.
    drawn
        The user's nuclei, from the result's corner.
    uncounted
        Those of the user's whose centers lie outside the result's region.
    """

    displaced: Ids
    drawn: Runs
    uncounted: Ids


NO_OVERLAY = Overlay(NO_IDS, NO_RUNS, NO_IDS)


class CorrectedPlane(Plane):
    """A level of a result, which has every `step`-th pixel, under an overlay."""

    dtype = np.dtype(np.int32)

    def __init__(self, plane: Plane, step: int, overlay: Overlay) -> None:
        self.plane, self.step, self.overlay, self.shape = plane, step, overlay, plane.shape

    def read(self, region: Region) -> Labels:
        """Read the result, and correct it."""
        labels, (displaced, drawn, _) = as_labels(self.plane.read(region)), self.overlay
        if not len(displaced) and not len(drawn):
            return labels
        runs = runs_of(labels, region.top, region.left)
        kept = runs[~np.isin(runs[:, 0], displaced)]
        return painted(np.concatenate([kept, thinned(drawn, self.step)]), region)

    def blocks(self, side: int) -> list[Region]:
        """Add the blocks where nuclei were drawn on glass."""
        drawn = cells_touched(thinned(self.overlay.drawn, self.step), side)
        return self.blocks_over([*self.plane.blocks(side), *drawn], side)


def corrected_rows(
    stored: RowSource,
    corrected: Nuclei,
    overlay: Overlay,
    grazed: dict[Region, Ids],
    earlier: RowSource | None,
) -> Iterator[Columns]:
    """Yield a stored table as it is after corrections, measuring only what they changed.

    Parameters
    ----------
    stored
        The uncorrected result's rows.
    corrected, overlay
        The corrected labels, and how they differ from the result's.
    grazed
        The ids that may have lost some pixels, by a box that they reach, from the result's corner.
    earlier
        An earlier table of the corrected nuclei. With no image, a changed nucleus takes its
        stains from there, or else has blanks.
    """
    runs = np.concatenate([overlay.drawn, _runs_of_grazed(corrected.planes[0], grazed)])
    runs = runs[~np.isin(runs[:, 0], corrected.uncounted)]
    outdated = np.union1d(overlay.displaced, runs[:, 0])
    names: list[str] = []
    for part in stored():
        names = list(part)
        yield chosen_rows(part, ~np.isin(part["id"], outdated))
    box = corrected.image_region
    fresh = corrected.measure(moved(runs, box.top, box.left))
    if missing := [name for name in names if name not in fresh]:
        fresh |= _recalled(fresh, missing, earlier)
    yield {name: fresh[name] for name in names or fresh}


def _runs_of_grazed(plane: Plane, grazed: dict[Region, Ids]) -> Runs:
    parts, seen = [NO_RUNS], NO_IDS
    for cell, ids in grazed.items():
        if len(unseen := np.setdiff1d(ids, seen)):
            box = cell.grown(NUCLEUS_REACH) & Region.covering(plane.shape)
            runs = runs_of(plane.read(box), box.top, box.left)
            parts.append(runs[np.isin(runs[:, 0], unseen)])
            seen = np.union1d(seen, unseen)
    return np.concatenate(parts)


def _recalled(rows: Columns, names: list[str], earlier: RowSource | None) -> Columns:
    """Look up further columns for some rows, among earlier rows of the same id and shape."""
    recalled = {name: np.full(len(rows["id"]), np.nan) for name in names}
    parts = [chosen_rows(each, np.isin(each["id"], rows["id"])) for each in (earlier or list)()]
    if parts and parts[0].keys() >= {*rows, *names}:
        known = joined_rows(parts)
        places = np.searchsorted(rows["id"], known["id"])
        is_same = np.all([rows[name][places] == known[name] for name in rows], axis=0)
        for name in names:
            recalled[name][places[is_same]] = known[name][is_same]
    return recalled
