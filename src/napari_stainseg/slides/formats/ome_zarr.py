"""OME-Zarr: reading versions 0.4 and 0.5, and writing 0.4, which the most tools open."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from numcodecs import Blosc
from numpy.typing import NDArray

from napari_stainseg.core.errors import FileError
from napari_stainseg.core.progress import Progress, portion
from napari_stainseg.core.region import Region
from napari_stainseg.core.tasks import Scheduler
from napari_stainseg.slides.planes import BLOCK, Plane, halved
from napari_stainseg.slides.provenance import RECORD_KEY, checked_record
from napari_stainseg.slides.slide import OVERVIEW_SIDE, Slide, plausible_mpp

_MICRONS = {
    "nanometer": 1e-3,
    "micrometer": 1.0,
    "millimeter": 1e3,
    "centimeter": 1e4,
    "meter": 1e6,
}
_MAX_CHANNELS = 1024
_RGB_COLORS = ["FF0000", "00FF00", "0000FF"]


class ZarrPlane(Plane):
    """One level. Of a time series it gives the first image, and of a stack the middle one."""

    def __init__(self, array: zarr.Array[Any], axes: list[str], stored: Path | None = None) -> None:
        self.array, self._axes, self._stored, self.dtype = array, axes, stored, array.dtype
        self._sizes = sizes = dict(zip(axes, array.shape, strict=True))
        self.shape = tuple(sizes[axis] for axis in ("yxc" if sizes.get("c", 1) > 1 else "yx"))
        if (
            len(sizes) < len(axes)
            or min(*array.shape, *array.chunks) < 1
            or sizes.get("c", 1) > _MAX_CHANNELS
        ):
            raise ValueError("the axes or the sizes are impossible")

    def read(self, region: Region) -> NDArray[Any]:
        """Read a box, channels last."""
        chosen: dict[str, Any] = dict(zip("yx", region.slices, strict=True))
        chosen |= {"z": self._sizes.get("z", 0) // 2, "c": slice(None) if self.ndim == 3 else 0}
        try:
            pixels = np.asarray(self.array[tuple(chosen.get(axis, 0) for axis in self._axes)])
        except (RuntimeError, ValueError, OSError) as error:
            raise FileError(f"{self.array.store} is damaged. Get a fresh copy.") from error
        kept = [axis for axis in self._axes if isinstance(chosen.get(axis), slice)]
        return pixels.transpose([kept.index(axis) for axis in "yxc" if axis in kept])

    def blocks(self, side: int) -> list[Region]:
        """Leave out the blocks of labels that have no stored chunk."""
        # Another tool may have stored our labels again, in chunks of its own.
        separator = getattr(self.array.metadata, "dimension_separator", None)
        if self._stored is None or separator != "/" or self.array.chunks != (BLOCK, BLOCK):
            return super().blocks(side)
        places = (
            (int(file.parent.name), int(file.name))
            for file in self._stored.glob("*/*")
            if (file.parent.name + file.name).isdecimal()
        )
        chunks = [Region(row, column, row + 1, column + 1).scaled(BLOCK) for row, column in places]
        return self.blocks_over(chunks, side)


def open_zarr(path: Path, *, labels: bool = False) -> Slide:
    """Open a store's first image, or with `labels` the first of its label images."""
    group: Any = zarr.open_group(path, mode="r")
    if "multiscales" not in _metadata(group) and "0" in group:  # as bioformats2raw lays it out
        group = group["0"]
    if labels and "labels" in group and (names := _metadata(group["labels"]).get("labels")):
        group = group["labels"][names[0]]
    metadata, record = _metadata(group), checked_record(group.attrs.get(RECORD_KEY, {}))
    if "multiscales" not in metadata:
        raise FileError(f"{path} holds no OME-Zarr image. Of a plate, open one field's folder.")
    pyramid = metadata["multiscales"][0]
    axes = [axis["name"].lower() for axis in pyramid["axes"]]
    is_ours = bool(record) and "image-label" in metadata and group.metadata.zarr_format == 2
    planes = [
        ZarrPlane(
            group[level["path"]], axes, path / group.path / level["path"] if is_ours else None
        )
        for level in pyramid["datasets"]
    ]
    steps = pyramid["datasets"][0]["coordinateTransformations"]
    steps = [*steps, *pyramid.get("coordinateTransformations", [])]
    across = axes.index("x")
    scale = np.prod([step["scale"][across] for step in steps if step["type"] == "scale"])
    mpp = plausible_mpp(scale * _MICRONS.get(pyramid["axes"][across].get("unit"), 0))
    colors = [
        each.get("color", "").upper() for each in metadata.get("omero", {}).get("channels", [])
    ]
    # The format has no flag for brightfield. Three bytes a pixel, shown as red, green and blue, is.
    is_rgb = planes[0].shape[2:] in ((3,), (4,)) and planes[0].dtype == np.uint8
    is_rgb = is_rgb and colors[:3] in ([], _RGB_COLORS)
    return Slide(planes, mpp=mpp, is_rgb=is_rgb, record=record)


