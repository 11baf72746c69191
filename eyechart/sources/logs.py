"""From another tool's log to a sealed study that is marked as imported.

The plan is the calls that the log holds, each call keeps its whole row as its response, and no request or
image is made up. Neither the time, the machine nor the file's name goes in, so equal bytes give one id.
"""

from __future__ import annotations

import io
import logging
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from eyechart.core.files import CALLS, INPUTS, MANIFEST, Json, decode, digest, sha256
from eyechart.core.kinds import KINDS
from eyechart.core.records import Arm, Call, Registration
from eyechart.errors import EyechartError, InputError
from eyechart.rules import name_of
from eyechart.sources import vlm_perception
from eyechart.sources.reading import as_utf8, read_bytes
from eyechart.sources.tables.grid import Header, Row, column_name, csv_grid, named_rows, tidy
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import stored_calls, verify_folder
from eyechart.store.writing import call_record, encode, plan_of, seal, write_registration
from eyechart.summary.score import Score
from eyechart.text import counted

MAX_MEGABYTES = 256
MAX_LISTED = 20  # bad rows

T = TypeVar("T")
Logged = Sequence[tuple[Call, Json]]  # each call with its row, in the file's order; reps are not numbered yet

_ENTRIES = (str(Path(INPUTS).parent), CALLS, MANIFEST)  # in the order that they are put in place
_log = logging.getLogger(__name__)


def import_study(path: Path, folder: Path) -> None:
    """Write the study in `folder`. If it is there already, write nothing."""
    try:
        data = read_bytes(path, MAX_MEGABYTES)
        registration, logged = _read(path, as_utf8(data))
    except ValueError as error:
        raise InputError(f"{path}: {error}") from None
    imported = {"source": vlm_perception.NAME, "sha256": sha256(data)}
    with tempfile.TemporaryDirectory() as scratch:
        _write(Path(scratch), registration._replace(imported=imported), logged)
        if (folder / MANIFEST).is_file() and _same_import(folder, Path(scratch)):
            return
        for name in (*_ENTRIES, JOURNAL):
            if os.path.lexists(folder / name):
                raise InputError(f"{folder} already has {name}; give -o another folder")
        folder.mkdir(parents=True, exist_ok=True)
        for name in _ENTRIES:
            shutil.move(os.path.join(scratch, name), folder / name)


def disagreements(score: Score) -> int:
    """How many calls were scored otherwise than the `correct` column of their own row says.

    A judge's row is left out, since its column is about the judged reply.
    """
    count = 0
    for (call, record), scored in zip(stored_calls(score.study), score.scored):
        theirs = vlm_perception.flag(record["response"]["row"].get("correct"))
        if theirs is not None and call.case.targets[0].kind != "labels":
            count += theirs != (scored.outcome == "correct")
    return count


def read_rows(text: str, header: Header) -> Iterator[Row]:
    """The rows of CSV or JSON Lines. Raises ValueError if the file as a whole cannot be read.

    Unlike a case table's, these become evidence: no value is trimmed, and a null is not an empty reply.
    """
    if text.lstrip().startswith(("{", "[")):
        return _json_rows(text)
    grid, _ = csv_grid(text, header, hand_typed=False)
    return named_rows(grid)[1]


def _json_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(map(tidy, io.StringIO(text, newline=None)), 1):
        if not line:
            continue
        try:
            record = decode(line.encode("utf-8"))
        except ValueError as error:
            raise ValueError(f"line {number} is not one whole JSON object ({error})") from None
        if not isinstance(record, dict):
            raise ValueError(f"line {number} is not a JSON object")
        yield Row(f"line {number}", {column_name(key): value for key, value in record.items()})


def _read(path: Path, text: str) -> tuple[Registration, Logged]:
    rows = list(read_rows(text, vlm_perception.HEADER))
    if not rows:
        raise ValueError("has no rows")
    if "judgment" in rows[0].cells:
        registration, logged = vlm_perception.judgments(_each(path, rows, vlm_perception.read_judgment))
    else:
        registration, logged = vlm_perception.results(_each(path, rows, vlm_perception.read_result))
    timed = [digest(row.cells) for row in rows if row.cells.get("timestamp")]
    if repeats := len(timed) - len(set(timed)):
        _log.warning("note: counted although identical to an earlier row: %s", counted(repeats, "row"))
    for case in registration.cases.values():
        for target in case.targets:
            KINDS[target.kind].validate(target)
    return registration, logged


def _each(path: Path, rows: Iterable[Row], read: Callable[[Json], T]) -> list[T]:
    """What `read` makes of each row. If it raises ValueError for any, they are refused together."""
    found, problems = [], []
    for row in rows:
        try:
            if row.problem:
                raise ValueError(row.problem)
            found.append(read(row.cells))
        except ValueError as error:
            problems.append(f"{row.place}: {error}")
    if problems:
        listed = f" (the first {MAX_LISTED} follow)" if len(problems) > MAX_LISTED else ""
        headline = f"{path} has {counted(len(problems), 'bad row')}{listed}, so nothing was imported"
        raise InputError(headline, problems[:MAX_LISTED])
    return found


def _write(folder: Path, registration: Registration, logged: Logged) -> None:
    rows: dict[tuple[str, str, str], list[Json]] = {}  # a row for each rep
    for call, row in logged:
        rows.setdefault(_cell(call), []).append(row)
    # An arm has one number of reps, so a model and prompt with unequal trials takes several.
    groups: dict[tuple[str, str, str, int], dict[str, Arm]] = {}
    for call, _ in logged:
        key = call.model, call.case.source, call.prompt, len(rows[_cell(call)])
        groups.setdefault(key, {})[call.case.id] = call.arm
    sizes = Counter(case.source for case in registration.cases.values())
    arms = [
        next(iter(own.values()))._replace(reps=reps, cases=sorted(own) if len(own) < sizes[source] else None)
        for (_, source, _, reps), own in sorted(groups.items())
    ]
    usual_reps = Counter(map(len, rows.values())).most_common(1)[0][0]
    plan = plan_of(write_registration(folder, registration._replace(reps=usual_reps)), arms)
    records = (call_record(call, {"row": rows[_cell(call)][call.rep]}) for call in plan.schedule.calls())
    seal(folder, plan, map(encode, records), {})


def _cell(call: Call) -> tuple[str, str, str]:
    return call.case.id, call.model, call.prompt


def _same_import(first: Path, second: Path) -> bool:
    """Goes by the contents, since an import that is stored in format 1 has another id."""

    def contents(folder: Path) -> object:
        study = verify_folder(folder)
        calls = [(call.case, call.arm, record.get("response")) for call, record in stored_calls(study)]
        return study.registration.imported, name_of(study.registration.rules), calls

    try:
        return contents(first) == contents(second)
    except EyechartError:
        return False
