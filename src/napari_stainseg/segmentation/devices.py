"""Which processor runs a network, and at what precision."""

from functools import cache

import torch
from llvmlite.binding import get_host_cpu_features

from napari_stainseg.core.errors import OptionError


def available_devices() -> list[str]:
    """List the devices that this machine has, fastest first."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    return [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """Return the named device; `auto` is CUDA, else Apple's MPS, else the CPU."""
    available = available_devices()
    wanted = str(name).lower()
    wanted = {"auto": available[0], "cuda": "cuda:0", "mps:0": "mps"}.get(wanted, wanted)
    if wanted not in available:
        raise OptionError(
            f"There is no device '{name}' here. Choose from auto, {', '.join(available)}."
        )
    return torch.device(wanted)


def describe_device(device: torch.device) -> str:
    """Name a device for people."""
    if device.type == "cuda":
        return f"{torch.cuda.get_device_name(device)} ({device})"
    return "Apple GPU (MPS)" if device.type == "mps" else "CPU"


@cache
def fastest_dtype(device: torch.device) -> torch.dtype:
    """Return the narrowest float that the hardware computes natively; emulation is slower."""
    if device.type == "cuda":
        has_tensor_cores = torch.cuda.get_device_capability(device) >= (7, 0)
        return torch.float16 if has_tensor_cores else torch.float32
    if device.type == "mps":
        return torch.float16
    native = torch.backends.mkldnn.is_available() and get_host_cpu_features().get("avx512bf16")
    return torch.bfloat16 if native else torch.float32


def training_autocast(device: torch.device) -> torch.autocast:
    """Mix in bfloat16 where it is native. float16 would need its loss scaled."""
    native = fastest_dtype(device) == torch.bfloat16 or (
        device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=native)


def is_out_of_memory(error: RuntimeError) -> bool:
    """Tell that error on any device. Only CUDA has an exception type for it."""
    return any(words in str(error).lower() for words in ("out of memory", "allocate memory"))
