"""Decides what a start goes on with, given an intent and the options that the journal holds.

The stored plan decides what is sent. What is fixed may be left out or given again, and not changed. A control
stays as it was until a flag changes it, so a study file only adds those that the run lacks. The journal may
be anybody's, so whatever would send one of this user's secrets somewhere must be given again.
"""

from __future__ import annotations

import logging
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from eyechart.core.files import Json
from eyechart.core.schedules import Plan
from eyechart.errors import EvidenceError, InputError
from eyechart.hub.pins import Location
from eyechart.run.backend import Backend
from eyechart.run.intent import Intent, digest_of, fixed_settings
from eyechart.run.models import ModelSpec, full_name, load_model
from eyechart.run.options import Options, lacks_its_url, stored_entry
from eyechart.run.state import State
from eyechart.settings import MODEL_CONTROLS
from eyechart.store.writing import encode, has_files
from eyechart.text import printable

log = logging.getLogger(__name__)


def continued_models(stored: Options, intent: Intent) -> dict[str, ModelSpec]:
    """Returns the models that the intent names, or else the journal's, with their settings from now on."""
    entries = stored.entries
    if not (specs := intent.models_among(entries)):
        bare = {name: _bare(entry) for name, entry in entries.items()}
        intent.require_applicable(bare.values())
        specs = {name: intent.with_settings(spec) for name, spec in bare.items()}
    models = {}
    for name, spec in specs.items():
        entry, flagged = entries.get(name, {}), intent.flagged(name)
        standing = {key for key in MODEL_CONTROLS if key not in flagged}
        models[name] = _continued(spec, entry, spec.settings.keys() - standing)
        _note_unused({key: spec.settings.get(key) for key in standing}, models[name].settings, f" of {name}")
    return models


def batched_models(state: State, intent: Intent) -> dict[str, ModelSpec]:
    """Returns the models that have a batch open. The intent gives only what is needed to reach them."""
    entries, models = state.options().entries, {}
    for name in dict.fromkeys(facts["model"] for facts in state.batches.values()):
        spec = intent.models.get(name) or intent.with_settings(_bare(entries.get(name, {"name": name})))
        access = {key: spec.settings[key] for key in ("base_url", "api_key_env") if key in spec.settings}
        overriding = access.keys() & intent.flagged(name)
        models[name] = _continued(replace(spec, settings=access), entries.get(name, {}), overriding)
    return models


def _bare(entry: Json) -> ModelSpec:
    """Returns a journal's model with only the settings of its name. The name is never run as code."""
    return load_model(
        ModelSpec(full_name(entry["name"])), label=entry.get("label"), answer=entry.get("answer")
    )


def _continued(spec: ModelSpec, entry: Json, overriding: Collection[str]) -> ModelSpec:
    never_taken = ["name", "api_key_env", *["base_url"] * lacks_its_url(entry)]
    never_taken += ["revision"] * (spec.function is not None)  # only its author can say that it is the same
    stored_settings = {key: value for key, value in entry.items() if key not in (*never_taken, *overriding)}
    if lacks_its_url(entry) and "base_url" not in spec.settings:
        raise InputError(f"the URL of {spec.name} held a secret, which is not kept: give --base-url again")
    return load_model(spec, **stored_settings)


def require_secrets_named(stored: Options, models: Mapping[str, ModelSpec]) -> None:
    variables = {
        name: stored.entries.get(name, {}).get("api_key_env") for name in models if models[name].hosted
    }
    for name, variable in variables.items():
        if variable and "api_key_env" not in models[name].settings:
            # The flag would send this key to the servers of the other models too.
            alike = len(set(variables.values())) == 1
            how = f"--api-key-env {variable}, or the study file," if alike else "the study file"
            raise InputError(
                f"the journal would send the key in {variable} to {models[name].server().public_url}; if you "
                f"trust both, give {how} again"
            )


