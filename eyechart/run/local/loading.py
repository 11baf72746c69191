"""A model's files, from the Hub or a folder. Code that comes with a model is never run."""

from __future__ import annotations

import hashlib
import logging
import os
import re
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import huggingface_hub
import transformers

from eyechart.errors import EyechartError, InputError
from eyechart.text import printable

log = logging.getLogger(__name__)

# What transformers reads from a folder. Notes and stray files beside them do not change the model.
MODEL_FILES = {".bin", ".jinja", ".json", ".model", ".safetensors", ".txt"}


class Source:
    """One fixed revision of a model: a Hub commit, or the digest of a folder's files."""

    def __init__(self, name: str, revision: str | None) -> None:
        transformers.logging.set_verbosity(logging.INFO if log.isEnabledFor(logging.DEBUG) else logging.ERROR)
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        self._name = name
        self._options: dict[str, Any] = {"trust_remote_code": False}
        with self.refusing():
            if Path(name).is_dir():
                # Evidence is published, and a path says too much about its owner.
                self.label = Path(name).resolve().name
                self.revision = _folder_revision(Path(name), revision)
            else:
                self.label = name
                self.revision = self._options["revision"] = _hub_commit(name, revision)
            self.config = transformers.AutoConfig.from_pretrained(name, **self._options)
            if type(self.config) not in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING:
                raise ValueError(f"a {self.config.model_type} model does not answer questions about images")

    @contextmanager
    def refusing(self) -> Iterator[None]:
        """transformers reports bad files and bad settings with exceptions of every kind."""
        try:
            yield
        except EyechartError:
            raise
        except Exception as error:
            log.debug("loading failed", exc_info=True)
            # Its advice to trust the code cannot be followed here.
            why = (
                "it needs its own code, which eyechart never runs"
                if "trust_remote_code" in str(error)
                else None
            )
            raise InputError(
                f"cannot use model '{printable(self._name, 200)}': {why or reason(error)}"
            ) from error

    def processor(self, backend: str | None = None) -> Any:
        options = dict(self._options)
        if backend is not None:
            options["image_processor"] = transformers.AutoImageProcessor.from_pretrained(
                self._name, backend=backend, **self._options
            )
        usual = transformers.PROCESSOR_MAPPING[type(self.config)]
        if "video_processor" not in usual.get_attributes():
            return transformers.AutoProcessor.from_pretrained(self._name, **options)
        # Qwen-VL and others insist on a video processor, which needs torchvision. No video is ever sent.
        unchecked = {"check_argument_for_proper_class": lambda *_: None, "__repr__": object.__repr__}
        lenient: Any = type(usual.__name__, (usual,), unchecked)
        no_video = SimpleNamespace(model_input_names=[])
        return lenient.from_pretrained(self._name, video_processor=no_video, **options)

    def generation_config(self) -> Any:
        try:
            return transformers.GenerationConfig.from_pretrained(
                self._name, revision=self._options.get("revision", "main")
            )
        except OSError:
            return transformers.GenerationConfig.from_model_config(self.config)

    def model(self, device: str, dtype: str) -> Any:
        # For BLIP the usual class is the captioner, which has no question encoder.
        asks = "BlipForQuestionAnswering" in (self.config.architectures or ())
        loader = transformers.BlipForQuestionAnswering if asks else transformers.AutoModelForImageTextToText
        model, report = loader.from_pretrained(
            self._name, dtype=dtype, output_loading_info=True, **self._options
        )
        if report["missing_keys"]:
            # transformers would fill them with random numbers, and the answers would pass for the model's.
            raise ValueError(f"its files lack some weights, such as {min(report['missing_keys'])}")
        return model.to(device).eval()


def reason(error: BaseException) -> str:
    """The first sentences of an exception's message, on one line."""
    return printable(" ".join(str(error).split()) or type(error).__name__, 300)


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
    with ThreadPoolExecutor() as pool:
        digests = pool.map(
            lambda path: _file_digest(path, path.stat().st_size, path.stat().st_mtime_ns), paths
        )
    listing = "".join(f"{digest}  {path.name}\n" for digest, path in zip(digests, paths))
    revision = f"sha256:{hashlib.sha256(os.fsencode(listing)).hexdigest()}"
    if expected not in (None, revision):
        raise ValueError(f"the folder's revision is {revision}, not {expected}")
    return revision


@cache
def _file_digest(path: Path, *_stamp: int) -> str:
    """Weights are gigabytes, and a run asks twice: for the plan, and on loading them."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
