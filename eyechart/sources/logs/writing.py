"""Gathers the calls of an import in the log's order, and then writes them as a study in plan order."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from eyechart.core.files import MAX_LINE_BYTES, Json
from eyechart.core.kinds import KINDS
from eyechart.core.protocols import IMPORT
from eyechart.core.records import Arm, Call, Model, Registration
from eyechart.store.writing import call_record, encode, plan_of, seal, write_registration


class ImportedCalls:
    """Holds the calls. A case is known by a number until they are written, since its id may yet change."""

    def __init__(self, coordinates: str | None) -> None:
        self._coordinates = coordinates  # how the models write boxes and points
        # By case number, model, source and prompt: the encoded row and the duration of each rep.
        self._reps: dict[tuple[int, str, str, str], list[tuple[bytes, float | None]]] = {}

    def add(self, case: int, arm: tuple[str, str, str], row: Json, duration_ms: float | None = None) -> None:
        """Adds one call. Raises ValueError for a row that a study cannot hold."""
        data = encode(row)
        if len(data) > MAX_LINE_BYTES // 2:
            raise ValueError(f"a row is past the limit of {MAX_LINE_BYTES >> 21} MB")
        self._reps.setdefault((case, *arm), []).append((data, duration_ms))

    def write(self, folder: Path, registration: Registration, ids: Sequence[str], settings: Json) -> None:
        """Writes the sealed study. `ids` are by case number, and `settings` name the keys of a row."""
        sizes = Counter(case.source for case in registration.cases.values())
        # An arm has one number of reps, so a model and prompt with unequal trials takes several.
        groups: dict[tuple[str, str, str, int], list[str]] = {}
        rep_counts = Counter[int]()
        for (case, model, source, prompt), rows in sorted(self._reps.items(), key=lambda item: item[0][0]):
            groups.setdefault((model, source, prompt, len(rows)), []).append(ids[case])
            rep_counts[len(rows)] += 1
        arms = [
            Arm(
                Model(model, IMPORT, settings, coordinates=self._coordinates),
                source,
                registration.sources[source].prompts[prompt],
                reps,
                sorted(case_ids) if len(case_ids) < sizes[source] else None,
            )
            for (model, source, prompt, reps), case_ids in sorted(groups.items())
        ]
        plan = plan_of(
            write_registration(folder, registration._replace(reps=rep_counts.most_common(1)[0][0])), arms
        )
        seal(folder, plan, self._records(plan.schedule.calls(), ids), {})

    def _records(self, calls: Iterator[Call], ids: Sequence[str]) -> Iterator[bytes]:
        numbers = {id_: number for number, id_ in enumerate(ids)}
        for call in calls:
            reps = self._reps[numbers[call.case.id], call.model, call.case.source, call.prompt]
            row, duration = reps[call.rep]
            timing = {} if duration is None else {"timing": {"duration_ms": round(duration, 1)}}
            yield encode({**call_record(call, {"row": _with_typed_read(call, json.loads(row))}), **timing})


def _with_typed_read(call: Call, row: Json) -> Json:
    """Turns the text that a tool read into a value of the case's kind, so that `"3"` equals a study's `3`."""
    if "read" not in call.arm.model.settings or not isinstance(row.get("read"), str):
        return row
    target, text = call.case.targets[0], row["read"].strip()
    if target.kind not in ("count", "number", "amount", "time", "time_of_day", "yes_no", "letter"):
        return row
    value = KINDS[target.kind].value(text.lower(), target.options)
    return row if value is None else {**row, "read": value}
