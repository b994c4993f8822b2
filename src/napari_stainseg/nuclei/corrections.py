"""A result plus its journal: what is shown and exported. The model's own result is kept."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from uuid import uuid4

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.errors import OptionError, TooLargeError
from napari_stainseg.core.pixels import Labels
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.annotations import lie_in
from napari_stainseg.nuclei.classes import Classification
from napari_stainseg.nuclei.journal import ClassMark, Edit, Journal, NucleusKey
from napari_stainseg.nuclei.nuclei import NUCLEUS_REACH, Nuclei, RowSource, Tally
from napari_stainseg.nuclei.overlay import NO_OVERLAY, CorrectedPlane, Overlay, corrected_rows
from napari_stainseg.nuclei.runs import (
    NO_IDS,
    NO_RUNS,
    Ids,
    Runs,
    box_of,
    cells_touched,
    centers_of,
    clipped,
    moved,
    painted,
    runs_of,
    touching,
)
from napari_stainseg.slides.planes import Plane

_CELL = 512
_LEAST_REPLACED = 0.25
"""A new nucleus with less of itself on earlier ones only grazes them, and takes no class."""

_RunsByRow = defaultdict[int, list[list[int]]]


class _Stump(NamedTuple):
    """A cleared nucleus that its view's edge cut, and of which a later result may have more."""

    edit: Edit
    runs: Runs


class _CellEffect(NamedTuple):
    """What the edits do to the result in one square of a grid.

    Attributes
    ----------
    displaced, grazed
        The ids that give way, and those that edits cover too little of to displace.
    rests
        The parts of displaced nuclei that lay beyond an edit's view, under their new ids.
    """

    displaced: Ids
    grazed: Ids
    rests: Runs


