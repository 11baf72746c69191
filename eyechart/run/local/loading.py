"""Loads a model at one fixed revision, from the Hub, a folder or memory, and chooses its hardware.

Code that comes with a model's files is never run.
"""

from __future__ import annotations

import copy
import hashlib
import logging
import os
import platform
import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, Optional

import huggingface_hub
import torch
import transformers

from eyechart.core.files import Json, sha256
from eyechart.errors import EyechartError, InputError
from eyechart.run.local.jobs import LocalModel, label, reason
from eyechart.store.writing import file_pin
from eyechart.text import printable, unknown
from eyechart.threads import on_all_cores

log = logging.getLogger(__name__)

Choose = Callable[[Optional[str], Optional[str]], tuple[str, str]]  # settles a device and a dtype
DTYPES = ("bfloat16", "float16", "float32")
# The language models whose activations pass the largest float16, by the start of their `model_type`.
OVERFLOWING = ("gemma2", "gemma3", "gemma4")
# What transformers reads from a folder. Notes and stray files beside them do not change the model.
MODEL_FILES = {".bin", ".jinja", ".json", ".model", ".safetensors", ".txt"}


def checkpoint(model: LocalModel, revision: str | None) -> Checkpoint:
    return Stored(model, revision) if isinstance(model, str) else InMemory(model, revision)


class Checkpoint(ABC):
    """Stands for one fixed revision of a model."""

    name: str  # as the user knows it, for messages
    config: Any

    @abstractmethod
    def revision(self) -> str:
        """Returns what identifies the weights. Raises ValueError if another revision was asked for."""

    @abstractmethod
    def placement(self, device: str | None, dtype: str | None, choose: Choose) -> tuple[str, str]:
        """Returns the device and dtype that it will run on."""

    @abstractmethod
    def processor(self, backend: str) -> Any:
        """Returns a processor that the caller may change."""

    @abstractmethod
    def generation_config(self) -> Any: ...

    @abstractmethod
    def model_class(self) -> Any: ...

    @abstractmethod
    def model(self, device: str, dtype: str) -> Any: ...

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """transformers reports bad files and bad settings with exceptions of every kind."""
        try:
            yield
        except EyechartError:
            raise
        except Exception as error:
            log.debug("the model cannot be used", exc_info=True)
            # Its advice to trust the code cannot be followed here.
            own_code = "trust_remote_code" in str(error)
            why = "it needs its own code, which eyechart never runs" if own_code else reason(error)
            raise InputError(f"cannot use model '{printable(self.name, 200)}': {why}") from error

    def _require_vision(self) -> None:
        if type(self.config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
            raise ValueError(f"a {self.config.model_type} model does not answer questions about images")


class Stored(Checkpoint):
    """Stands for a Hub commit, or for a folder, whose revision is the digest of its files."""

    def __init__(self, name: str, revision: str | None) -> None:
        self.name = name
        self._options: Json = {"trust_remote_code": False}
        with self.refusing():
            if os.path.isdir(name):
                self._revision = _folder_revision(Path(name), revision)
            else:
                self._revision = self._options["revision"] = _hub_commit(name, revision)
            self.config = transformers.AutoConfig.from_pretrained(name, **self._options)
            self._require_vision()

    def revision(self) -> str:
        return self._revision

    def placement(self, device: str | None, dtype: str | None, choose: Choose) -> tuple[str, str]:
        device, chosen = choose(device, dtype)
        overflows = chosen == "float16" and self.config.get_text_config().model_type.startswith(OVERFLOWING)
        return device, "bfloat16" if overflows and dtype != chosen else chosen

    def processor(self, backend: str) -> Any:
        """transformers takes another backend if the model lacks this one."""
        images = transformers.AutoImageProcessor.from_pretrained(self.name, backend=backend, **self._options)
        return transformers.AutoProcessor.from_pretrained(self.name, image_processor=images, **self._options)

    def generation_config(self) -> Any:
        try:
            revision = self._options.get("revision", "main")
            return transformers.GenerationConfig.from_pretrained(self.name, revision=revision)
        except OSError:
            return transformers.GenerationConfig.from_model_config(self.config)

    def model_class(self) -> Any:
        # For BLIP the usual class is the captioner, which has no question encoder.
        if "BlipForQuestionAnswering" in (self.config.architectures or ()):
            return transformers.BlipForQuestionAnswering
        return transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(self.config)]

    def model(self, device: str, dtype: str) -> Any:
        is_blip_vqa = self.model_class() is transformers.BlipForQuestionAnswering
        loader = self.model_class() if is_blip_vqa else transformers.AutoModelForImageTextToText
        model, report = loader.from_pretrained(
            self.name, dtype=dtype, output_loading_info=True, **self._options
        )
        if report["missing_keys"]:
            # transformers would fill them with random numbers, and the answers would pass for the model's.
            raise ValueError(f"its files lack some weights, such as {min(report['missing_keys'])}")
        return model.to(device)


