"""The competing normalizers, each as: reference image in, a function of a source image out."""

import logging
import sys
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from unittest.mock import MagicMock

import cv2
import numpy as np
import stainx
import torch
import torchstain
from skimage.exposure import match_histograms

Normalize = Callable[[np.ndarray], np.ndarray]


@cache
def _tiatoolbox_stainnorm():
    """Import TIAToolbox's normalizers, unchanged, without the rest of it, which pins old torch."""
    for package in ("tiatoolbox", "tiatoolbox.tools", "tiatoolbox.utils"):
        sys.modules[package] = module_from_spec(find_spec(package))
    sys.modules["tiatoolbox"].logger = logging.getLogger("tiatoolbox")
    logging.getLogger("tiatoolbox").setLevel(logging.ERROR)
    sys.modules["tiatoolbox.annotation.storage"] = MagicMock()
    return import_module("tiatoolbox.tools.stainnorm")


def _tiatoolbox(method: str, reference: np.ndarray) -> Normalize:
    normalizer = _tiatoolbox_stainnorm().get_normalizer(method)
    normalizer.fit(reference.copy())  # it overwrites the zeros of its input
    return normalizer.transform


def _channels_first(image: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(image).permute(2, 0, 1)


def _torchstain_macenko(reference: np.ndarray) -> Normalize:
    normalizer = torchstain.normalizers.MacenkoNormalizer(backend="torch")
    normalizer.fit(_channels_first(reference))
    return lambda image: (
        normalizer.normalize(_channels_first(image), stains=False)[0].byte().numpy()
    )


def _torchstain_reinhard(reference: np.ndarray) -> Normalize:
    normalizer = torchstain.normalizers.ReinhardNormalizer(backend="torch")
    normalizer.fit(_channels_first(reference))
    return lambda image: normalizer.normalize(_channels_first(image)).numpy()


def _stainx(method: type, reference: np.ndarray) -> Normalize:
    normalizer = method(device="cpu").fit(_channels_first(reference)[None])
    return lambda image: (
        normalizer.transform(_channels_first(image)[None])[0].permute(1, 2, 0).byte().numpy()
    )


def _scikit_image(reference: np.ndarray) -> Normalize:
    return partial(match_histograms, reference=reference, channel_axis=2)


def _opencv_reinhard(reference: np.ndarray) -> Normalize:
    wanted_mean, wanted_deviation = cv2.meanStdDev(cv2.cvtColor(reference, cv2.COLOR_RGB2Lab))

    def normalize(image: np.ndarray) -> np.ndarray:
        lab = cv2.cvtColor(image, cv2.COLOR_RGB2Lab)
        mean, deviation = cv2.meanStdDev(lab)
        curves = (np.arange(256) - mean) * wanted_deviation / deviation + wanted_mean
        return cv2.cvtColor(_through_curves(lab, curves), cv2.COLOR_Lab2RGB)

    return normalize


def _opencv_histogram(reference: np.ndarray) -> Normalize:
    def ranks(image: np.ndarray) -> list[np.ndarray]:
        counts = (cv2.calcHist([image], [channel], None, [256], [0, 256]) for channel in range(3))
        return [count.cumsum() / count.sum() for count in counts]

    wanted = ranks(reference)
    return lambda image: _through_curves(
        image, [np.interp(*pair, range(256)) for pair in zip(ranks(image), wanted, strict=True)]
    )


def _through_curves(image: np.ndarray, curves) -> np.ndarray:
    return cv2.LUT(image, np.dstack(np.clip(curves, 0, 255).round().astype(np.uint8)))


PACKAGES: dict[str, dict[str, Callable[[np.ndarray], Normalize]]] = {
    "histogram": {
        "scikit-image": _scikit_image,
        "stainx": partial(_stainx, stainx.HistogramMatching),
    },
    "reinhard": {
        "TIAToolbox": partial(_tiatoolbox, "reinhard"),
        "stainx": partial(_stainx, stainx.Reinhard),
        "torchstain": _torchstain_reinhard,
    },
    "ruifrok": {"TIAToolbox": partial(_tiatoolbox, "ruifrok")},
    "macenko": {
        "TIAToolbox": partial(_tiatoolbox, "macenko"),
        "stainx": partial(_stainx, stainx.Macenko),
        "torchstain": _torchstain_macenko,
    },
    "vahadane": {"TIAToolbox": partial(_tiatoolbox, "vahadane")},
}

PLAIN_OPENCV = {"histogram": _opencv_histogram, "reinhard": _opencv_reinhard}
"""A few lines each, on all pixels and with no care for glass or ink."""