class Corrections:
    """Applies a journal to one result, and records edits to it.

    A nucleus of the result gives way where edits cover at least half of it. That holds for
    any result of the slide, so running a model again keeps the corrections. The user's nuclei
    take ids above all of the result's, and the class of the nucleus that they replace.

    Edits, and every box given here, are in the own pixels of the image that was corrected.

    Parameters
    ----------
    result, journal
        The nuclei as they were found, and the edits to them.
    earlier_rows
        A table of the corrected nuclei, for the stains of the user's where there is no image.
    """

    def __init__(
        self, result: Nuclei, journal: Journal, earlier_rows: RowSource | None = None
    ) -> None:
        self.result, self.journal, self._earlier_rows = result, journal, earlier_rows
        self._in_image = result.in_image()
        self.region, self.overlay = self._in_image.region, NO_OVERLAY
        self._last_id = result.tally.highest_id
        self._applied: dict[str, Edit] = {}
        self._effects: dict[Region, _CellEffect] = {}
        self._ids_at: dict[tuple[int, int], int] = {}
        self._predecessors: dict[int, int] = {}
        self._corrected: Nuclei | None = None
        self.update()

    @property
    def edits(self) -> list[Edit]:
        """The edits in force that were made in view of this result's region."""
        return [edit for edit in self._applied.values() if (edit.view & self.region).area]

    def nuclei(self) -> Nuclei:
        """Return the corrected nuclei as they are now. Later edits do not change them."""
        if self._corrected is None:
            is_changed = self.edits or len(self.overlay.displaced) or len(self.overlay.drawn)
            self._corrected = self._apply() if is_changed else self.result
        return self._corrected

    def read(self, box: Region) -> Labels:
        """Read a box of the corrected labels."""
        return replace(self._in_image, planes=[*self.levels(self.result.planes[:1])]).read(box)

    def belongs(self, center: NDArray[np.float64]) -> bool:
        """Tell whether a nucleus at a row and column would be within the result's outline."""
        outline = self._in_image.outline
        return outline is None or bool(lie_in(center[None], self.region, outline)[0])

    def levels(self, planes: Iterable[Plane]) -> list[CorrectedPlane]:
        """Correct the result's pyramid, in which each level is half the one before."""
        return [CorrectedPlane(each, 1 << level, self.overlay) for level, each in enumerate(planes)]

    def record(self, box: Region, edited: Labels, view: Region) -> dict[int, int]:
        """Journal how a box of whole nuclei differs, and return the changed ids' new ones."""
        before = self.read(box)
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
        is_users = old[:, 0] > self._last_id
        dropped = self._keys_of(set(old[is_users, 0].tolist()))
        edit = Edit(uuid4().hex, old[~is_users], dropped, added, view)
        self._add(edit)
        return {label: self._first_id(edit) + index for index, label in enumerate(ids.tolist())}

    def approve(self, view: Region) -> None:
        """Journal that a view is right as it is."""
        self._add(Edit(uuid4().hex, NO_RUNS, (), NO_RUNS, view))

    def give_class(self, row: int, column: int, name: str) -> None:
        """Journal the class of the nucleus at a pixel. A blank name takes its class away.

        Raises
        ------
        OptionError
            If there is no nucleus there.
        """
        pixel = Region(row, column, row + 1, column + 1)
        if not self.read(pixel).any():
            raise OptionError("There is no nucleus here to give a class to.")
        mark = ClassMark(pixel.top, pixel.left, name)
        self._add(Edit(uuid4().hex, NO_RUNS, (), NO_RUNS, pixel, (mark,)))

    def update(self) -> bool:
        """Follow the journal, reading the result only where it changed; return whether it had."""
        edits = {edit.key: edit for edit in self.journal.edits}
        known = edits | self._applied
        changed = [known[key] for key in edits.keys() ^ self._applied.keys()]
        if not changed:
            return False
        claims = clipped(_claims(edits.values()), self.region)
        for cell in cells_touched(clipped(_claims(changed), self.region), _CELL):
            stumps = list(_stumps(edits.values(), cell & self.region))
            self._effects[cell] = self._effect_in(cell, claims, stumps)
        self._applied, self._corrected = edits, None
        self.overlay = self._gather_overlay()
        return True

    def handed_on(self, given: Classification) -> Classification:
        """Extend classes, given by id at any time, to the nuclei that have replaced those since."""
        names: dict[int, str] = {}
        for _, predecessors, _ in self._walk():
            for label, replaced in predecessors.items():
                own, earlier = given.names_of([label, replaced]).tolist()
                if name := own or names.get(replaced, earlier):
                    names[label] = name
        return given.updated(names)

    def reach_of(self, edits: Iterable[Edit]) -> list[Region]:
        """Return boxes, from the result's corner, that hold all that some edits can change."""
        edits = list(edits)
        replaced = {key for edit in edits for key, _ in edit.dropped}
        edits += [edit for edit, _ in self.journal.history if edit.key in replaced]
        cells = cells_touched(clipped(_claims(edits), self.region), _CELL)
        corner = -self.region.top, -self.region.left
        return [cell.grown(NUCLEUS_REACH).moved(*corner) for cell in cells]

    def _add(self, edit: Edit) -> None:
        self.journal.add(edit)
        self.update()

    def _first_id(self, edit: Edit) -> int:
        return self._last_id + self.journal.offsets[edit.key] + 1

    def _drawn_by(self, edit: Edit) -> Runs:
        """Return the nuclei that an edit draws, under their ids in this result."""
        return edit.added + np.array([self._first_id(edit) - 1, 0, 0, 0], np.int32)

    def _keys_of(self, ids: set[int]) -> tuple[NucleusKey, ...]:
        """Name some of the user's nuclei as the journal does."""
        return tuple(
            (edit.key, label - self._first_id(edit) + 1)
            for edit in (self._applied.values() if ids else ())
            for label in sorted(ids.intersection(self._drawn_by(edit)[:, 0].tolist()))
        )

    def _effect_in(self, cell: Region, claims: Runs, stumps: list[_Stump]) -> _CellEffect:
        box = cell.grown(NUCLEUS_REACH) & self.region
        labels = self._in_image.read(box)
        covered = np.where(painted(claims[touching(claims, box)], box) > 0, labels, 0)
        touched = np.setdiff1d(covered[(cell & box).within(box)], [0]).astype(np.int32)
        gives_way = 2 * _areas(covered, touched) >= _areas(labels, touched)
        displaced, rests = [touched[gives_way]], [NO_RUNS]
        for edit, stump in (each for each in stumps if touching(each.runs, cell).any()):
            in_stump = painted(stump, box) > 0
            if not (label := _majority(labels[in_stump])):
                continue
            displaced.append(np.array([label], np.int32))
            # Unless the stump was deleted, the rest of its nucleus joins what was drawn there.
            drawn = painted(edit.added, box)[in_stump]
            if drawn.any():
                heir = self._first_id(edit) - 1 + np.bincount(drawn[drawn > 0]).argmax()
                rest = np.where(labels == label, heir, 0).astype(np.int32)
                rest[(edit.view & box).within(box)] = 0
                rests.append(runs_of(rest, box.top, box.left))
        return _CellEffect(np.concatenate(displaced), touched[~gives_way], np.concatenate(rests))

    def _gather_overlay(self) -> Overlay:
        effects, edits, region = self._effects.values(), self._applied, self.region
        displaced = np.unique(np.concatenate([NO_IDS, *(each.displaced for each in effects)]))
        rests = np.unique(np.concatenate([NO_RUNS, *(each.rests for each in effects)]), axis=0)
        drawn = np.concatenate([rests, *map(self._drawn_by, edits.values())])
        dropped = [
            self._first_id(edits[key]) + number - 1
            for edit in edits.values()
            for key, number in edit.dropped
            if key in edits
        ]
        drawn = drawn[~np.isin(drawn[:, 0], dropped)]
        ids, centers = centers_of(drawn)
        outside = ids[~lie_in(centers, region, self._in_image.outline)]
        if self._in_image.outline is not None:  # an outline keeps only its own nuclei
            drawn = drawn[~np.isin(drawn[:, 0], outside)]
        drawn = moved(clipped(drawn, region), -region.top, -region.left)
        return Overlay(displaced, drawn, np.intersect1d(outside, drawn[:, 0]))

    def _apply(self) -> Nuclei:
        result, overlay = self.result, self.overlay
        lost = len(np.setdiff1d(overlay.displaced, result.uncounted))
        gained = len(np.setdiff1d(overlay.drawn[:, 0], overlay.uncounted))
        earlier = result.provenance.corrections if result.provenance else 0
        corrected = replace(
            result.with_provenance(corrections=earlier + len(self.edits))
            if result.provenance
            else result,
            planes=[*self.levels(result.planes)],
            classification=self._classification(),
            uncounted=np.union1d(result.uncounted, overlay.uncounted),
            known_tally=Tally(result.count - lost + gained, self._last_id + self.journal.drawn),
            known_rows=None,
        )
        if result.known_rows is None:
            return corrected
        corner = -self.region.top, -self.region.left
        grazed = {cell.moved(*corner): each.grazed for cell, each in self._effects.items()}
        rows = partial(
            corrected_rows, result.known_rows, corrected, overlay, grazed, self._earlier_rows
        )
        return replace(corrected, known_rows=rows)

    def _classification(self) -> Classification:
        """Go through the edits in order, handing classes on and applying the user's own."""
        found, edits = self.result.classification, self._applied.values()
        if not found and not any(edit.classes for edit in edits):
            return found
        names: dict[int, str] = {}
        for edit, predecessors, drawn_in_row in self._walk():
            for label, replaced in predecessors.items():
                names[label] = names.get(replaced, str(found.names_of([replaced])[0]))
            for row, column, name in edit.classes:
                drawn = [
                    each for each, _, start, stop in drawn_in_row[row] if start <= column < stop
                ]
                if label := drawn[-1] if drawn else self._result_id_at(row, column):
                    names[label] = name
        return found.updated(names)

    def _walk(self) -> Iterator[tuple[Edit, dict[int, int], _RunsByRow]]:
        """Yield each edit, the id that each of its nuclei replaces, and all drawn up to then."""
        drawn_in_row: _RunsByRow = defaultdict(list)
        for edit in self.edits:
            drawn = self._drawn_by(edit)
            labels = np.unique(drawn[:, 0]).tolist()
            for label in labels:
                if label not in self._predecessors:
                    runs = clipped(drawn[drawn[:, 0] == label], self.region)
                    self._predecessors[label] = self._most_covered(runs, drawn_in_row)
            for run in drawn.tolist():
                drawn_in_row[run[1]].append(run)
            yield edit, {label: self._predecessors[label] for label in labels}, drawn_in_row

    def _most_covered(self, runs: Runs, drawn_in_row: _RunsByRow) -> int:
        """Return the earlier nucleus that a new one covers most of, or 0."""
        if not len(runs):
            return 0
        box = box_of(runs)
        earlier = [run for row in range(box.top, box.bottom) for run in drawn_in_row[row]]
        users = painted(clipped(np.array(earlier, np.int32).reshape(-1, 4), box), box)
        under = np.where(users > 0, users, self._in_image.read(box))[painted(runs, box) > 0]
        ids, areas = np.unique(under[under > 0], return_counts=True)
        return int(ids[areas.argmax()]) if areas.sum() >= _LEAST_REPLACED * len(under) else 0

    def _result_id_at(self, row: int, column: int) -> int:
        if (row, column) not in self._ids_at:
            pixel = self._in_image.read(Region(row, column, row + 1, column + 1))
            self._ids_at[row, column] = int(pixel[0, 0])
        return self._ids_at[row, column]


def _claims(edits: Iterable[Edit]) -> Runs:
    """Return every pixel that some edits clear or draw."""
    return np.concatenate(
        [NO_RUNS, *(part for each in edits for part in (each.cleared, each.added))]
    )


def _stumps(edits: Iterable[Edit], region: Region) -> Iterator[_Stump]:
    for edit in (each for each in edits if (each.view & region).area):
        for label in np.unique(edit.cleared[:, 0]):
            runs = edit.cleared[edit.cleared[:, 0] == label]
            box = box_of(runs)
            ends_at_the_edge = edit.view.contains(box) and not edit.view.contains(box.grown(1))
            if ends_at_the_edge:
                yield _Stump(edit, runs)


def _majority(labels: Labels) -> int:
    """Return the id that more than half of some pixels have, or 0."""
    ids, counts = np.unique(labels, return_counts=True)
    return int(ids[2 * counts > len(labels)].sum())


def _areas(labels: Labels, ids: Ids) -> NDArray[Any]:
    runs = runs_of(labels)
    runs = runs[np.isin(runs[:, 0], ids)]
    return np.bincount(np.searchsorted(ids, runs[:, 0]), runs[:, 3] - runs[:, 2], len(ids))
