"""From what a user gives `run` to what is recorded: a new registration, a stored one, or the journal's.

A stored registration needs the standard library alone, for `run --show`.
"""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from eyechart.core.files import MANIFEST, Json
from eyechart.core.records import EMPTY, Registration
from eyechart.core.schedules import Plan
from eyechart.core.verify import Study
from eyechart.errors import InputError
from eyechart.hub.pins import Location
from eyechart.run import local
from eyechart.run.folder import read_journal
from eyechart.run.models import ModelSpec, full_name, load_model, settings_of
from eyechart.run.plan import Selection, check_plan, make_plan
from eyechart.run.record import Options, require_resumable
from eyechart.run.resume import lacks_its_url, stored_options
from eyechart.run.reuse import Reuse
from eyechart.settings import check_values, in_group, spelled
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import stored_registration
from eyechart.store.writing import has_files, image_files
from eyechart.text import printable

if TYPE_CHECKING:
    from eyechart.probes.base import Probe
    from eyechart.run.budget import Estimate
    from eyechart.sources.spec import StudySpec

log = logging.getLogger(__name__)
_COSTS = ("price", "batch")
_NARROWING = {"limit", "prompts", "reps"}  # settings that can also plan a part of a stored registration


class Prepared(NamedTuple):
    options: Options
    place: Callable[[Path], Registration]  # puts the registration in a folder, unless it is there already
    folder: Path | None  # None for a new one
    stored: Registration | None = None  # where the registration can be read now, if anywhere
    probes: Sequence[Probe] = ()

    def estimate(self, *, resume: bool = False) -> tuple[Plan, list[Estimate]]:
        from eyechart.run.budget import estimate

        models, reuse = self.options.models, self.options.reuse
        if self.stored:
            image_files(self.stored)
        if resume and self.folder and (self.folder / JOURNAL).exists():
            journal = read_journal(stored_registration(self.folder))
            with self._registration() as registration:
                require_resumable(journal, registration, self.options)
            check_plan(plan := journal.plan, models)
        else:
            with self._plan(resolve=bool(reuse)) as plan:
                plan = reuse.adopted(plan, models) if reuse else plan
                check_plan(plan, models)
        held = (reuse.holds, reuse.most_sent(plan)) if reuse else ()
        return plan, estimate(plan, models, *held)

    def requests(self, case_id: str) -> dict[str, Json]:
        """By a line that says whose it is, each request that the case would get."""
        with self._plan(fixed=True) as plan:
            name, calls = plan.schedule.registration.name, plan.schedule.calls()
            return {
                f"{name}: case {case_id}, prompt {call.prompt}, unsent, for {call.model}": call.request or {}
                for call in calls
                if call.case.id == case_id
            }

    @contextmanager
    def _plan(self, *, resolve: bool = False, fixed: bool = False) -> Iterator[Plan]:
        """With `resolve`, local models have the settings that a run would give them, and so its keys.

        With `fixed`, a case of an adaptive pool can be picked like any other.
        """
        models = self.options.models
        resolved = {
            spec.planned_name: local.resolve(spec.loaded or spec.bare_name, spec.settings, self.options.ray)
            for spec in models
            if resolve and spec.provider == "hf"
        }
        with self._registration() as registration:
            if fixed:
                sources = {name: each._replace(ladder=None) for name, each in registration.sources.items()}
                registration = registration._replace(sources=sources)
            yield make_plan(registration, models, self.options.selection, resolved)

    @contextmanager
    def _registration(self) -> Iterator[Registration]:
        """The stored one, or else a new one in a temporary folder."""
        with tempfile.TemporaryDirectory() as scratch:
            yield self.stored or self.place(Path(scratch))


