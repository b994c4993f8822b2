"""Generated things that are not nuclei, painted over training crops and their targets."""

import math

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from napari_stainseg.training.crops.atlas import Crops
from napari_stainseg.training.crops.draws import Draws
from napari_stainseg.training.crops.optics import blurred, to_density, to_rgb

_INKS = [(25, 25, 30), (30, 130, 100), (30, 80, 190), (215, 50, 60), (60, 170, 190)]
_BLOODS = [(235, 60, 90), (200, 45, 60), (225, 100, 95), (240, 110, 150)]
_KERATINS = [(55, 25, 65), (90, 40, 90), (120, 35, 70), (95, 70, 150), (200, 60, 150)]
_RED_CELLS = 48


def cover(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Replace part or all of a crop by glass, often with ink or a coverslip's edge on it."""
    size = crops.rgb.shape[-1]
    glass = draws.uniform(215, 258) + draws.normal(3, 3)
    blots = draws.clouds(size, draws.rng.uniform(2, 12)) + draws.normal(1) + 0.3
    blots += 0.3 * draws.clouds(size, draws.rng.uniform(10, 50))
    opacity = torch.minimum((blots * draws.uniform(0.5, 4)).clamp_min(0), draws.uniform(0.6, 1))
    ink = draws.one_of(_INKS) + draws.normal(15, 3)
    glass = glass + draws.sometimes(0.6) * opacity * (ink - glass)
    on_edge = _across(draws, size, mpp)[0].abs() < draws.uniform(0.3, 2.5)
    glass = glass + draws.sometimes(0.25) * on_edge * (draws.uniform(20, 180) - glass)
    glass = blurred(glass, draws.uniform(0.12, 0.6) / mpp)
    # Compression mottles real glass with faint patches of color, about the size of nuclei.
    glass = glass + draws.uniform(0, 3) * draws.clouds(
        size, size * mpp / draws.rng.uniform(3, 8), 3
    )
    covered = 30 * (draws.clouds(size, 2) + draws.normal(1) + 0.5)
    return _painted(crops, glass, covered.clamp(0, 1))


def bleed(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Scatter or heap red cells over a crop: discs of about 6 µm, paler in the middle."""
    size, many = crops.rgb.shape[-1], _RED_CELLS
    along = mpp * torch.arange(size, device=draws.device)
    heap, scatter = draws.uniform(0, size * mpp, 2), draws.uniform(0.15, 0.5) * size * mpp
    down = along[:, None] - heap[:, :1] - scatter * draws.normal(1, many)
    right = along - heap[:, 1:] - scatter * draws.normal(1, many)
    angle, length = draws.uniform(0, math.pi, many), draws.uniform(2.1, 3.6, many)
    breadth = length * draws.uniform(0.4, 1, many)
    lengthwise = (down * angle.cos() + right * angle.sin()) / length
    crosswise = (down * angle.sin() - right * angle.cos()) / breadth
    is_absent = draws.uniform(channels=many) > draws.one_of([0.1, 0.3, 1])
    radius, nearest = (lengthwise**2 + crosswise**2 + is_absent).min(1, keepdim=True)

    def of_nearest(low: float, high: float) -> Tensor:
        return draws.uniform(low, high, many).expand(-1, -1, size, size).gather(1, nearest)

    cells = (draws.one_of(_BLOODS) + draws.normal(10, 3)) * of_nearest(0.85, 1.1)
    cells = cells + (radius < 0.16) * of_nearest(0, 0.3) * (255 - cells)
    cells = cells * (1 - (radius > 0.7) * of_nearest(0, 0.3)) + 9 * draws.noise(size, 3)
    cells = blurred(cells, draws.uniform(0.2, 0.45) / mpp)
    return _painted(crops, cells, blurred((radius < 1).float(), 0.2 / mpp))


def cornify(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Lay a wavy band of dark layers over a crop, like keratin or a fold, often split by glass."""
    size = crops.rgb.shape[-1]
    across, along = _across(draws, size, mpp)
    across = across + draws.uniform(0.5, 5) * draws.clouds(size, size * mpp / 18)
    across = across + draws.uniform(0, 0.5) * draws.clouds(size, size * mpp / 4)

    def layers(thickness: float) -> Tensor:
        """Return noise whose bumps lie along the band, each many nuclei long."""
        cells = torch.stack(
            [across[:, 0] / thickness, along[:, 0] / draws.uniform(25, 70)[:, 0]], -1
        )
        return grid_sample(draws.noise(64), cells / 32, "bilinear", "reflection", False)

    shade = draws.uniform(0.15, 0.5) * layers(draws.rng.uniform(2, 6)) + 0.2 * layers(0.8)
    shade = shade + draws.uniform(0.03, 0.15) * draws.clouds(size, size * mpp / 1.2)
    density = to_density(draws.one_of(_KERATINS) + draws.normal(8, 3)) * torch.exp(shade)
    solid = layers(draws.rng.uniform(1, 4)) + draws.uniform(-0.6, 2.5)
    band = to_rgb(0.06 + density * torch.sigmoid(6 * solid)).clamp(0, 255)
    half_width = torch.exp(draws.uniform(0.4, 3.4))
    inside = (half_width - across.abs()) / draws.uniform(0.4, 1.5)
    return _painted(crops, blurred(band, 0.25 / mpp), inside.clamp(0, 1))


def _across(draws: Draws, size: int, mpp: float) -> tuple[Tensor, Tensor]:
    """Return each pixel's microns across and along a random line through its crop."""
    places = mpp * (torch.arange(size, device=draws.device) - size / 2)
    angle, shift = draws.uniform(0, 2 * math.pi), draws.uniform(-0.4, 0.4) * size * mpp
    across = places[:, None] * angle.cos() + places * angle.sin() + shift
    return across, places * angle.cos() - places[:, None] * angle.sin()


def _painted(crops: Crops, paint: Tensor, opacity: Tensor) -> Crops:
    """Blend paint in. A nucleus that is partly hidden has lost its center, so its offsets go."""
    is_hidden = (opacity > 0.5).float()
    hidden_pixels = torch.zeros((len(opacity), 256), device=opacity.device).scatter_add_(
        1, crops.identity.flatten(1), (is_hidden * crops.offset_weight).flatten(1)
    )
    is_whole = hidden_pixels.gather(1, crops.identity.flatten(1)).view_as(opacity) < 10
    return crops._replace(
        rgb=crops.rgb.lerp(paint.clamp(0, 255), opacity),
        maps=crops.maps * (1 - opacity),
        offset_weight=crops.offset_weight * is_whole,
        types=crops.types * (1 - is_hidden),
    )
