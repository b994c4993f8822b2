"""DICOM whole-slide images, through wsidicom. A slide is all the files of one series."""

from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from napari_stainseg.core.files import reading
from napari_stainseg.core.region import Region
from napari_stainseg.slides.planes import Plane
from napari_stainseg.slides.slide import Slide, plausible_mpp


def is_dicom(path: Path) -> bool:
    """Tell by content."""
    with suppress(OSError), path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"
    return False


def series_of(path: Path) -> str:
    """Name a file's series. A damaged file is one by itself, and is reported when opened."""
    import pydicom

    with suppress(Exception):
        return str(pydicom.dcmread(path, specific_tags=["SeriesInstanceUID"]).SeriesInstanceUID)
    return str(path)


def open_dicom(path: Path) -> Slide:
    """Open the slide that one file is part of."""
    series = series_of(path)
    siblings = filter(is_dicom, sorted(path.parent.iterdir()))
    files = _Series([file for file in siblings if series_of(file) == series])
    planes = [_DicomPlane(files, level.level, level.size) for level in files.handle.levels]
    return Slide(planes, mpp=plausible_mpp(files.handle.mpp.width))


class _Series:
    """A handle that a copy or another process reopens for itself."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    @cached_property
    def handle(self) -> Any:
        from wsidicom import WsiDicom

        return WsiDicom.open(self.paths)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.paths,)


class _DicomPlane(Plane):
    dtype = np.dtype(np.uint8)

    def __init__(self, series: _Series, level: int, size: Any) -> None:
        self.series, self.level, self.shape = series, level, (size.height, size.width, 3)

    def read(self, region: Region) -> NDArray[Any]:
        with reading(self.series.paths[0], "a DICOM slide"):
            corner, size = (region.left, region.top), region.shape[::-1]
            return np.asarray(
                self.series.handle.read_region(corner, self.level, size).convert("RGB")
            )
