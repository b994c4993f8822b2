"""Naming models, without loading torch."""

import hashlib
from pathlib import Path

from napari_stainseg.core.errors import OptionError
from napari_stainseg.core.files import PathLike, reading
from napari_stainseg.core.weights import MAX_WEIGHTS_BYTES

SHIPPED_MODELS = ("default", "accurate", "ensemble", "unet3", "cnn3", "darc")


def model_path(model: PathLike) -> Path:
    """Return the file of a shipped model's name, or of a path."""
    if model in SHIPPED_MODELS:
        return Path(__file__).with_name("weights") / f"{model}.safetensors"
    path = Path(model)
    if not path.suffix and not path.exists():
        raise OptionError(
            f"There is no model '{model}'. Choose {', '.join(SHIPPED_MODELS)}, "
            "or give the path of a .safetensors model."
        )
    return path


def model_hash(model: PathLike) -> str:
    """Return the SHA-256 of a model's file."""
    path = model_path(model)
    with reading(path, "a model", max_bytes=MAX_WEIGHTS_BYTES), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_model_path(path: PathLike) -> None:
    """Refuse a name for a new model that would not be recognized as one."""
    if Path(path).suffix.lower() != ".safetensors":
        raise OptionError(f"{path}: end a model's name with .safetensors.")
