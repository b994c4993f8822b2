"""Chen's distribution-aware re-coloring model (DARC, 2023), with its baseline and ablations."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, interpolate, max_pool2d, mse_loss

from napari_stainseg.core.errors import OptionError
from napari_stainseg.segmentation.networks.base import Network, Targets, dice_loss
from napari_stainseg.segmentation.networks.darc_layers import (
    BatchNorm,
    Dain,
    InstanceNorm,
    Recoloring,
    Residual,
)

VARIANTS = {
    # Re-coloring, the encoder's norm, the decoder's, and the ratio head.
    "enc": (True, Dain, BatchNorm, True),
    "all": (True, Dain, Dain, True),
    "baseline": (False, InstanceNorm, InstanceNorm, False),
    "recoloring": (True, InstanceNorm, InstanceNorm, False),
    "dain": (False, Dain, Dain, True),
    "dain-without-ratio": (False, Dain, Dain, False),
}
_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_RATIO_WIDTH, _RESIDUAL_WEIGHT = 32, 0.001


class Darc(Network):
    """A residual U-Net that predicts nucleus and contour, as one of the `VARIANTS`.

    With the ratio head it takes two passes: the first finds how much is foreground, and the
    second normalizes its features accordingly.
    """

    halo = 32
    fixed_window = 224
    schedule: ClassVar[dict[str, Any]] = {"crop": 224, "batch": 4}
    thresholds: ClassVar[dict[str, Any]] = {"core": 0.5, "min_core_area": 1.0}

    def __init__(
        self, widths: tuple[int, ...] = (32, 64, 128, 256, 256), *, variant: str = "enc"
    ) -> None:
        super().__init__()
        if variant not in VARIANTS or not 2 <= len(widths) <= 6:
            raise OptionError(f"DARC takes 2 to 6 widths, and a variant: {', '.join(VARIANTS)}.")
        recolors, encoder_norm, decoder_norm, has_ratio = VARIANTS[variant]
        self.widths, self.stride = widths, 1 << len(widths) - 1
        self.recoloring = Recoloring(widths[0]) if recolors else None
        self.encoders = nn.ModuleList(
            Residual(*pair, encoder_norm) for pair in pairwise((3, *widths))
        )
        skips, outputs = widths[-2::-1], widths[:0:-1]
        self.narrowers = nn.ModuleList(
            nn.Conv2d(*pair, 1) for pair in zip((widths[-1], *outputs), skips, strict=False)
        )
        self.decoders = nn.ModuleList(
            Residual(*pair, decoder_norm) for pair in zip(skips, outputs, strict=True)
        )
        self.head = nn.Conv2d(outputs[-1], 2, 1)
        adaptive = (*widths, *outputs * (decoder_norm is Dain))
        self.ratio = _Ratio(widths[-1], adaptive) if has_ratio else None

    def recolored(self, rgb: Tensor) -> Tensor:
        """Return the image as the U-Net gets it."""
        if self.recoloring:
            return self.recoloring(rgb)
        mean, deviation = rgb.new_tensor(_IMAGENET)[..., None, None]
        return (rgb - mean) / deviation

    def picture(self) -> Callable[[Tensor], Tensor] | None:
        """Return the same for looking at. Its values have no range, so a sigmoid gives one."""
        return (lambda rgb: self.recolored(rgb).sigmoid()) if self.recoloring else None

    def forward(self, rgb: Tensor) -> tuple[Tensor, Tensor | None]:
        """Return the logits of nucleus and contour, and any of their (N, 2) shares of pixels."""
        image, shares = self.recolored(rgb), None
        residuals: list[Tensor | None] = [None] * (2 * len(self.widths))
        if self.ratio:
            shares = self.ratio(self._encode(image, residuals)[-1])
            residuals[: len(self.ratio.stages)] = self.ratio.residuals(shares.detach().sigmoid())
        skips = self._encode(image, residuals)
        features, later = skips.pop(), residuals[len(self.widths) :]
        for narrower, decoder, residual in zip(self.narrowers, self.decoders, later, strict=False):
            # Narrowing first equals the paper's order, on a quarter of the pixels.
            larger = interpolate(narrower(features), None, 2, "bilinear", align_corners=True)
            features = decoder(larger + skips.pop(), residual)
        return self.head(features), shares

    def _encode(self, features: Tensor, residuals: list[Tensor | None]) -> list[Tensor]:
        skips: list[Tensor] = []
        for encoder, residual in zip(self.encoders, residuals, strict=False):
            skips.append(encoder(max_pool2d(skips[-1], 2) if skips else features, residual))
        return skips

    def maps(self, rgb: Tensor) -> Tensor:
        """Return nucleus and contour as `MAPS`."""
        return self(rgb)[0].sigmoid()[:, [0, 1, 0]]

    def loss(self, rgb: Tensor, targets: Targets) -> Tensor:
        """Return cross-entropy and Dice on the maps, and the ratio head's two terms."""
        logits, shares = self(rgb)
        logits, wanted = logits.float().contiguous(), targets.maps[:, :2]
        loss = binary_cross_entropy_with_logits(logits, wanted) + dice_loss(
            logits.sigmoid(), wanted
        )
        if self.ratio:
            true = wanted.mean((2, 3))
            codes = (self.ratio.code(each).float() for each in (shares.sigmoid(), true))
            loss += binary_cross_entropy_with_logits(shares.float(), true)
            loss += _RESIDUAL_WEIGHT * mse_loss(next(codes), next(codes))
        return loss


class _Ratio(nn.Module):
    """Predicts the shares of nucleus and contour, and turns them into each stage's residuals."""

    def __init__(self, inputs: int, stage_widths: tuple[int, ...]) -> None:
        super().__init__()
        self.block = Residual(inputs, _RATIO_WIDTH, InstanceNorm)
        self.head = nn.Linear(_RATIO_WIDTH, 2)
        self.scales = nn.Parameter(torch.ones(2))
        self.coder = nn.Linear(2, _RATIO_WIDTH)
        self.stages = nn.ModuleList(nn.Linear(_RATIO_WIDTH, width) for width in stage_widths)

    def forward(self, deepest: Tensor) -> Tensor:
        return self.head(self.block(deepest).amax((2, 3)))

    def code(self, shares: Tensor) -> Tensor:
        return self.coder(shares * self.scales)

    def residuals(self, shares: Tensor) -> list[Tensor]:
        code = self.code(shares)
        return [stage(code) for stage in self.stages]
