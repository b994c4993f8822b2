"""What is measured in a nucleus: its stains in brightfield, or its fluorescence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.spaces import TYPICAL_WHITE, densities_of, density_table
from napari_stainseg.color.stains import RUIFROK_STAINS, with_residual
from napari_stainseg.nuclei.runs import Runs, box_of
from napari_stainseg.slides.slide import Slide

_DENSITIES = density_table(TYPICAL_WHITE)
_UNMIX = np.linalg.inv(with_residual(RUIFROK_STAINS)).T[:2].astype(np.float32)
_CELL = 2048


def channel_names(slide: Slide) -> list[str]:
    """Name what `channel_values` gives for a slide."""
    if slide.is_rgb:
        return ["hematoxylin", "eosin"]
    several = slide.shape[2:] and [f"channel_{index + 1}" for index in range(slide.shape[2])]
    return list(several or ["intensity"])


def channel_values(slide: Slide, pixels: NDArray[Any]) -> NDArray[Any]:
    """Turn N of a slide's pixels into (channels, N) values.

    Stains are optical densities along Ruifrok's fixed vectors, so that every slide and every
    view has one scale. Fluorescence is left as it is stored.
    """
    if slide.is_rgb:
        return _UNMIX @ densities_of(np.ascontiguousarray(pixels), _DENSITIES)
    return pixels.reshape(-1, len(channel_names(slide))).T


def intensities(runs: Runs, ends: NDArray[np.intp], slide: Slide) -> dict[str, NDArray[Any]]:
    """Return each channel's mean, deviation and maximum, for runs `by_id` in a slide's pixels."""
    names, count = channel_names(slide), len(ends) - 1
    owners = np.repeat(np.arange(count), np.diff(ends))
    areas = np.bincount(owners, runs[:, 3] - runs[:, 2], count)
    sums, squares = np.zeros((2, len(names), count))
    peaks = np.full((len(names), count), -np.inf)
    # One id may have parts all over a slide, so pixels are read a cell at a time.
    cells = runs[:, 1].astype(np.int64) // _CELL << 32 | runs[:, 2] // _CELL
    for cell in np.unique(cells):
        _, rows, starts, stops = runs[inside := cells == cell].T.astype(np.int64)
        box, lengths = box_of(runs[inside]), stops - starts
        firsts = lengths.cumsum() - lengths
        offsets = (rows - box.top) * box.shape[1] + starts - box.left - firsts
        pixels = slide.planes[0].read(box).reshape(box.area, -1)
        picked = pixels.take(offsets.repeat(lengths) + np.arange(lengths.sum()), axis=0)
        for index, values in enumerate(channel_values(slide, picked).astype(np.float64)):
            sums[index] += np.bincount(owners[inside], np.add.reduceat(values, firsts), count)
            squares[index] += np.bincount(owners[inside], np.add.reduceat(values**2, firsts), count)
            np.maximum.at(peaks[index], owners[inside], np.maximum.reduceat(values, firsts))
    means = sums / areas
    figures = {
        "mean": means,
        "std": np.sqrt(np.maximum(squares / areas - means**2, 0)),
        "max": peaks,
    }
    return {
        f"{name}_{kind}": values[index]
        for index, name in enumerate(names)
        for kind, values in figures.items()
    }
