"""The training loop for nuclei: seeded, and resumable after a kill."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch import Tensor, nn

from napari_stainseg.core.errors import TooLargeError
from napari_stainseg.core.progress import Progress
from napari_stainseg.core.records import Record
from napari_stainseg.segmentation.devices import is_out_of_memory, training_autocast
from napari_stainseg.segmentation.networks.base import Network, Parameters, Targets
from napari_stainseg.segmentation.networks.registry import seeded
from napari_stainseg.segmentation.outputs import MAPS
from napari_stainseg.training.checkpoints import Run, Stateful
from napari_stainseg.training.crops.atlas import Atlas, Crops
from napari_stainseg.training.crops.augmentation import Cropper
from napari_stainseg.training.muon import Muon

_SAVE_EVERY = 250
_WARMUP_SHARE, _MOST_WARMUP_STEPS = 0.05, 200
_LARGEST_GRADIENT = 2.0


class Schedule(Record):
    """How long and how fast to train."""

    steps: int = Field(ge=1)
    batch: int = Field(8, ge=1, le=4096)
    crop: int = Field(160, ge=32, le=2048, multiple_of=16)
    rate: float = Field(4e-3, gt=0, le=1, description="The peak learning rate")
    cooldown: float = Field(0.95, ge=0, le=1, description="The share of steps in which it falls")
    settling: float = Field(0, ge=0, le=1, description="The last share, with batch norms fixed")
    weight_decay: float = Field(0.05, ge=0)
    seed: int = Field(0, ge=0)
    validations: int = Field(12, ge=1, description="How often the checkpoint is scored")

    def rate_at(self, step: int) -> float:
        """Rise at first, hold, and fall in a straight line to zero."""
        warmup = min(_WARMUP_SHARE * self.steps, _MOST_WARMUP_STEPS)
        left = 1 - (step + 0.5) / self.steps
        return self.rate * min((step + 0.5) / warmup, left / max(self.cooldown, 1e-9), 1)


class Habits(nn.Module):
    """How loosely each collection is outlined, as a learnt shift of the maps' logits.

    The shifts average zero, so the network itself learns the average way of outlining.
    """

    def __init__(self, atlas: Atlas) -> None:
        super().__init__()
        self.shifts = nn.Parameter(torch.zeros(len(atlas.shares), len(MAPS), device=atlas.device))
        outlined = atlas.shares * (np.bincount(atlas.collections, atlas.is_outlined) > 0)
        self._shares = self.shifts.new_tensor(outlined / outlined.sum())

    def forward(self, collections: Tensor) -> Tensor:
        """Return the (N, 3, 1, 1) shifts of crops from these collections."""
        return (self.shifts - self._shares @ self.shifts)[collections, :, None, None]


def train_network(
    network: Network,
    atlas: Atlas,
    schedule: Schedule,
    *,
    cropper: Cropper,
    validate: Callable[[Network], float],
    run: Run,
    progress: Progress,
) -> Network:
    """Train a network in place, and return a copy of it as it was when it validated best.

    Each step seeds its own batch, so a resumed run sees what an unbroken one would.
    """
    best, device, habits = copy.deepcopy(network).eval(), atlas.device, Habits(atlas)
    network.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    groups = [*network.parameter_groups(), Parameters([habits.shifts], decay=0)]
    optimizers = _optimizers(groups, schedule)
    parts: dict[str, Stateful] = {"network": network, "best": best, "habits": habits, **optimizers}
    first_step = run.resume(parts)
    checks = set(
        np.linspace(0, schedule.steps, schedule.validations + 1).round().astype(int).tolist()
    )
    save_every = min(_SAVE_EVERY, -(-schedule.steps // 12))
    at_once, losses = schedule.batch, []
    for step in range(first_step, schedule.steps):
        progress(step / schedule.steps)
        if step >= (1 - schedule.settling) * schedule.steps:
            _fix_batch_norms(network)
        rng = np.random.default_rng([schedule.seed, step])
        crops, chosen = cropper(atlas, schedule.batch, schedule.crop, network.mpp, rng)
        with seeded(int(rng.integers(1 << 31)), device):  # for dropout
            loss, at_once = _backward(network, habits, crops, atlas.collections[chosen], at_once)
        nn.utils.clip_grad_norm_(
            network.parameters(), _LARGEST_GRADIENT, foreach=device.type != "mps"
        )
        for optimizer in optimizers.values():
            for group in optimizer.param_groups:
                group["lr"] = group["share"] * schedule.rate_at(step)
            optimizer.step()
        losses.append(loss)

        if (done := step + 1) in checks:
            run.note("validation AJI and PQ", done, score := validate(network))
            if score >= max(value for _, value in run.curves["validation AJI and PQ"]):
                best.load_state_dict(network.state_dict())
        if done % save_every == 0 or done == schedule.steps:
            run.note("training loss", done, torch.stack(losses).mean().item())
            run.save(done, parts)
            losses.clear()
    return best


def _optimizers(groups: list[Parameters], schedule: Schedule) -> dict[str, torch.optim.Optimizer]:
    def described(muon: bool) -> list[dict[str, object]]:
        return [
            {
                "params": group.weights,
                "share": group.rate,
                "weight_decay": group.decay * schedule.weight_decay,
            }
            for group in groups
            if group.weights and group.muon == muon
        ]

    adamw = torch.optim.AdamW(described(muon=False), betas=(0.9, 0.99), fused=True)
    inner = described(muon=True)
    return {"adamw": adamw, "muon": Muon(inner)} if inner else {"adamw": adamw}


def _fix_batch_norms(network: Network) -> None:
    """Let the weights fit the statistics that they will be used with, and not each batch's."""
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.eval()


def _backward(
    network: Network, habits: Habits, crops: Crops, collections: NDArray[np.intp], at_once: int
) -> tuple[Tensor, int]:
    """Set the gradients; return the loss, and how many crops fitted in memory at once."""
    device, count = crops.rgb.device, len(collections)
    numbers = torch.from_numpy(collections).to(device, non_blocking=device.type == "cuda")
    while at_once:
        network.zero_grad()
        habits.zero_grad()
        total = torch.zeros((), device=device)
        try:
            for part in (slice(start, start + at_once) for start in range(0, count, at_once)):
                rgb, _, *truth = (field[part] for field in crops)
                targets = Targets._make([*truth, habits(numbers[part])])
                with training_autocast(device):
                    loss = network.loss(rgb.contiguous(memory_format=torch.channels_last), targets)
                (loss := loss * (len(rgb) / count)).backward()
                total += loss.detach()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            at_once //= 2
        else:
            return total, at_once
    raise TooLargeError(f"The {device.type.upper()} ran out of memory. Use a smaller crop.")
