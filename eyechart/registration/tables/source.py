"""Cases from a table of the user's own images. Every bad row and image is found before any is reported."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial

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
    kept = list(
        first(limit, range(len(rows)), lambda number: str(rows[number].cells.get("pair", "")) or None)
    )

    paths = {n: path for n in kept if isinstance(path := rows[n].cells.get("image"), str)}
    distinct, finder = dict.fromkeys(paths.values()), Finder(source.path.parent)

    def read(path: str) -> bytes:
        return read_bytes(finder.find(path), MOST_MEGABYTES)

    images, refused = keep_photos(
        name, ((path, partial(read, path)) for path in distinct), len(distinct), store
    )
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


def _read_rows(table: Table, name: str) -> tuple[dict[int, Json], _Problems]:
    rows = table.rows
    # A factor's `1.5` may be a version, so only these two columns show which decimal mark answers have.
    numbers = Numbers(
        (row.cells.get(key) for row in rows for key in ("answer", "tolerance")), table.semicolons
    )
    levels = factor_levels(
        rows, Numbers((cell for row in rows for cell in row.cells.values()), table.semicolons)
    )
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
    broken = broken_pairs({"pair": str(row.cells["pair"])} for row in rows if "pair" in row.cells)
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
    if any(case["kind"] == "text" and case["answer"].lower() in ("true", "false") for case in cases):
        log.warning(
            "%s: TRUE and FALSE are compared as text; with the kind yes_no they mean yes and no", name
        )
