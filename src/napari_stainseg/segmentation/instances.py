"""From predicted maps to separate nuclei: find each one's core, then flood outward."""

from typing import Literal

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray
from pydantic import Field

from napari_stainseg.core.pixels import Labels
from napari_stainseg.core.records import Record
from napari_stainseg.segmentation.paper_rules import grow_regions, inside_by_argmax

Map = NDArray[np.uint8]

BOUNDARY_RADIUS = 2
"""How far the boundary class reaches to each side of an outline, in the model's pixels."""


class Thresholds(Record):
    """Fixed for a model, never taken from a tile."""

    nucleus: float = Field(0.5, gt=0, lt=1, description="Least probability inside a nucleus")
    core: float = Field(0.4, gt=0, lt=1, description="Least height of a core, see `heights`")
    min_core_area: float = Field(0.5, ge=0, description="In square microns")
    min_area: float = Field(2.0, ge=0, description="In square microns")
    rule: Literal["watershed", "argmax", "growing"] = Field(
        "watershed", description="Ours, Pontalba's arg-max, or Kumar's region growing"
    )


def heights(boundary: Map, distance: Map) -> Map:
    """Return a relief, 0..255, that peaks in each nucleus and dips between two that touch."""
    return np.asarray(cv2.multiply(distance, ~boundary, scale=1 / 255), np.uint8)


def find_cores(
    nucleus: Map, boundary: Map, relief: Map, thresholds: Thresholds, mpp: float
) -> tuple[Labels, Map]:
    """Return one connected core for each nucleus, and the map that they may spread over."""
    by_argmax = thresholds.rule == "argmax"
    high = inside_by_argmax(nucleus, boundary) if by_argmax else relief > int(thresholds.core * 255)
    cores = np.asarray(cv2.connectedComponents(high.view(np.uint8), connectivity=4)[1], np.int32)
    cores = renumber(cores, thresholds.min_core_area / mpp**2)
    if by_argmax:  # each nucleus gets back the inner half of the boundary class
        disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * BOUNDARY_RADIUS + 1,) * 2)
        return cores, np.asarray(cv2.dilate((cores > 0) * np.uint8(255), disc), np.uint8)
    if thresholds.rule == "growing":
        return cores, (grow_regions(cores, boundary) > 0) * np.uint8(255)
    return cores, nucleus


def grow_cores(
    cores: Labels, nucleus: Map, relief: Map, thresholds: Thresholds, mpp: float
) -> Labels:
    """Grow cores, in place, downhill over the nucleus mask: a marker watershed."""
    _flood(cores, nucleus > int(thresholds.nucleus * 255), relief)
    return renumber(cores, thresholds.min_area / mpp**2)


@njit(cache=True, nogil=True)
def renumber(labels: Labels, min_pixels: float) -> Labels:
    """Drop small labels, and number the rest from 1 in reading order, in place."""
    flat = labels.reshape(-1)
    areas = np.zeros(flat.max() + 1, np.int64)
    for label in flat:
        if label:
            areas[label] += 1
    numbers = np.zeros(len(areas), np.int32)
    count = 0
    for index, label in enumerate(flat):
        if label:
            if not numbers[label] and areas[label] >= min_pixels:
                count += 1
                numbers[label] = count
            flat[index] = numbers[label]
    return labels


@njit(cache=True, nogil=True)
def _flood(labels: Labels, inside: NDArray[np.bool_], relief: Map) -> None:
    """Flood with a first-in, first-out queue per height, which takes linear time."""
    rows, columns = labels.shape
    ids, allowed, height = labels.reshape(-1), inside.reshape(-1), relief.reshape(-1)
    first, last = np.full(256, -1, np.int32), np.full(256, -1, np.int32)
    following = np.empty(ids.size, np.int32)

    def enqueue(pixel: int, level: int) -> None:
        following[pixel] = -1
        if first[level] < 0:
            first[level] = pixel
        else:
            following[last[level]] = pixel
        last[level] = pixel

    def is_free(pixel: int) -> bool:
        return 0 <= pixel < ids.size and allowed[pixel] and not ids[pixel]

    # Queues jump about in memory, so the inside of a core, which cannot spread, stays out of them.
    for pixel in range(ids.size):
        if not ids[pixel]:
            continue
        if not allowed[pixel]:
            ids[pixel] = 0
        elif (
            is_free(pixel - 1)
            or is_free(pixel + 1)
            or is_free(pixel - columns)
            or is_free(pixel + columns)
        ):
            enqueue(pixel, height[pixel])
    for level in range(255, -1, -1):
        while first[level] >= 0:
            pixel = first[level]
            first[level] = following[pixel]
            row, column = divmod(pixel, columns)
            for neighbor, exists in (
                (pixel - columns, row > 0),
                (pixel - 1, column > 0),
                (pixel + 1, column < columns - 1),
                (pixel + columns, row < rows - 1),
            ):
                if exists and allowed[neighbor] and not ids[neighbor]:
                    ids[neighbor] = ids[pixel]
                    enqueue(neighbor, min(height[neighbor], level))
