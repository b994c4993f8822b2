"""How much a score varies over a set of images."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np


class Variation(NamedTuple):
    """A score's mean, sample deviation and coefficient of variation, over `scored` images."""

    mean: float
    deviation: float
    cv: float
    scored: int


def variation(scores: Iterable[float]) -> Variation:
    """Summarize scores, leaving out those that are NaN.

    Pontalba ranks methods by `cv` alone. Read it with the mean: a steadily large error has a
    low one, and a signed score near zero has a huge one.

    Parameters
    ----------
    scores
        One for each image.

    Returns
    -------
    Variation
        Its figures are NaN where there are too few scores.
    """
    values = np.fromiter(scores, float)
    values = values[~np.isnan(values)]
    mean = float(values.mean()) if len(values) else math.nan
    deviation = float(values.std(ddof=1)) if len(values) > 1 else math.nan
    return Variation(mean, deviation, deviation / mean if mean else math.nan, len(values))