def _metadata(group: zarr.Group) -> Any:
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)


def write_zarr(
    path: Path, plane: Plane, record: dict[str, Any], scheduler: Scheduler, progress: Progress
) -> None:
    """Write (H, W) labels or (H, W, 3) RGB as a pyramid, placed and scaled as the record says."""
    group = zarr.open_group(path, mode="w-", zarr_format=2)
    is_rgb, (top, left, _, _), mpp = plane.ndim == 3, record["region"], record["mpp"]
    axes = ["c", "y", "x"][-plane.ndim :]
    levels: list[dict[str, Any]] = []
    while True:
        name = str(len(levels))
        array = group.create_array(
            name,
            shape=(*plane.shape[2:], *plane.shape[:2]),
            chunks=(1, BLOCK, BLOCK)[-plane.ndim :],
            dtype=plane.dtype,
            fill_value=0,
            compressors=Blosc("zstd", 3, Blosc.SHUFFLE if is_rgb else Blosc.NOSHUFFLE),
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )
        # A task owns whole chunks, and there are no shards, so no two write one file.
        share = portion(progress, 1 - 4.0 ** -len(levels), 1 - 4.0 ** -(len(levels) + 1))
        scheduler.map(partial(_copy, plane, array), plane.blocks(2 * BLOCK), share)
        step = 2 ** len(levels)
        # Labels keep the first pixel of each square, and images its mean.
        shift = (step - 1) / 2 if is_rgb else 0
        scale, corner = np.multiply(
            [[step, step], [top + shift, left + shift]], mpp or 1.0
        ).tolist()
        steps = [
            {"type": "scale", "scale": [1.0, *scale] if is_rgb else scale},
            {"type": "translation", "translation": [0.0, *corner] if is_rgb else corner},
        ]
        levels.append({"path": name, "coordinateTransformations": steps})
        if max(plane.shape[:2]) <= OVERVIEW_SIDE:
            break
        plane = halved(ZarrPlane(array, axes, None if is_rgb else path / name))
    space = {"type": "space"} | ({"unit": "micrometer"} if mpp else {})
    described = [{"name": axis, **({"type": "channel"} if axis == "c" else space)} for axis in axes]
    window = {"min": 0, "max": 255, "start": 0, "end": 255}
    channels = [{"color": color, "window": window, "active": True} for color in _RGB_COLORS]
    pyramid = {"version": "0.4", "name": "normalized" if is_rgb else "nuclei", "axes": described}
    kind = {"omero": {"channels": channels}} if is_rgb else {"image-label": {"version": "0.4"}}
    attributes: Any = {"multiscales": [pyramid | {"datasets": levels}], RECORD_KEY: record}
    group.attrs.update(attributes | kind)


def own_record(path: Path) -> dict[str, Any]:
    """Return the record of a store that we wrote; {} for any other."""
    group: Any = zarr.open_group(path, mode="r")
    return checked_record(group.attrs.get(RECORD_KEY, {}))


def update_zarr(
    path: Path, levels: Sequence[Plane], boxes: list[Region] | None, record: dict[str, Any]
) -> None:
    """Write some level-0 boxes of stored labels again, by default all, and then their record."""
    group: Any = zarr.open_group(path, mode="r+")
    names = [each["path"] for each in _metadata(group)["multiscales"][0]["datasets"]]
    for level, (name, plane) in enumerate(zip(names, levels, strict=True)):
        if boxes is None:
            changed = [
                *plane.blocks(BLOCK),
                *ZarrPlane(group[name], ["y", "x"], path / name).blocks(BLOCK),
            ]
        else:
            changed = [box.scaled(0.5**level) for box in boxes]
        for block in plane.blocks_over(changed, BLOCK):
            _copy(plane, group[name], block)
    group.attrs[RECORD_KEY] = record


def _copy(plane: Plane, array: zarr.Array[Any], block: Region) -> None:
    pixels = plane.read(block)
    array[..., *block.slices] = np.moveaxis(pixels, 2, 0) if pixels.ndim == 3 else pixels
