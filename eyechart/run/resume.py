"""Going on with a run: what the journal keeps of the user's options, and which changes to them are refused.

The stored plan decides what is sent. What today's defaults would plan is worked out only for a model whose
settings the user has changed, to tell whether the change matters.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from eyechart.core.files import Json, decode, get, require
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Arm, Model, Registration
from eyechart.core.schedules import Plan
from eyechart.errors import EvidenceError, InputError
from eyechart.run import local
from eyechart.run.folder import read_journal
from eyechart.run.models import ModelSpec
from eyechart.run.plan import Selection, planned_model, selected_arms
from eyechart.run.providers import cap_of
from eyechart.run.secrets import REDACTED
from eyechart.settings import MODEL, check_values
from eyechart.store.journal import JOURNAL, Journal
from eyechart.store.layouts import stored_registration
from eyechart.store.writing import encode

# The settings that are not in a request. The base URL is compared with the plan's URL instead.
_FREE_TO_CHANGE = ("name", "base_url", "api_key_env", "concurrency", "timeout", "price", "batch")


def stored_entry(spec: ModelSpec) -> Json:
    """A model as in a study file, without a secret."""
    entry = {"name": spec.name, **spec.settings}
    if "base_url" in entry:
        server = spec.server()
        entry["base_url"] = REDACTED if server.url.username else server.public_url
    if spec.provider == "hf" and not spec.loaded and os.path.isdir(spec.bare_name):
        entry["name"] = f"hf:{os.path.abspath(spec.bare_name)}"
    return entry


def lacks_its_url(entry: Json) -> bool:
    """Whether a stored model's base URL held a secret, and so has to be given again."""
    return REDACTED in entry.get("base_url", "")


def stored_options(folder: Path) -> Json | None:
    """The options of the last start of the run in this folder, or None if no run has started there.

    The journal may be anybody's, so what would send one of this user's secrets somewhere is left out.
    """
    options = last_options(read_journal(stored_registration(folder))) if (folder / JOURNAL).exists() else None
    if options is None:
        return None
    models = [{key: entry[key] for key in entry if key != "api_key_env"} for entry in options["models"]]
    return {**options, "models": models, "ray": "auto" if options["ray"] == "auto" else None}


def require_named_again(earlier: Json, specs: Mapping[str, ModelSpec], ray: str | None) -> None:
    """Refuse to go on without what `stored_options` has left out of the `earlier` options."""
    entries = earlier.get("models", ())
    named = [(spec, e.get("api_key_env")) for e in entries if (spec := specs.get(e["name"])) and spec.hosted]
    for spec, variable in named:
        if variable and "api_key_env" not in spec.settings:
            # The flag would send this key to the servers of the other models too.
            alike = all(other == variable for _, other in named)
            how = f"--api-key-env {variable}, or the study file," if alike else "the study file"
            raise InputError(
                f"the journal would send the key in {variable} to {spec.server().public_url}; if you trust "
                f"both, give {how} again"
            )
    if earlier.get("ray") and not ray:
        raise InputError(
            f"the journal would join a Ray cluster; if you trust it, give --ray {earlier['ray']}"
        )


def last_options(journal: Journal) -> Json | None:
    """None if the run was killed between writing its plan and its first start."""
    if not journal.starts and not journal.failed and not journal.replies:
        return None
    try:
        options = get(journal.starts[-1], "options", dict)
        models = get(options, "models", list)
        for entry in models:
            get(entry, "name", str)
            check_values({key: entry[key] for key in entry if key != "name"})
            require(
                entry.keys() <= {"name", *(each.key for each in MODEL)} and None not in entry.values(),
                "not a model",
            )
        selection = get(options, "part" if "part" in options else "selection", dict)  # the first in format 1
        kinds = {"cases": list, "prompts": list, "limit": int, "reps": int}
        names = [*get(selection, "cases", list, ()), *get(selection, "prompts", list, ())]
        reused = get(options, "reuse", list, ())
        require(all(isinstance(name, str) for name in [*names, *reused]), "an id is not text")
        return {
            "models": models,
            "selection": {key: get(selection, key, kind, None) for key, kind in kinds.items()},
            "concurrency": get(options, "concurrency", int, None),
            "budget": get(options, "budget", (int, float), None),
            "filed": get(options, "filed", dict, {}),
            "reuse": reused,
            "ray": get(options, "ray", str, None),
            "preregistration": get(options, "preregistration", dict, None),
        }
    except (IndexError, InputError, ValueError):
        raise EvidenceError(f"{JOURNAL} is damaged: it does not say how its run was started") from None


