"""The device and the dtype that a model runs on, and their description for the manifest."""

from __future__ import annotations

import gc
import math
import platform
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

import torch

from eyechart.errors import InputError
from eyechart.text import unknown

DTYPES = ("bfloat16", "float16", "float32")


def devices() -> list[str]:
    """The devices of this machine, the best first."""
    found = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if found:
        found.insert(0, "cuda")
    if torch.backends.mps.is_available():
        found.append("mps")
    return [*found, "cpu"]


def choose(device: str | None, dtype: str | None) -> tuple[str, str]:
    """The device and dtype asked for, checked, or else the fastest that this machine has."""
    present = devices()
    if device is None or device == "auto":
        device = present[0]
    elif device not in present:
        raise InputError(f"device {device!a} is not available; choose from {', '.join(present)}")
    if dtype is None or dtype == "auto":
        dtype = _native_dtype(device)
    elif dtype not in DTYPES:
        raise InputError(unknown("dtype", dtype, DTYPES))
    return device, dtype


def _native_dtype(device: str) -> str:
    if device == "cpu":
        # Emulated bfloat16 is several times slower than float32.
        return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"
    if device == "mps":
        return "float16"
    return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"


def speed_up_gelu(model: Any) -> None:
    """torch's tanh is slow on a CPU. (1 + tanh(u)) / 2 is sigmoid(2u), so this is the same function."""
    scale = 2 * math.sqrt(2 / math.pi)
    for module in model.modules():
        if type(module).__name__ == "GELUTanh":
            module.forward = lambda x: (x * x).mul_(0.044715 * scale).add_(scale).mul_(x).sigmoid_().mul_(x)


def out_of_memory(error: Exception) -> bool:
    """Only CUDA has an exception of its own for this; the other allocators raise RuntimeError."""
    said = str(error)
    return isinstance(error, MemoryError) or "out of memory" in said or "can't allocate memory" in said


def release_memory() -> None:
    gc.collect()
    torch.cuda.empty_cache()


def describe() -> dict[str, Any]:
    libraries = {
        "torch": "torch",
        "torchvision": "torchvision",
        "transformers": "transformers",
        "PIL": "pillow",
    }
    return {
        "libraries": {name: version(name) for module, name in libraries.items() if find_spec(module)},
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
    }
