"""Reads a model as a user gives it: a provider, a name and settings. It uses only the standard library."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from eyechart.core.records import ENCODER, LIKELIEST, SAID
from eyechart.errors import InputError
from eyechart.run import local
from eyechart.run.apps import Apps
from eyechart.run.providers import PROVIDERS, Server
from eyechart.settings import MODEL_CONTROLS, PERSON, check_values, model_keys, provider_of
from eyechart.text import printable, unknown


@dataclass(frozen=True)
class ModelSpec:
    name: str  # `provider:name`
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)  # a URL among them can hold a key
    function: Callable[..., Any] | None = field(default=None, repr=False)
    loaded: tuple[Any, Any] | None = field(default=None, repr=False)  # a transformers model and its processor
    optional: bool = False  # whether `why` added it, so that it is left out where it cannot be asked
    python_keys: tuple[str, ...] = ()  # of the settings that a caller gave in Python, and not a study file

    @property
    def provider(self) -> str:
        return self.name.partition(":")[0]

    @property
    def bare_name(self) -> str:
        return self.name.partition(":")[2]

    @property
    def hosted(self) -> bool:
        return self.provider in PROVIDERS

    @property
    def batched(self) -> bool:
        return bool(self.settings.get("batch"))

    @property
    def answer(self) -> str:
        return str(self.settings.get("answer", SAID))

    @property
    def wire_name(self) -> str:
        """Returns its name in a call's key, where a local model's folder is named without its path."""
        return f"hf:{local.label(self.bare_name)}" if self.provider == "hf" and not self.loaded else self.name

    @property
    def planned_name(self) -> str:
        return reported_name(self.wire_name, self.settings)

    def server(self) -> Server:
        """Returns where it is asked. The model must be hosted."""
        return Server(self.name, self.settings, self.planned_name)


def reported_name(wire_name: str, settings: Mapping[str, Any]) -> str:
    """Returns a model's label, or else its name, followed by its answer unless that is `said`."""
    answer = settings.get("answer", SAID)
    return str(settings.get("label") or wire_name + f" ({answer})" * (answer != SAID))


def with_its_answers(spec: ModelSpec) -> list[ModelSpec]:
    """Under `why`, a model that has no `answer` of its own is followed by itself with each other answer."""
    if not spec.settings.get("why") or spec.answer != SAID:
        return [spec]
    label, others = spec.settings.get("label"), []
    for answer in (LIKELIEST, ENCODER):
        changes = {"answer": answer, **({"label": f"{label} ({answer})"} if label else {})}
        others.append(replace(spec, settings={**spec.settings, **changes}, optional=True))
    return [spec, *others]


def load_model(model: object, **settings: Any) -> ModelSpec:
    """Returns a model, with settings as in a study file.

    It is a name, a function `f(image, prompt)` or its `file.py:f`, a `(model, processor)` pair from
    transformers, or such a model with `processor=`. A function and a pair may be given a `name`.
    """
    settings = {key: value for key, value in settings.items() if value is not None}
    if _is_transformers_model(model):
        model = model, settings.pop("processor", None)
    if isinstance(model, ModelSpec):
        spec = model
    elif isinstance(model, str):
        spec = named_model(model, Apps(), served="base_url" in settings)
    elif isinstance(model, (tuple, list)) and len(model) == 2 and _is_transformers_model(model[0]):
        if not callable(model[1]):
            raise InputError("a transformers model needs its processor: give (model, processor)")
        pair = model[0], model[1]
        spec = ModelSpec(f"hf:{local.label(pair)}", loaded=pair)
    elif callable(model):
        spec = ModelSpec(f"python:{getattr(model, '__name__', type(model).__name__)}", function=model)
    else:
        raise InputError(
            "a model is a name, a function of an image and a prompt, "
            "or a transformers model with its processor"
        )
    if "name" in settings and (spec.function is not None or spec.loaded):
        spec = replace(spec, name=f"{spec.provider}:{settings.pop('name')}")
    for key in settings:
        if key == "detail" and key not in settings_of(spec):
            raise InputError(
                f"{spec.name} has no setting `detail`; to send smaller images, use --degrade size"
            )
        if key not in settings_of(spec):
            raise InputError(f"{spec.name}: {unknown('setting', key, settings_of(spec))}")
    check_values(settings, spec.name)
    return replace(spec, settings={**spec.settings, **settings})


def named_model(name: str, apps: Apps, *, served: bool) -> ModelSpec:
    """It may run the code that the name points to, so the name must be the user's own."""
    if app := apps.find(name, served=served):
        return ModelSpec(f"python:{app[0]}", function=app[1])
    return ModelSpec(full_name(name, served=served))


def _is_transformers_model(model: object) -> bool:
    """It looks at the modules of its classes, so that neither torch nor transformers is imported."""
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return (
        bool(packages & {"torch", "transformers"}) and hasattr(model, "generate") and hasattr(model, "config")
    )


