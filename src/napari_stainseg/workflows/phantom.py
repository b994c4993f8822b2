"""A synthetic H&E image whose nuclei are known exactly: glands in a fibrous stroma."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from napari_stainseg.color.spaces import from_density
from napari_stainseg.core.pixels import Labels, Rgb

_MPP = 0.25
_GLASS = np.array([243, 242, 244])
# A redder eosin than the built-in reference's, so that normalizing has something to show.
_STAINS = np.array([[0.60, 0.72, 0.35], [0.13, 0.86, 0.49]], np.float32)


class Phantom(NamedTuple):
    """An (H, W, 3) image, its (H, W) nuclei, and its microns per pixel."""

    image: Rgb
    labels: Labels
    mpp: float


def phantom(size: int = 1024, seed: int = 0) -> Phantom:
    """Generate a square synthetic H&E image at 0.25 microns per pixel, with its nuclei.

    Parameters
    ----------
    size
        Its side, in pixels.
    seed
        The same seed gives the same image.

    Returns
    -------
    Phantom
        Its (size, size, 3) uint8 image, its int32 labels, and its microns per pixel.
    """
    painter = _Painter(size, np.random.default_rng(seed))
    painter.paint_stroma()
    painter.paint_glands()
    painter.scatter_stromal_nuclei()
    return Phantom(painter.scan(), painter.labels, _MPP)


class _Painter:
    """Builds up the concentration of each stain."""

    def __init__(self, size: int, rng: np.random.Generator) -> None:
        self.size, self.rng, self.count = size, rng, 0
        self.hematoxylin, self.eosin = np.zeros((2, size, size), np.float32)
        self.labels = np.zeros((size, size), np.int32)
        self.in_gland = np.zeros((size, size), bool)
        self.chromatin = 0.7 * self.noise(2.5) + 0.5 * self.noise(6)
        self.fiber_angle = 0.6 + 0.6 * self.noise(420)

    def noise(self, grain: float) -> NDArray[Any]:
        """Return smooth noise of deviation about 1, with features `grain` pixels wide."""
        coarse = self.rng.standard_normal((int(self.size / grain) + 2,) * 2, np.float32)
        return cv2.resize(coarse, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def paint_stroma(self) -> None:
        fibers = np.full((self.size, self.size), 110, np.uint8)
        points = self.rng.uniform(0, self.size, (self.size**2 // 260, 2))
        paths = [points]
        for _ in range(9):
            columns, rows = np.clip(paths[-1], 0, self.size - 1).astype(int).T
            angle = self.fiber_angle[rows, columns] + self.rng.normal(0, 0.25, len(points))
            paths.append(paths[-1] + 9 * np.column_stack([np.cos(angle), np.sin(angle)]))
        for path in np.stack(paths, axis=1).astype(np.int32):
            shade, width = int(self.rng.integers(10, 230)), int(self.rng.integers(1, 6))
            cv2.polylines(fibers, [path], False, shade, width)
        collagen = cv2.GaussianBlur(fibers, (0, 0), 1.1) / np.float32(255)
        self.eosin += collagen * (1.25 + 0.17 * self.noise(90) + 0.1 * self.noise(4))
        self.hematoxylin += 0.03 + 0.12 * collagen

    def paint_glands(self) -> None:
        cytoplasm = 0.06 * self.noise(4) + 0.05 * self.noise(18)
        wobble = 4 * self.noise(45) + 1.5 * self.noise(10)
        glands: list[tuple[NDArray[Any], float]] = []
        for _ in range(self.size**2 // 20000):
            center, radius = self.rng.uniform(0, self.size, 2), self.rng.uniform(95, 160)
            if any(np.hypot(*(center - other)) < radius + reach + 60 for other, reach in glands):
                continue
            glands.append((center, radius))
            rows, columns = np.ogrid[: self.size, : self.size]
            box = tuple(slice(max(int(c - radius - 20), 0), int(c + radius + 20)) for c in center)
            depth = radius - np.hypot(rows[box[0]] - center[0], columns[:, box[1]] - center[1])
            depth = depth + wobble[box]
            inside, lumen = np.clip(depth / 3, 0, 1), np.clip((depth - 72) / 5, 0, 1)
            for stain, level in ((self.eosin, 0.5), (self.hematoxylin, 0.27)):
                stain[box] += inside * ((level + cytoplasm[box]) * (1 - lumen) - stain[box])
            self.in_gland[box] |= depth > -8
            for angle in np.arange(0, 2 * np.pi, 9 / radius):
                place = center + (radius - self.rng.normal(29, 6)) * np.array(
                    [np.sin(angle), np.cos(angle)]
                )
                axes = self.rng.uniform(15, 20), self.rng.uniform(9.5, 13)
                self.add_nucleus(place, axes, angle + self.rng.normal(0, 0.2), darkness=0.95)

    def scatter_stromal_nuclei(self) -> None:
        crowding = self.noise(260)
        for place in self.rng.uniform(0, self.size, (self.size**2 // 1300, 2)):
            pixel = int(place[0]), int(place[1])
            if self.in_gland[pixel]:
                continue
            if crowding[pixel] > 0.5:
                lymphocyte = self.rng.uniform(9.5, 12), self.rng.uniform(8.5, 10.5)
                self.add_nucleus(place, lymphocyte, self.rng.uniform(0, np.pi), darkness=1.6)
            elif self.rng.random() < 0.22:
                fibroblast = self.rng.uniform(16, 26), self.rng.uniform(5.5, 8)
                self.add_nucleus(place, fibroblast, self.fiber_angle[pixel], darkness=1.25)

    def add_nucleus(
        self, center: NDArray[Any], axes: tuple[float, float], angle: float, darkness: float
    ) -> None:
        """Paint a slightly irregular ellipse, unless it would overlap another."""
        reach = axes[0] * 1.3
        box = tuple(slice(*np.clip([int(c - reach), int(c + reach)], 0, self.size)) for c in center)
        rows, columns = np.ogrid[box]
        turned = ((columns - center[1]) + 1j * (rows - center[0])) * np.exp(-1j * angle)
        unit = turned.real / axes[0] + 1j * turned.imag / axes[1]
        lobes = 0.04 * np.cos(3 * np.angle(unit) + self.rng.uniform(0, 2 * np.pi))
        radius = np.abs(unit) * (1 + lobes)
        inside = radius < 1
        if inside.sum() < 60 or self.labels[box][radius < 1.08].any():
            return
        self.count += 1
        self.labels[box][inside] = self.count
        nucleolus = np.exp(-(np.abs(unit - complex(*self.rng.normal(0, 0.25, 2))) ** 2) / 0.04)
        texture = 0.85 + 0.2 * self.chromatin[box] + 0.4 * radius**6 + 0.6 * nucleolus
        self.hematoxylin[box][inside] = (darkness * self.rng.uniform(0.85, 1.2) * texture)[inside]
        self.eosin[box][inside] = 0.4

    def scan(self) -> Rgb:
        """Shine light through the stains, with a lens's blur and a sensor's noise."""
        density = np.dstack([self.hematoxylin, self.eosin]).clip(0) @ _STAINS
        light = cv2.GaussianBlur(from_density(density, _GLASS).astype(np.float32), (0, 0), 0.9)
        grain = 1.5 * self.rng.standard_normal(light.shape, np.float32)
        return np.clip(light + grain + 0.5, 0, 255).astype(np.uint8)
