"""The two CPU loops that recolor pixels, and the integer tables that they read.

Both keep a color's three channels in 21-bit lanes of one 64-bit integer, so one addition or
multiplication serves all three, and neither takes a logarithm or a branch per pixel.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numba import config, njit
from numpy import uint64
from numpy.typing import NDArray

from napari_stainseg.color.spaces import LEVELS
from napari_stainseg.color.stages import Curves, Matrix, Table
from napari_stainseg.pixels import Rgb

Packed = NDArray[np.uint64]
Strengths = NDArray[np.uint16]
"""(3, 256) shares out of 256. A pixel moves by the largest of its channels' shares."""

Kernel = Callable[[Rgb, Rgb], None]
"""Recolors flat RGB bytes into a second buffer."""

_GREEN, _BLUE, _LANE = uint64(21), uint64(42), uint64((1 << 21) - 1)
_EVERY_LANE = uint64(1 | 1 << 21 | 1 << 42)
_MIXED_STEPS = 1 << 13
_PIXELS_PER_THREAD = 1 << 18


def flat_read_only(pixels: Rgb) -> Rgb:
    """Flatten pixels. Numba compiles per writability, so always passing one saves a compile."""
    flat = np.ascontiguousarray(pixels).reshape(-1).view()
    flat.flags.writeable = False
    return flat


def run(kernel: Kernel, pixels: Rgb) -> Rgb:
    """Recolor pixels into a new array, on as many cores as their number repays."""
    result = np.empty(pixels.shape, np.uint8)
    source, target = flat_read_only(pixels), result.reshape(-1)
    count = len(source) // 3
    threads = min(config.NUMBA_NUM_THREADS, count // _PIXELS_PER_THREAD)  # type: ignore[attr-defined]
    if threads < 2:
        kernel(source, target)
        return result
    cuts = [3 * (count * part // threads) for part in range(1, threads)]
    first, *others = zip(np.split(source, cuts), np.split(target, cuts), strict=True)
    # Numba's own thread pools are unsafe under dask's threads or after a data loader's fork.
    with ThreadPoolExecutor(len(others)) as pool:
        running = [pool.submit(kernel, *part) for part in others]
        kernel(*first)
    for part in running:
        part.result()
    return result


def matrix_kernel(before: Curves, matrix: Matrix, after: Curves, strengths: Strengths) -> Kernel:
    """Compile curves, a matrix and curves into three look-ups, a sum, and three more."""
    shaped = before(np.repeat(LEVELS[:, None], 3, axis=1))
    terms = shaped.T[:, :, None] * matrix.matrix[:, None, :]  # input channel, level, output channel
    lowest = terms.min(axis=1, keepdims=True)
    terms -= lowest
    # Three roundings can add 1.5 steps, hence the spare ones.
    step = np.maximum(terms.max(axis=1).sum(axis=0), 1e-9) / (_MIXED_STEPS - 3)
    mixed = np.arange(_MIXED_STEPS) * step[:, None] + (lowest.sum(axis=0) + matrix.offset).T
    outputs = np.clip(after(mixed.T).T + 0.5, 0, 255).astype(np.uint8, order="C")
    return partial(_through_matrix, _pack(terms / step), outputs, strengths)


def table_kernel(table: Table, strengths: Strengths) -> Kernel:
    """Compile a 3-D table into nodes of 12 bits a channel, and each level's cell and fraction."""
    nodes = len(table.values)
    place = LEVELS * (nodes - 1) / 255
    cells = np.minimum(place.astype(np.uint32), nodes - 2)
    fractions = np.rint((place - cells) * 256).astype(np.uint32)
    packed = _pack(np.clip(table.values, 0, 255) * 16).ravel()
    return partial(_through_table, packed, uint64(nodes), cells, fractions, strengths)


def _pack(channels: NDArray[Any]) -> Packed:
    lanes = (channels + 0.5).astype(np.int32).astype(np.uint64)
    packed: Packed = lanes[..., 0] | lanes[..., 1] << _GREEN | lanes[..., 2] << _BLUE
    return np.ascontiguousarray(packed)


@njit(inline="always")
def _store(source: Rgb, target: Rgb, at: Any, mapped: Any, strengths: Strengths) -> None:
    """Write the pixel at byte `at`, moved toward `mapped`, whose lanes are in sixteenths."""
    red, green, blue = source[at], source[at + uint64(1)], source[at + uint64(2)]
    share = uint64(max(strengths[0, red], strengths[1, green], strengths[2, blue]))
    original = (uint64(red) | uint64(green) << _GREEN | uint64(blue) << _BLUE) << uint64(4)
    blend = mapped * share + original * (uint64(256) - share) + (_EVERY_LANE << uint64(11))
    target[at] = blend >> uint64(12)
    target[at + uint64(1)] = blend >> (_GREEN + uint64(12))
    target[at + uint64(2)] = blend >> (_BLUE + uint64(12))


# Indices are unsigned throughout, which spares numba its test for negative ones.
@njit(cache=True, nogil=True)
def _through_matrix(
    terms: Packed, outputs: Rgb, strengths: Strengths, source: Rgb, target: Rgb
) -> None:
    for pixel in range(source.size // 3):
        at = uint64(3 * pixel)
        red, green, blue = source[at], source[at + uint64(1)], source[at + uint64(2)]
        mixed = terms[0, red] + terms[1, green] + terms[2, blue]
        mapped = (
            uint64(outputs[0, mixed & _LANE])
            | uint64(outputs[1, mixed >> _GREEN & _LANE]) << _GREEN
            | uint64(outputs[2, mixed >> _BLUE]) << _BLUE
        )
        _store(source, target, at, mapped << uint64(4), strengths)


@njit(cache=True, nogil=True)
def _through_table(
    table: Packed,
    nodes: np.uint64,
    cells: NDArray[np.uint32],
    fractions: NDArray[np.uint32],
    strengths: Strengths,
    source: Rgb,
    target: Rgb,
) -> None:
    red_step, green_step, blue_step = nodes * nodes, nodes, uint64(1)
    for pixel in range(source.size // 3):
        at = uint64(3 * pixel)
        red, green, blue = source[at], source[at + uint64(1)], source[at + uint64(2)]
        near = cells[red] * red_step + cells[green] * green_step + cells[blue]
        far = near + red_step + green_step + blue_step
        # Each fraction carries its axis's step, so max and min also pick the tetrahedron.
        along_red = uint64(fractions[red]) << uint64(32) | red_step
        along_green = uint64(fractions[green]) << uint64(32) | green_step
        along_blue = uint64(fractions[blue]) << uint64(32) | blue_step
        first = max(along_red, along_green, along_blue)
        last = min(along_red, along_green, along_blue)
        middle = (along_red ^ along_green ^ along_blue ^ first ^ last) >> uint64(32)
        most, least = first >> uint64(32), last >> uint64(32)
        mapped = (
            table[near] * (uint64(256) - most)
            + table[near + (first & uint64(0xFFFFFFFF))] * (most - middle)
            + table[far - (last & uint64(0xFFFFFFFF))] * (middle - least)
            + table[far] * least
        )
        _store(source, target, at, mapped >> uint64(8) & _EVERY_LANE * uint64(0xFFF), strengths)
