"""Finding model files, without loading torch."""

import hashlib
from pathlib import Path

from napari_stainseg.errors import OptionError
from napari_stainseg.files import PathLike, reading

SHIPPED_MODELS = ("default",)
MAX_MODEL_BYTES = 2 << 30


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
    with reading(path, "a model", max_bytes=MAX_MODEL_BYTES), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
