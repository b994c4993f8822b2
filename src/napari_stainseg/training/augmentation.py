"""Random training crops that span labs, scanners, magnifications and slide artifacts."""

import zlib
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.sample import ColorSample
from napari_stainseg.color.stains import RUIFROK_STAINS, with_residual
from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.core.errors import OptionError
from napari_stainseg.training.negatives import NEGATIVES
from napari_stainseg.training.stain_augmentation import (
    BarycenterInterpolation,
    HedPerturbation,
    HsvJitter,
)

Pixels = NDArray[Any]

_NEGATIVE_SHARE, _INTERPOLATIONS = 0.08, 12
_VIVID = HsvJitter(hue=0.1, saturation=0.4, value=0.1)
_STAINS = with_residual(RUIFROK_STAINS)


AUGMENTATIONS = {
    "geometry": "Any rotation, flips, and scales from 0.7 to 1.4",
    "barycenter": "Nadeem's interpolation toward the references",
    "stain": "Each stain's strength and hue, the lamp and gamma",
    "hed": "Tellez's HED perturbation, light",
    "hsv": "HSV jitter",
    "blood": "Generated red cells, as negatives",
    "artifacts": "Generated glass, ink and coverslip edges, as negatives",
    "tone": "Crushed blacks, clipped whites and other saturations",
    "scanner": "Focus, lower magnifications, noise and JPEG",
}
"""In the order in which they are applied."""

DEFAULT_AUGMENTATIONS = ("geometry", "stain", "blood", "artifacts", "tone", "scanner")


class Cropper:
    """Cuts random training crops, with the named `AUGMENTATIONS`."""

    def __init__(self, names: tuple[str, ...], reference: Any = None) -> None:
        if unknown := set(names) - AUGMENTATIONS.keys():
            known = ", ".join(AUGMENTATIONS)
            raise OptionError(f"There is no augmentation '{min(unknown)}'. Choose from {known}.")
        self.names = tuple(name for name in AUGMENTATIONS if name in names)
        self._barycenter = barycenter = BarycenterInterpolation(reference)
        self._interpolations: dict[tuple[int, int], ColorTransform] = {}
        self.fingerprint = self.names, "barycenter" in names and barycenter.model_dump_json()
        self._recolorings = {
            "stain": _restain,
            "hed": HedPerturbation().recolor,
            "hsv": HsvJitter().recolor,
            "tone": _retone,
            "scanner": _rescan,
        }

    def __call__(
        self, image: Pixels, targets: Pixels, size: int, rng: np.random.Generator
    ) -> tuple[Pixels, Pixels]:
        """Return a (size, size, 3) uint8 crop and its targets."""
        interpolation = self._interpolation(image, rng) if "barycenter" in self.names else None
        image, targets = _warp(image, targets, size, rng, "geometry" in self.names)
        image = interpolation.recolor(image) if interpolation else image
        for name in self.names:
            if name in self._recolorings:
                image = self._recolorings[name](image, rng)
            elif name in NEGATIVES and rng.random() < _NEGATIVE_SHARE:
                image, targets = NEGATIVES[name](image, targets, rng)
        return image, targets

    def _interpolation(self, image: Pixels, rng: np.random.Generator) -> ColorTransform:
        """Pick one of a few that are fitted on the whole image. Each takes as long as a step."""
        key = zlib.crc32(image[::16, ::16].tobytes()), int(rng.integers(_INTERPOLATIONS))
        if key not in self._interpolations:
            sample = ColorSample.of(image, count_distinct=False)
            self._interpolations[key] = self._barycenter.draw(sample, np.random.default_rng(key))
        return self._interpolations[key]


def _warp(
    image: Pixels, targets: Pixels, size: int, rng: np.random.Generator, distort: bool
) -> tuple[Pixels, Pixels]:
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.uniform(-0.28, 0.28) + rng.uniform(-0.1, 0.1, 2))
    linear = rotation * stretch * (rng.choice([-1, 1]), 1)
    extent = np.array(image.shape[1::-1])
    border = np.minimum(size / 4, extent / 2)
    center = rng.uniform(border, extent - border)
    if not distort:
        linear, center = np.eye(2), np.floor(center) + 0.5
    to_source = np.column_stack([linear, center - linear @ np.full(2, (size - 1) / 2)])

    def warped(source: Pixels, interpolation: int) -> Pixels:
        flags = interpolation | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            source, to_source, (size, size), flags=flags, borderMode=cv2.BORDER_REFLECT
        )

    return warped(image, cv2.INTER_CUBIC), warped(targets, cv2.INTER_LINEAR)


def _restain(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Change each stain's strength and hue in optical density, then the lamp and gamma."""
    boldness = rng.choice([0.3, 1.0, 1.0, 1.5])
    strengths = np.exp(boldness * (rng.normal(0, 0.17) + rng.normal(0, 0.2, (3, 1))))
    stains = _STAINS + rng.normal(0, 0.055 * boldness, (3, 3))
    mixing = np.linalg.inv(_STAINS) @ (strengths * stains)
    gamma = np.exp(rng.normal(0, 0.1 * boldness))
    density = (-np.log((np.arange(256) + 1) / 256)) ** gamma
    mixed = cv2.transform(cv2.LUT(image, density.astype(np.float32)), mixing.T)
    lamp = 256 * np.exp(boldness * (rng.normal(0, 0.035) + rng.normal(0, 0.015, 3)))
    return np.clip(np.exp(-mixed) * lamp.astype(np.float32) - 0.5, 0, 255).astype(np.uint8)


def _retone(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Imitate a scanner's idea of a pleasing picture, in a third of the crops."""
    if rng.random() > 1 / 3:
        return image
    image = _VIVID.recolor(image, rng)
    black = rng.uniform(0, 0.9) * np.percentile(image[::4, ::4], 2)
    levels = np.interp(np.arange(256), (black, rng.uniform(230, 255)), (0, 1))
    return cv2.LUT(image, np.rint(255 * levels ** rng.uniform(0.7, 1.2)).astype(np.uint8))


def _rescan(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Imitate another scanner: focus, a lower magnification, noise and JPEG."""
    size = len(image)
    focus = rng.random()
    if focus < 0.2:
        image = cv2.GaussianBlur(image, (0, 0), rng.uniform(0.4, 1.6))
    elif focus < 0.35:
        amount = rng.uniform(0.3, 1.2)
        image = cv2.addWeighted(image, 1 + amount, cv2.GaussianBlur(image, (0, 0), 1.5), -amount, 0)
    if rng.random() < 0.25:
        scanned = int(size / rng.choice([1.5, 2, 2, 2, 3]))
        image = cv2.resize(image, (scanned, scanned), interpolation=cv2.INTER_AREA)
    if rng.random() < 0.15:
        noise = rng.standard_normal(image.shape, np.float32) * rng.uniform(1, 6)
        image = np.clip(image + noise, 0, 255).astype(np.uint8)
    if rng.random() < 0.2:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(30, 90))]
        _, encoded = cv2.imencode(".jpg", image[..., ::-1], quality)
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))
    return cv2.resize(image, (size, size), interpolation=cv2.INTER_LINEAR)
