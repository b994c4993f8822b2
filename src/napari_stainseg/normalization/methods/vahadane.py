"""Vahadane's structure-preserving normalization (2016): stains by sparse factorization."""

import numpy as np
from pydantic import Field

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import Floats, from_density, to_density
from napari_stainseg.color.stages import Stage, Table
from napari_stainseg.normalization.methods.deconvolution import Deconvolution
from napari_stainseg.normalization.methods.options import StrengthPercentile
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.normalization.stains import densities, extreme_hues, gains, strong_densities

_SAME_STAINS = np.radians(3)
"""Stain vectors closer than about this come from one lab and scanner."""
_NOISE_TO_PIGMENT = (0.15, 0.4)
"""Unexplained optical densities up to which all is noise, and from which all is real."""


class Vahadane(Deconvolution):
    """Find the stains of which most pixels hold only one, and match their colors and strengths.

    References are pooled by averaging their stain vectors and strengths.

    References
    ----------
    .. [1] A. Vahadane et al., "Structure-preserving color normalization and sparse stain separation
           for histological images", 2016.
    """

    sparsity: float = Field(
        0.05, ge=0.001, le=0.3, description="How strongly a pixel is pushed toward a single stain"
    )
    strength_percentile: StrengthPercentile = 99.8

    def vectors(self, sample: ColorSample) -> Floats:
        """Factor the tissue's densities, starting from their outermost hues."""
        density, start = densities(sample), extreme_hues(strong_densities(sample), 3)
        # Most of the way is gone on a few of the colors.
        near = factorize(
            density[:, :: density.shape[1] // 4096 + 1].copy(), start, self.sparsity, 24
        )
        return factorize(density, near, self.sparsity, 10)

    def stages(self, source: ColorSample, reference: Reference) -> tuple[Stage, ...]:
        """Return the restaining as a 3-D table, since concentrations stop at zero."""
        own, wanted = self.stains(source), self.pooled_stains(reference)
        restained = (gains(own, wanted)[:, None] * wanted.basis[:2]).astype(np.float32)
        own_vectors = own.basis[:2].astype(np.float32)
        # A small remainder is the scanner's own color noise, which another scanner would not
        # repeat. A large one is blood, pigment or ink, and stays.
        apart = np.linalg.norm(own.vectors - wanted.vectors, axis=1).max()
        noise_kept = np.exp(-((apart / _SAME_STAINS) ** 2))

        def recolor(rgb: Floats) -> Floats:
            density = to_density(rgb.T.copy(), own.white[:, None])
            amounts = concentrations(density, own_vectors, 0)
            rest = density - own_vectors.T @ amounts
            stained = restained.T @ amounts
            before, after = _lengths(density - rest), _lengths(stained)
            # Noise grows in the dark. And what stays must fade with the stains, or it takes over.
            size = _lengths(rest) / np.maximum(before / 1.5, 1)
            rest *= np.interp(size, _NOISE_TO_PIGMENT, (noise_kept, 1))
            rest *= np.minimum((after + 1e-3) / (before + 1e-3), 1)
            return from_density(stained + rest, wanted.white[:, None]).T

        return (Table.of(recolor),)


def _lengths(density: Floats) -> Floats:
    return np.sqrt(np.einsum("cn,cn->n", density, density))


def concentrations(density: Floats, vectors: Floats, sparsity: float) -> Floats:
    """Solve the non-negative lasso of (3, N) densities on (2, 3) vectors, giving (2, N).

    With two stains it has a closed form: both where both are positive, else the better one.
    """
    vectors = vectors.astype(density.dtype)
    gram = vectors @ vectors.T
    along = vectors @ density - sparsity
    both = np.linalg.pinv(gram) @ along
    alone = np.maximum(along / gram.diagonal()[:, None], 0)
    return np.where(both[::-1] > 0, np.maximum(both, 0), alone) * _chosen(both, along, alone)


def _chosen(both: Floats, along: Floats, alone: Floats) -> Floats:
    """Where neither joint concentration is positive, keep only the stain that fits better."""
    gain = along * alone
    return (both > 0).any(axis=0) | (gain > gain[::-1])


def factorize(density: Floats, vectors: Floats, sparsity: float, rounds: int) -> Floats:
    """Improve (2, 3) non-negative unit vectors for (3, N) densities, by alternating descent."""
    vectors = np.maximum(vectors, 0)
    for _ in range(rounds):
        amounts = concentrations(density, vectors, sparsity)
        products, targets = amounts @ amounts.T, amounts @ density.T
        for stain, other in ((0, 1), (1, 0)):
            wanted = np.maximum(targets[stain] - products[stain, other] * vectors[other], 0)
            if wanted.any():
                vectors[stain] = wanted / np.linalg.norm(wanted)
    return vectors
