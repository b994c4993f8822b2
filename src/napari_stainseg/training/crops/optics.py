"""Light and lenses, for (N, C, H, W) tensors."""

import torch
from torch import Tensor


def to_density(rgb: Tensor) -> Tensor:
    """Return the natural-log optical density of 0..255."""
    return -torch.log((rgb.clamp(0, 255) + 1) / 256)


def to_rgb(density: Tensor) -> Tensor:
    """Invert `to_density`."""
    return 256 * torch.exp(-density) - 1


def mixed(planes: Tensor, matrices: Tensor) -> Tensor:
    """Multiply each pixel's channels, as a row, by a (C, D) matrix or by (N, C, D) of them."""
    return (planes[:, :, None] * matrices[..., None, None]).sum(1)


def blurred(planes: Tensor, sigma: Tensor | float) -> Tensor:
    """Blur square crops by a Gaussian, or each by its own (N, 1, 1, 1) deviation, in pixels."""
    # On crops this small, two matrix products are quicker than a convolution for each width.
    places = torch.arange(planes.shape[-1], device=planes.device)
    exponents = -0.5 * ((places[:, None] - places) / sigma) ** 2
    # Denormal numbers, from the Gaussian's far tails, would slow the products down.
    weights = exponents.clamp_min(-30).softmax(-1)
    return weights @ planes @ weights.mT