def prepare(
    config: Path | None,
    settings: Json,
    output: Path | None,
    resume: bool,
    inputs: tuple[Study, Location] | None,
    locate: Callable[[Any], Location],
    *,
    cancel: bool = False,
) -> Prepared:
    """`settings` are the keys of a study file, and `case`, `ray` and `exam`. `locate` finds one to reuse."""
    settings = {key: value for key, value in settings.items() if value is not None}
    cases, ray = _listed(settings.pop("case", ())) or None, settings.pop("ray", None)
    exam, reused = settings.pop("exam", False), settings.pop("reuse", None)
    if "model" in settings:
        settings["models"] = [*_listed(settings.pop("model")), *_listed(settings.get("models", ()))]
    check_values(settings)
    folder, asked = _folder(output, resume, inputs), in_group(settings, "ask")
    earlier = (stored_options(folder) if folder and resume else None) or {}
    options = Options((), Selection(cases), ray=ray or earlier.get("ray"), cancel=cancel)
    if cancel and config and earlier:  # no edit of the file may keep a batch from being ended
        earlier, config = {**earlier, "models": _with_secrets(earlier["models"], config)}, None
    in_file: Json = {}
    spec = None
    if inputs:
        prepared = _from_study(*inputs, config, asked, options, folder)
    elif folder and earlier and not (asked or config):
        selection = Selection(**{**earlier["selection"], **({"cases": cases} if cases else {})})
        options = options._replace(selection=selection, preregistration=earlier["preregistration"])
        registration = stored_registration(folder)
        prepared = Prepared(options, lambda _: registration, folder, registration)
    elif resume and not (asked or config or "models" in settings):
        if folder and (folder / MANIFEST).exists():
            raise InputError(f"{folder} holds a finished study, so resuming would send nothing")
        raise InputError(f"{folder} holds no run to resume; give the command that started it again")
    else:
        from eyechart.sources.register import register
        from eyechart.sources.study_file import QUICKSTART, load_study_file

        config = config or (None if exam or names_cases(asked) else QUICKSTART)
        in_file = load_study_file(config) if config else {}
        if exam:
            in_file = {**_exam(names_cases(in_file)), **in_file}
        if config and reused is None:
            beside = ((name, config.parent / name) for name in _listed(in_file.get("reuse", ())))
            reused = [path if path.exists() else name for name, path in beside]
        spec, probes = spec_of(config, asked, in_file)
        prepared = Prepared(options, partial(register, spec), folder, None, probes)
    options = _with_settings(prepared.options, settings, in_file, earlier)
    if spec:
        prepared = prepared._replace(place=partial(register, spec, models=len(options.models)))
    if named := [*_still_there(earlier.get("reuse", ())), *_listed(() if reused is None else reused)]:
        by_folder = {each.folder.resolve(): each for each in map(locate, named)}
        options = options._replace(reuse=Reuse(by_folder.values()))
    return prepared._replace(options=options)


def _with_settings(options: Options, given: Json, in_file: Json, earlier: Json) -> Options:
    """What is `given` counts before the study file, and that before the `earlier` start of a resumed run.

    What decides the cost is an exception. A flag may have overridden the file at an earlier start, so the
    file's budget, prices and `batch` count only when they are new.
    """
    own, shared = in_group(given, "model"), in_group(in_file, "model")
    named, listed, stored = own.pop("models", None), shared.pop("models", None), earlier.get("models", ())
    listed = listed or [_without(entry, *shared, *_COSTS) for entry in stored]
    filed = {"budget": in_file["budget"]} if "budget" in in_file else {}
    for model in choose_models(named, listed, _without(own, *_COSTS), shared):
        filed |= {f"{model.name} {key}": model.settings[key] for key in _COSTS if key in model.settings}
    before = earlier.get("filed", {})
    new = {key: value for key, value in filed.items() if value != before.get(key)}

    def with_costs(model: ModelSpec) -> ModelSpec:
        entry: Json = next((entry for entry in stored if entry["name"] == model.name), {})
        kept = [key for key in _COSTS if key in entry and key not in own and f"{model.name} {key}" not in new]
        return load_model(model, **{key: entry[key] for key in kept})

    return options._replace(
        models=list(map(with_costs, choose_models(named, listed, own, shared))),
        concurrency=given.get("concurrency") or in_file.get("concurrency") or earlier.get("concurrency"),
        budget=given.get("budget", new.get("budget")),
        filed={**before, **filed},
    )


def _without(settings: Json, *keys: str) -> Json:
    return {key: settings[key] for key in settings if key not in keys}


def _with_secrets(stored: Sequence[Json], config: Path) -> list[Json]:
    """A journal's models, with the key's variable and any secret URL taken from a study file."""
    from eyechart.sources.study_file import load_study_file

    shared = in_group(load_study_file(config), "model")
    listed, entries = shared.pop("models", ()), [dict(entry) for entry in stored]
    for entry in (entry for entry in entries if ModelSpec(entry["name"]).hosted):
        [model] = choose_models(entry["name"], listed, {}, shared)
        keys = ("api_key_env", "base_url") if lacks_its_url(entry) else ("api_key_env",)
        entry.update({key: model.settings[key] for key in keys if key in model.settings})
    return entries


def _still_there(folders: Sequence[str]) -> list[Path]:
    """Of the studies that a journal's run was reusing. A journal cannot have one downloaded."""
    there = {folder: Path(folder).is_dir() and has_files(Path(folder)) for folder in folders}
    for folder in (folder for folder in there if not there[folder]):
        log.warning("%s", printable(f"{folder} is gone, so no more calls are taken from it"))
    return [Path(folder) for folder in there if there[folder]]


