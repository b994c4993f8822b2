"""The default network: a small U-Net that does all its work at half resolution or less."""

import copy
from itertools import pairwise
from typing import Self

import torch
from torch import nn
from torch.nn.functional import interpolate
from torch.nn.utils import fuse_conv_bn_eval

MAPS = ("nucleus", "boundary", "distance")
"""The outputs. `distance` rises from 0 at a nucleus's edge to 1 at its middle."""


class ConvBlock(nn.Module):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        """Map (N, inputs, H, W) to (N, outputs, H / stride, W / stride)."""
        return torch.relu_(self.norm(self.conv(features)))


def _blocks(width: int, count: int) -> list[ConvBlock]:
    return [ConvBlock(width, width) for _ in range(count)]


class NucleusNet(nn.Module):
    """Predict logits of `MAPS` from RGB.

    A strided stem and a pixel-shuffle head keep every feature map below full
    resolution, and skips are added, which is cheaper than concatenating them.
    """

    stride = 16
    """Sides must be multiples of this, and only shifts by it leave the output unchanged."""

    halo = 96
    """A stride-aligned output depends on no input further away than this, in pixels."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 96, 128)) -> None:
        super().__init__()
        self.widths = widths
        first, second, third, fourth = widths
        self.encoders = nn.ModuleList(
            [
                nn.Sequential(ConvBlock(3, first, 4, stride=2), *_blocks(first, 1)),
                nn.Sequential(ConvBlock(first, second, stride=2), *_blocks(second, 2)),
                nn.Sequential(ConvBlock(second, third, stride=2), *_blocks(third, 2)),
                nn.Sequential(ConvBlock(third, fourth, stride=2), *_blocks(fourth, 1)),
            ]
        )
        self.narrowers = nn.ModuleList(
            ConvBlock(wide, narrow, kernel=1) for wide, narrow in pairwise(reversed(widths))
        )
        self.decoders = nn.ModuleList(
            nn.Sequential(*_blocks(width, count))
            for width, count in [(third, 1), (second, 2), (first, 1)]
        )
        self.head = nn.Sequential(nn.Conv2d(first, 4 * len(MAPS), 3, padding=1), nn.PixelShuffle(2))

    def forward(self, rgb: torch.Tensor) -> torch.Tensor:
        """Map (N, 3, H, W) floats in 0..255 to (N, 3, H, W) logits."""
        # Grey levels less 160, over 64, are exact in bfloat16.
        features = (rgb - 160).mul_(1 / 64)
        skips = []
        for encoder in self.encoders:
            features = encoder(features)
            skips.append(features)
        skips.pop()
        for narrower, decoder in zip(self.narrowers, self.decoders, strict=True):
            features = decoder(interpolate(narrower(features), scale_factor=2).add_(skips.pop()))
        return self.head(features)

    def folded(self) -> Self:
        """Return a copy for inference, with each batch norm folded into its convolution."""
        network = copy.deepcopy(self).eval().requires_grad_(False)
        for block in list(network.modules()):
            if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
                block.conv = fuse_conv_bn_eval(block.conv, block.norm)
                block.norm = nn.Identity()
        return network
