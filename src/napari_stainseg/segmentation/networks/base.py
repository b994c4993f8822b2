"""What every network provides, and the blocks and losses that several share."""

import copy
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

MAPS = ("nucleus", "boundary", "distance")
"""The outputs, 0 to 1. `distance` is high in a nucleus's middle: for a network that predicts
none, it repeats `nucleus`."""


class Network(nn.Module):
    """Maps (N, 3, H, W) RGB floats in 0..255 to logits of its own choosing.

    A subclass takes `widths`, by default its paper's, and any options by keyword.
    """

    widths: tuple[int, ...]
    stride: int
    """Sides must be multiples of this, and only shifts by it leave the output unchanged."""
    halo: int
    """A stride-aligned output depends on no input further away than this, in pixels."""
    max_window: int = 1 << 16
    """The most pixels a side that it should see at once, for memory's sake."""
    fixed_window: ClassVar[int | None] = None
    """For one that takes statistics from its input: the side of windows fixed to the slide."""

    schedule: ClassVar[dict[str, Any]] = {}
    """The fields of the training schedule that it wants otherwise than the default."""
    thresholds: ClassVar[dict[str, Any]] = {}
    """Likewise, the thresholds that a new model starts from."""

    def maps(self, rgb: Tensor) -> Tensor:
        """Return the (N, 3, H, W) `MAPS`."""
        raise NotImplementedError

    def loss(self, rgb: Tensor, targets: Tensor) -> Tensor:
        """Return what training lowers, given the true `MAPS` in float32."""
        raise NotImplementedError

    def folded(self) -> Self:
        """Return a copy for inference, with each batch norm folded into its convolution."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for block in list(network.modules()):
            if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
                block.conv = fuse_conv_bn_eval(block.conv, block.norm)
                block.norm = nn.Identity()
        return network


class ConvBlock(nn.Module):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        """Map (N, inputs, H, W) to (N, outputs, H / stride, W / stride)."""
        return torch.relu_(self.norm(self.conv(features)))


def centered(rgb: Tensor) -> Tensor:
    """Scale RGB to about unit deviation. Grey levels less 160, over 64, are exact in bfloat16."""
    return (rgb - 160).mul_(1 / 64)


def dice_loss(predicted: Tensor, wanted: Tensor) -> Tensor:
    """Return 1 less the soft Dice of (N, C, H, W) probabilities, averaged over the channels."""
    overlap = 2 * (predicted * wanted).sum((0, 2, 3)) + 1
    return (1 - overlap / ((predicted + wanted).sum((0, 2, 3)) + 1)).mean()


def ternary_classes(targets: Tensor) -> Tensor:
    """Turn true `MAPS` into Kumar's classes: outside, boundary and inside."""
    nucleus, boundary = targets[:, 0], targets[:, 1]
    return torch.stack([(1 - nucleus) * (1 - boundary), boundary, nucleus * (1 - boundary)], 1)


def ternary_maps(log_odds: Tensor) -> Tensor:
    """Turn the three classes' unnormalized log probabilities into `MAPS`.

    The boundary straddles the outline, so a pixel is nucleus as far as inside outweighs outside.
    """
    log_odds = log_odds.float().contiguous()
    nucleus = (log_odds[:, 2] - log_odds[:, 0]).sigmoid()
    return torch.stack([nucleus, log_odds.softmax(1)[:, 1], nucleus], 1)
