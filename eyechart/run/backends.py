"""Chooses the backend of each model. It uses only the standard library, for `run --show`."""

from __future__ import annotations

from collections.abc import Hashable, Mapping

from eyechart.run.backend import Backend
from eyechart.run.function import Function, new_revision
from eyechart.run.hosted import Batch, Http
from eyechart.run.local.backend import Local, loaded_as
from eyechart.run.models import ModelSpec
from eyechart.run.person import Person
from eyechart.run.providers import origin
from eyechart.settings import PERSON


def backends_for(
    models: Mapping[str, ModelSpec], concurrency: int | None = None, ray: str | None = None
) -> list[Backend]:
    """The models at one provider and origin share a backend, and so its limit on the calls in flight.

    So do the answers of one local model, and so its weights and its encoded images.
    """
    backends: list[Backend] = []
    by_server: dict[Hashable, dict[str, ModelSpec]] = {}
    by_weights: dict[Hashable, dict[str, ModelSpec]] = {}
    unstated = new_revision()
    for name, spec in models.items():
        if spec.function is not None:
            backends.append(Function(name, spec, concurrency, unstated))
        elif spec.provider == PERSON:
            backends.append(Person(name, spec))
        elif not spec.hosted:
            by_weights.setdefault(loaded_as(spec), {})[name] = spec
        elif spec.batched:
            backends.append(Batch(name, spec))
        else:
            by_server.setdefault((spec.provider, origin(spec.server().url)), {})[name] = spec
    backends += (Local(group, ray) for group in by_weights.values())
    return [*backends, *(Http(group, concurrency) for group in by_server.values())]
