"""Planes: the levels of a pyramid, each of which can read any box of itself."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.pixels import as_rgb, lazy_scale
from napari_stainseg.region import Region

BLOCK = 1024
"""The side of the pieces in which a large box is read, and of dask's chunks."""


class Plane(ABC):
    """One level, channels last. Its slicing is the little that dask needs."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @abstractmethod
    def read(self, region: Region) -> NDArray[Any]:
        """Read a box that has area and lies inside this plane."""

    @property
    def ndim(self) -> int:
        """2 for grey, else 3."""
        return len(self.shape)

    def __getitem__(self, index: tuple[slice, ...]) -> NDArray[Any]:
        (top, bottom, _), (left, right, _) = map(slice.indices, index[:2], self.shape)
        region = Region(top, left, max(top, bottom), max(left, right))
        empty = np.empty(region.shape + self.shape[2:], self.dtype)
        return (self.read(region) if region.area else empty)[(slice(None), slice(None), *index[2:])]


class ArrayPlane(Plane):
    """A numpy, dask or zarr array, as it is."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype = array, tuple(array.shape), np.dtype(array.dtype)

    def read(self, region: Region) -> NDArray[Any]:
        """Slice the array."""
        return np.asarray(self.array[region.slices])


class RgbPlane(Plane):
    """An RGB or RGBA plane of any depth, read as uint8 RGB on one scale throughout."""

    dtype = np.dtype(np.uint8)

    def __init__(self, plane: Plane, coarsest: Plane) -> None:
        self.plane, self._coarsest, self.shape = plane, coarsest, (*plane.shape[:2], 3)

    @cached_property
    def _scale(self) -> float:
        return lazy_scale(self._coarsest)

    def read(self, region: Region) -> NDArray[Any]:
        """Read and convert."""
        return as_rgb(self.plane.read(region), scale=self._scale)


class MappedPlane(Plane):
    """A uint8 function of an RGB plane, which may look `halo` pixels beyond a box."""

    dtype = np.dtype(np.uint8)

    def __init__(
        self, plane: Plane, function: Callable[[Any], Any], channels: tuple[int, ...], halo: int
    ) -> None:
        self.plane, self._function, self._halo = plane, function, halo
        self.shape = (*plane.shape[:2], *channels)

    def read(self, region: Region) -> NDArray[Any]:
        """Compute the box."""
        seen = region.grown(self._halo).snapped(self._halo or 1) & Region.covering(self.shape)
        return self._function(self.plane.read(seen))[region.within(seen)]


class ReducedPlane(Plane):
    """A level that the file lacks, averaged from a finer one block by block."""

    def __init__(self, finer: Plane, factor: int) -> None:
        self.finer, self.factor, self.dtype = finer, factor, finer.dtype
        self.shape = tuple(-(-side // factor) for side in finer.shape[:2]) + finer.shape[2:]

    def read(self, region: Region) -> NDArray[Any]:
        """Average the finer pixels under the box."""
        result = np.empty(region.shape + self.shape[2:], self.dtype)
        for block in region.tiles(max(2 * BLOCK // self.factor, 1)):
            under = block.scaled(self.factor)
            fine: Any = self.finer.read(under & Region.covering(self.finer.shape))
            fine = fine if fine.dtype in (np.uint8, np.uint16) else fine.astype(np.float32)
            if fine.shape[:2] != under.shape:
                bottom, right = np.subtract(under.shape, fine.shape[:2])
                fine = cv2.copyMakeBorder(fine, 0, bottom, 0, right, cv2.BORDER_REPLICATE)
            target = result[block.within(region)]
            reduced = cv2.resize(fine, block.shape[::-1], interpolation=cv2.INTER_AREA)
            target[...] = reduced.reshape(target.shape)
        return result
