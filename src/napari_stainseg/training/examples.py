"""Labelled images, as training takes them."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.training.targets import target_maps


@dataclass(frozen=True, eq=False)
class Example:
    """An (H, W, 3) image, its (H, W) instance labels, and its microns per pixel."""

    image: NDArray[np.uint8]
    labels: NDArray[np.int32]
    mpp: float

    def at_resolution(self, mpp: float) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """Return the image and its target maps at a model's resolution."""
        zoom = self.mpp / mpp
        if abs(zoom - 1) < 0.05:
            return self.image, target_maps(self.labels)
        image = cv2.resize(self.image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_LINEAR)
        ids = self.labels.astype(np.float32)
        ids = np.asarray(cv2.resize(ids, image.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT))
        # The median rounds off the staircase that enlarging leaves on every outline.
        return image.astype(np.uint8), target_maps(cv2.medianBlur(ids, 3).astype(np.int32))
