"""Opening any supported image, recognized by its content."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from napari_stainseg.errors import FileError
from napari_stainseg.files import PathLike, reading
from napari_stainseg.io.slide import Slide

SLIDE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".dcm"),
    *(".tif", ".tiff", ".png", ".jpg", ".jpeg"),
)


def is_tiff(path: Path) -> bool:
    """Tell a TIFF or BigTIFF by its first bytes."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_slide(path: PathLike) -> Slide:
    """Open a slide or a picture. Slides and tiled TIFFs are read only where they are used.

    Pixels are taken as stored: an EXIF rotation is applied, and an ICC profile is not.
    """
    from napari_stainseg.io import pictures, tiff, vendor

    with reading(path, "an image or a slide") as file:
        file = file.absolute()
        if vendor.is_vendor_slide(file):
            return vendor.open_vendor_slide(file)
        return (is_tiff(file) and tiff.open_tiff(file)) or pictures.open_picture(file)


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
    """Replace each folder by the files in it that have one of the suffixes, in name order."""
    found = []
    for path in map(Path, paths):
        if not path.is_dir():
            found.append(path)
            continue
        inside = [
            file
            for file in sorted(path.iterdir())
            if file.name.lower().endswith(suffixes) and not file.name.startswith(".")
        ]
        if not inside:
            raise FileError(f"{path} holds no {', '.join(suffixes)} files. Check the folder.")
        found += inside
    return found
