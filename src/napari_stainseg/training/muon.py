"""Muon, which trains the inner layers of a network in fewer steps than AdamW.

torch's own takes only matrices, and not convolutions' kernels.

References
----------
Jordan et al., "Muon: An optimizer for hidden layers in neural networks", 2024.
Liu et al., "Muon is scalable for LLM training", arXiv:2502.16982, for the step's size.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from napari_stainseg.segmentation.devices import training_autocast

_MOMENTUM = 0.95
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_STEP_RMS = 0.2
"""About that of AdamW's steps, so that both take the same learning rate."""


class Muon(torch.optim.Optimizer):
    """Steps along the Nesterov momentum, with its singular values all brought near 1."""

    def __init__(self, groups: Iterable[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0, "weight_decay": 0.0})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        """Update every weight from its gradient."""
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if "momentum" not in (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                # One row for each output channel. Kernels lie channels last in memory.
                ahead = weight.grad.lerp(state["momentum"], _MOMENTUM).movedim(1, -1)
                direction = orthogonalized(ahead.flatten(1))
                size = _STEP_RMS * max(direction.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.reshape(ahead.shape).movedim(-1, 1), alpha=group["lr"] * size)


def orthogonalized(matrix: Tensor) -> Tensor:
    """Return the matrix with the same singular vectors, and singular values of 0.7 to 1.2."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalized(matrix.T).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    with training_autocast(matrix.device):
        for _ in range(_ITERATIONS):
            gram = matrix @ matrix.T
            polynomial = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
            matrix = torch.addmm(matrix, polynomial, matrix, beta=linear)
    return matrix
