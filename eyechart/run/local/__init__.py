"""Runs local Hugging Face models. torch and transformers are imported only when a function needs them.

Speed never changes what a model is shown, and every job gets its own decoding. Only work that is the same by
content is shared: a preprocessed image, an encoded tile, the keys and values of a common prefix.

`model` is a Hub id, a folder, or a `(model, processor)` pair in memory. `ray` is None for this process,
"auto" for the cluster that runs on this machine, or a cluster's address.
"""

from __future__ import annotations

import sys
from collections.abc import Generator, Iterable, Mapping
from contextlib import redirect_stdout
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

from eyechart.core.files import Json
from eyechart.core.records import Conversation
from eyechart.errors import InputError, require_extra
from eyechart.run.local.jobs import SHOWN_AGAIN, Answer, Job, LocalModel, label

__all__ = [
    "SHOWN_AGAIN",
    "Answer",
    "Job",
    "LocalModel",
    "answer",
    "check",
    "environment",
    "has_features",
    "label",
    "require_revision",
    "resolve",
]

_PLANNED = {"revision": str, "device": str, "batch_size": int, "max_tokens": int, "generation": dict}
_ray_workers: list[Json] = []


def resolve(model: LocalModel, settings: Mapping[str, Any], ray: str | None = None) -> Json:
    """Returns the plan's settings: everything that decides the model's answers. It loads no weights."""
    _prepare(model, ray)
    from eyechart.run.local import loading
    from eyechart.run.local.settings import resolved_settings

    choose = loading.choose
    if ray is not None:
        from eyechart.run.local import cluster

        choose = cluster.choose
    with loading.quiet():
        return resolved_settings(model, settings, choose)


def require_revision(model: LocalModel, revision: str) -> None:
    """Raise InputError unless a folder, or a model in memory, still has this digest."""
    _prepare(model, None)
    from eyechart.run.local import loading

    with loading.quiet():
        checkpoint = loading.checkpoint(model, revision)
        with checkpoint.refusing():
            checkpoint.revision()


def check(model: LocalModel, resolved: Mapping[str, Any], conversations: Iterable[Conversation]) -> None:
    """Raise InputError unless the model takes each conversation whole and in order. It loads no weights."""
    _prepare(model, None)
    from eyechart.run.local import inputs, loading
    from eyechart.run.local.settings import planned_preparer
    from eyechart.run.local.spellings import Spellings

    kinds = dict.fromkeys((inputs.outline(asked), asked.options) for asked in conversations)
    # `resolve` has tried one question after one image already.
    outlines = list(dict.fromkeys(outline for outline, _ in kinds if outline != inputs.SIMPLE))
    choices = [options for _, options in kinds if options]
    if outlines or choices:
        with loading.quiet():
            checkpoint = loading.checkpoint(model, resolved["revision"])
            with checkpoint.refusing():
                preparer = planned_preparer(resolved, checkpoint)
                preparer.check(outlines, label(model))
                list(map(Spellings(preparer.tokenizer).of, choices))


def has_features(model: LocalModel, resolved: Mapping[str, Any]) -> bool:
    """Returns whether a readout can be given its image features. It loads no weights."""
    require_extra("local", "sklearn")
    from eyechart.run.local import loading

    with loading.quiet():
        return hasattr(loading.checkpoint(model, resolved["revision"]).model_class(), "get_image_features")


def answer(
    model: LocalModel,
    resolved: Mapping[str, Any],
    jobs: Iterable[Job],
    ray: str | None = None,
    later: Iterable[Iterable[Job]] = (),
) -> Generator[Answer, None, None]:
    """Answer each job once, in any order, as the plan's settings say. Keep an image's jobs together.

    Each of the `later` rounds is taken once all the answers before it have been, and loads no weights again.
    A model in memory is as it was once the generator has ended, failed or been closed.
    """
    if damaged := [key for key, kind in _PLANNED.items() if not isinstance(resolved.get(key), kind)]:
        raise InputError(f"the plan is damaged: it does not hold the model's {damaged[0]}")
    _prepare(model, ray)
    if ray is not None:
        from eyechart.run.local.cluster import Spread

        with redirect_stdout(sys.stderr):  # Ray prints its notices to standard output.
            yield from Spread(str(model), resolved, _ray_workers).answer(jobs, later)
        return
    from eyechart.run.local.engine import Engine, release_memory
    from eyechart.run.local.loading import quiet

    try:
        with quiet():
            yield from Engine(model, resolved).answer(jobs, later)
    finally:
        release_memory()


def environment() -> Json:
    """Returns the library versions and hardware of this machine and any Ray workers, for the manifest."""
    from eyechart.run.local.loading import describe

    facts = describe()
    if find_spec("sklearn"):  # which fits a readout
        facts["libraries"]["scikit-learn"] = version("scikit-learn")
    return {**facts, **({"workers": list(_ray_workers)} if _ray_workers else {})}


def _prepare(model: LocalModel, ray: str | None) -> None:
    require_extra("local", "torch", "torchvision", "transformers")
    if ray is not None:
        if not isinstance(model, str):
            raise InputError(
                "Ray cannot take a model in memory; save it with save_pretrained, and name the folder"
            )
        require_extra("ray", "ray")
        from eyechart.run.local.cluster import connect

        connect(ray)
