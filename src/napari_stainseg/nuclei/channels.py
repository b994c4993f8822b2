"""What is measured in a nucleus: its stains in brightfield, or its fluorescence."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.stains import StainSet
from napari_stainseg.nuclei.runs import Runs, box_of
from napari_stainseg.slides.slide import Slide

_CELL = 2048


class Channels(NamedTuple):
    """A slide, with the stains that it is separated into; None leaves its values as stored."""

    slide: Slide
    stains: StainSet | None

    @property
    def names(self) -> list[str]:
        """What each of the `values` is called."""
        if self.stains and self.slide.is_rgb:
            return list(self.stains.names)
        if len(self.slide.shape) == 2:
            return ["intensity"]
        return [f"channel_{index + 1}" for index in range(self.slide.shape[2])]

    def values(self, pixels: NDArray[Any]) -> NDArray[Any]:
        """Turn N of the slide's pixels into (channels, N) optical densities or intensities."""
        if self.stains and self.slide.is_rgb:
            return self.stains.unmix(pixels)
        return pixels.reshape(-1, len(self.names)).T

    def statistics(self, runs: Runs, ends: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        """Return each channel's mean, deviation and maximum, for runs `by_id` in its pixels."""
        names, count = self.names, len(ends) - 1
        owners = np.repeat(np.arange(count), np.diff(ends))
        areas = np.bincount(owners, runs[:, 3] - runs[:, 2], count)
        sums, squares = np.zeros((2, len(names), count))
        peaks = np.full((len(names), count), -np.inf)
        # One id may have parts all over a slide, so pixels are read a cell at a time.
        cells = runs[:, 1].astype(np.int64) // _CELL << 32 | runs[:, 2] // _CELL
        for cell in np.unique(cells):
            inside = cells == cell
            pixels, firsts = self._pixels_of(runs[inside])
            for index, values in enumerate(self.values(pixels).astype(np.float64)):
                sums[index] += np.bincount(owners[inside], np.add.reduceat(values, firsts), count)
                squares[index] += np.bincount(
                    owners[inside], np.add.reduceat(values**2, firsts), count
                )
                np.maximum.at(peaks[index], owners[inside], np.maximum.reduceat(values, firsts))
        means = sums / areas
        deviations = np.sqrt(np.maximum(squares / areas - means**2, 0))
        figures = {"mean": means, "std": deviations, "max": peaks}
        return {
            f"{name}_{kind}": values[index]
            for index, name in enumerate(names)
            for kind, values in figures.items()
        }

    def _pixels_of(self, runs: Runs) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """Return the runs' pixels one after another, and where each run starts among them."""
        _, rows, starts, stops = runs.T.astype(np.int64)
        box, lengths = box_of(runs), stops - starts
        firsts = lengths.cumsum() - lengths
        starts_in_box = (rows - box.top) * box.shape[1] + starts - box.left
        places = (starts_in_box - firsts).repeat(lengths) + np.arange(lengths.sum())
        return self.slide.planes[0].read(box).reshape(box.area, -1).take(places, axis=0), firsts
