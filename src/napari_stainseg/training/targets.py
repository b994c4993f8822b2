"""What the network should predict for a labelled image."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import find_objects

from napari_stainseg.segmentation.instances import BOUNDARY_RADIUS


def target_maps(labels: NDArray[np.int32]) -> NDArray[np.uint8]:
    """Turn (H, W) instance labels into (H, W, 3) nucleus, boundary and distance maps, 0..255."""
    ids = labels.astype(np.float32)
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * BOUNDARY_RADIUS + 1,) * 2)
    boundary = cv2.dilate(ids, disk) != cv2.erode(ids, disk)

    distance = np.zeros(labels.shape, np.float32)
    for label, box in enumerate(find_objects(labels), start=1):
        if box is None:
            continue
        # The box stops at the image's edge, which is a cut and not a nucleus's own edge.
        around = tuple(slice(max(side.start - 1, 0), side.stop + 1) for side in box)
        inside = labels[around] == label
        depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
        distance[around][inside] = depth[inside] / depth.max()

    return np.rint(np.dstack([labels > 0, boundary, distance]) * 255).astype(np.uint8)
