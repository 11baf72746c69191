"""Cases from a table of the user's own images. Every bad row and image is found before any is reported."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from eyechart.errors import InputError
from eyechart.probes.base import Probe
from eyechart.protocols.base import Json
from eyechart.registration.cases import Part, broken_pairs, case_id, case_problem, first
from eyechart.registration.images import MOST_MEGABYTES
from eyechart.registration.photos import keep_photos
from eyechart.registration.reading import Finder, read_bytes
from eyechart.registration.spec import StudySpec, TableSource
from eyechart.registration.store import ImageStore
from eyechart.registration.tables.answers import as_text, checking, questions_about_codes
from eyechart.registration.tables.columns import COLUMNS, CREDIT
from eyechart.registration.tables.factors import Level, factor_levels
from eyechart.registration.tables.formats import Table, read_table
from eyechart.registration.tables.grid import Row
from eyechart.registration.tables.numbers import Numbers
from eyechart.scoring.values import LETTERS
from eyechart.text import counted, printable

log = logging.getLogger(__name__)
_LONGEST_ID = 200
_Problems = list[tuple[int, str]]  # each with the number of its row, from 0


def open_table(source: TableSource, spec: StudySpec, store: ImageStore) -> Part:
    limit = min(filter(None, (source.n, spec.limit)), default=None)
    return Part("cases", Probe.prompts, {}, partial(_cases, source, limit, store))


def _cases(source: TableSource, limit: int | None, store: ImageStore, name: str) -> list[Json]:
    table = read_table(source.path, source.sheet)
    rows = table.rows
    cases, problems = _read_rows(table, name)
    kept = list(first(limit, range(len(rows)), lambda number: _pair(rows[number])))
    paths = {number: path for number in kept if isinstance(path := rows[number].cells.get("image"), str)}
    images, refused = _keep_images(name, paths.values(), source.path.parent, store)
    problems += [
        (number, f"image {path[:300]}: {refused[path]}") for number, path in paths.items() if path in refused
    ]
    if problems:
        raise InputError(
            f"{source.path} has {counted(len(problems), 'problem')}, so nothing was registered",
            [f"{source.path.name} {rows[number].place}: {problem}" for number, problem in sorted(problems)],
        )
    for number in kept:
        cases[number].update(images[paths[number]])
    _report_inferred(name, [cases[number] for number in kept if "kind" not in rows[number].cells])
    return [cases[number] for number in kept]


def _pair(row: Row) -> str | None:
    return str(row.cells["pair"]) if "pair" in row.cells else None


def _keep_images(
    name: str, paths: Iterable[str], folder: Path, store: ImageStore
) -> tuple[dict[str, Json], dict[str, str]]:
    finder = Finder(folder)

    def read(typed: str) -> bytes:
        path = finder.find(typed)
        if not os.path.lexists(path):
            raise ValueError(f"no such file; looked for {path.absolute()}")
        return read_bytes(path, MOST_MEGABYTES)

    photos = {path: partial(read, path) for path in paths}
    return keep_photos(name, photos.items(), len(photos), store)


def _read_rows(table: Table, name: str) -> tuple[dict[int, Json], _Problems]:
    rows = table.rows
    # A factor's `1.5` may be a version, so only these two columns show which decimal mark answers have.
    answers = (row.cells.get(column) for row in rows for column in ("answer", "tolerance"))
    numbers = Numbers(answers, table.semicolons)
    every_cell = (cell for row in rows for cell in row.cells.values())
    levels = factor_levels(rows, Numbers(every_cell, table.semicolons))
    about_codes = questions_about_codes(rows)
    cases: dict[int, Json] = {}
    problems: _Problems = []
    for number, row in enumerate(rows):
        try:
            case = _described(row, name, number, levels)
            case.update(checking(row.cells, numbers, case["question"] in about_codes))
            if problem := case_problem(case):
                raise ValueError(problem)
        except ValueError as error:
            problems.append((number, str(error)))
            continue
        if case["kind"] == "letter":
            case["question"] += "".join(
                f"\n{mark}. {option}" for mark, option in zip(LETTERS, case["options"])
            )
        cases[number] = case
    return cases, problems + _clashes(rows, cases)


def _described(row: Row, name: str, number: int, levels: dict[str, dict[Level, Level]]) -> Json:
    cells = row.cells
    if row.problem or not isinstance(cells.get("image"), str):
        raise ValueError(row.problem or "it has no image path")
    for column, cell in cells.items():
        if column not in COLUMNS and not isinstance(cell, (str, bool)):
            raise ValueError(f"the factor {column} must be text, a number or a flag")
    case: Json = {
        "id": as_text(cells.get("id", case_id(name, number))),
        "probe": name,
        "question": as_text(cells.get("question", "")),
        "factors": {
            factor: level[cells[factor]] for factor, level in levels.items() if cells.get(factor) in level
        },
    }
    if len(case["id"]) > _LONGEST_ID or not case["id"].isprintable():
        raise ValueError(f"an id must be one line of at most {_LONGEST_ID} characters")
    if "pair" in cells:
        case["pair"] = as_text(cells["pair"])
    if credit := {key: as_text(cells[key]) for key in CREDIT if key in cells}:
        case["credit"] = credit
    return case


def _clashes(rows: Sequence[Row], cases: dict[int, Json]) -> _Problems:
    # From the rows, or a bad row would make its sound partner look lonely.
    broken = broken_pairs(map(_pair, rows))
    problems: _Problems = []
    seen: dict[str, int] = {}
    for number, case in cases.items():
        if (earlier := seen.setdefault(case["id"], number)) != number:
            problems.append((number, f"the id {case['id']} is also on {rows[earlier].place}"))
        if halves := broken.pop(case.get("pair", ""), None):
            problems.append((number, f"pair {case['pair']} has {counted(halves, 'row')}, not 2"))
    return problems


def _report_inferred(name: str, cases: Sequence[Json]) -> None:
    if not cases:
        return
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(c["kind"] for c in cases).most_common())
    log.warning("%s: kinds inferred from the answers: %s; a 'kind' column sets them", printable(name), kinds)
    texts = {case["answer"].lower() for case in cases if case["kind"] == "text"}
    if texts & {"true", "false"} or texts >= {"y", "n"}:
        log.warning("%s: TRUE, FALSE, Y and N count as text; the kind yes_no makes them yes and no", name)
