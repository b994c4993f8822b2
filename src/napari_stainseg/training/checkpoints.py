"""What lets a killed training run go on, and the plot of how it is going."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
import torch

from napari_stainseg.core.errors import FileError
from napari_stainseg.core.figures import drawing
from napari_stainseg.core.files import PathLike, atomic_write, check_writable
from napari_stainseg.core.records import Document
from napari_stainseg.core.weights import read_weights, under, write_weights
from napari_stainseg.segmentation.model import restore_state

Stateful = torch.nn.Module | torch.optim.Optimizer
Curve = list[tuple[int, float]]


class _CheckpointSpec(Document):
    kind: ClassVar[str] = "a training checkpoint"
    format: Literal["napari-stainseg-checkpoint"] = "napari-stainseg-checkpoint"
    version: Literal[1] = 1
    fingerprint: str
    step: int
    curves: dict[str, Curve]


@dataclass
class Run:
    """A training run's two files beside its output: `.checkpoint` and `.loss.png`.

    Attributes
    ----------
    curves
        (step, value) pairs by name. Those whose names end in "loss" share one axis.
    """

    out: Path
    fingerprint: str
    curves: dict[str, Curve] = field(default_factory=dict)

    @staticmethod
    def check_writable(out: PathLike, *, overwrite: bool) -> None:
        """Refuse names that are taken, other than by an unfinished run."""
        run = Run(Path(out), "")
        check_writable(out, overwrite=overwrite)
        check_writable(run.plot, overwrite=overwrite or run.checkpoint.exists())

    @property
    def checkpoint(self) -> Path:
        """The state at the last save. It is deleted when the run ends."""
        return self.out.with_suffix(".checkpoint")

    @property
    def plot(self) -> Path:
        """The curves at the last save."""
        return self.out.with_suffix(".loss.png")

    def resume(self, parts: Mapping[str, Stateful]) -> int:
        """Restore networks and optimizers if there is a checkpoint, and return the steps done."""
        if not self.checkpoint.exists():
            return 0
        spec, arrays = read_weights(self.checkpoint, _CheckpointSpec)
        if spec.fingerprint != self.fingerprint:
            raise FileError(
                f"{self.checkpoint} is from a run with other images or settings. "
                "Repeat those to go on with it, or delete it to start afresh."
            )
        for name, part in parts.items():
            saved = under(f"{name}.", arrays)
            if isinstance(part, torch.nn.Module):
                restore_state(part, saved)
                continue
            state: dict[int, dict[str, torch.Tensor]] = {}
            for key, array in saved.items():
                index, slot = key.split(".")
                state.setdefault(int(index), {})[slot] = torch.tensor(array)
            part.load_state_dict(part.state_dict() | {"state": state})
            # A fused step needs each moment laid out in memory like its parameter.
            for parameter, slots in part.state.items():
                for slot in slots.keys() - {"step"}:
                    slots[slot] = torch.empty_like(parameter).copy_(slots[slot])
        self.curves = {name: list(curve) for name, curve in spec.curves.items()}
        return spec.step

    def note(self, name: str, step: int, value: float) -> None:
        """Add a point to a curve."""
        if not np.isfinite(value):
            raise FileError("Training diverged. Delete the checkpoint, and try another seed.")
        self.curves.setdefault(name, []).append((step, value))

    def save(self, step: int, parts: Mapping[str, Stateful]) -> None:
        """Write the checkpoint and the plot."""
        tensors: dict[str, torch.Tensor] = {}
        for name, part in parts.items():
            state = part.state_dict()
            if isinstance(part, torch.optim.Optimizer):
                slots = state["state"].items()
                state = {f"{index}.{slot}": each[slot] for index, each in slots for slot in each}
            tensors |= {f"{name}.{key}": tensor.cpu() for key, tensor in state.items()}
        spec = _CheckpointSpec(fingerprint=self.fingerprint, step=step, curves=self.curves)
        write_weights(self.checkpoint, spec, tensors, overwrite=True)
        self._draw()

    @drawing()
    def _draw(self) -> None:
        from matplotlib.figure import Figure

        figure = Figure((5, 3.2), dpi=160, layout="constrained")
        losses = figure.add_subplot(xlabel="Step", ylabel="Loss")
        for number, (name, curve) in enumerate(self.curves.items()):
            axes = losses if name.endswith("loss") else losses.twinx()
            axes.plot(*zip(*curve, strict=True), f".-C{number}", label=name[0].upper() + name[1:])
        figure.legend(loc="outside upper center", ncols=len(self.curves), frameon=False)
        with atomic_write(self.plot, overwrite=True) as temporary:
            figure.savefig(temporary)


def fingerprint(settings: object, arrays: Iterable[Any]) -> str:
    """Digest all that decides a run, so that a changed one never resumes an old checkpoint."""
    digest = hashlib.sha256(repr(settings).encode())
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
