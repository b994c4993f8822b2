"""Colors for the values of a feature, and the histogram that is their legend."""

from typing import Any

import numpy as np

from napari_stainseg.color.spaces import Floats

_BINS = 40


def feature_colors(values: Floats, of: Floats | None = None) -> Floats:
    """Return (N, 4) viridis colors on the scale of `of`, by default the values. A blank is grey."""
    from matplotlib import colormaps

    low, high = _range(values if of is None else of)
    colors = colormaps["viridis"].with_extremes(bad="grey")
    return np.asarray(colors((values - low) / (high - low)))


def draw_histogram(figure: Any, values: Floats) -> None:
    """Draw a feature's histogram. Its outer bars also hold what lies beyond them."""
    low, high = _range(values)
    counts, edges = np.histogram(values[np.isfinite(values)].clip(low, high), _BINS, (low, high))
    centers, axes = edges[1:] / 2 + edges[:-1] / 2, figure.add_subplot(ylabel="Nuclei")
    axes.bar(centers, counts, edges[1] - edges[0], color=feature_colors(centers, values))


def _range(values: Floats) -> tuple[float, float]:
    """Leave out the outermost hundredths, which would squeeze all the rest into one color."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, (1, 99)) if len(known) else (0, 1)
    return low, max(high, low + 1e-6 * max(abs(low), 1))
