"""Restaining through a curve per stain, which Khan's method and CVD-MM both end in."""

import numpy as np

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import Floats, from_density, to_density
from napari_stainseg.color.stages import Stage, Table
from napari_stainseg.normalization.stains import MAX_GAIN, Stains, densities, residual_gain

INTENSITIES = np.arange(0.5, 512)
"""Where curves are given. A stain's intensity is 255 * exp(-concentration), so 255 is none."""

_PALE = (0.0, 0.5)
"""Optical densities over which the curves take over from a plain exchange of the stains."""


def stain_intensities(sample: ColorSample, stains: Stains) -> Floats:
    """Return the (2, N) intensities of a sample's hematoxylin and eosin."""
    unmix = np.linalg.inv(stains.basis).T[:2].astype(np.float32)
    return 255 * np.exp(-unmix @ densities(sample))


def restain_through(curves: Floats, own: Stains, wanted: Stains) -> tuple[Stage, ...]:
    """Tabulate (2, len(INTENSITIES)) curves from own intensities to wanted ones.

    Two things keep casts out. What the stains do not explain takes on the reference's
    dependence on them. And a curve's shift fades in pale colors, which it would swamp.
    """
    slopes = np.clip(np.diff(curves, axis=1), 1 / MAX_GAIN, MAX_GAIN)
    rising = np.column_stack([np.zeros(2), slopes.cumsum(axis=1)])
    typical = np.interp(INTENSITIES, (40, 120, 220, 300), (0, 1, 1, 0))
    rising += np.average(curves - rising, axis=1, weights=typical)[:, None]
    amounts_at = np.log(255 / INTENSITIES[::-1])
    shifts = np.log(255 / np.maximum(rising[:, ::-1], 0.5)) - amounts_at

    def recolor(rgb: Floats) -> Floats:
        density = to_density(rgb.T.copy(), own.white[:, None])
        amounts = np.linalg.inv(own.basis).T @ density
        share = np.interp(density.max(axis=0), _PALE, (0, 1))
        for stain, shift in zip(amounts[:2], shifts, strict=True):
            stain += share * np.interp(stain, amounts_at, shift)
        amounts[2] *= residual_gain(own, wanted)
        return from_density(wanted.basis.T @ amounts, wanted.white[:, None]).T

    return (Table.of(recolor),)
