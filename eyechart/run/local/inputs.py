"""A job as tensors. Each job goes through the model's own processor alone, so no other job can affect it."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from PIL import Image

from eyechart.recording.local.jobs import Job

PLACEHOLDER = "{prompt}"
# Without a chat template a model gets the bare prompt, but BLIP-2 would take that for the start of a caption.
WRAPPERS = {"blip-2": f"Question: {PLACEHOLDER} Answer:", "blip": PLACEHOLDER, "instructblip": PLACEHOLDER}


class Row(NamedTuple):
    """A job and the processor's output for it, a batch of one."""

    job: Job
    tensors: Mapping[str, Any]

    @property
    def length(self) -> int:
        return int(self.tensors["input_ids"].shape[1])


def prompt_wrapper(processor: Any, config: Any) -> str:
    """The text around a prompt that comes with an image."""
    if config.model_type in WRAPPERS:
        return WRAPPERS[config.model_type]
    if not processor.chat_template:
        raise ValueError("it has no chat template; use its instruction-tuned version")
    chat = _chat(PLACEHOLDER, Image.new("RGB", (1, 1)))
    return str(processor.apply_chat_template(chat, add_generation_prompt=True, enable_thinking=False))


def _chat(prompt: str, image: Image.Image | None) -> list[dict[str, Any]]:
    shown = [] if image is None else [{"type": "image", "image": image}]
    return [{"role": "user", "content": [*shown, {"type": "text", "text": prompt}]}]


class Preparer:
    """Turns jobs into rows, for one thread. An image is decoded and preprocessed once for a run of jobs."""

    def __init__(self, processor: Any, config: Any, preprocessing: Mapping[str, Any]) -> None:
        self._processor = processor
        self._wrapper = WRAPPERS.get(config.model_type)
        self._context = getattr(config.get_text_config(), "max_position_embeddings", None)
        self._reserved = str(getattr(processor, "image_token", ""))
        self._options = {**preprocessing, "return_tensors": "pt"}
        self._path: Path | None = None
        self._image: Image.Image | None = None
        self._pixels: Any = None
        # The processor needs the image's size and tiles to lay out the text, so the two cannot be run apart.
        self._preprocess = processor.image_processor.preprocess
        processor.image_processor.preprocess = self._preprocess_once

    def row(self, job: Job) -> Row:
        if self._reserved and self._reserved in job.prompt:
            raise ValueError(f"the prompt holds {self._reserved}, which this model reserves for the image")
        if job.image != self._path:
            self._image, self._pixels, self._path = _opened(job.image), None, job.image
        row = Row(job, self._tensors(job))
        if self._context is not None and row.length >= self._context:
            raise ValueError(f"the prompt is {row.length:,} tokens long; the model takes {self._context:,}")
        return row

    def _tensors(self, job: Job) -> Any:
        if self._wrapper is None:
            return self._processor.apply_chat_template(
                _chat(job.prompt, self._image),
                add_generation_prompt=True,
                enable_thinking=job.reasoning,
                tokenize=True,
                return_dict=True,
                processor_kwargs=dict(self._options),
            )
        if self._image is None:
            raise ValueError("this model cannot answer without an image")
        text = self._wrapper.replace(PLACEHOLDER, job.prompt)
        return self._processor(images=[self._image], text=[text], **self._options)

    def _preprocess_once(self, *images: Any, **options: Any) -> Any:
        if self._pixels is None:
            self._pixels = self._preprocess(*images, **options)
        return copy.copy(self._pixels)  # Processors pop keys from it.


def _opened(path: Path | None) -> Image.Image | None:
    if path is None:
        return None
    try:
        with Image.open(path) as image:
            return image.convert("RGB")
    except OSError as error:
        # The library's message holds the full path, and errors are recorded.
        raise ValueError(f"cannot read image {path.name}") from error


def alike(rows: list[Row]) -> list[list[Row]]:
    """Groups of rows whose tensors have the same shapes, which any model takes together without padding."""
    groups: dict[object, list[Row]] = {}
    for row in rows:
        shapes = tuple(
            (key, value.shape if torch.is_tensor(value) else id(row)) for key, value in row.tensors.items()
        )
        groups.setdefault(shapes, []).append(row)
    return list(groups.values())


def stacked(group: list[Row], model: Any) -> dict[str, Any]:
    """A group of alike rows as one batch on the model's device."""
    batch = dict(group[0].tensors)
    for key, value in batch.items():
        if torch.is_tensor(value):
            dtype = model.dtype if value.is_floating_point() else value.dtype
            batch[key] = torch.cat([row.tensors[key].to(model.device, dtype) for row in group])
    return batch
