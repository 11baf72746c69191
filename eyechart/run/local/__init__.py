"""Local Hugging Face models. torch and transformers are imported only when one of these functions is called.

Speed never changes what a model is shown, and every job gets its own decoding. Only work that is the same by
content is shared: a preprocessed image, an encoded tile, the keys and values of a common prefix.

`ray` is None for this process, "local" for a cluster started here, "auto" for the one running here if there
is one, or a cluster's address.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterable, Mapping
from contextlib import redirect_stdout
from typing import Any

from eyechart.errors import require_extra
from eyechart.recording.local.jobs import Answer, Job

__all__ = ["Answer", "Job", "answer", "environment", "resolve"]

_ray_workers: list[dict[str, Any]] = []


def resolve(name: str, settings: Mapping[str, Any], ray: str | None = None) -> dict[str, Any]:
    """Everything that decides the answers of the model `name` (a Hub id or a folder). Loads no weights."""
    _prepare(ray)
    from eyechart.recording.local import hardware
    from eyechart.recording.local.settings import resolved_settings

    if ray is None:
        return resolved_settings(name, settings, hardware.choose)
    from eyechart.recording.local import cluster

    return resolved_settings(name, settings, cluster.choose)


def answer(
    name: str, resolved: Mapping[str, Any], jobs: Iterable[Job], ray: str | None = None
) -> Generator[Answer, None, None]:
    """Answer each job once, in any order. Give the jobs of one image next to each other."""
    _prepare(ray)
    if ray is not None:
        from eyechart.recording.local.cluster import Spread

        with redirect_stdout(sys.stderr):  # Ray prints its notices where results belong.
            yield from Spread(name, resolved, _ray_workers).answer(jobs)
        return
    from eyechart.recording.local.engine import Engine
    from eyechart.recording.local.hardware import release_memory

    try:
        yield from Engine(name, resolved).answer(jobs)
    finally:
        release_memory()


def environment() -> dict[str, Any]:
    """Library versions and hardware, for the manifest: of this machine, and of any Ray workers so far."""
    from eyechart.recording.local.hardware import describe

    return {**describe(), **({"workers": list(_ray_workers)} if _ray_workers else {})}


def _prepare(ray: str | None) -> None:
    require_extra("local", "torch", "transformers")
    if ray is not None:
        require_extra("ray", "ray")
        from eyechart.recording.local.cluster import connect

        connect(ray)
