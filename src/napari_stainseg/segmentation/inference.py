"""Running networks over a region of any size, in windows that leave no seam."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from napari_stainseg.color.transform import ColorTransform
from napari_stainseg.errors import TooLargeError
from napari_stainseg.pixels import Rgb
from napari_stainseg.progress import Progress
from napari_stainseg.region import Region
from napari_stainseg.segmentation.architectures import Network
from napari_stainseg.segmentation.devices import is_out_of_memory
from napari_stainseg.segmentation.network import MAPS

_CPU_WINDOW, _GPU_WINDOW, _MIN_WINDOW = 1536, 4096, 64


class Member(NamedTuple):
    """A network on its device, with the colors and the mirror that it sees the slide through."""

    network: Network
    transform: ColorTransform | None
    mirror: tuple[int, ...]


def predict_maps(
    members: Sequence[Member],
    read: Callable[[Region], Rgb],
    bounds: Region,
    region: Region,
    *,
    window: int | None,
    keep_members: bool,
    progress: Progress,
) -> NDArray[np.uint8]:
    """Return a region's (N, 3, H, W) `MAPS`, 0..255: the members' mean, then any that are kept.

    All boxes are in the model's pixels. Each window starts on the networks' stride and carries
    their whole halo, so the maps equal those of one pass over all of `bounds`. When the device
    runs out of memory, the windows shrink and the job goes on.
    """
    device = next(members[0].network.parameters()).device
    window = window or (_GPU_WINDOW if device.type == "cuda" else _CPU_WINDOW)
    stride = math.lcm(*(member.network.stride for member in members))
    halo = max(member.network.halo for member in members)
    maps = np.empty((1 + keep_members * len(members), len(MAPS), *region.shape), np.uint8)
    waiting, done = [region.snapped(stride)], 0
    while waiting:
        progress(done / region.area)
        core = waiting.pop()
        if (longest := max(core.shape)) > max(window, stride):
            # Equal windows waste less on halos than full ones and a sliver.
            side = -(-longest // -(-longest // window))
            waiting += core.tiles(max(min(side + -side % stride, longest - stride), stride))[::-1]
            continue
        seen, kept = core.grown(halo).snapped(stride) & bounds.snapped(stride), core & region
        try:
            predicted = _forward(members, read(seen), keep_members)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if (window := longest // 2) < _MIN_WINDOW:
                raise TooLargeError(
                    f"The {device.type.upper()} ran out of memory. Close other programs, "
                    "or choose another device."
                ) from error
            waiting.append(core)
            continue
        maps[..., *kept.within(region)] = predicted[..., *kept.within(seen)]
        done += kept.area
    return maps


@torch.inference_mode()
def _forward(members: Sequence[Member], rgb: Rgb, keep_members: bool) -> NDArray[np.uint8]:
    predictions = []
    for member in members:
        weight = next(member.network.parameters())
        pixels = member.transform.recolor(rgb) if member.transform else rgb
        # Bytes cross to the device and back; (H, W, 3) already is the channels-last layout.
        batch = torch.tensor(pixels, device=weight.device)[None].permute(0, 3, 1, 2)
        logits = member.network(_mirrored(batch, member.mirror).to(weight.dtype))
        levels = logits.sigmoid_().mul_(255).round_()
        planes = levels.to(torch.uint8, memory_format=torch.contiguous_format)
        predictions.append(_mirrored(planes, member.mirror))
    maps = mean = torch.cat(predictions)
    if len(members) > 1:
        total = maps.sum(0, keepdim=True, dtype=torch.int16).add_(len(members) // 2)
        mean = total.div_(len(members), rounding_mode="trunc").to(torch.uint8)
    return np.asarray((torch.cat([mean, maps]) if keep_members else mean).cpu())


def _mirrored(batch: torch.Tensor, axes: tuple[int, ...]) -> torch.Tensor:
    return batch.flip(axes) if axes else batch