def settings_of(spec: ModelSpec) -> tuple[str, ...]:
    if spec.hosted:
        keys = model_keys("openai" if spec.provider == "openai" else "hosted")
        lacking = {"sie": ("batch", "detail"), "anthropic": ("detail",)}.get(spec.provider, ())
        return tuple(key for key in keys if key not in lacking)
    return model_keys({"hf": "local", PERSON: PERSON}.get(spec.provider, "function"))


def by_planned_name(models: Sequence[ModelSpec]) -> dict[str, ModelSpec]:
    """Raises InputError if a model is given twice."""
    by_name: dict[str, ModelSpec] = {}
    for spec in told_apart(models):
        for variant in with_its_answers(spec):
            if (name := variant.planned_name) in by_name:
                raise InputError(
                    f"{printable(name)} is given twice; to ask both, give each a label of its own"
                )
            by_name[name] = variant
    return by_name


def told_apart(models: Sequence[ModelSpec]) -> list[ModelSpec]:
    """Different functions of one name are numbered, and one model's entries labelled by what differs."""
    numbered = [_numbered(spec, models) for spec in models]
    return [_labelled(spec, numbered) for spec in numbered]


def _numbered(spec: ModelSpec, models: Sequence[ModelSpec]) -> ModelSpec:
    namesakes = [other for other in models if other.name == spec.name]
    others = {other.settings.get("revision") for other in namesakes if other.function != spec.function}
    revision = spec.settings.get("revision")
    if not others or (revision and revision not in others):
        return spec
    # A number follows their order, so a later run could take one's replies for the other's.
    if revision:
        raise InputError(
            f"two functions are called {spec.name}, so each needs a revision of its own, or a name of its "
            "own from load_model(function, name=...)"
        )
    place = [other.function for other in namesakes].index(spec.function)
    return replace(spec, name=f"{spec.name}-{place + 1}") if place else spec


def _labelled(spec: ModelSpec, models: Sequence[ModelSpec]) -> ModelSpec:
    """Labels an entry as in `openai:m (detail=low)`. One with no setting that differs is the `default`."""
    namesakes = [dict(_described(other)) for other in models if other.planned_name == spec.planned_name]
    if "label" in spec.settings or all(other == namesakes[0] for other in namesakes):
        return spec
    differing = [
        f"{path[-1]}={printable(value if isinstance(value, str) else json.dumps(value), 40)}"
        for path, value in _described(spec)
        if any(path not in other or other[path] != value for other in namesakes)
    ]
    label = reported_name(f"{spec.wire_name} ({', '.join(differing) or 'default'})", spec.settings)
    return replace(spec, settings={**spec.settings, "label": label})


def _described(spec: ModelSpec) -> list[tuple[tuple[str, ...], Any]]:
    """Returns the settings less the controls, which resuming may change, and only the host of a base URL."""
    settings = {key: spec.settings[key] for key in spec.settings.keys() - {*MODEL_CONTROLS, "answer", "why"}}
    if "base_url" in settings:
        settings["base_url"] = spec.server().url.netloc.rpartition("@")[2]
    return sorted(leaves(settings), key=lambda leaf: leaf[0])


def leaves(settings: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yields each value that is not a mapping, with the keys that lead to it."""
    for key, value in settings.items():
        yield from leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]


def full_name(name: str, *, served: bool = False) -> str:
    """Returns `provider:name`. With `served`, a name of no known family is that of the base URL's server."""
    provider, colon, bare = name.partition(":")
    if not (colon and provider in (*PROVIDERS, "hf", PERSON)):
        provider, bare = _provider_of(name, served), name
    # Two providers put the name in their URL.
    if (
        not bare
        or not bare.isprintable()
        or (provider in ("gemini", "sie") and re.search(r"[^\w./:@-]", bare))
    ):
        raise InputError(f"'{printable(name, 80)}' is not the name of a model")
    return f"{provider}:{bare}"


def _provider_of(name: str, served: bool) -> str:
    if name.startswith("python:"):
        raise InputError(
            f"{printable(name, 80)} is a Python function, and a journal never runs code: name it with "
            "--model file.py:function or the study file, or give it in Python"
        )
    provider = provider_of(name)
    if provider and provider != "hf":
        return provider
    if served:
        return "openai"
    if prefix := re.match(r"(\w{2,}):", name):
        raise InputError(unknown("provider", prefix[1], [*PROVIDERS, "hf", PERSON]))
    # Other tools spell hosted models so, and the Hub has none of them.
    if hosted := re.match(r"(?:openai|anthropic|google|gemini)/((?:gpt-(?!oss)|claude-|gemini-).*)", name):
        raise InputError(f"'{printable(name, 80)}' is a hosted model: write {full_name(hosted[1])}")
    if provider:
        return provider
    raise InputError(
        f"which provider serves '{printable(name, 80)}'? Write PROVIDER:NAME ({', '.join(PROVIDERS)}, hf)"
    )
