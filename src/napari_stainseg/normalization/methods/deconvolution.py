"""What the methods that split an image along two stain vectors have in common."""

from abc import abstractmethod
from typing import ClassVar

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.spaces import Floats
from napari_stainseg.color.stages import Stage
from napari_stainseg.normalization.normalizer import Normalizer
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.normalization.stains import Stains, restain, spread_apart

_MIN_STAIN_DEGREES = 16


class Deconvolution(Normalizer):
    """A method that finds two stains on each side. Unless it says more, it matches strengths."""

    separates_stains: ClassVar[bool] = True

    @abstractmethod
    def vectors(self, sample: ColorSample) -> Floats:
        """Return the (2, 3) optical densities of hematoxylin and eosin, of any length."""

    def stains(self, sample: ColorSample) -> Stains:
        """Return the stains of a sample that shows both."""
        return sample.derived(_stains, self)

    def pooled_stains(self, reference: Reference) -> Stains:
        """Return the weighted mean of the references' stains."""
        return Stains.mean([self.stains(sample) for sample in reference.samples], reference.shares)

    def stages(self, source: ColorSample, reference: Reference) -> tuple[Stage, ...]:
        """Return the restaining as one matrix in optical density."""
        return restain(self.stains(source), self.pooled_stains(reference))


def _stains(sample: ColorSample, method: Deconvolution) -> Stains:
    vectors = spread_apart(method.vectors(sample), _MIN_STAIN_DEGREES)
    return Stains.along(vectors, sample, getattr(method, "strength_percentile", 99))
