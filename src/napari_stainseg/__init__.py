"""Compare stain normalizers and segment nuclei on H&E slides.

Names load on first use, so that importing the package brings in neither torch nor Qt.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from napari_stainseg.core.errors import (
    ClusterError,
    FileError,
    ImageError,
    NoTissueError,
    OptionError,
    OutputExistsError,
    PixelSizeError,
    StainError,
    StainSegError,
    TooLargeError,
)
from napari_stainseg.version import __version__

if TYPE_CHECKING:
    from napari_stainseg import augment, metrics
    from napari_stainseg.analysis.classifier import Classifier
    from napari_stainseg.analysis.tissue_classes import TissueClassifier, area_fractions
    from napari_stainseg.color.tissue import tissue_mask
    from napari_stainseg.color.transform import ColorTransform
    from napari_stainseg.core.region import Region
    from napari_stainseg.exchange.labels import open_labels, read_labels, write_labels
    from napari_stainseg.normalization.choosing import check_reference, rank_references
    from napari_stainseg.normalization.fitting import estimate_stains, fit, normalize
    from napari_stainseg.normalization.reference import Reference
    from napari_stainseg.normalization.stain_classifier import StainClassifier
    from napari_stainseg.normalization.stains import Stains
    from napari_stainseg.nuclei.label_image import LabelImage
    from napari_stainseg.segmentation.model import assemble, load_model
    from napari_stainseg.segmentation.pipeline import segment
    from napari_stainseg.segmentation.result import Segmentation
    from napari_stainseg.slides.opening import open_slide
    from napari_stainseg.slides.sampling import Sampling
    from napari_stainseg.slides.slide import Slide
    from napari_stainseg.study.running import run_study
    from napari_stainseg.training.cyclegan import run_cyclegan, train_cyclegan
    from napari_stainseg.training.nuclei import train
    from napari_stainseg.workflows.batch import run
    from napari_stainseg.workflows.classifying import classify, learn_classes
    from napari_stainseg.workflows.measuring import measure
    from napari_stainseg.workflows.phantom import phantom
    from napari_stainseg.workflows.recipe import Recipe

__all__ = [
    "Classifier",
    "ClusterError",
    "ColorTransform",
    "FileError",
    "ImageError",
    "LabelImage",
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
    "StainClassifier",
    "StainError",
    "StainSegError",
    "Stains",
    "TissueClassifier",
    "TooLargeError",
    "__version__",
    "area_fractions",
    "assemble",
    "augment",
    "check_reference",
    "classify",
    "estimate_stains",
    "fit",
    "learn_classes",
    "load_model",
    "measure",
    "metrics",
    "normalize",
    "open_labels",
    "open_slide",
    "phantom",
    "rank_references",
    "read_labels",
    "run",
    "run_cyclegan",
    "run_study",
    "segment",
    "tissue_mask",
    "train",
    "train_cyclegan",
    "write_labels",
]

_HOMES = {
    "Classifier": "analysis.classifier",
    "ColorTransform": "color.transform",
    "LabelImage": "nuclei.label_image",
    "Recipe": "workflows.recipe",
    "Reference": "normalization.reference",
    "Region": "core.region",
    "Sampling": "slides.sampling",
    "Segmentation": "segmentation.result",
    "Slide": "slides.slide",
    "StainClassifier": "normalization.stain_classifier",
    "Stains": "normalization.stains",
    "TissueClassifier": "analysis.tissue_classes",
    "area_fractions": "analysis.tissue_classes",
    "assemble": "segmentation.model",
    "check_reference": "normalization.choosing",
    "classify": "workflows.classifying",
    "estimate_stains": "normalization.fitting",
    "fit": "normalization.fitting",
    "learn_classes": "workflows.classifying",
    "load_model": "segmentation.model",
    "measure": "workflows.measuring",
    "normalize": "normalization.fitting",
    "open_labels": "exchange.labels",
    "open_slide": "slides.opening",
    "phantom": "workflows.phantom",
    "rank_references": "normalization.choosing",
    "read_labels": "exchange.labels",
    "run": "workflows.batch",
    "run_cyclegan": "training.cyclegan",
    "run_study": "study.running",
    "segment": "segmentation.pipeline",
    "tissue_mask": "color.tissue",
    "train": "training.nuclei",
    "train_cyclegan": "training.cyclegan",
    "write_labels": "exchange.labels",
}


def __getattr__(name: str) -> Any:
    if name in ("augment", "metrics"):
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
