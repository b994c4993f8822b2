"""The training loop: seeded, and resumable after a kill."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from napari_stainseg.errors import FileError
from napari_stainseg.files import atomic_write
from napari_stainseg.segmentation.devices import choose_device, fastest_dtype
from napari_stainseg.segmentation.network import NucleusNet
from napari_stainseg.training.augmentation import random_crop
from napari_stainseg.training.examples import Example


@dataclass(frozen=True)
class Schedule:
    """How long and how fast to train."""

    steps: int
    batch: int = 8
    crop: int = 160
    peak_rate: float = 4e-3
    weight_decay: float = 0.05
    seed: int = 0
    checkpoint_every: int = 250


def train_network(
    examples: Sequence[Example],
    schedule: Schedule,
    *,
    mpp: float,
    checkpoint: Path,
    device: str = "auto",
    on_step: Callable[[int, float], None] = lambda step, loss: None,
) -> NucleusNet:
    """Train from random weights, or go on from `checkpoint` if it exists.

    Each step seeds its own batch, so a resumed run sees what an unbroken one would.
    `on_step` receives the number of finished steps and the last loss.
    """
    processor = choose_device(device)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(schedule.seed)
        network = NucleusNet()
    network.to(processor, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.AdamW(
        network.parameters(), weight_decay=schedule.weight_decay, fused=True
    )
    first_step = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location=processor, weights_only=True)
        if saved["schedule"] != repr(schedule):
            raise FileError(f"{checkpoint} belongs to another schedule. Delete it or name another.")
        network.load_state_dict(saved["network"])
        optimizer.load_state_dict(saved["optimizer"])
        first_step = saved["step"]

    sources = [example.at_resolution(mpp) for example in examples]
    pixels = np.array([example.labels.size for example in examples])
    # float16 would need loss scaling, so only bfloat16 is mixed in.
    mixed = fastest_dtype(processor) == torch.bfloat16 or (
        processor.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    )
    for step in range(first_step, schedule.steps):
        rng = np.random.default_rng([schedule.seed, step])
        chosen = rng.choice(len(sources), (schedule.batch,), p=pixels / pixels.sum())
        crops = [random_crop(*sources[index], schedule.crop, rng) for index in map(int, chosen)]
        images, targets = (
            torch.from_numpy(np.stack(side)).to(processor).permute(0, 3, 1, 2).float()
            for side in zip(*crops, strict=True)
        )
        with torch.autocast(processor.type, torch.bfloat16, enabled=mixed):
            logits = network(images)
        loss = _loss(logits.float().contiguous(), targets.contiguous() / 255)
        optimizer.param_groups[0]["lr"] = _learning_rate(step, schedule)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

        done = step + 1
        if done % schedule.checkpoint_every == 0 or done == schedule.steps:
            state = {"network": network.state_dict(), "optimizer": optimizer.state_dict()}
            with atomic_write(checkpoint, overwrite=True) as temporary:
                torch.save({"schedule": repr(schedule), "step": done, **state}, temporary)
        on_step(done, loss.item())
    return network.cpu().eval()


def _learning_rate(step: int, schedule: Schedule) -> float:
    """Rise over the first twentieth, then fall in a straight line to zero."""
    elapsed = (step + 0.5) / schedule.steps
    return schedule.peak_rate * min(elapsed / 0.05, (1 - elapsed) / 0.95)


def _loss(logits: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    """Cross-entropy on every map, plus soft Dice on nucleus and boundary."""
    entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none").mean((0, 2, 3))
    predicted, wanted = logits[:, :2].sigmoid(), targets[:, :2]
    overlap = 2 * (predicted * wanted).sum((0, 2, 3)) + 1
    dice = overlap / ((predicted + wanted).sum((0, 2, 3)) + 1)
    return entropy[0] + entropy[1] + 3 * entropy[2] + (1 - dice).mean()
