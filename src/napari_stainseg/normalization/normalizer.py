"""What every normalization method provides."""

from abc import abstractmethod

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.stages import Stage
from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.normalization.reference import Reference
from napari_stainseg.records import Record

MAX_GAIN = 5.0
"""The most that a method stretches a stain or a channel. More would amplify only noise."""


class Normalizer(Record):
    """A method with its options chosen.

    A subclass's fields are its options: the widget, the command line and the recipe all
    read their types, ranges and descriptions from there.
    """

    @classmethod
    def summary(cls) -> str:
        """Return the first line of the method's docstring, which users are shown."""
        return (cls.__doc__ or "").partition("\n")[0]

    @abstractmethod
    def stages(self, source: ColorSample, reference: Reference) -> tuple[Stage, ...]:
        """Return the mapping that takes the source's tissue colors to the reference's."""

    def fit(self, source: ColorSample, reference: Reference) -> ColorTransform:
        """Return the transform, which keeps glass as it is. Without tissue it changes nothing."""
        if not source.has_tissue:
            return ColorTransform()
        return ColorTransform(stages=self.stages(source, reference), glass=source.white)
