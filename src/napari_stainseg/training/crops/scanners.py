"""What other scanners would make of the same tissue."""

import numpy as np
import torch
from scipy.fft import dct
from torch.nn.functional import avg_pool2d, interpolate

from napari_stainseg.training.crops.atlas import Crops
from napari_stainseg.training.crops.draws import Draws
from napari_stainseg.training.crops.optics import blurred, mixed

_YCBCR = np.array([[0.299, -0.169, 0.5], [0.587, -0.331, -0.419], [0.114, 0.5, -0.081]])
_DCT = dct(np.eye(8), norm="ortho", axis=0)
_JPEG_STEPS = 12 + 7.0 * np.add.outer(np.arange(8), np.arange(8))
"""Near the standard's table at quality 50: finer detail is rounded more coarsely."""


def retone(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Imitate a scanner's idea of a pleasing picture: saturation, crushed blacks and gamma."""
    rgb = crops.rgb.mean(1, keepdim=True).lerp(crops.rgb, draws.uniform(0.6, 1.4))
    black, white = draws.uniform(-15, 35), draws.uniform(230, 255)
    levels = ((rgb - black) / (white - black)).clamp(1e-6, 1)
    return crops._replace(rgb=255 * levels ** draws.uniform(0.75, 1.2))


def refocus(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Blur half of the crops, and sharpen the others."""
    soft = blurred(crops.rgb, draws.uniform(0.2, 0.6) / mpp)
    amount = torch.where(draws.uniform() < 0.5, 1.0, -draws.uniform(0.3, 1.3))
    return crops._replace(rgb=crops.rgb.lerp(soft, amount).clamp(0, 255))


def halve_magnification(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Scan with pixels twice as large, and enlarge the result."""
    coarse = avg_pool2d(crops.rgb, 2)
    return crops._replace(rgb=interpolate(coarse, scale_factor=2, mode="bilinear"))


def add_noise(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Add a sensor's noise."""
    noise = draws.uniform(1, 5) * draws.noise(crops.rgb.shape[-1], 3)
    return crops._replace(rgb=(crops.rgb + noise).clamp(0, 255))


def compress(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Imitate JPEG at qualities of about 40 to 90: round the cosines of each 8 px block."""
    planes = mixed(crops.rgb, draws.tensor(_YCBCR))
    planes[:, 1:] = interpolate(avg_pool2d(planes[:, 1:], 2), scale_factor=2, mode="bilinear")
    cosines = draws.tensor(_DCT)
    blocks = planes.unflatten(3, (-1, 8)).unflatten(2, (-1, 8)).transpose(3, 4)
    steps = draws.uniform(0.2, 1.2)[..., None, None] * draws.tensor(_JPEG_STEPS)
    rounded = torch.round(cosines @ blocks @ cosines.T / steps) * steps
    planes = (cosines.T @ rounded @ cosines).transpose(3, 4).reshape(planes.shape)
    return crops._replace(rgb=mixed(planes, draws.tensor(np.linalg.inv(_YCBCR))).clamp(0, 255))
