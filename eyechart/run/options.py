"""Holds what a journal keeps of its user's intent, so that a run can be resumed by its folder alone."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eyechart.core.files import Json, get, require
from eyechart.core.records import EMPTY
from eyechart.errors import EvidenceError, InputError
from eyechart.run.intent import fixed_settings
from eyechart.run.models import ModelSpec, reported_name
from eyechart.run.secrets import REDACTED
from eyechart.settings import MODEL, check_values
from eyechart.store.journal import JOURNAL


class Options(NamedTuple):
    models: Sequence[Json] = ()  # as in a study file, without a secret
    asked: Mapping[str, str] = EMPTY  # a digest for each key that says what is asked; none in older journals
    budget: float | None = None
    concurrency: int | None = None
    ray: str | None = None
    reuse: Sequence[str] = ()  # folders
    preregistration: Json | None = None  # where the registration was published

    @property
    def entries(self) -> dict[str, Json]:
        """Returns the models by their names in the plan, where a folder is named without its path."""
        entries = {}
        for entry in self.models:
            provider, _, bare = entry["name"].partition(":")
            is_folder = provider == "hf" and os.path.isabs(bare)
            name = f"hf:{os.path.basename(os.path.realpath(bare))}" if is_folder else entry["name"]
            entries[reported_name(name, entry)] = entry
        return entries

    @property
    def prices(self) -> dict[str, Json]:
        return {name: entry["price"] for name, entry in self.entries.items() if "price" in entry}

    @property
    def fixed(self) -> dict[str, str]:
        """Returns a digest for each key that may not change. A model's keys have its name in front."""
        of_models = (
            (f"{name} {key}", value)
            for name, entry in self.entries.items()
            for key, value in fixed_settings(entry["name"], entry).items()
        )
        return {**self.asked, **dict(of_models)}

    def as_json(self) -> Json:
        return {**self._asdict(), "models": [*self.models], "asked": {**self.asked}, "reuse": [*self.reuse]}


def stored_entry(spec: ModelSpec) -> Json:
    """Returns the model as a study file would list it, without a secret."""
    entry = {"name": spec.name, **spec.settings}
    if "base_url" in entry:
        server = spec.server()
        entry["base_url"] = REDACTED if server.url.username else server.public_url
    if spec.provider == "hf" and not spec.loaded and os.path.isdir(spec.bare_name):
        entry["name"] = f"hf:{os.path.abspath(spec.bare_name)}"
    return entry


def lacks_its_url(entry: Json) -> bool:
    """Returns whether a stored model's base URL held a secret, and so has to be given again."""
    return REDACTED in entry.get("base_url", "")


def read_options(stored: Json | None) -> Options:
    try:
        models, reuse = get(stored, "models", list), get(stored, "reuse", list, ())
        for entry in models:
            get(entry, "name", str)
            check_values({key: entry[key] for key in entry if key != "name"})
            known = entry.keys() <= {"name", *(setting.key for setting in MODEL)}
            require(known and None not in entry.values(), "it is not a model")
        require(all(isinstance(folder, str) for folder in reuse), "a folder is not text")
        budget, concurrency = get(stored, "budget", (int, float), None), get(stored, "concurrency", int, None)
        check_values({"budget": budget, "concurrency": concurrency})
        asked, ray = get(stored, "asked", dict, EMPTY), get(stored, "ray", str, None)
        claim = get(stored, "preregistration", dict, None)
        return Options(models, asked, budget, concurrency, ray, reuse, claim)
    except (InputError, ValueError):
        raise EvidenceError(f"{JOURNAL} is damaged: it does not say how its run was started") from None
