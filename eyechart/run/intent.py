"""Merges what a user asks of a run: the study file, then the flags. It knows nothing of resuming.

Each key is fixed or a control. The fixed ones say what is asked, of whom and how. A control is never in a
request or in a call's key. Python's keywords count as flags.
It uses only the standard library, for `run --show`.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from eyechart.core.files import Json, digest
from eyechart.errors import InputError
from eyechart.hub.pins import Location
from eyechart.run.apps import Apps
from eyechart.run.models import (
    ModelSpec,
    by_planned_name,
    load_model,
    named_model,
    settings_of,
    told_apart,
)
from eyechart.settings import MODEL_CONTROLS, SETTINGS, check_values, in_group, spelled
from eyechart.store.writing import file_pin
from eyechart.text import short_name, unknown

_UNREGISTERED = ("description", "image_root")  # a note, and where the images lie


@dataclass(frozen=True)
class Intent:
    asked: Json  # what is to be asked. `inputs` is the digest of a stored registration.
    controls: Json  # the run's own: `budget`, `concurrency`, `ray` and `reuse`
    flags: Json
    in_file: Json
    config: Path | None = None
    locate: Callable[[Any], Location] = field(default=lambda path: Location(str(path), Path(path)))
    preregistration: Json | None = None  # where the registration in `inputs` was published

    @cached_property
    def models(self) -> dict[str, ModelSpec]:
        """Returns the models that flags name, or else those of the file, by their names in a plan."""
        entries = self.in_file.get("models") or ()
        apps = Apps(self.config and self.config.parent)
        file_models = told_apart([self.with_settings(self._load(entry, apps)) for entry in entries])
        spellings = [entry["name"] if isinstance(entry, Mapping) else entry for entry in entries]
        apps = apps if self.config and self.config.parent.resolve() == Path.cwd() else Apps()

        def as_listed(name: Any) -> list[ModelSpec]:
            """Returns the file's model with this label, or else all its models with this name."""
            if not isinstance(name, str):
                return [replace(loaded := self._load(name, apps), python_keys=tuple(loaded.settings))]
            labels = [model.settings.get("label", "") for model in file_models]
            pairs = zip(file_models, labels)
            if labelled := [spec for spec, label in pairs if name in (label, short_name(label))]:
                return labelled
            if any(labels) and re.search(r" \((\w+=|default\))", name):
                raise InputError(unknown("label", name, map(short_name, filter(None, labels))))
            wanted = dict(zip(spellings, file_models)).get(name) or self._load(name, apps)
            identity = wanted.name, wanted.function
            return [spec for spec in file_models if (spec.name, spec.function) == identity] or [wanted]

        flag_models = [model for name in listed(self.flags.get("models", ())) for model in as_listed(name)]
        chosen = flag_models or file_models
        # A setting beside the file's models may be meant for one that was not named.
        self.require_applicable(chosen, () if flag_models else _model_settings(self.in_file))
        return by_planned_name(list(map(self.with_settings, chosen)))

    def models_among(self, planned: Container[str]) -> dict[str, ModelSpec]:
        """Returns the models, less the answers that `why` added and the plan left out."""
        return {name: spec for name, spec in self.models.items() if name in planned or not spec.optional}

    def with_settings(self, model: ModelSpec) -> ModelSpec:
        """Flags count before the model's own settings, and those before the ones beside a file's models."""
        merged = {**_model_settings(self.in_file), **model.settings, **_model_settings(self.flags)}
        return load_model(model, **{key: merged[key] for key in merged if key in settings_of(model)})

    def require_applicable(self, models: Collection[ModelSpec], in_file: Collection[str] = ()) -> None:
        """Refuse a flag, or one of these keys of the file, that none of the models takes."""
        for key in [*_model_settings(self.flags), *in_file] if models else ():
            if not any(key in settings_of(model) for model in models):
                names = ", ".join(model.name for model in models)
                raise InputError(f"{spelled(key) if key in self.flags else key} does not apply to {names}")

    def flagged(self, name: str) -> set[str]:
        """Returns the keys of a model's settings that flags gave, or its object in Python."""
        python_keys = self.models[name].python_keys if name in self.models else ()
        return {*_model_settings(self.flags), *python_keys}

    @cached_property
    def reuse(self) -> list[Location]:
        """Returns the studies to reuse. One that is published is fetched."""
        names = listed(self.controls.get("reuse", ()))
        if self.config and "reuse" not in self.flags:
            names = [path if (path := self.config.parent / name).exists() else name for name in names]
        return list(map(self.locate, names))

    @cached_property
    def digests(self) -> dict[str, str]:
        """Returns a digest for each key of `asked`. That of a table covers its bytes, wherever it lies."""
        values = {}
        for key, value in self.asked.items():
            is_list = key == "case" or (key in SETTINGS and SETTINGS[key].schema["type"] == "array")
            values[key] = listed(value) if is_list else value
        if "cases" in values:
            values["cases"] = list(map(self._by_its_bytes, values["cases"]))
        return {key: digest_of(value) for key, value in values.items() if key not in _UNREGISTERED}

    def _by_its_bytes(self, table: Any) -> Json:
        from eyechart.sources.study_file import path_beside

        entry = dict(table) if isinstance(table, Mapping) else {"path": table}
        path = path_beside(None if "cases" in self.flags else self.config, str(entry.get("path")))
        entry["path"] = file_pin(path) if path.is_file() else path.name
        return {key: entry[key] for key in entry if key not in _UNREGISTERED}

    def _load(self, entry: Any, apps: Apps) -> ModelSpec:
        settings = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
        model = settings.pop("name", None)
        served = any(level.get("base_url") for level in (self.in_file, settings, self.flags))
        model = named_model(model, apps, served=served) if isinstance(model, str) else model
        return load_model(model, **settings)


