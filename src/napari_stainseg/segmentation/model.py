"""A model: one safetensors file holding a network's weights and all that is needed to use them."""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from safetensors import safe_open
from safetensors.torch import save

from napari_stainseg.errors import FileError
from napari_stainseg.files import PathLike, atomic_write, reading
from napari_stainseg.records import Document
from napari_stainseg.segmentation.catalog import MAX_MODEL_BYTES, model_path
from napari_stainseg.segmentation.devices import fastest_dtype
from napari_stainseg.segmentation.instances import Thresholds
from napari_stainseg.segmentation.network import NucleusNet

_METADATA_KEY = "napari-stainseg"
_Width = Annotated[int, Field(ge=1, le=1024)]


class ModelSpec(Document):
    """What a model file says of itself."""

    kind: ClassVar[str] = "a napari-stainseg model"
    format: Literal["napari-stainseg-model"] = "napari-stainseg-model"
    version: Literal[1] = 1
    architecture: Literal["nucleus-net"] = "nucleus-net"
    widths: tuple[_Width, _Width, _Width, _Width]
    mpp: float = Field(ge=0.1, le=2, description="The resolution at which the network works")
    thresholds: Thresholds = Thresholds()
    provenance: dict[str, Any] = Field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Model:
    """A trained network with its specification."""

    spec: ModelSpec
    network: NucleusNet
    _prepared: dict[torch.device, NucleusNet] = field(default_factory=dict, init=False, repr=False)

    def prepared_for(self, device: torch.device) -> NucleusNet:
        """Return the network folded, channels last, at the device's fastest precision."""
        if device not in self._prepared:
            self._prepared[device] = self.network.folded().to(  # type: ignore[call-overload]
                device, fastest_dtype(device), memory_format=torch.channels_last
            )
        return self._prepared[device]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file. Convolutions lose nothing that matters in half precision."""
        tensors = {
            name: (tensor.half() if tensor.ndim == 4 else tensor).contiguous()
            for name, tensor in self.network.state_dict().items()
        }
        with atomic_write(path, overwrite=overwrite) as temporary:
            temporary.write_bytes(save(tensors, {_METADATA_KEY: self.spec.model_dump_json()}))


def load_model(model: PathLike | Model = "default") -> Model:
    """Load a shipped model by name, or a model file. It is read once while it is unchanged."""
    if isinstance(model, Model):
        return model
    with reading(model_path(model), ModelSpec.kind, max_bytes=MAX_MODEL_BYTES) as file:
        status = file.stat()
        return _read_model(file.absolute(), (status.st_mtime_ns, status.st_size, status.st_ino))


@lru_cache(maxsize=8)
def _read_model(path: Path, revision: tuple[int, ...]) -> Model:
    with safe_open(path, "pt") as file:
        spec = ModelSpec.from_json((file.metadata() or {}).get(_METADATA_KEY, "{}"), origin=path)
        tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if not all(tensor.isfinite().all() for tensor in tensors.values()):
        raise FileError(f"{path} is damaged: some weights are not numbers. Get a fresh copy.")
    # Building a network draws initial weights, which must not disturb the caller's seed.
    with torch.random.fork_rng(devices=[]):
        network = NucleusNet(spec.widths)
    network.load_state_dict(tensors)
    return Model(spec, network.eval())
