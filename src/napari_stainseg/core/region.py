"""The one coordinate frame of every result and export."""

import operator
from dataclasses import astuple, dataclass
from fractions import Fraction
from typing import Self

from napari_stainseg.core.errors import OptionError


def square_mm(pixels: float, mpp: float) -> float:
    """Convert an area in pixels, of `mpp` microns each, to square millimeters."""
    return pixels * (mpp / 1000) ** 2


@dataclass(frozen=True)
class Region:
    """A half-open box in a slide's level-0 pixels.

    It covers rows `top` to `bottom - 1` and columns `left` to `right - 1`.
    """

    top: int
    left: int
    bottom: int
    right: int

    def __post_init__(self) -> None:
        try:
            for name, value in vars(self).items():
                object.__setattr__(self, name, operator.index(value))
        except TypeError:
            raise OptionError(f"A region takes whole pixels, not {astuple(self)}.") from None
        if self.bottom < self.top or self.right < self.left:
            raise OptionError(f"{self} ends before it starts. Give top, left, bottom, right.")

    @classmethod
    def covering(cls, shape: tuple[int, ...]) -> Self:
        """Return the whole of an image of this shape."""
        return cls(0, 0, shape[0], shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        """Number of pixels."""
        return (self.bottom - self.top) * (self.right - self.left)

    @property
    def slices(self) -> tuple[slice, slice]:
        """The index of this box in an array that starts at the origin."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def within(self, outer: "Region") -> tuple[slice, slice]:
        """Return the index of this box in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def __and__(self, other: "Region") -> "Region":
        """Intersect. Boxes that do not meet give a box of no area."""
        top, left = max(self.top, other.top), max(self.left, other.left)
        bottom, right = min(self.bottom, other.bottom), min(self.right, other.right)
        return Region(top, left, max(top, bottom), max(left, right))

    def contains(self, other: "Region") -> bool:
        """Tell whether all of another box lies in this one."""
        return other & self == other

    def grown(self, margin: int) -> "Region":
        """Return this box with a margin on every side."""
        return Region(
            self.top - margin, self.left - margin, self.bottom + margin, self.right + margin
        )

    def moved(self, down: int, across: int) -> "Region":
        """Return this box somewhere else."""
        return Region(self.top + down, self.left + across, self.bottom + down, self.right + across)

    def scaled(self, rows: float | Fraction, columns: float | Fraction | None = None) -> "Region":
        """Return the smallest box that covers this one on a grid that many times finer."""
        columns = rows if columns is None else columns
        return Region(
            int(self.top * rows // 1),
            int(self.left * columns // 1),
            -int(-self.bottom * rows // 1),
            -int(-self.right * columns // 1),
        )

    def snapped(self, step: int) -> "Region":
        """Return the smallest box around this one whose edges are multiples of `step`."""
        return Region(
            self.top - self.top % step,
            self.left - self.left % step,
            self.bottom + -self.bottom % step,
            self.right + -self.right % step,
        )

    def tiles(self, size: int) -> list["Region"]:
        """Cut into squares of `size` from the top left, row by row; the last are smaller."""
        return [
            Region(top, left, min(top + size, self.bottom), min(left + size, self.right))
            for top in range(self.top, self.bottom, size)
            for left in range(self.left, self.right, size)
        ]
