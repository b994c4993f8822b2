"""Generated things that are not nuclei, painted over training crops and their targets."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]

_INKS = np.array([(25, 25, 30), (30, 130, 100), (30, 80, 190), (215, 50, 60), (60, 170, 190)])
_BLOODS = np.array([(235, 60, 90), (200, 45, 60), (225, 100, 95), (240, 110, 150)])


def _cover(image: Pixels, targets: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Replace part or all of the crop by glass, often with ink or a coverslip edge on it."""
    size = len(image)

    def clouds(cells: int | np.integer[Any]) -> Pixels:
        coarse = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]

    glass = np.empty(image.shape, np.float32)
    glass[:] = rng.uniform(215, 258) + rng.normal(0, 3, 3)
    if rng.random() < 0.6:
        ink = _INKS[rng.integers(len(_INKS))] + rng.normal(0, 15, 3)
        blots = clouds(rng.integers(2, 12)) + 0.3 * clouds(rng.integers(10, 50)) + rng.normal(0.3)
        glass += np.clip(blots * rng.uniform(0.5, 4), 0, rng.uniform(0.6, 1)) * (ink - glass)
    if rng.random() < 0.25:
        start, stop = (0, int(rng.integers(size))), (size, int(rng.integers(size)))
        cv2.line(glass, start, stop, (rng.uniform(20, 180),) * 3, int(rng.integers(2, 20)))
    glass = cv2.GaussianBlur(glass, (0, 0), rng.uniform(0.5, 2.5)).astype(np.float32)

    return _blend(image, targets, glass, np.clip((clouds(2) + rng.normal(0.5)) * 30, 0, 1))


def _bleed(image: Pixels, targets: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Scatter or heap red cells over the crop: discs of about 6 µm, paler in the middle."""
    size, color = len(image), _BLOODS[rng.integers(len(_BLOODS))] + rng.normal(0, 10, 3)
    cells, cover = image.copy(), np.zeros(image.shape[:2], np.float32)
    count = int(rng.choice([4, 15, 80]))
    for place in rng.normal(rng.uniform(0, size, 2), rng.uniform(0.15, 0.5) * size, (count, 2)):
        length = rng.uniform(17, 29)
        breadth, angle = length * rng.uniform(0.4, 1), rng.uniform(0, 180)
        shade = color * rng.uniform(0.85, 1.1)
        middle = shade + rng.uniform(0, 0.3) * (255 - shade)
        cv2.ellipse(cover, (place, (length, breadth), angle), (1,), -1)
        for scale, paint in ((1, shade * rng.uniform(0.7, 1)), (0.85, shade), (0.4, middle)):
            cv2.ellipse(
                cells, (place, (scale * length, scale * breadth), angle), paint.tolist(), -1
            )
    grainy = cv2.GaussianBlur(cells + rng.normal(0, 9, cells.shape), (0, 0), rng.uniform(0.8, 1.8))
    return _blend(image, targets, grainy, cv2.GaussianBlur(cover, (0, 0), 0.8)[..., None])


def _blend(image: Pixels, targets: Pixels, over: Pixels, cover: Pixels) -> tuple[Pixels, Pixels]:
    covered = np.clip(image + cover * (over - image), 0, 255).astype(np.uint8)
    return covered, (targets * np.maximum(1 - cover, 0)).astype(np.uint8)


NEGATIVES = {"artifacts": _cover, "blood": _bleed}
