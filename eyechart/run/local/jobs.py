"""What goes into a local model and what comes out, and the order in which jobs are cheapest to run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from pathlib import Path
from typing import Any, NamedTuple

WINDOW = 1024


class Job(NamedTuple):
    """One planned call. An image's file is named by its sha256, so equal paths mean equal content."""

    key: int
    prompt: str
    image: Path | None
    reasoning: bool = False


class Answer(NamedTuple):
    """The body of a reply, or else why there is none. `started` and `seconds` run from the batch's start."""

    job: Job
    body: dict[str, Any] | None
    error: str | None
    started: float
    seconds: float


def windows(jobs: Iterable[Job], size: int) -> Iterator[list[Job]]:
    """The jobs, `size` at a time."""
    remaining = iter(jobs)
    while window := list(islice(remaining, size)):
        yield window


def by_length(jobs: Iterable[Job]) -> Iterator[Job]:
    """Short prompts first in a window, so batches need little padding. An image's jobs stay together."""
    for window in windows(jobs, WINDOW):
        runs = [sorted(run, key=_length) for _, run in groupby(window, key=lambda job: job.image)]
        for run in sorted(runs, key=lambda run: _length(run[-1])):
            yield from run


def _length(job: Job) -> int:
    return len(job.prompt)
