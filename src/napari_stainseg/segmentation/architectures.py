"""The networks by name. A new one needs only its file and a line here."""

from typing import Any

import torch

from napari_stainseg.errors import OptionError
from napari_stainseg.segmentation.network import NucleusNet

Network = NucleusNet
"""Maps RGB to logits of `MAPS`, and has `stride`, `halo`, `widths` and `folded`."""

ARCHITECTURES: dict[str, type[Network]] = {"nucleus-net": NucleusNet}


def build_network(architecture: str, seed: int = 0, **settings: Any) -> Network:
    """Return a network with seeded initial weights, leaving the caller's random numbers alone."""
    if architecture not in ARCHITECTURES:
        raise OptionError(
            f"There is no architecture '{architecture}'. Choose from {', '.join(ARCHITECTURES)}."
        )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return ARCHITECTURES[architecture](**settings)
