"""Local Hugging Face models. torch and transformers are imported only when one of these functions is called.

Speed never changes what a model is shown, and every job gets its own decoding. Only work that is the same by
content is shared: a preprocessed image, an encoded tile, the keys and values of a common prefix.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from eyechart.errors import require_extra
from eyechart.recording.local.jobs import Answer, Job

__all__ = ["Answer", "Job", "answer", "environment", "resolve"]


def resolve(name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Everything that decides the answers of the model `name` (a Hub id or a folder). Loads no weights."""
    require_extra("local", "torch", "transformers")
    from eyechart.recording.local.settings import resolved_settings

    return resolved_settings(name, settings)


def answer(
    name: str, resolved: Mapping[str, Any], jobs: Iterable[Job], ray: str | None = None
) -> Iterator[Answer]:
    """Answer each job once, in any order. Give the jobs of one image next to each other."""
    require_extra("local", "torch", "transformers")
    from eyechart.recording.local.engine import Engine
    from eyechart.recording.local.hardware import release_memory

    try:
        yield from Engine(name, resolved).answer(jobs)
    finally:
        release_memory()


def environment() -> dict[str, Any]:
    """Library versions and hardware, for the manifest."""
    from eyechart.recording.local.hardware import describe

    return describe()
