"""A model: one safetensors file with its networks' weights and all that is needed to use them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.files import PathLike, reading
from napari_stainseg.core.records import Document, Record
from napari_stainseg.core.weights import read_weights, under, write_weights
from napari_stainseg.normalization.normalization import Normalization
from napari_stainseg.segmentation.catalog import check_model_path, model_path
from napari_stainseg.segmentation.devices import fastest_dtype
from napari_stainseg.segmentation.instances import Thresholds
from napari_stainseg.segmentation.networks.base import Network
from napari_stainseg.segmentation.networks.registry import build_network

MAX_MEMBERS = 64
_MIRRORS = ((), (2,), (3,), (2, 3))


class MemberSpec(Record):
    """One network, and how it sees an image."""

    name: str = "none"
    architecture: str
    widths: tuple[Annotated[int, Field(ge=1, le=1024)], ...] = Field(min_length=2, max_length=7)
    options: dict[str, str | float] = Field(default_factory=dict, description="The network's")
    normalization: Normalization | None = None
    mirror: tuple[Literal[2, 3], ...] = Field((), description="Axes of (N, C, H, W) to flip")
    provenance: dict[str, Any] = Field(default_factory=dict)

    def build(self, seed: int = 0) -> Network:
        """Return the network, with initial weights."""
        return build_network(self.architecture, seed, widths=self.widths, **self.options)


class ModelSpec(Document):
    """What a model file says of itself. An ensemble has several members, and other models one."""

    kind: ClassVar[str] = "a napari-stainseg model"
    format: Literal["napari-stainseg-model"] = "napari-stainseg-model"
    version: Literal[1] = 1
    mpp: float = Field(ge=0.1, le=2, description="The resolution at which the networks work")
    thresholds: Thresholds = Thresholds()
    members: tuple[MemberSpec, ...] = Field(min_length=1, max_length=MAX_MEMBERS)


@dataclass(frozen=True, eq=False)
class Model:
    """Trained networks, one for each of the specification's members."""

    spec: ModelSpec
    networks: tuple[Network, ...]
    _prepared: dict[torch.device, list[Network]] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def normalizes(self) -> bool:
        """Whether it applies a normalizer of its own, and so must get the original pixels."""
        return any(member.normalization for member in self.spec.members)

    def prepared_for(self, device: torch.device) -> list[Network]:
        """Return the networks folded, channels last, at the device's fastest precision."""
        if device not in self._prepared:
            self._prepared[device] = [
                network.folded().to(  # type: ignore[call-overload]
                    device, fastest_dtype(device), memory_format=torch.channels_last
                )
                for network in self.networks
            ]
        return self._prepared[device]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file."""
        check_model_path(path)
        tensors = {
            f"{index}.{name}": tensor
            for index, network in enumerate(self.networks)
            for name, tensor in stored_state(network).items()
        }
        write_weights(path, self.spec, tensors, overwrite=overwrite)


def stored_state(network: torch.nn.Module) -> dict[str, torch.Tensor]:
    """Return a network's state for a file. Convolutions lose nothing in half precision."""
    state = network.state_dict()
    return {name: (each.half() if each.ndim == 4 else each).cpu() for name, each in state.items()}


def restore_state(network: torch.nn.Module, arrays: Mapping[str, Any]) -> None:
    """Load numpy arrays into a network."""
    network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


def load_model(model: PathLike | Model = "default") -> Model:
    """Load a shipped model by name, or a model file. It is read once while it is unchanged."""
    if isinstance(model, Model):
        return model
    with reading(model_path(model), ModelSpec.kind) as file:
        status = file.stat()
        return _read_model(file.absolute(), (status.st_mtime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=8)
def _read_model(path: Path, revision: tuple[int, ...]) -> Model:
    spec, arrays = read_weights(path, ModelSpec)
    networks = []
    for index, member in enumerate(spec.members):
        networks.append(member.build().eval())
        restore_state(networks[-1], under(f"{index}.", arrays))
    return Model(spec, tuple(networks))


def assemble(models: Sequence[PathLike | Model]) -> Model:
    """Join models into an ensemble, which averages their probabilities. `save` writes it.

    Members see the image mirrored in turn, which makes their errors more independent.
    The thresholds are the mean of the models' own.
    """
    parts = [load_model(model) for model in models]
    if len({part.spec.mpp for part in parts}) != 1:
        raise OptionError("An ensemble needs models, all trained at the same resolution.")
    members, names = [], []
    for index, member in enumerate(member for part in parts for member in part.spec.members):
        names.append(member.name.partition(" ")[0])
        repeats = names.count(names[-1])
        name = names[-1] + f" {repeats}" * (repeats > 1)
        members.append(member.replace(name=name, mirror=_MIRRORS[index % len(_MIRRORS)]))
    own = [dict(part.spec.thresholds) for part in parts]
    rules = {each.pop("rule") for each in own}
    thresholds = {name: sum(each[name] for each in own) / len(own) for name in own[0]}
    thresholds["rule"] = rules.pop() if len(rules) == 1 else "watershed"
    spec = ModelSpec(mpp=parts[0].spec.mpp, thresholds=thresholds, members=members)
    return Model(spec, tuple(network for part in parts for network in part.networks))
