"""Joining chunks' nuclei into one plane of labels, with one owner and one id each."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from napari_stainseg.core.errors import TooLargeError
from napari_stainseg.core.pixels import Labels
from napari_stainseg.core.region import Region
from napari_stainseg.nuclei.runs import NO_RUNS, painted
from napari_stainseg.slides.planes import Plane
from napari_stainseg.workflows.whole_slide.chunks import MARGINS, Chunk, ChunkWorker


class _Piece(NamedTuple):
    path: Path
    reach: Region
    first_id: int
    given_up: NDArray[np.int64]


class StitchedPlane(Plane):
    """The job's region, painted from its chunks' files. Ids run from 1 to `count`."""

    dtype = np.dtype(np.int32)

    def __init__(
        self,
        worker: ChunkWorker,
        chunks: Sequence[Chunk],
        found: Sequence[tuple[int, NDArray[np.float64]]],
    ) -> None:
        self.region, self.shape = worker.region, worker.region.shape
        self.count, self._pieces = 0, []
        reach = int(MARGINS[-1] / worker.segmenter.zoom) + 2
        doubles = _doubles([edge for _, edge in found], worker.overlap)
        for chunk, (claimed, _), given_up in zip(chunks, found, doubles, strict=True):
            if claimed > len(given_up):
                path = worker.path(chunk.cell)
                self._pieces.append(_Piece(path, chunk.tissue.grown(reach), self.count, given_up))
                self.count += claimed - len(given_up)
        if self.count >= 2**31:
            raise TooLargeError("There are more nuclei than 32-bit ids. Segment it in parts.")
        boxes = [list(vars(piece.reach).values()) for piece in self._pieces]
        self._reaches = np.reshape(boxes, (-1, 4)).T

    def blocks(self, side: int) -> list[Region]:
        """Leave out glass."""
        corner = -self.region.top, -self.region.left
        return self.blocks_over((piece.reach.moved(*corner) for piece in self._pieces), side)

    def read(self, region: Region) -> Labels:
        """Paint the nuclei of every chunk that reaches the box."""
        box = region.moved(self.region.top, self.region.left)
        tops, lefts, bottoms, rights = self._reaches
        reaching = (
            (tops < box.bottom) & (bottoms > box.top) & (lefts < box.right) & (rights > box.left)
        )
        parts = [NO_RUNS]
        for piece in (self._pieces[index] for index in np.flatnonzero(reaching).tolist()):
            with np.load(piece.path, allow_pickle=False) as stored:
                runs = stored["runs"]
            owned = np.ones(runs[-1, 0] + 1, bool)
            owned[[0, *piece.given_up]] = False
            runs[:, 0] = ((piece.first_id + owned.cumsum()) * owned)[runs[:, 0]]
            parts.append(runs.compress(runs[:, 0] > 0, axis=0))
        return painted(np.concatenate(parts), box)


def _doubles(edges: Sequence[NDArray[np.float64]], distance: float) -> list[NDArray[np.int64]]:
    """Return, for each chunk, the ids of the nuclei that an earlier chunk claims too."""
    sizes = [len(edge) for edge in edges]
    owners = np.repeat(np.arange(len(edges)), sizes)
    nuclei = np.concatenate([np.zeros((0, 3)), *edges])
    pairs = KDTree(nuclei[:, 1:]).query_pairs(distance, output_type="ndarray")
    doubled = np.zeros(len(nuclei), bool)
    doubled[pairs[owners[pairs[:, 0]] != owners[pairs[:, 1]], 1]] = True
    flags = np.split(doubled, np.cumsum(sizes))
    return [edge[flag, 0].astype(np.int64) for edge, flag in zip(edges, flags, strict=False)]
