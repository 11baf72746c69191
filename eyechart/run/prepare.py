"""Turns what a user gives `run` into a job: a run to go on with, or a registration to make or copy.

A stored registration needs the standard library alone, for `run --show`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import ENCODER, SAID, Registration
from eyechart.core.verify import Study
from eyechart.errors import InputError
from eyechart.hub.pins import Location
from eyechart.run.answers import TRAINING_CASES, may_give_its_answer
from eyechart.run.folder import holds_a_run
from eyechart.run.intent import Intent, read_intent
from eyechart.run.record import Job
from eyechart.settings import check_values, in_group, spelled

if TYPE_CHECKING:
    from eyechart.probes.base import Probe
    from eyechart.sources.spec import StudySpec

_NARROWING = {"limit", "prompts", "reps"}  # settings that can also plan a part of a stored registration


class Prepared(NamedTuple):
    job: Job
    stored: Registration | None = None  # the registration that `inputs` names
    probes: Sequence[Probe] = ()  # those that it names, which may score in Python


def prepare(
    config: Path | None,
    flags: Json,
    output: Path | None,
    resume: bool,
    inputs: tuple[Study, Location] | None,
    locate: Callable[[Any], Location],
) -> Prepared:
    """`flags` are the keys of a study file, and `case`, `ray` and `exam`. `locate` finds one to reuse."""
    flags = dict(flags)
    exam, folder = flags.pop("exam", False), _folder(output, resume, inputs)
    begun = bool(resume and folder and holds_a_run(folder))
    asked = in_group(flags, "ask")
    if inputs:
        return _from_study(*inputs, replace(read_intent(flags, {}, config), locate=locate), folder, begun)
    if resume and not (begun or asked or config or flags.get("models") or flags.get("model")):
        raise InputError(f"{folder} holds no run to resume; give the command that started it again")
    if not (begun or config or exam or names_cases(asked)):
        from eyechart.sources.study_file import QUICKSTART

        config = QUICKSTART
    in_file = settings_in(config)
    if exam and False in (in_file.get("adaptive"), flags.get("adaptive")):
        raise InputError("an exam is always adaptive; for fixed cases, use run")
    if exam and not begun:
        in_file = {**_exam(names_cases(in_file)), **in_file}
    intent = replace(read_intent(flags, in_file, config), locate=locate)
    if begun:
        probes = spec_of(config, asked, in_file)[1] if "probes" in intent.asked else []
        return Prepared(Job(folder, intent), None, probes)
    from eyechart.sources.register import register

    spec, probes = spec_of(config, asked, in_file)
    if not intent.models:
        raise InputError("no model: name one with --model")
    answers = {model.answer for model in intent.models.values() if may_give_its_answer(model)}
    if spec.training is None and answers - {SAID}:
        spec = replace(spec, training=TRAINING_CASES if ENCODER in answers else 0)
    return Prepared(Job(folder, intent, partial(register, spec, models=len(intent.models))), None, probes)


def settings_in(config: Path | None) -> Json:
    if config is None:
        return {}
    from eyechart.sources.study_file import load_study_file

    return load_study_file(config)


def _exam(has_cases: bool) -> Json:
    """Returns the exam as a study file. `n` is the most calls on each ladder, after its practice."""
    from eyechart.probes.registry import EXAM, EXAM_CALLS

    return {
        "name": "exam",
        "adaptive": True,
        "n": EXAM_CALLS,
        **({} if has_cases else {"probes": list(EXAM)}),
    }


def names_cases(settings: Mapping[str, Any]) -> bool:
    return any(settings.get(key) is not None for key in ("probes", "cases", "datasets", "blur_sweep"))


def spec_of(
    config: Path | None, settings: Json, in_file: Json | None = None
) -> tuple[StudySpec, list[Probe]]:
    """Returns what is to be registered, and its probes, each loaded once, since that runs a user's code."""
    from eyechart.probes.registry import make_probe
    from eyechart.sources.spec import ProbeSource
    from eyechart.sources.study_file import study_spec

    check_values({key: value for key, value in settings.items() if key != "model"})
    spec = study_spec(in_group(settings, "ask"), config, settings_in(config) if in_file is None else in_file)
    sources: list[Any] = [
        replace(source, probe=make_probe(source.probe, source.options, source.base), options={})
        if isinstance(source, ProbeSource)
        else source
        for source in spec.sources
    ]
    probes = [source.probe for source in sources if hasattr(source, "probe")]
    return replace(spec, sources=tuple(sources)), probes


def _folder(output: Path | None, resume: bool, inputs: tuple[Study, Location] | None) -> Path | None:
    """Returns where to record, or None for a new folder. A registration's own folder takes its first run."""
    if output is None and inputs and Path(inputs[1].name).is_dir() and (resume or inputs[0].id is None):
        return inputs[1].folder
    if output is None and resume:
        raise InputError("resuming needs the run's folder: -o DIR, or in Python output=")
    return output


def _from_study(
    study: Study, location: Location, intent: Intent, folder: Path | None, begun: bool
) -> Prepared:
    others = intent.asked.keys() - {"case", *_NARROWING}
    if intent.config or others:
        flag = "--config" if intent.config else spelled(min(others))
        raise InputError(f"--inputs is a registration, which {flag} cannot change")
    claim = location.source if study.contents.stage == "registration" else None
    intent = replace(intent, asked={**intent.asked, "inputs": study.registration.pin}, preregistration=claim)

    def place(folder: Path) -> Registration:
        from eyechart.sources.register import place_copy

        return place_copy(study.registration, folder)

    return Prepared(Job(folder, intent, None if begun else place), study.registration)
