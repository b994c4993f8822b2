"""A Labels layer as the library's labels: as it is now, in its place on a slide."""

import dataclasses
from typing import Any

import numpy as np
from napari.layers import Image, Labels

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.region import Region
from napari_stainseg.exchange.labels import label_image
from napari_stainseg.nuclei.label_image import LabelImage
from napari_stainseg.plugin.bridge import layers
from napari_stainseg.plugin.widgets.session import Session


def own_labels(data: Any, metadata: dict[str, Any], multiscale: bool) -> LabelImage | None:
    """Return a layer that we made or opened, with its edits, its place, recipe and classes."""
    stored = layers.stored_labels(metadata, (data[0] if multiscale else data).shape)
    if stored is None:
        return None
    # A copy, since the user may paint on while it is used.
    planes = stored.planes if multiscale else label_image(np.array(data)).planes
    return dataclasses.replace(stored, planes=planes, classes=metadata.get(layers.CLASSES_KEY, {}))


def on_image(session: Session, mask: Labels, image: Image) -> LabelImage:
    """Return any Labels layer where it lies on an image's pixels."""
    labels = mask.data[0] if mask.multiscale else mask.data
    region = Region.covering(labels.shape)
    if region != layers.bounds(image):
        to_image = layers.between(session.viewer, mask, image)
        if not np.allclose(to_image[:2, :2], np.eye(2)):
            raise OptionError(f"'{mask.name}' is not on the same pixels as '{image.name}'.")
        region = region.moved(*np.rint(to_image[:2, 2]).astype(int))
    labels = labels.copy() if isinstance(labels, np.ndarray) else labels
    placed = label_image(labels, session.mpp(image), region, session.slide(image).scan_origin)
    return dataclasses.replace(placed, classes=mask.metadata.get(layers.CLASSES_KEY, {}))


def check_pixel_size(session: Session, mask: Labels) -> None:
    """Refuse nuclei that were found before their image's pixel size was changed."""
    result = mask.metadata.get(layers.RESULT_KEY)
    if result and not np.isclose(result.mpp, session.mpp(session.require_image()) or 0, 1e-3):
        raise OptionError(f"These nuclei were found at {result.mpp:g} µm a pixel. Segment again.")