def _exam(has_cases: bool) -> Json:
    """The exam as a study file. With these calls for each of its probes, a model gets fewer than 2,000."""
    from eyechart.probes.registry import EXAM

    return {"name": "exam", "adaptive": True, "n": 128, **({} if has_cases else {"probes": list(EXAM)})}


def names_cases(settings: Mapping[str, Any]) -> bool:
    return any(settings.get(key) is not None for key in ("probes", "cases", "datasets", "blur_sweep"))


def spec_of(
    config: Path | None, settings: Json, in_file: Json | None = None
) -> tuple[StudySpec, list[Probe]]:
    """What is to be registered, and its probes. Each is loaded once, since loading runs a user's code."""
    from dataclasses import replace

    from eyechart.probes.registry import make_probe
    from eyechart.sources.spec import ProbeSource
    from eyechart.sources.study_file import load_study_file, study_spec

    check_values({key: value for key, value in settings.items() if key != "model"})
    if in_file is None and config:
        in_file = load_study_file(config)
    spec = study_spec(in_group(settings, "ask"), config, in_file)
    sources: list[Any] = [
        replace(each, probe=make_probe(each.probe, each.options, each.base), options={})
        if isinstance(each, ProbeSource)
        else each
        for each in spec.sources
    ]
    return replace(spec, sources=tuple(sources)), [each.probe for each in sources if hasattr(each, "probe")]


def choose_models(
    named: Any, listed: Sequence[Any], settings: Mapping[str, Any], shared: Mapping[str, Any] = EMPTY
) -> list[ModelSpec]:
    """Those `named`, or else those `listed` by a study file or a journal.

    `settings` count before a model's own, and those before the `shared` ones of a study file.
    """

    def load(entry: Any) -> ModelSpec:
        own = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
        model = own.pop("name", None)
        served = "base_url" in {**shared, **own, **settings}
        return load_model(full_name(model, served=served) if isinstance(model, str) else model, **own)

    def listed_as(name: str) -> ModelSpec:
        known = {entry["name"] if isinstance(entry, Mapping) else entry: entry for entry in listed}
        models = [load(entry) for key, entry in known.items() if not key.startswith("python:")]
        wanted = load(known.get(name, name))
        return next((model for model in models if model.name == wanted.name), wanted)

    given = _listed(() if named is None else named)
    chosen = [listed_as(each) if isinstance(each, str) else load(each) for each in given]
    chosen = chosen or list(map(load, listed))
    if not chosen:
        raise InputError("no model: name one with --model")
    # A shared setting may be meant for one of the file's models that was not named.
    for key in [*settings, *(() if given else shared)]:
        if not any(key in settings_of(model) for model in chosen):
            names = ", ".join(model.name for model in chosen)
            raise InputError(f"{spelled(key) if key in settings else key} does not apply to {names}")
    models = []
    for each in chosen:
        merged = {**shared, **each.settings, **settings}
        models.append(model := load_model(each, **{k: merged[k] for k in merged if k in settings_of(each)}))
        if lacks_its_url(dict(model.settings)):
            raise InputError(
                f"the URL of {model.name} held a secret, which is not kept: give --base-url again"
            )
    return models


def _listed(value: Any) -> list[Any]:
    """One entry as a list of one. A model with its processor is one entry."""
    pair = isinstance(value, (list, tuple)) and len(value) == 2 and hasattr(value[1], "image_processor")
    return list(value) if type(value) in (list, tuple) and not pair else [tuple(value) if pair else value]


def _folder(output: Path | None, resume: bool, inputs: tuple[Study, Location] | None) -> Path | None:
    """Where to record, unless a new folder is wanted. A registration's own folder takes its first run."""
    if output is None and inputs and Path(inputs[1].name).is_dir() and (resume or inputs[0].id is None):
        return inputs[1].folder
    if output is None and resume:
        raise InputError("resuming needs the run's folder: -o DIR, or in Python output=")
    return output


def _from_study(
    study: Study, location: Location, config: Path | None, asked: Json, options: Options, folder: Path | None
) -> Prepared:
    if config or asked.keys() - _NARROWING:
        flag = "--config" if config else spelled(min(asked.keys() - _NARROWING))
        raise InputError(f"--inputs is a registration, which {flag} cannot change")
    prompts = _listed(asked["prompts"]) if "prompts" in asked else None
    if not all(isinstance(prompt, str) for prompt in prompts or ()):
        raise InputError("--inputs is a registration, so a prompt is the id of one that it holds")
    options = options._replace(
        selection=Selection(options.selection.cases, prompts, asked.get("limit"), asked.get("reps")),
        preregistration=location.source if study.contents.stage == "registration" else None,
    )

    def place(folder: Path) -> Registration:
        from eyechart.sources.register import place_copy

        return place_copy(study.registration, folder)

    return Prepared(options, place, folder, study.registration)
