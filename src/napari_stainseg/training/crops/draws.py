"""The random numbers of one batch, as tensors on its device."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate


class Draws:
    """Draws for `count` crops. Values are (count, channels, 1, 1), to broadcast over images.

    Which crops get an augmentation is drawn on the host, so that a GPU is never waited for.
    """

    def __init__(self, rng: np.random.Generator, count: int, device: torch.device) -> None:
        self.rng, self.count, self.device = rng, count, device
        self._generator = torch.Generator(device).manual_seed(int(rng.integers(1 << 31)))

    def tensor(self, values: object, dtype: torch.dtype = torch.float32) -> Tensor:
        """Send numbers from the host to the device."""
        # Only CUDA takes its own copy before it returns.
        on_host = torch.tensor(np.asarray(values), dtype=dtype)
        return on_host.to(self.device, non_blocking=self.device.type == "cuda")

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        """Draw evenly between two bounds."""
        values = torch.empty((self.count, channels, 1, 1), device=self.device)
        return values.uniform_(low, high, generator=self._generator)

    def normal(self, deviation: float, channels: int = 1) -> Tensor:
        """Draw around zero."""
        return deviation * self.noise(1, channels)

    def sometimes(self, share: float) -> Tensor:
        """Draw 1 for about that share of the crops, and 0 for the rest."""
        return (self.uniform() < share).float()

    def one_of(self, choices: object) -> Tensor:
        """Draw from a list of numbers, or of colors."""
        chosen = self.rng.choice(np.asarray(choices), self.count)
        return self.tensor(chosen).view(self.count, -1, 1, 1)

    def noise(self, size: int, channels: int = 1) -> Tensor:
        """Draw (count, channels, size, size) of unit deviation."""
        shape = (self.count, channels, size, size)
        return torch.randn(shape, generator=self._generator, device=self.device)

    def clouds(self, size: int, cells: float, channels: int = 1) -> Tensor:
        """Draw smooth noise with about `cells` bumps a side."""
        return interpolate(self.noise(max(round(cells), 2), channels), (size, size), mode="bicubic")
