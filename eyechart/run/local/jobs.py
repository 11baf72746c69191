"""Declares what goes into a local model and what comes out, and orders jobs so that they run cheaply."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple, Union

from eyechart.core.files import Json
from eyechart.core.records import Conversation, text_of
from eyechart.text import printable

LocalModel = Union[str, tuple[Any, Any]]  # a Hub id, a folder, or a model and its processor
WINDOW = 1024
SHOWN_AGAIN = "shown_again"  # beside a plan's settings: whether later rounds will show the same images


class Job(NamedTuple):
    """Holds one planned call. `images` is the folder that has its image files under their `Image.name`."""

    key: int
    conversation: Conversation
    images: Path
    examples: tuple[tuple[Conversation, str], ...] = ()  # for a readout, its training cases and their answers

    @property
    def training(self) -> Iterator[tuple[Job, str]]:
        return ((Job(self.key, asked, self.images), answer) for asked, answer in self.examples)

    @property
    def files(self) -> tuple[Path, ...]:
        """A file is named by its sha256, so equal paths mean equal content."""
        return tuple(self.images / image.name for image in self.conversation.images)


class Answer(NamedTuple):
    """Holds a reply's body, or why there is none. `started` and `seconds` run from the batch's start."""

    job: Job
    body: Json | None
    error: str | None
    started: float
    seconds: float


def label(model: LocalModel) -> str:
    """Returns the model's name in the plan, after `hf:`. It is never a path, since evidence is published."""
    if isinstance(model, str):
        return Path(model).resolve().name if os.path.isdir(model) else model
    # A model in memory may have been trained since it was loaded, so it does not keep its publisher's name.
    loaded_from = PureWindowsPath(getattr(model[0], "name_or_path", None) or "")  # splits at / and at \
    return loaded_from.name or type(model[0]).__name__


def reason(error: BaseException) -> str:
    """Returns the start of an exception's message, on one line."""
    return printable(" ".join(str(error).split()) or type(error).__name__, 300)


def windows(jobs: Iterable[Job], size: int) -> Iterator[list[Job]]:
    """Yields the jobs, `size` at a time."""
    remaining = iter(jobs)
    while window := list(islice(remaining, size)):
        yield window


def by_length(jobs: Iterable[Job]) -> Iterator[Job]:
    """Puts short prompts first in a window, so batches need little padding. An image's jobs stay together."""
    for window in windows(jobs, WINDOW):
        runs = [sorted(run, key=_length) for _, run in groupby(window, key=lambda job: job.files)]
        for run in sorted(runs, key=lambda run: _length(run[-1])):
            yield from run


def _length(job: Job) -> int:
    return len(job.conversation.system or "") + sum(map(len, map(text_of, job.conversation.messages)))
