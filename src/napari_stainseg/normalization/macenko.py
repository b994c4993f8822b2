"""Macenko's method (2009): find the two stains, and restain with the reference's."""

import numpy as np
from pydantic import Field

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import LEVELS, Floats, from_density, to_density
from napari_stainseg.color.stages import Curves, Matrix, Stage
from napari_stainseg.color.stains import RUIFROK_STAINS, with_residual
from napari_stainseg.normalization.normalizer import MAX_GAIN, Normalizer
from napari_stainseg.normalization.reference import Reference

_MIN_DENSITY = 0.3
_MIN_STAIN_ANGLE = np.radians(12)
_DENSITY_RANGE = (-0.5, 6.5)


class Macenko(Normalizer):
    """Match each stain's color and strength. What neither stain explains, such as ink, is kept.

    Several references are pooled by averaging their stain vectors and strengths.
    """

    angle_percentile: float = Field(
        1, ge=0, le=20, description="Share of outlying hues, in percent, ignored beyond each stain"
    )
    strength_percentile: float = Field(
        99, ge=50, le=100, description="Percentile of each stain's concentration that is matched"
    )

    def stages(self, source: ColorSample, reference: Reference) -> tuple[Stage, ...]:
        """Return the restaining as one matrix in optical density."""
        options = self.angle_percentile, self.strength_percentile
        own, wanted = (
            source.derived(_fit_stains, *options),
            reference.mean_of(_fit_stains, *options),
        )
        # A stain that either side lacks is left as it is, not amplified or erased.
        present = (own[:, 3] > 0) & (wanted[:, 3] > 0)
        gains = np.divide(wanted[:, 3], own[:, 3], out=np.ones(2), where=present)
        gains = np.append(np.minimum(gains, MAX_GAIN), 1)
        unmix = np.linalg.inv(with_residual(own[:, :3]))
        low, high = _DENSITY_RANGE
        return (
            Curves(values=to_density(LEVELS[:, None], source.white)),
            Matrix(matrix=unmix * gains @ with_residual(wanted[:, :3])),
            Curves(
                values=from_density(np.linspace(low, high, 512)[:, None], reference.pooled.white),
                low=low,
                high=high,
            ),
        )


def _fit_stains(sample: ColorSample, angle_percentile: float, strength_percentile: float) -> Floats:
    """Return (2, 4): for hematoxylin and eosin, the unit vector and the strength, 0 if absent."""
    density = to_density(np.ascontiguousarray(sample.colors.T), sample.white[:, None])
    # The hue of a faint pixel is mostly noise.
    length = np.sqrt(np.einsum("cn,cn->n", density, density))
    strong = density.compress(length >= min(_MIN_DENSITY, length.mean()), axis=1)

    _, axes = np.linalg.eigh(np.einsum("cn,dn->cd", strong, strong))
    along = axes[:, 2] * np.sign(axes[:, 2].sum())
    # Hematoxylin absorbs more red than eosin does, so it takes the larger angles.
    across = axes[:, 1] * np.copysign(1, axes[0, 1])
    angles = np.arctan2(across @ strong, along @ strong)
    extremes = _percentiles(angles, 100 - angle_percentile, angle_percentile)
    stains = np.outer(np.cos(extremes), along) + np.outer(np.sin(extremes), across)

    present = np.ones(2, bool)
    if extremes[0] - extremes[1] < _MIN_STAIN_ANGLE:
        # One stain only: the second axis is noise, so the absent stain takes its typical vector.
        present = np.arange(2) == np.argmax(RUIFROK_STAINS @ along)
        stains = np.where(present[:, None], along, RUIFROK_STAINS)
    basis = with_residual(stains)
    concentrations = np.linalg.inv(basis).T[:2].astype(np.float32) @ density
    strengths = [_percentiles(stain, strength_percentile)[0] for stain in concentrations]
    return np.column_stack([basis[:2], strengths * present])


def _percentiles(values: Floats, *percents: float) -> Floats:
    """Return nearest-rank percentiles. A SIMD sort is several times faster than `percentile`."""
    return np.sort(values)[[round(percent / 100 * (len(values) - 1)) for percent in percents]]
