"""Opening any supported image, recognized by its content."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from napari_stainseg.core.errors import FileError
from napari_stainseg.core.files import PathLike, is_zarr, reading
from napari_stainseg.slides.formats.dicom import is_dicom, series_of
from napari_stainseg.slides.formats.registry import IMAGE_FORMATS, SLIDE_SUFFIXES
from napari_stainseg.slides.provenance import recorded_region
from napari_stainseg.slides.slide import Slide


def open_slide(path: PathLike) -> Slide:
    """Open a slide or a picture. Slides, tiled TIFFs and OME-Zarr are read only where used.

    Pixels are taken as stored: an EXIF rotation is applied, and an ICC profile is not.

    Parameters
    ----------
    path
        A file, an OME-Zarr store, or the folder of one DICOM series.

    Returns
    -------
    Slide
        Its pixels, with their size if the file records a plausible one.

    Raises
    ------
    FileError
        If it is missing, damaged, or of no format that can be read.
    """
    file = Path(path).absolute()
    if file.is_dir() and not is_zarr(file) and len(series := _one_per_series(file)) == 1:
        file = series[0]
    with reading(file, "an image or a slide", folders=is_zarr(file)):
        opened = (each.open(file) for each in IMAGE_FORMATS if each.recognizes(file))
        return _placed(next(filter(None, opened)))


def _placed(slide: Slide) -> Slide:
    """Give a region that we exported its place on the slide that it was cut from."""
    region = recorded_region(slide.record, slide.shape)
    if region and (region.top or region.left):
        slide.origin = region.top, region.left
        slide.scan_origin = tuple(slide.record["scan_origin"])
    return slide


def slide_name(path: PathLike) -> str:
    """Return a file's name without its suffix, or without both of `.ome.tif`."""
    path = Path(path)
    stem = path.name if path.is_dir() and not is_zarr(path) else path.stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem


def as_slide(source: Any) -> Slide:
    """Take a `Slide`, a path, or an RGB array of any kind."""
    if isinstance(source, Slide):
        return source
    if isinstance(source, str | os.PathLike):
        return open_slide(source)
    return Slide.from_arrays(source)


def listed_images(images: Any) -> list[Any]:
    """Flatten one or a list of arrays, slides, files and folders. Files become `Path`s."""
    return [
        each
        for image in (images if isinstance(images, list | tuple) else [images])
        for each in (find_files([image]) if isinstance(image, str | os.PathLike) else [image])
    ]


def find_files(paths: Iterable[PathLike], suffixes: tuple[str, ...] = SLIDE_SUFFIXES) -> list[Path]:
    """Replace each folder by what in it has one of the suffixes, in name order.

    An OME-Zarr folder counts as one file, and so does a DICOM series or a folder of just one.
    """
    found = []
    for path in map(Path, paths):
        if not path.is_dir() or is_zarr(path):
            found.append(path)
            continue
        entries = [entry for entry in sorted(path.iterdir()) if not entry.name.startswith(".")]
        inside = [
            each for each in entries if each.name.lower().endswith(suffixes) and not is_dicom(each)
        ]
        if ".dcm" in suffixes:
            folders = (each for each in entries if each.is_dir() and not is_zarr(each))
            inside += _one_per_series(path) + [
                each for each in folders if len(_one_per_series(each)) == 1
            ]
        if not inside:
            raise FileError(f"{path} holds no {', '.join(suffixes)} files. Check the folder.")
        found += sorted(inside)
    return found


def _one_per_series(folder: Path) -> list[Path]:
    with suppress(OSError):
        files = (file for file in sorted(folder.iterdir(), reverse=True) if is_dicom(file))
        return sorted({series_of(file): file for file in files}.values())
    return []
