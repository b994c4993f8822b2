"""Writing images of any size: as pyramids, or small ones as plain pictures."""

from pathlib import Path
from typing import Any

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.files import PathLike, atomic_write, check_writable
from napari_stainseg.core.pixels import check_size
from napari_stainseg.core.progress import Progress, silent
from napari_stainseg.core.region import Region
from napari_stainseg.core.tasks import LOCAL, Scheduler
from napari_stainseg.slides.formats.pictures import PICTURE_SUFFIXES, write_picture
from napari_stainseg.slides.planes import Plane
from napari_stainseg.slides.slide import PYRAMID_SUFFIXES

IMAGE_SUFFIXES = (*PYRAMID_SUFFIXES, *PICTURE_SUFFIXES)


def check_image_path(path: PathLike, *, overwrite: bool) -> None:
    """Refuse a name that `write_image` would."""
    if not Path(path).name.lower().endswith(IMAGE_SUFFIXES):
        raise OptionError(f"{path}: end a picture's name with {', '.join(IMAGE_SUFFIXES)}.")
    check_writable(path, overwrite=overwrite)


def write_image(
    path: PathLike,
    plane: Plane,
    record: dict[str, Any],
    *,
    overwrite: bool = False,
    scheduler: Scheduler = LOCAL,
    progress: Progress = silent,
) -> None:
    """Write an RGB plane in the format that the suffix names, atomically."""
    check_image_path(path, overwrite=overwrite)
    if Path(path).name.lower().endswith(PYRAMID_SUFFIXES):
        with atomic_write(path, overwrite=overwrite) as temporary:
            write_pyramid(temporary, plane, record, scheduler, progress)
        return
    check_size(plane.shape)
    pixels = plane.read(Region.covering(plane.shape))
    write_picture(path, pixels, mpp=record["mpp"], record=record, overwrite=overwrite)


def write_pyramid(
    path: Path, plane: Plane, record: dict[str, Any], scheduler: Scheduler, progress: Progress
) -> None:
    """Write OME-Zarr through dask, or OME-TIFF, which is one file and so has one writer."""
    if path.suffix.lower() == ".zarr":
        from napari_stainseg.slides.formats.ome_zarr import write_zarr

        write_zarr(path.absolute(), plane, record, scheduler, progress)
    else:
        from napari_stainseg.slides.formats.ome_tiff import write_ome_tiff

        write_ome_tiff(path, plane, record, progress)
