"""Safetensors files that describe themselves in JSON. Nothing in them is ever executed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import save

from napari_stainseg.core.errors import FileError
from napari_stainseg.core.files import PathLike, atomic_write, reading
from napari_stainseg.core.records import Document

Spec = TypeVar("Spec", bound=Document)

MAX_WEIGHTS_BYTES = 2 << 30
_METADATA_KEY = "napari-stainseg"


def write_weights(
    path: PathLike, spec: Document, arrays: Mapping[str, Any], *, overwrite: bool = False
) -> None:
    """Write arrays or CPU tensors with their description, atomically."""
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    with atomic_write(path, overwrite=overwrite) as temporary:
        temporary.write_bytes(save(contiguous, {_METADATA_KEY: spec.model_dump_json()}))


def read_weights(path: PathLike, kind: type[Spec]) -> tuple[Spec, dict[str, NDArray[Any]]]:
    """Read what `write_weights` wrote, refusing any other file."""
    with reading(path, kind.kind, max_bytes=MAX_WEIGHTS_BYTES), safe_open(Path(path), "np") as file:
        spec = kind.from_json((file.metadata() or {}).get(_METADATA_KEY, "{}"), origin=path)
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise FileError(f"{path} is damaged: some weights are not numbers. Get a fresh copy.")
    return spec, arrays


def under(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Return the arrays whose names start with `prefix`, without it."""
    return {
        name.removeprefix(prefix): each for name, each in arrays.items() if name.startswith(prefix)
    }
