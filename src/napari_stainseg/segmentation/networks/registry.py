"""The networks by name. A new one needs only its file and a line here."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from napari_stainseg.core.errors import OptionError
from napari_stainseg.segmentation.networks.base import Network
from napari_stainseg.segmentation.networks.cnn3 import Cnn3
from napari_stainseg.segmentation.networks.convnext import ConvNextNet
from napari_stainseg.segmentation.networks.darc import Darc
from napari_stainseg.segmentation.networks.nucleus_net import NucleusNet
from napari_stainseg.segmentation.networks.unet3 import Unet3
from napari_stainseg.segmentation.networks.voting_net import VotingNet

ARCHITECTURES: dict[str, type[Network]] = {
    "voting-net": VotingNet,
    "convnext": ConvNextNet,
    "nucleus-net": NucleusNet,
    "unet3": Unet3,
    "cnn3": Cnn3,
    "darc": Darc,
}


_SEEDING = threading.RLock()


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seed torch for a block, then put it back. All threads share its generator, so they queue."""
    with _SEEDING, torch.random.fork_rng([device] if device and device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield


def build_network(architecture: str, seed: int = 0, **settings: Any) -> Network:
    """Return a network with seeded initial weights, leaving the caller's random numbers alone."""
    if architecture not in ARCHITECTURES:
        raise OptionError(
            f"There is no architecture '{architecture}'. Choose from {', '.join(ARCHITECTURES)}."
        )
    with seeded(seed):
        try:
            return ARCHITECTURES[architecture](**settings)
        except OptionError:
            raise
        except (TypeError, ValueError) as error:
            raise OptionError(f"{architecture} cannot be built with {settings}: {error}.") from None