class InMemory(Checkpoint):
    """Holds the user's own model and processor. The model is never moved or converted."""

    def __init__(self, pair: tuple[Any, Any], revision: str | None) -> None:
        self.name, self._expected = label(pair), revision
        self._model, self._processor = pair
        with self.refusing():
            if not isinstance(self._model, transformers.PreTrainedModel) or not hasattr(
                self._model, "generate"
            ):
                raise ValueError(
                    f"the first of the pair is a {type(self._model).__name__}; give a transformers model "
                    "that can generate, with no wrapper around it and any adapter merged"
                )
            if not all(hasattr(self._processor, part) for part in ("image_processor", "tokenizer")):
                raise ValueError(
                    f"the second of the pair is a {type(self._processor).__name__}; give the processor"
                )
            self.config = self._model.config
            self._require_vision()

    def revision(self) -> str:
        """Returns a digest of what a folder would hold: tensors, config, vocabulary and chat template."""
        tensors = self._model.state_dict()
        described = (
            without_provenance(self.config.to_dict()),
            without_provenance(self.generation_config().to_dict()),
            sorted(self._processor.tokenizer.get_vocab().items()),
            self._processor.chat_template,
            sorted(zip(tensors, on_all_cores(tensor_digest, tensors.values()))),
        )
        revision = f"sha256:{sha256(ascii(described).encode())}"
        if self._expected not in (None, revision):
            raise ValueError(f"it has changed: its revision is {revision}, not {self._expected}")
        return revision

    def placement(self, device: str | None, dtype: str | None, choose: Choose) -> tuple[str, str]:
        own_device, own_dtype = str(self._model.device), str(self._model.dtype).removeprefix("torch.")
        if device not in (None, "auto", own_device, self._model.device.type):
            raise ValueError(f"it is on {own_device}, not {device}; move it yourself with model.to()")
        if dtype not in (None, "auto", own_dtype):
            raise ValueError(f"it is in {own_dtype}, not {dtype}; convert it yourself with model.to()")
        return own_device, own_dtype

    def processor(self, backend: str) -> Any:
        return copy.deepcopy(self._processor)

    def generation_config(self) -> Any:
        config = getattr(self._model, "generation_config", None)
        return config or transformers.GenerationConfig.from_model_config(self.config)

    def model_class(self) -> Any:
        return type(self._model)

    def model(self, device: str, dtype: str) -> Any:
        return self._model


def without_provenance(config: Any) -> Any:
    """Returns a configuration with sorted keys, less the path it came from and the library that wrote it."""
    if not isinstance(config, dict):
        return config
    ignored = ("name_or_path", "transformers_version", "commit_hash")
    keys = sorted((key for key in config if not str(key).endswith(ignored)), key=str)
    return {key: without_provenance(config[key]) for key in keys}


def tensor_digest(tensor: Any) -> str:
    digest = hashlib.sha256(f"{tensor.dtype} {tuple(tensor.shape)}".encode())
    digest.update(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


def _hub_commit(name: str, revision: str | None) -> str:
    if not re.fullmatch(r"\w[\w.-]*(/[\w.-]+)?", name):
        raise ValueError("it is neither a folder nor a Hugging Face id (ORGANISATION/NAME)")
    try:
        # The cache files a download under its commit, which can therefore be had offline too.
        return Path(huggingface_hub.hf_hub_download(name, "config.json", revision=revision)).parent.name
    except (OSError, huggingface_hub.errors.EntryNotFoundError) as error:
        log.debug("no config.json", exc_info=True)
        raise ValueError(
            f"no such folder, and the Hub did not give it{' at that revision' if revision else ''}; "
            "check the name and the network, and set HF_TOKEN if it is private or gated"
        ) from error


def _folder_revision(folder: Path, expected: str | None) -> str:
    if not (folder / "config.json").is_file():
        raise ValueError("the folder has no config.json")
    paths = sorted((path for path in folder.resolve().iterdir() if path.suffix in MODEL_FILES), key=str)
    digests = on_all_cores(
        lambda path: _file_digest(path, path.stat().st_size, path.stat().st_mtime_ns), paths
    )
    listing = "".join(f"{digest}  {path.name}\n" for digest, path in zip(digests, paths))
    revision = f"sha256:{sha256(os.fsencode(listing))}"
    if expected not in (None, revision):
        raise ValueError(f"the folder's revision is {revision}, not {expected}")
    return revision


@cache
def _file_digest(path: Path, *_stamp: int) -> str:
    """The result is cached, because weights are gigabytes and a run asks several times."""
    return file_pin(path).removeprefix("sha256:")


@contextmanager
def quiet() -> Iterator[None]:
    """Turn off transformers' notices for a while, and its progress bars unless there is a terminal."""
    notices = transformers.logging
    with ExitStack() as restore:
        restore.callback(notices.set_verbosity, notices.get_verbosity())
        notices.set_verbosity(logging.INFO if log.isEnabledFor(logging.DEBUG) else logging.ERROR)
        if notices.is_progress_bar_enabled() and not sys.stderr.isatty():
            restore.callback(notices.enable_progress_bar)
            notices.disable_progress_bar()
        yield


def choose(device: str | None, dtype: str | None) -> tuple[str, str]:
    """Returns the device and dtype asked for, checked, or else the fastest that this machine has."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = [*["cuda"] * bool(gpus), *gpus, *["mps"] * torch.backends.mps.is_available(), "cpu"]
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
        # Emulated bfloat16 is several times slower than float32. An older torch has no public way to ask.
        capabilities: Json = getattr(torch.cpu, "get_capabilities", dict)()
        return "bfloat16" if capabilities.get("avx512_bf16") else "float32"
    if device == "mps":
        return "float16"
    return "bfloat16" if torch.cuda.get_device_capability(device) >= (8, 0) else "float16"


def describe() -> Json:
    return {
        "libraries": {name: version(name) for name in ("torch", "torchvision", "transformers", "pillow")},
        "cpu": f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}",
        "threads": torch.get_num_threads(),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
    }
