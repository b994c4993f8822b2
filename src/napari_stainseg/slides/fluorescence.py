"""Telling fluorescence that was saved as RGB from brightfield, and finding its channel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.region import Region
from napari_stainseg.slides.opening import as_slide
from napari_stainseg.slides.planes import ArrayPlane, Plane
from napari_stainseg.slides.sampling import is_brightfield
from napari_stainseg.slides.slide import Slide

WHOLE_PIXELS = 16_000_000
"""An image up to this size is looked at, and filtered, whole."""
_PROBES, _PROBE_SIDE = 25, 256
_EMPTY_RANGE = 8


def measurable_slide(image: Any, channel: int | None = None, brightfield: bool = False) -> Slide:
    """Open any image. RGB is fluorescence if it is all grey, is dark, or has a `channel`.

    With `brightfield` it never is.
    """
    is_array = hasattr(image, "dtype")
    if is_array and (image.ndim == 2 or image.shape[-1] == 2 or channel):
        pixels = image if hasattr(image, "chunks") else np.asarray(image)
        return Slide([ArrayPlane(pixels)], is_rgb=False)
    slide = as_slide(image)
    if not slide.is_rgb or brightfield:
        return slide
    kept = slice(3) if channel else _lit_channels(slide)
    if kept is None:
        return slide
    return slide.with_planes([_Channels(slide.as_stored, kept)], is_rgb=False)


def signal_of(slide: Slide) -> str:
    """Name the kind of a slide's values, among which features can be compared."""
    return "brightfield" if slide.is_rgb else f"{slide.planes[0].dtype} fluorescence"


def _lit_channels(slide: Slide) -> int | slice | None:
    """Return the one channel that holds a signal, or all three; None for brightfield."""
    whole = slide.bounds
    boxes = [whole]
    if whole.area > WHOLE_PIXELS:
        steps = np.linspace(0, whole.shape, round(_PROBES**0.5), endpoint=False, dtype=int)
        probe = Region(0, 0, _PROBE_SIDE, _PROBE_SIDE)
        boxes = [probe.moved(top, left) & whole for top in steps[:, 0] for left in steps[:, 1]]
    stored = np.hstack([slide.as_stored.read(box)[..., :3].reshape(-1, 3).T for box in boxes])
    is_grey = (stored == stored[:1]).all()
    # Probes of a slide may all be of its glass, which is grey too.
    if not (is_grey and len(boxes) == 1) and is_brightfield(slide):
        return None
    lit = np.flatnonzero(np.ptp(stored, axis=1) > min(_EMPTY_RANGE, stored.max() / 30))
    if is_grey and (len(lit) or len(boxes) == 1):
        return 0
    return int(lit[0]) if len(lit) == 1 else slice(3)


class _Channels(Plane):
    def __init__(self, plane: Plane, kept: int | slice) -> None:
        self._plane, self._kept, self.dtype = plane, kept, plane.dtype
        self.shape = (*plane.shape[:2], 3) if isinstance(kept, slice) else plane.shape[:2]

    def read(self, region: Region) -> NDArray[Any]:
        return np.ascontiguousarray(self._plane.read(region)[..., self._kept])
