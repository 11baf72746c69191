"""Makes the plan, and refuses what a model cannot take.

It uses only the standard library, for `run --show`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from eyechart.core.files import MAX_PROBLEMS
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import COORDINATES, SAID, Arm, Call, Case, Model, Registration
from eyechart.core.schedules import Plan
from eyechart.errors import InputError
from eyechart.run.answers import choosing_arms
from eyechart.run.backend import Backend
from eyechart.run.backends import backends_for
from eyechart.run.intent import Intent, listed
from eyechart.store.writing import plan_of
from eyechart.text import counted, unknown


class Selection(NamedTuple):
    """Says which part of a registration to ask. None is all of it, as registered."""

    cases: Sequence[str] | None = None
    prompts: Sequence[str] | None = None
    limit: int | None = None
    reps: int | None = None


def make_plan(registration: Registration, intent: Intent, *, resolve: bool = True) -> Plan:
    """Plans to ask every model the selected cases with the selected prompts. It needs no key or weights.

    Without `resolve`, it lacks the settings that only a local model's files can give, and so its keys.
    """
    if not intent.models:
        raise InputError("no model: name one with --model")
    if registration.imported:
        raise InputError(f"{registration.name} is an import: it has no images to ask about")
    backends = backends_for(intent.models, ray=intent.controls.get("ray"))
    backend_of = {name: backend for backend in backends for name in backend.models}

    @cache
    def planned(name: str, reasoning: bool) -> Model:
        model = backend_of[name].plan(name, reasoning, registration)
        spec = intent.models[name]
        return model._replace(
            coordinates=spec.settings.get("coordinates", model.coordinates),
            factors=spec.settings.get("factors", {}),
            labelled=None if spec.wire_name == name else spec.wire_name,
            answer=spec.answer,
        )

    selection = _selection(intent)
    cases, prompts = _selected_cases(registration, selection), _selected_prompts(registration, selection)
    arms: list[Arm] = []
    for name, spec in intent.models.items():
        model_arms = [
            Arm(planned(name, prompt.reasoning), source, prompt, selection.reps or registration.reps, ids)
            for source, ids in cases.items()
            for prompt_id, prompt in sorted(registration.sources[source].prompts.items())
            if prompt_id in prompts
        ]
        if model_arms and spec.answer != SAID:
            inability = backend_of[name].inability(name, resolve=resolve)
            model_arms = choosing_arms(registration, spec, model_arms, inability)
        arms += model_arms
    if not arms:
        raise InputError("nothing to ask: none of the chosen cases has one of the chosen prompts")
    try:
        plan = plan_of(registration, arms)
    except ValueError as error:
        raise InputError(str(error)) from None
    _require_askable(plan, backend_of)
    return _resolved(plan, backend_of) if resolve else plan


def _resolved(plan: Plan, backend_of: Mapping[str, Backend]) -> Plan:
    """This comes last, since it may import torch, which takes seconds."""

    def calls_of(model: Model) -> Iterator[Call]:
        return (call for call in first_reps(plan) if call.arm.model is model)

    models = {id(model): backend_of[model.name].resolved(model, calls_of(model)) for model in plan.models}
    if tuple(models.values()) == plan.models:
        return plan
    arms = [arm._replace(model=models[id(arm.model)]) for arm in plan.schedule.arms]
    return plan_of(plan.schedule.registration, arms)


def _require_askable(plan: Plan, backend_of: Mapping[str, Backend]) -> None:
    refused: dict[tuple[str, str], list[Call]] = {}  # by model and cause
    for call in first_reps(plan):
        cause = backend_of[call.model].objection(call, plan.schedule.registration)
        places = (target for target in call.case.targets if target.kind in PLACE_KINDS)
        if not (cause or call.arm.model.coordinates or all(target.coordinates for target in places)):
            cause = "nothing says how it writes a box or a point"
            cause += f"; give --coordinates ({', '.join(COORDINATES)})"
        if cause:
            refused.setdefault((call.model, cause), []).append(call)
    problems = [
        f"{model} cannot be asked case {first.case.id} with the prompt {first.prompt}: {cause}"
        + f" (and so with {counted(len(others), 'other call')})" * bool(others)
        for (model, cause), (first, *others) in refused.items()
    ]
    if len(problems) > 1:
        raise InputError(f"nothing was sent: {counted(len(problems), 'problem')}", problems[:MAX_PROBLEMS])
    if problems:
        raise InputError(problems[0])


def _selection(intent: Intent) -> Selection:
    """A new registration has applied the limit, the prompts and the reps already."""
    asked = intent.asked
    cases = listed(asked["case"]) if "case" in asked else None
    if "inputs" not in asked:
        return Selection(cases)
    prompts = listed(asked["prompts"]) if "prompts" in asked else None
    if not all(isinstance(prompt, str) for prompt in prompts or ()):
        raise InputError("--inputs is a registration, so a prompt is the id of one that it holds")
    return Selection(cases, prompts, asked.get("limit"), asked.get("reps"))


def _selected_prompts(registration: Registration, selection: Selection) -> Sequence[str]:
    known = dict.fromkeys(prompt for source in registration.sources.values() for prompt in source.prompts)
    for prompt_id in selection.prompts or ():
        if prompt_id not in known:
            raise InputError(unknown("prompt", prompt_id, known))
    return selection.prompts or list(known)


def _selected_cases(registration: Registration, selection: Selection) -> dict[str, list[str] | None]:
    """Returns each source's ids, or None for all. A pair stays whole, and a copy follows its original."""
    cases = {id_: case for id_, case in registration.cases.items() if not case.aside}
    registered = Counter(case.source for case in cases.values())
    if not selection.cases and selection.limit is None:
        return dict.fromkeys(registered)

    def unit(case: Case) -> tuple[str, str, str]:
        case = cases.get(case.derived.of, case) if case.derived else case
        return (case.source, "case", case.id) if case.pair is None else (case.source, "pair", case.pair)

    for case_id in selection.cases or ():
        if case_id not in cases:
            raise InputError(unknown("case", case_id, cases))
    named_units = {unit(cases[case_id]) for case_id in selection.cases or ()}
    taken: dict[str, set[tuple[str, str, str]]] = {}
    chosen: dict[str, list[str]] = {}
    for case in cases.values():
        case_unit, units = unit(case), taken.setdefault(case.source, set())
        is_wanted = not named_units or case_unit in named_units
        if case_unit in units or (is_wanted and len(units) != selection.limit):
            units.add(case_unit)
            chosen.setdefault(case.source, []).append(case.id)
    return {source: None if len(ids) == registered[source] else ids for source, ids in chosen.items()}


def first_reps(plan: Plan) -> Iterator[Call]:
    """Yields one call for each case and arm, since its other reps have the same request."""
    cases = plan.schedule.registration.cases
    for case_id, (_, arms) in plan.schedule.cases.items():
        yield from (Call(cases[case_id], arm) for _, arm in arms.values())
