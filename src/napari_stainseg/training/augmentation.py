"""Random training crops that span labs, scanners, magnifications and slide artifacts."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.stains import RUIFROK_STAINS, with_residual

Pixels = NDArray[Any]

_INKS = np.array([(25, 25, 30), (30, 130, 100), (30, 80, 190), (215, 50, 60), (60, 170, 190)])
_STAINS = with_residual(RUIFROK_STAINS)


def random_crop(
    image: Pixels, targets: Pixels, size: int, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    """Cut a (size, size, 3) uint8 crop and its targets, with every augmentation applied."""
    image, targets = _warp(image, targets, size, rng)
    image = _restain(image, rng)
    if rng.random() < 0.08:
        image, targets = _cover(image, targets, rng)
    return _rescan(image, rng), targets


def _warp(
    image: Pixels, targets: Pixels, size: int, rng: np.random.Generator
) -> tuple[Pixels, Pixels]:
    angle = rng.uniform(0, 2 * np.pi)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    stretch = np.exp(rng.uniform(-0.28, 0.28) + rng.uniform(-0.1, 0.1, 2))
    linear = rotation * stretch * (rng.choice([-1, 1]), 1)
    center = rng.uniform(size / 4, np.array(image.shape[1::-1]) - size / 4)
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


def _cover(image: Pixels, targets: Pixels, rng: np.random.Generator) -> tuple[Pixels, Pixels]:
    """Replace part or all of the crop by glass, often with ink or a coverslip edge on it."""
    size = len(image)

    def clouds(cells: int | np.integer[Any]) -> Pixels:
        coarse = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (size, size), interpolation=cv2.INTER_CUBIC)[..., None]

    glass = np.empty(image.shape, np.float32)
    glass[:] = rng.uniform(215, 258) + rng.normal(0, 3, 3)
    if rng.random() < 0.6:
        ink = _INKS[rng.integers(len(_INKS))] + rng.normal(0, 15, 3)
        blots = clouds(rng.integers(2, 12)) + 0.3 * clouds(rng.integers(10, 50)) + rng.normal(0.3)
        glass += np.clip(blots * rng.uniform(0.5, 4), 0, rng.uniform(0.6, 1)) * (ink - glass)
    if rng.random() < 0.25:
        start, stop = (0, int(rng.integers(size))), (size, int(rng.integers(size)))
        cv2.line(glass, start, stop, (rng.uniform(20, 180),) * 3, int(rng.integers(2, 20)))
    glass = cv2.GaussianBlur(glass, (0, 0), rng.uniform(0.5, 2.5)).astype(np.float32)

    cover = np.clip((clouds(2) + rng.normal(0.5)) * 30, 0, 1)
    covered = np.clip(image + cover * (glass - image), 0, 255).astype(np.uint8)
    return covered, (targets * (1 - cover)).astype(np.uint8)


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
