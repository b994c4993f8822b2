"""The color sample: all that any normalizer knows of an image or a slide."""

import base64
import math
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import Annotated, Any, Self, TypeVar

import numpy as np
from numba import njit
from numpy.typing import NDArray
from pydantic import PlainSerializer, PlainValidator

from napari_stainseg.color.kernels import flat_read_only
from napari_stainseg.color.tissue import estimate_white, tissue_mask
from napari_stainseg.pixels import Rgb
from napari_stainseg.records import AS_LISTS, Record, frozen_array

Derived = TypeVar("Derived")

SAMPLE_SIZE = 16384
MIN_TISSUE_COLORS = 64
_MAX_PROBES = 1 << 23


def _decode_colors(colors: Any) -> Rgb:
    if isinstance(colors, str):
        colors = np.frombuffer(base64.b64decode(colors, validate=True), np.uint8).reshape(-1, 3)
    return frozen_array(np.uint8, None, 3)(colors)


def _encode_colors(colors: Rgb) -> str:
    return base64.b64encode(colors.tobytes()).decode()


White = Annotated[Rgb, PlainValidator(frozen_array(np.uint8, 3)), AS_LISTS]
Histograms = Annotated[NDArray[np.int64], PlainValidator(frozen_array(np.int64, 3, 256)), AS_LISTS]


class ColorSample(Record):
    """A seeded sample of an image's tissue colors.

    Attributes
    ----------
    colors : (N, 3) uint8
        Sorted, so that no picture can be rebuilt from them and every k-th is a fair sample.
    white : (3,) uint8
        The color of the glass.
    distinct : (3, 256) int, optional
        Channel histograms of the tissue's distinct colors, which a sample cannot estimate.
    """

    colors: Annotated[Rgb, PlainValidator(_decode_colors), PlainSerializer(_encode_colors)]
    white: White
    distinct: Histograms | None = None

    @classmethod
    def of(
        cls,
        pixels: Rgb,
        *,
        size: int = SAMPLE_SIZE,
        seed: int = 0,
        white: Rgb | None = None,
        count_distinct: bool = True,
    ) -> Self:
        """Sample up to `size` tissue colors from (H, W, 3) pixels or (N, 3) colors.

        `white` is estimated unless given. Only `count_distinct` reads every pixel.
        """
        colors = pixels.reshape(-1, 3)
        found: list[Rgb] = []
        for probes in (
            colors.take(at, axis=0) for at in scattered(len(colors), size * 3 // 2, seed)
        ):
            white = estimate_white(probes) if white is None else white
            found.append(probes.compress(tissue_mask(probes, white), axis=0))
            if sum(map(len, found)) >= size:
                break
        distinct = None
        if count_distinct:
            distinct = _count_distinct(flat_read_only(colors), tissue_mask(colors, white).ravel())
        return cls(colors=_sorted(np.concatenate(found)[:size]), white=white, distinct=distinct)

    @cached_property
    def has_tissue(self) -> bool:
        """Whether there is enough here to fit: not bare glass, a speck or one flat color."""
        return len(self.colors) >= MIN_TISSUE_COLORS and bool(self.thinned(1024).std(0).max() > 1.5)

    def thinned(self, count: int) -> Rgb:
        """Return `count` colors taken evenly from the sample, repeating some if it is smaller."""
        places = (2 * np.arange(count) + 1) * len(self.colors) // (2 * count)
        return self.colors.take(places, axis=0)

    def derived(self, compute: Callable[..., Derived], *arguments: Hashable) -> Derived:
        """Return `compute(self, *arguments)`, worked out once for this sample."""
        key = (compute, arguments)
        if key not in self._derived:
            self._derived[key] = compute(self, *arguments)
        return self._derived[key]

    @cached_property
    def _derived(self) -> dict[Hashable, Any]:
        return {}

    def __repr__(self) -> str:
        return f"ColorSample({len(self.colors)} colors, white={self.white.tolist()})"


def scattered(count: int, batch: int, seed: int) -> Iterator[NDArray[np.int64]]:
    """Yield growing batches of distinct indices below `count`, evenly spread from the first.

    Stepping by the golden ratio of the length does that without shuffling every index.
    """
    length = max(count, 1)
    step = round(length * (math.sqrt(5) - 1) / 2) | 1
    while math.gcd(step, length) != 1:
        step += 2
    start, limit = 0, min(count, _MAX_PROBES)
    while True:
        stop = min(start + batch, limit)
        yield (np.arange(start, stop) * step + seed * 7919 % length) % length
        if stop == limit:
            return
        start, batch = stop, stop


def _sorted(colors: Rgb) -> Rgb:
    packed = np.zeros((len(colors), 4), np.uint8)
    # Green varies most with staining, so it leads the order.
    packed[:, 0], packed[:, 1], packed[:, 2] = colors[:, 2], colors[:, 0], colors[:, 1]
    packed.view("<u4").sort(axis=0)
    return np.stack([packed[:, 1], packed[:, 2], packed[:, 0]], axis=1)


@njit(cache=True, nogil=True)
def _count_distinct(rgb: Rgb, tissue: NDArray[np.bool_]) -> NDArray[np.int64]:
    seen = np.zeros(1 << 21, np.uint8)
    histograms = np.zeros((3, 256), np.int64)
    for index in range(tissue.size):
        red, green, blue = rgb[3 * index], rgb[3 * index + 1], rgb[3 * index + 2]
        byte, bit = (red << 13) | (green << 5) | (blue >> 3), 1 << (blue & 7)
        if tissue[index] and not seen[byte] & bit:
            seen[byte] |= bit
            histograms[0, red] += 1
            histograms[1, green] += 1
            histograms[2, blue] += 1
    return histograms
