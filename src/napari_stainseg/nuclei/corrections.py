"""A result plus its journal: what is shown and exported. The result itself is never edited."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.errors import TooLargeError
from napari_stainseg.core.pixels import Labels, as_labels
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.journal import Edit, Journal
from napari_stainseg.nuclei.label_image import NUCLEUS_REACH, LabelImage
from napari_stainseg.nuclei.runs import NO_RUNS, Runs, box_of, painted, runs_of, thinned, touching
from napari_stainseg.slides.planes import Plane

Ids = NDArray[np.int32]

_CELL = 512
_SMALL_PIXELS = 64_000_000


class Overlay(NamedTuple):
    """The result's ids that are gone, and the user's nuclei, from the result's corner."""

    displaced: Ids
    drawn: Runs


class CorrectedPlane(Plane):
    """A level of a result, which has every `step`-th pixel, under an overlay that may change."""

    dtype = np.dtype(np.int32)

    def __init__(self, plane: Plane, step: int, overlay: Overlay) -> None:
        self.plane, self.step, self.overlay, self.shape = plane, step, overlay, plane.shape

    def read(self, region: Region) -> Labels:
        """Read the result, and correct it."""
        labels, (displaced, drawn) = as_labels(self.plane.read(region)), self.overlay
        if not len(displaced) and not len(drawn):
            return labels
        runs = runs_of(labels, region.top, region.left)
        kept = runs[~np.isin(runs[:, 0], displaced)]
        return painted(np.concatenate([kept, thinned(drawn, self.step)]), region)

    def blocks(self, side: int) -> list[Region]:
        """Add the blocks where nuclei were drawn on glass."""
        drawn = _cells(thinned(self.overlay.drawn, self.step), side)
        return self.blocks_over([*self.plane.blocks(side), *drawn], side)


class Corrections:
    """Applies a journal to one result, and records edits to it.

    A nucleus of the result gives way where edits cover at least half of it. That holds for
    any result of the slide, so running a model again keeps the corrections. The user's nuclei
    take ids above all of the result's.
    """

    def __init__(self, result: LabelImage, journal: Journal) -> None:
        self.result, self.journal = result, journal
        self.overlay = Overlay(np.zeros(0, np.int32), NO_RUNS)
        self._last_id = _highest_id(result)
        self._applied: dict[str, Edit] = {}
        self._displaced: dict[Region, Ids] = {}
        self._rests: dict[Region, Runs] = {}
        self.update()

    @property
    def edits(self) -> list[Edit]:
        """The edits in force that were made in view of this result's region."""
        return [edit for edit in self._applied.values() if (edit.view & self.result.region).area]

    def labels(self) -> LabelImage:
        """Return the corrected labels as they are now."""
        if not (len(self.overlay.displaced) or len(self.overlay.drawn)):
            return self.result
        facts = self.result.provenance | {"corrections": len(self.edits)}
        facts["highest_id"] = self._last_id + self.journal.drawn
        if "count" in facts:
            facts["count"] += len(np.unique(self.overlay.drawn[:, 0])) - len(self.overlay.displaced)
        planes = self.levels(self.result.planes)
        return dataclasses.replace(self.result, planes=list(planes), provenance=facts)

    def levels(self, planes: Iterable[Plane]) -> list[CorrectedPlane]:
        """Correct the result's pyramid, in which each level is half the one before."""
        return [CorrectedPlane(each, 1 << level, self.overlay) for level, each in enumerate(planes)]

    def record(self, box: Region, edited: Labels, view: Region) -> dict[int, int]:
        """Journal how a box of whole nuclei differs, and return the changed ids' new ones."""
        before = self.labels().read(box)
        differs = before != edited
        changed = np.setdiff1d(np.union1d(before[differs], edited[differs]), [0])
        if not len(changed):
            return {}
        old, added = (runs_of(each, box.top, box.left) for each in (before, edited))
        old, added = old[np.isin(old[:, 0], changed)], added[np.isin(added[:, 0], changed)]
        ids, numbers = np.unique(added[:, 0], return_inverse=True)
        added[:, 0] = numbers + 1
        if self._last_id + self.journal.drawn + len(ids) >= 2**31:
            raise TooLargeError("These labels have used up all 32-bit ids. Renumber them.")
        own = self._own_nuclei(set(old[:, 0].tolist()))
        edit = Edit(uuid4().hex, old[old[:, 0] <= self._last_id], own, added, view)
        self.journal.add(edit)
        self.update()
        return {label: self._first_id(edit) + index for index, label in enumerate(ids.tolist())}

    def approve(self, view: Region) -> None:
        """Journal that a view is right as it is."""
        self.journal.add(Edit(uuid4().hex, NO_RUNS, (), NO_RUNS, view))
        self.update()

    def update(self) -> bool:
        """Follow the journal, reading the result only where it changed; return whether it had."""
        edits, region = {edit.key: edit for edit in self.journal.edits}, self.result.region
        changed = [(edits | self._applied)[key] for key in edits.keys() ^ self._applied.keys()]
        if not changed:
            return False
        claims = _claims(edits.values(), region)
        for cell in _cells(_claims(changed, region), _CELL):
            stumps = list(_stumps(edits.values(), cell & region))
            self._displaced[cell], self._rests[cell] = self._covered(claims, stumps, cell)
        self._applied = edits
        displaced = np.unique(np.concatenate([np.zeros(0, np.int32), *self._displaced.values()]))
        self.overlay = Overlay(displaced, self._drawn())
        return True

    def _first_id(self, edit: Edit) -> int:
        return self._last_id + self.journal.offsets[edit.key] + 1

    def _own_nuclei(self, ids: set[int]) -> tuple[tuple[str, int], ...]:
        own = [label for label in ids if label > self._last_id]
        return tuple(
            (edit.key, label - first + 1)
            for edit in self._applied.values()
            for first in [self._first_id(edit)]
            for label in own
            if label >= first and label - first + 1 in edit.added[:, 0]
        )

    def _covered(self, claims: Runs, stumps: list["_Stump"], cell: Region) -> tuple[Ids, Runs]:
        """Return the result's ids in a cell that give way, and what of them edits could not see."""
        box = cell.grown(NUCLEUS_REACH) & self.result.region
        labels = self.result.read(box)
        under = np.where(painted(claims[touching(claims, box)], box) > 0, labels, 0)
        ids = np.setdiff1d(under[(cell & box).within(box)], [0]).astype(np.int32)
        gone = [ids[2 * _areas(under, ids) >= _areas(labels, ids)]]
        rests = [NO_RUNS]
        for edit, stump in (each for each in stumps if touching(each.runs, cell).any()):
            if not (label := _majority(labels[inside := painted(stump, box) > 0])):
                continue
            gone.append(np.array([label], np.int32))
            # Unless the stump was deleted, the rest of its nucleus joins what was drawn there.
            if (drawn := painted(edit.added, box)[inside]).any():
                rest = np.where(
                    labels == label,
                    self._first_id(edit) - 1 + np.bincount(drawn[drawn > 0]).argmax(),
                    0,
                )
                rest[(edit.view & box).within(box)] = 0
                rests.append(runs_of(rest.astype(np.int32), box.top, box.left))
        return np.concatenate(gone), np.concatenate(rests)

    def _drawn(self) -> Runs:
        region, gone = self.result.region, []
        parts = [np.unique(np.concatenate([NO_RUNS, *self._rests.values()]), axis=0)]
        for edit in self._applied.values():
            parts.append(edit.added + np.array([self._first_id(edit) - 1, 0, 0, 0], np.int32))
            known = (each for each in edit.dropped if each[0] in self._applied)
            gone += [self._first_id(self._applied[key]) + number - 1 for key, number in known]
        runs = np.concatenate(parts)
        runs = runs[touching(runs, region) & ~np.isin(runs[:, 0], gone)]
        return runs - np.array([0, region.top, region.left, region.left], np.int32)


