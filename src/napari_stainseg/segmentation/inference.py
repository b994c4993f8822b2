"""Running a network over a region of any size, in windows that leave no seam."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray

from napari_stainseg.errors import TooLargeError
from napari_stainseg.pixels import Rgb
from napari_stainseg.progress import Progress, track
from napari_stainseg.region import Region
from napari_stainseg.segmentation.network import MAPS, NucleusNet

DEFAULT_WINDOW = 1536


def predict_maps(
    network: NucleusNet,
    read: Callable[[Region], Rgb],
    bounds: Region,
    region: Region,
    *,
    window: int,
    progress: Progress,
) -> NDArray[np.uint8]:
    """Return the (3, H, W) `MAPS` of a region, 0..255. All boxes are in the model's pixels.

    Each window starts on the network's stride and carries its whole halo, so the maps
    equal those of one pass over all of `bounds`.
    """
    maps = np.empty((len(MAPS), *region.shape), np.uint8)
    aligned = region.snapped(network.stride)
    # Equal windows waste less on halos than full ones and a sliver.
    longest = max(aligned.shape)
    side = -(-longest // -(-longest // window))
    for core in track(aligned.tiles(side + -side % network.stride), progress):
        seen = core.grown(network.halo) & bounds.snapped(network.stride)
        kept = core & region
        maps[:, *kept.within(region)] = _forward(network, read(seen))[:, *kept.within(seen)]
    return maps


@torch.inference_mode()
def _forward(network: NucleusNet, rgb: Rgb) -> NDArray[np.uint8]:
    weight = next(network.parameters())
    try:
        # Bytes cross to the device and back; (H, W, 3) already is the channels-last layout.
        batch = torch.tensor(rgb, device=weight.device)[None].permute(0, 3, 1, 2)
        maps = network(batch.to(weight.dtype))[0].sigmoid_().mul_(255).round_()
        return np.asarray(maps.to(torch.uint8, memory_format=torch.contiguous_format).cpu())
    except RuntimeError as error:
        # Only CUDA has an exception type for this.
        if "memory" not in str(error).lower():
            raise
        raise TooLargeError(
            f"The {weight.device.type.upper()} ran out of memory. Close other programs, "
            "choose another device, or use a smaller chunk."
        ) from error