def _model_settings(settings: Json) -> Json:
    """Returns the settings that apply to every model that takes them."""
    return {key: value for key, value in in_group(settings, "model").items() if key != "models"}


def read_intent(flags: Json, in_file: Json | None = None, config: Path | None = None) -> Intent:
    """`flags` are the keys of a study file, and `case` and `ray`. `in_file` are those of `config`."""
    flags, in_file = {key: value for key, value in flags.items() if value is not None}, in_file or {}
    if "model" in flags:
        flags["models"] = [*listed(flags.pop("model")), *listed(flags.get("models", ()))]
    check_values({key: flags[key] for key in flags if key not in ("case", "ray")})
    if flags.get("why") and "answer" in flags:
        raise InputError("--why takes all three answers, so it cannot go with --answer")
    if "answer" in flags:
        in_file = {key: value for key, value in in_file.items() if key != "why"}
    merged = {**in_file, **flags}
    asked = {**in_group(merged, "ask"), **({"case": flags["case"]} if flags.get("case") else {})}
    controls = {**in_group(merged, "run"), **({"ray": flags["ray"]} if flags.get("ray") else {})}
    return Intent(asked, controls, flags, in_file, config)


def fixed_settings(name: str, settings: Mapping[str, Any]) -> dict[str, str]:
    """Returns a digest for each of a model's settings that may not change.

    A base URL may hold a secret, so it is compared with the plan's URL instead, as a function's revision is
    with the plan's.
    """
    excluded = ("name", "base_url", *MODEL_CONTROLS, *["revision"] * name.startswith("python:"))
    return {key: digest_of(value) for key, value in settings.items() if key not in excluded}


def digest_of(value: object) -> str:
    return digest(_stated(value))[:16]


def _stated(value: Any) -> Any:
    """Returns the value as JSON: a probe as its name and arguments, and any other object as its class."""
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _stated(item) for key, item in value.items() if item is not None}
    if isinstance(value, (list, tuple, range)):
        return list(map(_stated, value))
    if hasattr(value, "made_with"):
        return _stated([value.name, *value.made_with] if any(value.made_with) else value.name)
    return type(value).__name__


def listed(value: Any) -> list[Any]:
    """Returns a list, of one entry if the value is no list. A model with its processor is one entry."""
    pair = isinstance(value, (list, tuple)) and len(value) == 2 and hasattr(value[1], "image_processor")
    entries: Sequence[Any] = value if type(value) in (list, tuple) else [value]
    return [tuple(value)] if pair else list(entries)
