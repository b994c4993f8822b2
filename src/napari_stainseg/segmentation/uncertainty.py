"""Where a model is least sure, which is where a reviewer's time goes furthest."""

import cv2
import numpy as np

from napari_stainseg.nuclei.nuclei import Nuclei

_EDGE_MICRONS, _SPOT_MICRONS, _APART_MICRONS = 1.25, 6, 25
_MAX_PLACES = 20


def least_certain_places(result: Nuclei) -> list[tuple[int, int]]:
    """Return rows and columns on the slide, least certain first, from a result with its maps.

    For an ensemble that is where members disagree, and else where the probability is near a half.
    """

    def side(microns: float) -> int:
        return max(round(microns / (result.mpp or 1)), 1) | 1

    doubt = result.maps.get("disagreement")
    if doubt is None:
        doubt = 2 * np.minimum(result.maps["nucleus"], ~result.maps["nucleus"])
    # Every outline passes through a half. Only doubt wider than an outline counts.
    wide = cv2.erode(doubt, np.ones((side(_EDGE_MICRONS),) * 2, np.uint8))
    spots = cv2.blur(wide.astype(np.float32), (side(_SPOT_MICRONS),) * 2)
    places: list[tuple[int, int]] = []
    while len(places) < _MAX_PLACES:
        _, highest, _, (column, row) = cv2.minMaxLoc(spots)
        if highest < 1:
            break
        places.append((result.region.top + row, result.region.left + column))
        cv2.circle(spots, (column, row), side(_APART_MICRONS), (0,), -1)
    return places
