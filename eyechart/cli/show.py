"""`eyechart run --show CASE`: the request that was sent for a case, or the one that would be."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Iterator

from eyechart.cli import progress
from eyechart.cli.run_inputs import asking_flags, order_from
from eyechart.cli.run_models import models_from
from eyechart.cli.studies import command_line, find_target, open_target, pins_file
from eyechart.errors import InputError
from eyechart.evidence.files import has_files
from eyechart.evidence.registration import Registration
from eyechart.evidence.study import Study
from eyechart.protocols.base import Json
from eyechart.recording.models import Model
from eyechart.recording.order import borrowed
from eyechart.recording.planning import Part, make_plan, subjects_for
from eyechart.text import unknown


def show(args: Namespace) -> int:
    if asking_flags(args) - {"prompt"} and not args.inputs:
        order, _ = order_from(args)
        with borrowed(order) as registration:
            requests = list(_unsent(registration, args.show, list(order.options.models), None))
    elif args.model:
        registration = _study_with_case(args).registration
        requests = list(_unsent(registration, args.show, models_from(args, ()), args.prompt))
    else:
        requests = list(_recorded(_study_with_case(args), args.show, args.prompt))
    if not requests:
        asked = f"case {args.show}" + (f" with prompt {', '.join(args.prompt)}" if args.prompt else "")
        raise InputError(f"no request is recorded for {asked}; --model M shows the one that would be sent")
    for about, request in requests:
        progress(about)
        print(_terminal_json(request))
    return 0


def _terminal_json(value: Json) -> str:
    """Accents stay readable, and whatever could steer a terminal is escaped."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    return "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)


def _study_with_case(args: Namespace) -> Study:
    if named := args.inputs or args.output:
        targets, absent = [find_target(args, str(named))], []
    else:
        pinned = pins_file(args).targets()
        absent = [target for target in pinned if not has_files(target.folder)]
        targets = [target for target in pinned if target not in absent]
    known: list[str] = []
    for target in targets:
        study = open_target(args, target)
        if args.show in study.registration.cases:
            return study
        known += study.registration.cases
    if not targets and not absent:
        raise InputError("no study is pinned here: name one with --inputs")
    raise InputError(
        unknown("case", args.show, known),
        [
            f"{target.name} is not fetched yet: {command_line(args, 'fetch', target.name)}"
            for target in absent
        ],
    )


def _recorded(study: Study, case_id: str, prompts: list[str] | None) -> Iterator[tuple[str, Json]]:
    """One for each model and prompt, since the reps send the same."""
    found = {
        (stored["model"], stored["prompt"]): stored["request"]
        for _, stored, _ in study.records()
        if stored["case"] == case_id and stored["request"] and (not prompts or stored["prompt"] in prompts)
    }
    for (model, prompt), request in found.items():
        yield f"{study.name}: case {case_id}, prompt {prompt}, as sent to {model}", request


def _unsent(
    registration: Registration, case_id: str, models: list[Model], prompts: list[str] | None
) -> Iterator[tuple[str, Json]]:
    subjects = subjects_for(models)
    for case, arm, _ in make_plan(registration, subjects, Part([case_id], prompts, reps=1)).slots():
        if case["id"] == case_id:
            about = f"{registration.name}: case {case_id}, prompt {arm.prompt}, unsent, for {arm.model}"
            yield about, subjects[arm.model].request(registration, case, arm)