def _claims(edits: Iterable[Edit], region: Region) -> Runs:
    runs = np.concatenate([NO_RUNS, *(part for e in edits for part in (e.cleared, e.added))])
    runs = runs[touching(runs, region)]
    runs[:, 2:] = runs[:, 2:].clip(region.left, region.right)
    return runs


class _Stump(NamedTuple):
    """A cleared nucleus that its view's edge cut, and of which a later result may have more."""

    edit: Edit
    runs: Runs


def _stumps(edits: Iterable[Edit], region: Region) -> Iterator[_Stump]:
    for edit in (each for each in edits if (each.view & region).area):
        for label in np.unique(edit.cleared[:, 0]):
            box = box_of(runs := edit.cleared[edit.cleared[:, 0] == label])
            if box & edit.view == box != box & edit.view.grown(-1):
                yield _Stump(edit, runs)


def _majority(labels: Labels) -> int:
    ids, counts = np.unique(labels, return_counts=True)
    return int(ids[2 * counts > len(labels)].sum())


def _cells(runs: Runs, side: int) -> list[Region]:
    """Return the squares of a grid that runs touch."""
    spans = np.unique((runs[:, 1:] - (0, 0, 1)) // side, axis=0).tolist()
    found = {(row, column) for row, first, last in spans for column in range(first, last + 1)}
    return [Region(row, column, row + 1, column + 1).scaled(side) for row, column in found]


def _areas(labels: Labels, ids: Ids) -> NDArray[Any]:
    runs = runs_of(labels)
    runs = runs[np.isin(runs[:, 0], ids)]
    return np.bincount(np.searchsorted(ids, runs[:, 0]), runs[:, 3] - runs[:, 2], len(ids))


def _highest_id(result: LabelImage) -> int:
    plane = result.planes[0]
    if result.region.area > _SMALL_PIXELS and "highest_id" in result.provenance:
        return int(result.provenance["highest_id"])
    return max((int(plane.read(block).max()) for block in plane.blocks(2048)), default=0)
