"""The image formats: how each is recognized and opened. A new one needs its file and a line here.

A format's own library is imported only once a file has to be shown to it.
"""

from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from napari_stainseg.core.files import is_zarr
from napari_stainseg.slides.formats.dicom import is_dicom, open_dicom
from napari_stainseg.slides.slide import Slide


class ImageFormat(NamedTuple):
    """One kind of image file.

    Attributes
    ----------
    title
        Its name for people.
    suffixes
        What its files are called. They pick files out of a folder, and never choose the reader.
    recognizes
        Tells a file of this format by its content.
    open
        Opens such a file, or returns None to leave it to a later format.
    """

    title: str
    suffixes: tuple[str, ...]
    recognizes: Callable[[Path], bool]
    open: Callable[[Path], Slide | None]


def is_tiff(path: Path) -> bool:
    """Tell a TIFF or BigTIFF by its first bytes."""
    with path.open("rb") as file:
        return file.read(4) in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def _lazily(module: str, function: str) -> Callable[[Path], Any]:
    return lambda path: getattr(import_module(f"{__package__}.{module}"), function)(path)


IMAGE_FORMATS = (
    ImageFormat("OME-Zarr", (".zarr",), is_zarr, _lazily("ome_zarr", "open_zarr")),
    ImageFormat("DICOM", (".dcm",), is_dicom, open_dicom),
    ImageFormat(
        "Scanners' formats",
        (".svs", ".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide"),
        _lazily("vendor", "is_vendor_slide"),
        _lazily("vendor", "open_vendor_slide"),
    ),
    ImageFormat(
        "TIFF",
        (".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff"),
        is_tiff,
        _lazily("tiff", "open_tiff"),
    ),
    ImageFormat(
        "Pictures",
        (".png", ".jpg", ".jpeg", ".bmp", ".webp"),
        Path.is_file,
        _lazily("pictures", "open_picture"),
    ),
)
"""In the order in which they are tried: most scanners' formats are TIFFs too."""

SLIDE_SUFFIXES = tuple(suffix for each in IMAGE_FORMATS for suffix in each.suffixes)