def continued_options(stored: Options, intent: Intent, models: Mapping[str, ModelSpec]) -> Options:
    """Returns the options that the start goes on with, but for the studies to reuse."""
    controls: Json = {}
    for key in ("budget", "concurrency", "ray"):
        standing = None if key in intent.flags else getattr(stored, key)
        controls[key] = intent.controls.get(key) if standing is None else standing
    _note_unused(intent.controls, controls, "")
    if stored.ray not in (None, "auto") and "ray" not in intent.controls:
        raise InputError(f"the journal would join a Ray cluster; if you trust it, give --ray {stored.ray}")
    return stored._replace(models=list(map(stored_entry, models.values())), **controls)


def _note_unused(in_file: Mapping[str, object], used: Mapping[str, object], whose: str) -> None:
    for key in sorted(in_file.keys() & used.keys()):
        if in_file[key] not in (None, used[key]):
            note = f"note: the {key}{whose} stays as it was in this run, and not as the study file has it"
            log.warning("%s; on resuming, only a flag changes it", printable(note))


def reused_studies(state: State, intent: Intent) -> list[Location]:
    """Returns the studies of earlier starts, then any that a flag adds. A flag that names none drops all."""
    flagged, own_folder = "reuse" in intent.flags, state.plan.schedule.registration.folder.resolve()
    added = intent.reuse if flagged or not state.starts else []
    spent = {line.get("folder") for line in state.reused.values() if not line.get("needed")}
    locations = {}
    for name in () if flagged and not added else state.options().reuse:
        if (folder := Path(name)).is_dir() and has_files(folder):  # a journal cannot have one downloaded
            locations[folder] = Location(name, folder)
        elif not (flagged or name in spent):
            raise InputError(
                f"{printable(name)} is gone, and the calls that it held would be paid for: name its new "
                "place with --reuse, or give --no-reuse, or in Python reuse=[]"
            )
    locations.update((location.folder.resolve(), location) for location in added)
    return [location for folder, location in locations.items() if folder != own_folder]


def require_unchanged(
    plan: Plan,
    fixed: Mapping[str, str] | None,
    intent: Intent,
    backends: Sequence[Backend],
    replied: Container[str],
) -> None:
    """Refuse whatever the intent gives that differs from the `fixed` digests that the run began with.

    An earlier release kept none in a sealed study, and in a journal only the models' settings.
    """
    if type(plan.stored.get("seed")) is not int:
        raise EvidenceError("the plan is damaged: it has no seed")
    backend_of = {name: backend for backend in backends for name in backend.models}
    planned = list(dict.fromkeys(model.name for model in plan.models))
    if backend_of and set(planned) != set(backend_of):
        changes = [f"the models were {', '.join(planned)}, and are {', '.join(backend_of)}"]
    else:
        changes = [
            f"{model.name}: {change}"
            for model in plan.models
            if model.name in backend_of
            for change in [
                backend_of[model.name].change(model, replied=model.name in replied),
                *_changed_settings(plan, fixed, model.name, backend_of[model.name].models[model.name]),
            ]
            if change
        ]
    if fixed and "inputs" in fixed:
        # A seed or reps that were left to their defaults may be given as they were registered.
        registration = plan.schedule.registration
        began = {"seed": digest_of(registration.seed), "reps": digest_of(registration.reps), **fixed}
        changes += [f"{key} has changed" for key, value in intent.digests.items() if began.get(key) != value]
    elif intent.asked or (fixed is None and intent.models):
        log.warning("note: an earlier release began this run, so what you ask now is not compared with it")
    if changes:
        raise InputError(
            "cannot resume with other inputs or settings; leave them out, or record into another folder",
            dict.fromkeys(changes),
        )


def _changed_settings(
    plan: Plan, fixed: Mapping[str, str] | None, name: str, spec: ModelSpec
) -> Iterator[str]:
    """A setting that was left to its default may be given, with the value that the plan has."""
    if fixed is None:
        return
    models = [model for model in plan.models if model.name == name]
    for key, value in fixed_settings(spec.name, spec.settings).items():
        planned = [{**model.settings, "answer": model.answer}.get(key) for model in models]
        if value not in (fixed.get(f"{name} {key}"), *map(digest_of, planned)):
            was, now = (printable(encode(side).decode(), 200) for side in (planned[0], spec.settings[key]))
            simple = isinstance(planned[0], (str, int))
            yield f"{key} was {was}, and is {now}" if simple else f"{key} has changed"
