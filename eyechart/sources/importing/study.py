"""From a file to a sealed study. The plan is the trials that exist, and no request or image is made up.

Neither the moment, the machine nor the file's name goes in, so the same bytes give the same study id.
"""

from __future__ import annotations

import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from eyechart.errors import InputError
from eyechart.evidence.encoding import encode, sha256
from eyechart.evidence.files import file_pin
from eyechart.evidence.layout import CALLS, INPUTS, JOURNAL, MANIFEST
from eyechart.evidence.plan import Plan
from eyechart.evidence.writing import call_record, seal, write_registration
from eyechart.protocols.base import Json
from eyechart.recording.importing.contents import (
    SOURCE,
    Contents,
    judgments,
    read_judgment,
    read_result,
    results,
)
from eyechart.recording.importing.rows import read_rows
from eyechart.recording.importing.trials import flag
from eyechart.registration.reading import as_utf8, read_bytes
from eyechart.scoring.checks import check_problem
from eyechart.scoring.tally import Score
from eyechart.text import counted

MOST_MEGABYTES = 256
MOST_LISTED = 20  # bad rows

_PARTS = (str(Path(INPUTS).parent), CALLS, MANIFEST)  # in the order that they are put in place
_log = logging.getLogger(__name__)


def import_study(path: Path, folder: Path) -> None:
    """Write the study in `folder`. If it is there already, write nothing."""
    try:
        data = read_bytes(path, MOST_MEGABYTES)
        contents = _read(path, as_utf8(data))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    imported = {"source": SOURCE, "sha256": sha256(data)}
    with tempfile.TemporaryDirectory() as scratch:
        study_id = _write(contents, imported, Path(scratch))
        if (folder / MANIFEST).is_file() and file_pin(folder / MANIFEST) == f"sha256:{study_id}":
            return
        for name in (*_PARTS, JOURNAL):
            if os.path.lexists(folder / name):
                raise InputError(f"{folder} already has {name}; give -o another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _PARTS:
            shutil.move(os.path.join(scratch, name), folder / name)


def disagreements(score: Score) -> int:
    """How many calls were scored otherwise than the `correct` column of their own row says."""
    said = (
        (flag(record.stored["response"]["row"].get("correct")), record.slot)
        for record in score.study.records()
    )
    marks = score.everything.marks
    return sum(theirs is not None and theirs != (marks[slot].outcome == "correct") for theirs, slot in said)


def _read(path: Path, text: str) -> Contents:
    rows = list(read_rows(text))
    if not rows:
        raise ValueError("has no rows")
    judged = "judgment" in rows[0].cells
    trials, problems = [], []
    for row in rows:
        try:
            if row.problem:
                raise ValueError(row.problem)
            trials.append(read_judgment(row.cells) if judged else read_result(row.cells))
        except ValueError as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        listed = f" (the first {MOST_LISTED} follow)" if len(problems) > MOST_LISTED else ""
        headline = f"{path} has {counted(len(problems), 'bad row')}{listed}, so nothing was imported"
        raise InputError(headline, problems[:MOST_LISTED])
    timed = [encode(row.cells) for row in rows if row.cells.get("timestamp")]
    if repeats := len(timed) - len(set(timed)):
        _log.warning("note: counted although identical to an earlier row: %s", counted(repeats, "row"))
    contents = judgments(trials) if judged else results(trials)
    if problem := check_problem(contents.cases[0]):
        raise ValueError(problem)
    return contents


def _write(contents: Contents, imported: Json, folder: Path) -> str:
    usual_reps = Counter(map(len, contents.rows.values())).most_common(1)[0][0]
    header = {**contents.header, "seed": 0, "reps": usual_reps, "imported": imported}
    registration = write_registration(folder, header, contents.cases)
    plan = Plan(registration, {"registration": registration.pin, "seed": 0, "arms": list(_arms(contents))})
    return seal(folder, plan.data, map(encode, _calls(contents, plan)), {})


def _arms(contents: Contents) -> Iterator[Json]:
    """An arm has one number of reps, so a model and prompt with unequal trials takes several."""
    (probe,) = contents.header["probes"]
    cases: dict[tuple[str, str, int], list[str]] = {}
    for (case_id, model, prompt), rows in contents.rows.items():
        cases.setdefault((model, prompt, len(rows)), []).append(case_id)
    for (model, prompt, reps), ids in sorted(cases.items()):
        yield {
            "model": model,
            "probe": probe,
            "prompt": prompt,
            "protocol": contents.protocol.name,
            "settings": {},
            "cases": "all" if len(ids) == len(contents.cases) else sorted(ids),
            "reps": reps,
        }


def _calls(contents: Contents, plan: Plan) -> Iterator[Json]:
    for case, arm, rep in plan.slots():
        response = {"row": contents.rows[case["id"], arm.model, arm.prompt][rep]}
        status = "replied" if contents.protocol.read_reply(response) else "error"
        yield call_record(case["id"], arm.model, arm.prompt, rep, None, response, status=status)
