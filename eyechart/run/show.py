"""Finding the requests that a study recorded for a case, for `run --show`. Standard library only."""

from __future__ import annotations

from collections.abc import Sequence

from eyechart.core.files import Json
from eyechart.core.verify import Study
from eyechart.errors import InputError
from eyechart.hub.pins import PinsFile
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.store.writing import has_files
from eyechart.text import unknown


def with_case(case_id: str, pins: PinsFile) -> str:
    """The name of the first pinned study on disk that has the case."""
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
    """By a line that says whose it is, one for each model and prompt, since the reps send the same."""
    if case_id not in study.registration.cases:
        raise InputError(unknown("case", case_id, study.registration.cases))
    found: Json = {}
    for call, record in stored_calls(study):
        if call.case.id == case_id and record.get("request") and (not prompts or call.prompt in prompts):
            about = f"{name}: case {case_id}, prompt {call.prompt}, as sent to {call.model}"
            found[about] = record.get("as_recorded", record["request"])
    if not found:
        asked = f"case {case_id}" + (f" with prompt {', '.join(prompts)}" if prompts else "")
        raise InputError(f"no request is recorded for {asked}; --model M shows the one that would be sent")
    return found
