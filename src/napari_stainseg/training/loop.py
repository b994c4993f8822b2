"""The training loop for nuclei: seeded, and resumable after a kill."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from pydantic import Field

from napari_stainseg.core.errors import TooLargeError
from napari_stainseg.core.progress import Progress
from napari_stainseg.core.records import Record
from napari_stainseg.segmentation.devices import is_out_of_memory, training_autocast
from napari_stainseg.segmentation.networks.base import Network
from napari_stainseg.segmentation.networks.registry import seeded
from napari_stainseg.training.augmentation import Cropper
from napari_stainseg.training.checkpoints import Run, Stateful
from napari_stainseg.training.examples import Example

_SAVE_EVERY = 250


class Schedule(Record):
    """How long and how fast to train."""

    steps: int = Field(ge=1)
    batch: int = Field(8, ge=1, le=4096)
    crop: int = Field(160, ge=32, le=2048, multiple_of=16)
    rate: float = Field(4e-3, gt=0, le=1, description="The peak learning rate")
    weight_decay: float = Field(0.05, ge=0)
    seed: int = Field(0, ge=0)
    validations: int = Field(12, ge=1, description="How often the checkpoint is scored")


def train_network(
    network: Network,
    examples: Sequence[Example],
    schedule: Schedule,
    *,
    mpp: float,
    cropper: Cropper,
    validate: Callable[[Network], float],
    run: Run,
    device: torch.device,
    progress: Progress,
) -> Network:
    """Train a network in place, and return a copy of it as it was when it validated best.

    Each step seeds its own batch, so a resumed run sees what an unbroken one would.
    """
    best = copy.deepcopy(network).eval()
    network.train().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=schedule.weight_decay, fused=True
    )
    parts: dict[str, Stateful] = {"network": network, "optimizer": optimizer, "best": best}
    first_step = run.resume(parts)
    sources = [example.at_resolution(mpp) for example in examples]
    pixels = np.array([example.labels.size for example in examples])
    checks = set(
        np.linspace(0, schedule.steps, schedule.validations + 1).round().astype(int).tolist()
    )
    save_every = min(_SAVE_EVERY, -(-schedule.steps // 12))
    at_once, losses = schedule.batch, []
    for step in range(first_step, schedule.steps):
        progress(step / schedule.steps)
        rng = np.random.default_rng([schedule.seed, step])
        chosen = rng.choice(len(sources), (schedule.batch,), p=pixels / pixels.sum())
        crops = [cropper(*sources[index], schedule.crop, rng) for index in map(int, chosen)]
        images, targets = (torch.from_numpy(np.stack(side)) for side in zip(*crops, strict=True))
        with seeded(int(rng.integers(1 << 31)), device):  # for dropout
            loss, at_once = _backward(network, images, targets, at_once)
        optimizer.param_groups[0]["lr"] = _learning_rate(step, schedule)
        optimizer.step()
        losses.append(loss)

        if (done := step + 1) in checks:
            run.note("validation AJI and PQ", done, score := validate(network))
            if score >= max(value for _, value in run.curves["validation AJI and PQ"]):
                best.load_state_dict(network.state_dict())
        if done % save_every == 0 or done == schedule.steps:
            run.note("training loss", done, float(np.mean(losses)))
            run.save(done, parts)
            losses.clear()
    return best


def _backward(
    network: Network, images: torch.Tensor, targets: torch.Tensor, at_once: int
) -> tuple[float, int]:
    """Set the gradients of (N, H, W, 3) crops; return the loss, and how many fitted at once."""
    device = next(network.parameters()).device
    while at_once:
        network.zero_grad()
        total = 0.0
        try:
            for part in zip(images.split(at_once), targets.split(at_once), strict=True):
                rgb, wanted = (side.to(device).permute(0, 3, 1, 2).float() for side in part)
                with training_autocast(device):
                    loss = network.loss(rgb, wanted.contiguous() / 255)
                (loss := loss * (len(rgb) / len(images))).backward()
                total += loss.item()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            at_once //= 2
        else:
            return total, at_once
    raise TooLargeError(f"The {device.type.upper()} ran out of memory. Use a smaller crop.")


def _learning_rate(step: int, schedule: Schedule) -> float:
    """Rise over the first twentieth, then fall in a straight line to zero."""
    elapsed = (step + 0.5) / schedule.steps
    return schedule.rate * min(elapsed / 0.05, (1 - elapsed) / 0.95)
