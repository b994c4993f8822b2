"""Nadeem's multimarginal Wasserstein barycenter (2020), on POT."""

import numpy as np
from pydantic import Field

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import Floats, rgb_to_lab
from napari_stainseg.color.stages import Stage, Table
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.normalization.reference import Reference

_SPLITS = 8
_COLORS_PER_POINT = 64
_SMOOTHING = 6.0
"""CIELAB distance over which neighboring points' movements are blended."""
_REACH = (15.0, 40.0)
"""CIELAB distances from the tissue's colors over which the movement fades to nothing."""


class Barycenter(Normalizer):
    """Transport the source's CIELAB colors to the barycenter of itself and the references.

    The source weighs `1 - t`, and the references share `t` by their weights.
    """

    t: float = Field(
        1.0, ge=0, le=1, description="How far to go: 0 keeps the slide, 1 reaches the references"
    )

    def stages(self, source: ColorSample, reference: Reference) -> tuple[Stage, ...]:
        """Return the transport, extended smoothly to all colors, as a 3-D table."""
        import ot

        points = source.derived(_point_cloud)
        clouds = [sample.derived(_point_cloud) for sample in reference.samples]
        mass = np.full(len(points), 1 / len(points))
        # With one reference the barycenter lies on the straight path of the transport.
        if len(clouds) == 1:
            goal, share = clouds[0], self.t
        else:
            weights = np.append(1 - self.t, self.t * reference.shares)
            goal = ot.lp.free_support_barycenter(
                [points, *clouds], [mass] * len(weights), points, weights=weights, numItermax=20
            )
            share = 1.0
        plan = ot.emd(mass, mass, ot.dist(points, goal))
        moves = share * (plan @ goal / mass[:, None] - points)
        return (Table.in_lab(lambda lab: lab + _spread(moves, points, lab)),)


def _point_cloud(sample: ColorSample) -> Floats:
    """Summarize a sample as (256, 3) CIELAB points of equal mass, by median cut."""
    cells = rgb_to_lab(sample.thinned(_COLORS_PER_POINT << _SPLITS))[None]
    for _ in range(_SPLITS):
        rows = np.arange(len(cells))
        widest = cells.var(axis=1).argmax(axis=1)
        order = np.argsort(cells[rows, :, widest], axis=1, kind="stable")
        cells = cells[rows[:, None], order].reshape(2 * len(cells), -1, 3)
    return cells.mean(axis=1, dtype=np.float64)


def _spread(moves: Floats, points: Floats, colors: Floats) -> Floats:
    """Give (N, 3) colors the inverse-distance mean of the points' moves; ink is too far to move."""
    points = points.astype(np.float32)
    moves_and_one = np.column_stack([moves, np.ones(len(moves))]).astype(np.float32)
    spread = []
    for block in np.array_split(colors, len(colors) // 512):  # each fits the processor's cache
        squared = (-2 * block) @ points.T
        squared += (points**2).sum(axis=1)
        squared += (block**2).sum(axis=1, keepdims=True) + _SMOOTHING**2
        nearest = squared.min(axis=1, keepdims=True)
        weights = np.square(np.square(np.divide(nearest, squared, out=squared), out=squared))
        total = weights @ moves_and_one
        fade = np.interp(np.sqrt(nearest), _REACH, (1, 0))
        spread.append(total[:, :3] / total[:, 3:] * fade)
    return np.concatenate(spread)
