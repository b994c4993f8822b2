"""Compare stain normalizers and segment nuclei on H&E slides.

Names load on first use, so that importing the package brings in neither torch nor Qt.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from napari_stainseg.errors import (
    FileError,
    ImageError,
    NoTissueError,
    OptionError,
    OutputExistsError,
    PixelSizeError,
    StainSegError,
    TooLargeError,
)

if TYPE_CHECKING:
    from napari_stainseg import metrics
    from napari_stainseg.color.transform import ColorTransform
    from napari_stainseg.io.labels import read_labels, write_labels
    from napari_stainseg.io.opening import open_slide
    from napari_stainseg.io.slide import Slide
    from napari_stainseg.normalization.fitting import fit, normalize
    from napari_stainseg.normalization.reference import Reference
    from napari_stainseg.normalization.sampling import Sampling
    from napari_stainseg.region import Region
    from napari_stainseg.segmentation.pipeline import segment
    from napari_stainseg.segmentation.result import Segmentation
    from napari_stainseg.workflows.batch import run
    from napari_stainseg.workflows.phantom import phantom
    from napari_stainseg.workflows.recipe import Recipe

__version__ = "0.1.0"

__all__ = [
    "ColorTransform",
    "FileError",
    "ImageError",
    "NoTissueError",
    "OptionError",
    "OutputExistsError",
    "PixelSizeError",
    "Recipe",
    "Reference",
    "Region",
    "Sampling",
    "Segmentation",
    "Slide",
    "StainSegError",
    "TooLargeError",
    "fit",
    "metrics",
    "normalize",
    "open_slide",
    "phantom",
    "read_labels",
    "run",
    "segment",
    "write_labels",
]

_HOMES = {
    "ColorTransform": "color.transform",
    "Recipe": "workflows.recipe",
    "Reference": "normalization.reference",
    "Region": "region",
    "Sampling": "normalization.sampling",
    "Segmentation": "segmentation.result",
    "Slide": "io.slide",
    "fit": "normalization.fitting",
    "normalize": "normalization.fitting",
    "open_slide": "io.opening",
    "phantom": "workflows.phantom",
    "read_labels": "io.labels",
    "run": "workflows.batch",
    "segment": "segmentation.pipeline",
    "write_labels": "io.labels",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module(f"{__name__}.metrics")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
