"""Finds a case's requests for `run --show`, as recorded or unsent. It uses only the standard library."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path

from eyechart.core.files import Json
from eyechart.core.verify import Study
from eyechart.errors import InputError
from eyechart.hub.pins import PinsFile
from eyechart.run.plan import make_plan
from eyechart.run.prepare import Prepared
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.store.writing import has_files
from eyechart.text import unknown


def with_case(case_id: str, pins: PinsFile) -> str:
    """Returns the name of the first pinned study on disk that has the case."""
    if not pins.entries:
        raise InputError("no study is pinned here: name one with --inputs")
    known: list[str] = []
    absent = []
    for location in pins.locations():
        if not has_files(location.folder):
            absent.append(f"{location.name} is not fetched yet: python3 fetch.py {location.name}")
        elif case_id in (cases := verify_folder(location.folder, location.pins).registration.cases):
            return location.name
        else:
            known += cases
    raise InputError(unknown("case", case_id, known), absent)


def recorded_requests(study: Study, name: str, case_id: str, prompts: Sequence[str]) -> dict[str, Json]:
    """Returns a request for each model and prompt, by a line that says whose it is. Reps send the same."""
    if case_id not in study.registration.cases:
        raise InputError(unknown("case", case_id, study.registration.cases))
    requests: Json = {}
    for call, record in stored_calls(study):
        if call.case.id == case_id and record.get("request") and (not prompts or call.prompt in prompts):
            heading = f"{name}: case {case_id}, prompt {call.prompt}, as sent to {call.model}"
            requests[heading] = record.get("as_recorded", record["request"])
    if not requests:
        asked = f"case {case_id}" + (f" with prompt {', '.join(prompts)}" if prompts else "")
        raise InputError(f"no request is recorded for {asked}; --model M shows the one that would be sent")
    return requests


def unsent_requests(prepared: Prepared, case_id: str) -> dict[str, Json]:
    """Returns the requests that a run would send, each by a line that says whose it is."""
    _, intent, place = prepared.job
    assert place
    with tempfile.TemporaryDirectory() as scratch:
        registration = prepared.stored or place(Path(scratch))
        # Without its ladder, a case of an adaptive pool can be picked like any other.
        sources = {name: source._replace(ladder=None) for name, source in registration.sources.items()}
        plan = make_plan(registration._replace(sources=sources), intent, resolve=False)
    return {
        f"{registration.name}: case {case_id}, prompt {call.prompt}, unsent, for {call.model}": call.request
        or {}
        for call in plan.schedule.calls()
        if call.case.id == case_id
    }
