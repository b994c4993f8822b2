"""Cores by voting: each pixel points to its nucleus's center, and each heap of votes is one.

Touching nuclei are parted by where their pixels point, so they need no visible line between them.
A nucleus is outlined relative to its own highest probability, so a faint one keeps its full size.
"""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from napari_stainseg.core.pixels import Labels
from napari_stainseg.segmentation.decoders.base import Cores, Maps, Thresholds
from napari_stainseg.segmentation.outputs import OFFSET_LEVELS_PER_MICRON, OFFSET_ZERO, Map

_LEAST_TO_VOTE = 25
"""Of 255: fainter pixels point nowhere in particular."""
_BLUR_MICRONS = 0.5
_LEAST_VOTES = 0.5
"""Per pixel, once blurred: thinner ground belongs to no heap."""
_MERGING_SADDLE = 0.4
"""Two heaps are one if the pass between them is this high, as a share of the lower one."""
_SPECK_AREA = 6.0
"""In square microns. Specks of about this size are less often nuclei than they look."""


def voting_cores(maps: Maps, thresholds: Thresholds, mpp: float) -> Cores:
    """Return a core for each heap of votes, whose confidence is its pixels' mean probability."""
    nucleus = maps["nucleus"]
    pixels_per_level = 1 / (OFFSET_LEVELS_PER_MICRON * mpp)
    steps = np.rint((np.arange(256) - OFFSET_ZERO) * pixels_per_level).astype(np.int32)
    aims, votes = _cast_votes(nucleus, maps["down"], maps["right"], steps)
    heights = np.asarray(cv2.GaussianBlur(votes, (0, 0), _BLUR_MICRONS / mpp), np.float32).ravel()
    covered = np.flatnonzero(heights > _LEAST_VOTES)
    highest_first = covered[np.argsort(-heights[covered], kind="stable")]
    heaps, count = _find_heaps(heights, highest_first, nucleus.shape[1], _MERGING_SADDLE)
    owners, support, sizes, confidence = _assign(nucleus, aims, heaps, count, thresholds.nucleus)
    confidence *= 1 - 0.5 * np.exp(-sizes * mpp**2 / _SPECK_AREA)
    return Cores(_largest_pieces(owners, count), support, confidence)


@njit(cache=True, nogil=True)
def _cast_votes(
    nucleus: Map, down: Map, right: Map, steps: NDArray[np.int32]
) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
    """Return the flat index at which each pixel aims, or -1, and the votes that each gets."""
    rows, columns = nucleus.shape
    aims, votes = np.full((rows, columns), -1, np.int32), np.zeros((rows, columns), np.float32)
    for row in range(rows):
        for column in range(columns):
            if nucleus[row, column] > _LEAST_TO_VOTE:
                y = min(max(row + steps[down[row, column]], 0), rows - 1)
                x = min(max(column + steps[right[row, column]], 0), columns - 1)
                aims[row, column] = y * columns + x
                votes[y, x] += nucleus[row, column] / 256
    return aims, votes


@njit(cache=True, nogil=True)
def _find_heaps(
    heights: NDArray[np.float32], highest_first: NDArray[np.intp], columns: int, saddle: float
) -> tuple[NDArray[np.int32], int]:
    """Label the flat `heights` by peak, from the top down, merging peaks with a high pass."""
    heaps = np.zeros(len(heights), np.int32)
    # Peaks are numbered as they are met, so of two the lower has the higher number.
    peaks, parents = np.zeros(len(highest_first) + 1), np.arange(len(highest_first) + 1)
    count = 0

    def root(heap: int) -> int:
        while parents[heap] != heap:
            heap = parents[heap]
        return heap

    for pixel in highest_first:
        own, steepest, column = 0, 0.0, pixel % columns
        neighbors = (
            pixel - columns,
            pixel - 1 if column > 0 else -1,
            pixel + 1 if column < columns - 1 else -1,
            pixel + columns,
        )
        for neighbor in neighbors:
            if 0 <= neighbor < len(heights) and heaps[neighbor] and heights[neighbor] > steepest:
                own, steepest = root(heaps[neighbor]), heights[neighbor]
        if not own:
            count += 1
            own, peaks[count] = count, heights[pixel]
        for neighbor in neighbors:
            if 0 <= neighbor < len(heights) and heaps[neighbor]:
                other = root(heaps[neighbor])
                higher, lower = min(own, other), max(own, other)
                if heights[pixel] >= saddle * peaks[lower]:
                    parents[lower] = own = higher
        heaps[pixel] = own
    for pixel in highest_first:
        heaps[pixel] = root(heaps[pixel])
    return heaps, count


@njit(cache=True, nogil=True)
def _assign(
    nucleus: Map, aims: NDArray[np.int32], heaps: NDArray[np.int32], count: int, threshold: float
) -> tuple[Labels, Map, NDArray[np.float64], NDArray[np.float64]]:
    """Give pixels to the heaps that they aim at.

    Returns those inside an outline, the probabilities relative to each heap's highest, and each
    heap's pixels and mean probability inside its outline.
    """
    probability, aim = nucleus.reshape(-1), aims.reshape(-1)
    owners, highest = np.zeros(len(aim), np.int32), np.zeros(count + 1, np.int32)
    for pixel in range(len(aim)):
        if aim[pixel] >= 0:
            owners[pixel] = heaps[aim[pixel]]
            highest[owners[pixel]] = max(highest[owners[pixel]], probability[pixel])
    support, sums, sizes = probability.copy(), np.zeros(count + 1), np.zeros(count + 1)
    for pixel in range(len(aim)):
        owner = owners[pixel]
        if owner:
            support[pixel] = 255 * np.int32(probability[pixel]) // highest[owner]
            if support[pixel] > int(255 * threshold):
                sums[owner] += probability[pixel] / 255
                sizes[owner] += 1
            else:
                owners[pixel] = 0
    confidence = sums / np.maximum(sizes, 1)
    return owners.reshape(nucleus.shape), support.reshape(nucleus.shape), sizes, confidence


def _largest_pieces(owners: Labels, count: int) -> Labels:
    """Keep one piece of each label, clear of the others, so that the flood draws the borders."""
    _, pieces = cv2.connectedComponents(_apart(owners), connectivity=4)
    return _keep_largest(owners, np.asarray(pieces, np.int32), count)


@njit(cache=True, nogil=True)
def _apart(owners: Labels) -> Map:
    """Mark the labelled pixels that touch no other label."""
    rows, columns = owners.shape
    alone = (owners > 0).astype(np.uint8)
    for row in range(rows):
        for column in range(columns):
            owner = owners[row, column]
            if owner:
                for y, x in ((min(row + 1, rows - 1), column), (row, min(column + 1, columns - 1))):
                    if owners[y, x] and owners[y, x] != owner:
                        alone[row, column] = alone[y, x] = 0
    return alone


@njit(cache=True, nogil=True)
def _keep_largest(owners: Labels, pieces: Labels, count: int) -> Labels:
    owner, piece = owners.reshape(-1), pieces.reshape(-1)
    sizes, largest = np.zeros(piece.max() + 1, np.int32), np.zeros(count + 1, np.int32)
    for pixel in range(len(piece)):
        if piece[pixel]:
            sizes[piece[pixel]] += 1
            if sizes[piece[pixel]] > sizes[largest[owner[pixel]]]:
                largest[owner[pixel]] = piece[pixel]
    for pixel in range(len(piece)):
        if not piece[pixel] or piece[pixel] != largest[owner[pixel]]:
            owner[pixel] = 0
    return owners