def require_unchanged(
    plan: Plan,
    registration: Registration,
    specs: Mapping[str, ModelSpec],
    selection: Selection,
    ray: str | None,
    entries: Sequence[Json] = (),
) -> None:
    """Raises InputError unless this asks for the stored plan. `entries` are the last start's models."""
    planned = list(dict.fromkeys(model.name for model in plan.models))
    if type(plan.stored.get("seed")) is not int:
        raise EvidenceError("the plan is damaged: it has no seed")
    if plan.stored["registration"] != registration.pin:
        changes = [f"the registration was {plan.stored['registration']}, and is {registration.pin}"]
    elif set(planned) != set(specs):
        changes = [f"the models were {', '.join(planned)}, and are {', '.join(specs)}"]
    else:
        given = {ModelSpec(entry["name"]).planned_name: entry for entry in entries}
        changes = list(_selection_changes(plan, registration, planned, selection))
        for name, spec in specs.items():
            arms = [arm for arm in plan.schedule.arms if arm.model.name == name]
            changes += (f"{name}: {change}" for change in _model_changes(arms, spec, given.get(name), ray))
    if changes:
        raise InputError("cannot resume: the inputs or settings have changed", dict.fromkeys(changes))


def _selection_changes(
    plan: Plan, registration: Registration, names: list[str], selection: Selection
) -> Iterator[str]:
    stored = plan.schedule.arms
    asked = selected_arms(
        registration, names, selection, lambda name, _: Model(name, PROTOCOLS["local/2"], {})
    )
    for what, key in (("probes", lambda arm: arm.source), ("prompts", lambda arm: arm.prompt.id)):
        was, now = (", ".join(dict.fromkeys(map(key, arms))) for arms in (stored, asked))
        if was != now:
            yield f"the {what} were {was}, and are {now}"
            return
    for old, new in zip(stored, asked):
        yield from _differences(*({"cases": arm.cases or "all", "reps": arm.reps} for arm in (old, new)))


def _model_changes(arms: list[Arm], spec: ModelSpec, entry: Json | None, ray: str | None) -> Iterator[str]:
    models = {arm.prompt.reasoning: arm.model for arm in arms}
    for model in models.values():
        url, fields = model.settings.get("url"), model.settings.get("fields")
        hosted = isinstance(url, str) and isinstance(fields, dict)
        if not (spec.hosted == hosted != model.protocol.name.startswith("local/")):
            raise EvidenceError(f"the plan is damaged: it does not say how {model.name} is asked")
    resolved = _resolved_again(spec, arms[0].model.settings, ray) if spec.provider == "hf" else {}
    edited = entry is None or _shaping(entry) != _shaping(spec.settings)
    for reasoning, model in models.items():
        if spec.hosted and not spec.server().address(url := model.settings["url"]):
            yield f"url was {url}, and the base URL is now {spec.server().public_url}"
        elif spec.function is not None:
            now = planned_model(spec, reasoning, {}, False)
            if (was := model.settings.get("revision")) not in (None, now.settings["revision"]):
                yield f"it is another function; to have it count as the same, give it revision='{was}'"
            yield from _differences({"coordinates": model.coordinates}, _terms(now))
        elif edited:
            # A sealed study does not say which settings were given, so its cap may be an earlier default.
            cap = {"max_tokens": cap_of(model.settings)} if entry is None else {}
            given = replace(spec, settings={**cap, **spec.settings})
            weights = {**resolved, **{key: given.settings[key] for key in cap}}
            now = planned_model(given, reasoning, weights, model.protocol.name.startswith("openai-chat"))
            yield from _differences(_terms(model), _terms(now))


def _resolved_again(spec: ModelSpec, stored: Json, ray: str | None) -> Json:
    """At the stored revision, though the Hub may have moved on. Raises InputError if the weights changed."""
    kept = {"revision": stored["revision"]} if "revision" in stored else {}
    by_digest = str(stored.get("revision")).startswith("sha256:")
    if by_digest and not spec.loaded and not os.path.isdir(spec.bare_name):
        raise InputError(
            f"{spec.name} was a folder or a model in memory; to resume, give it in that way again"
        )
    return local.resolve(spec.loaded or spec.bare_name, {**kept, **spec.settings}, ray)


def _shaping(settings: Mapping[str, object]) -> object:
    """The settings that shape a call, as a journal holds them."""
    return decode(encode({key: value for key, value in settings.items() if key not in _FREE_TO_CHANGE}))


def _terms(model: Model) -> Json:
    settings = {key: value for key, value in model.settings.items() if key != "url"}
    if isinstance(settings.get("fields"), dict):  # format 1 did not send `store`, which changes no reply
        settings["fields"] = {key: value for key, value in settings["fields"].items() if key != "store"}
    api = model.protocol.name.partition("/")[0]
    return {"api": api, "coordinates": model.coordinates, **decode(encode(settings))}


def _differences(before: Json, after: Json) -> Iterator[str]:
    """Only in the keys of `before`, since a later release may plan more."""
    for key in sorted(before):
        if before[key] != after.get(key):
            was, now = (encode(each.get(key)).decode()[:200] for each in (before, after))
            yield f"{key} was {was}, and is {now}"
