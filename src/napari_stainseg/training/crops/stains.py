"""Other labs' H&E, and immunohistochemistry imitated from it."""

import numpy as np
import torch
from torch import Tensor

from napari_stainseg.color.stains import RUIFROK_STAINS, with_residual
from napari_stainseg.training.crops.atlas import Crops
from napari_stainseg.training.crops.draws import Draws
from napari_stainseg.training.crops.optics import blurred, mixed, to_density, to_rgb

_STAINS = with_residual(RUIFROK_STAINS)
_UNMIXING = np.linalg.inv(_STAINS)
_COUNTERSTAINS = [(0.80, 0.55, 0.20), (0.75, 0.60, 0.25), (0.68, 0.64, 0.33), (0.66, 0.70, 0.22)]
"""Hematoxylin without eosin, from sky blue to violet."""
_DABS = [(0.27, 0.57, 0.78), (0.33, 0.57, 0.82), (0.42, 0.56, 0.72)]


def restain(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Change each stain's strength and hue in optical density, then the white point and gamma."""
    boldness = draws.one_of([0.15, 0.5, 1.0, 1.4])
    strengths = torch.exp(boldness * (draws.normal(0.19) + draws.normal(0.2, 3)))
    hues = (boldness * draws.normal(0.055, 9)).view(-1, 3, 3)
    stains = strengths[..., 0] * (draws.tensor(_STAINS) + hues)
    density = to_density(crops.rgb).clamp_min(1e-6) ** torch.exp(boldness * draws.normal(0.1))
    density = mixed(density, draws.tensor(_UNMIXING) @ stains)
    glass = boldness * (draws.normal(0.04) + draws.normal(0.018, 3))
    return crops._replace(rgb=to_rgb(density + glass).clamp(0, 255))


def immunostain(crops: Crops, draws: Draws, mpp: float) -> Crops:
    """Turn H&E into a pale counterstain, with DAB in some nuclei or in the cytoplasm around them.

    Cell types cannot be read from such a slide as they can from H&E, so they are not taught.
    """
    size = crops.rgb.shape[-1]
    microns = size * mpp
    nucleus = crops.maps[:, :1]
    soft = blurred(nucleus, draws.uniform(0.2, 0.8) / mpp)
    density = to_density(crops.rgb)
    hematoxylin = mixed(density, draws.tensor(_UNMIXING[:, :1])).clamp_min(0)
    chromatin = (hematoxylin / _mean_under(hematoxylin, nucleus, 0.6)).clamp_max(2.5)
    tissue = density.mean(1, keepdim=True)
    tissue = (tissue / _mean_under(tissue, 1 - nucleus, 0.3).clamp_min(0.2)).clamp_max(2)

    def for_each_nucleus() -> Tensor:
        luck = draws.uniform(channels=256).flatten(1)
        return luck.gather(1, crops.identity.flatten(1)).view_as(nucleus)

    # A counterstain shows little chromatin, and is paler in some nuclei, and in their middles.
    in_nuclei = 1 + (chromatin - 1) * draws.uniform(0.2, 1)
    in_nuclei = in_nuclei * (1 - draws.uniform(0, 0.55) * for_each_nucleus())
    in_nuclei = in_nuclei * (1 - draws.uniform(-0.2, 0.5) * crops.maps[:, 2:] * for_each_nucleus())
    between = draws.uniform(0.1, 0.68) * chromatin.clamp_max(1) + draws.uniform(0, 0.15) * tissue
    blue = torch.exp(draws.uniform(-1.3, 0.4)) * between.lerp(in_nuclei, soft)
    blue = blurred(blue, draws.uniform(0.05, 0.7) / mpp)

    # Positive nuclei run from faintly speckled to black. DAB spreads a little past their edge.
    is_positive = (for_each_nucleus() < draws.uniform(-0.15, 1)) * (crops.identity > 0)
    strength = torch.exp(draws.uniform(0.3, 2.5) - draws.uniform(0.5, 3.6) * for_each_nucleus())
    amount = is_positive * strength * nucleus**2
    # Weak DAB fades out at the edge, lies in blotches, and hides some of the counterstain.
    weak = amount * torch.exp(-amount / 2)
    spread = blurred(amount - weak, draws.uniform(0.15, 0.45) / mpp)
    spread = spread + blurred(weak, draws.uniform(0.2, 1.1) / mpp)
    speckles = draws.uniform(0, 0.5) * draws.clouds(size, microns / 0.9)
    blotches = draws.uniform(0, 0.55) * draws.clouds(size, microns / 3.5)
    nuclear = (
        spread * torch.exp(speckles + blotches) * (1 + (chromatin - 1) * draws.uniform(0.2, 1))
    )

    patches = torch.sigmoid(4 * draws.clouds(size, microns / 14) + draws.normal(2))
    near_cells = (3 * blurred(nucleus, 2 / mpp)).clamp_max(1)
    cytoplasm = (1 - soft) * tissue * patches * near_cells.lerp(patches, draws.uniform())
    is_cytoplasmic = draws.sometimes(0.2)
    brown = nuclear.lerp(draws.uniform(0.3, 2) * cytoplasm, is_cytoplasmic)
    blue = blue * (1 - draws.uniform(0, 0.8) * (1 - is_cytoplasmic) * (4 * spread).clamp_max(1))
    brown = brown + draws.uniform(0, 0.4) ** 2 * tissue

    counterstain = draws.one_of(_COUNTERSTAINS) + draws.normal(0.04, 3)
    dab = draws.one_of(_DABS) + draws.normal(0.03, 3)
    glass = draws.uniform(0, 0.2) + draws.normal(0.02, 3)
    glass = glass + draws.uniform(0, 0.01) * draws.clouds(size, microns / 5, 3)
    rgb = to_rgb(blue * counterstain + brown * dab + glass) + draws.uniform(0, 3) * draws.noise(
        size
    )
    return crops._replace(rgb=rgb.clamp(0, 255), types=torch.zeros_like(crops.types))


def _mean_under(values: Tensor, mask: Tensor, typical: float) -> Tensor:
    """Return each crop's mean under a soft mask, leaning to `typical` where that is tiny."""
    total, area = (each.sum((2, 3), keepdim=True) for each in (values * mask, mask))
    return ((total + 10 * typical) / (area + 10)).clamp_min(0.05)
