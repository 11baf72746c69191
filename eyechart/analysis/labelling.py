"""Asks a person for the expected answers of some cases, and writes them as a case table."""

from __future__ import annotations

import csv
import io
import logging
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.analysis.overwrite import keep_out_of_evidence
from eyechart.core.files import digest
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import EMPTY, Case, Image, Scored, Target
from eyechart.core.verify import Study
from eyechart.errors import InputError
from eyechart.page.screen import FINISH, SKIP, UNDO, Button, Screen, choice_buttons, entry_for, with_marks
from eyechart.page.server import Page
from eyechart.sources.cases import checked
from eyechart.sources.images.store import ImageStore
from eyechart.sources.spec import StudySpec, TableSource
from eyechart.sources.tables.answers import AnswerReader
from eyechart.sources.tables.source import open_table
from eyechart.sources.tables.table import LABELLED, SEEN
from eyechart.sources.tables.writing import Cells, answer_cells, case_cells, table_bytes
from eyechart.store.writing import write_atomically
from eyechart.summary.given import as_answer, given_answers
from eyechart.summary.wording import wanted
from eyechart.text import TABLE_NAME, counted, printable, short_name, short_names

log = logging.getLogger(__name__)

MOST_CASES = 10_000  # since the whole table is written after each answer
_COLUMNS = ("id", "image", "question", "answer", "kind", LABELLED)
# A table that was saved again by a spreadsheet loses these quotes, and counts as the user's own.
_START = table_bytes(_COLUMNS, [], quoted=True).rstrip()
_ARROWS = ("ArrowLeft", "ArrowRight", "ArrowUp", "ArrowDown")  # no typed answer begins with one
_Targets = tuple[Target, ...]


class Material(NamedTuple):
    """Holds the cases to label, and what is known of them."""

    cases: Sequence[Case]
    read_image: Callable[[Image], bytes]
    path_of: Callable[[Image], str]
    size_of: Callable[[Image], tuple[int, int] | None]  # as its file has it
    replies: Mapping[str, list[list[Scored]]] = EMPTY  # by case id, in groups that agree
    kind: str | None = None  # the one that was stated for every case


class Labelled(NamedTuple):
    table: Path
    cases: int
    labelled: int
    rows: int  # the labelled cases, and those that had an answer already


def from_table(spec: StudySpec, scratch: Path) -> Material:
    """Returns the cases of the spec's one table or folder. Its images are made ready to show in `scratch`."""
    store, (source,) = ImageStore(scratch), spec.sources
    assert isinstance(source, TableSource)
    opened = open_table(replace(source, to_label=True), spec, store)
    _require_few(opened.size)

    def path_of(image: Image) -> str:
        if (image.name, image.file) not in store.paths:
            raise InputError(f"{source.path} holds its images itself; register it, and label that folder")
        return store.paths[image.name, image.file]

    return Material(opened.cases(TABLE_NAME), store.read, path_of, store.brought_size, kind=source.kind)


def from_study(study: Study, scored: Sequence[Scored]) -> Material:
    """The table will name the study's own images, so that its replies can be reused."""
    registration, image_names = study.registration, {image.name for image in study.images()}
    cases = [
        case
        for case in registration.cases.values()
        if not (case.derived or case.practice or case.targets[0].kind in ("code", "labels"))
        and "name" not in registration.sources[case.source].probe
        and image_names.issuperset(image.name for image in case.images)
    ]
    if registration.imported or not cases:
        raise InputError(
            f"{registration.folder} has no case to label: a built-in probe knows its answers, an import has "
            "no images, and a judgment has no answers"
        )
    _require_few(len(cases))

    def path_of(image: Image) -> Path:
        return registration.folder / registration.image_file(image)

    replies = given_answers(registration.rules, scored)
    return Material(
        cases, lambda i: path_of(i).read_bytes(), lambda i: str(path_of(i)), lambda i: i.size, replies
    )


def _require_few(cases: int) -> None:
    if cases > MOST_CASES:
        raise InputError(f"{cases:,} cases are past the limit of {MOST_CASES:,} for one table of labels")


def label(material: Material, output: Path) -> Labelled:
    """Asks for the cases that the table does not mark as labelled, until Finish or Ctrl-C."""
    table = _Table(material, output)
    open_cases = (case for case in material.cases if not (table.is_labelled(case) or case.targets[0].checks))
    cases = sorted(open_cases, key=lambda case: _doubt(case, material.replies.get(case.id, []))[0])
    rows_before: list[Cells | None] = []  # for each case so far, the row that it had before
    problem = ""
    with Page("Label in your browser", material.read_image) as page, suppress(KeyboardInterrupt):
        while cases and not page.finished:
            case, following = next(iter(cases[len(rows_before) :]), None), cases[len(rows_before) + 1 :][:1]
            labelled, total = table.result.labelled, len(material.cases)
            screen = (_screen(case, material) if case else _last_screen(table.result))._replace(
                actions=[*[UNDO] * bool(rows_before), *[SKIP] * bool(case), FINISH],
                progress=(labelled, total, f"{labelled:,} of {total:,}"),
                problem=problem,
                upcoming=[image for next_case in following for image in next_case.images],
            )
            answer, problem = page.ask(screen), ""
            page.finished = answer.action == FINISH
            if answer.action == UNDO:
                table.put(cases[len(rows_before) - 1], rows_before.pop())
            elif case and not page.finished:
                before = table.rows.get(case.id)
                try:
                    table.put(case, before if answer.action else table.labelled_row(case, answer.value))
                    rows_before.append(before)
                except ValueError as error:
                    problem = f"That was not saved: {error}."
    return table.result


class _Table:
    """Holds the rows by case id. A case without an answer has none, so that the file can always be run."""

    def __init__(self, material: Material, path: Path) -> None:
        if path.suffix.lower() != ".csv" or not path.parent.is_dir():
            raise InputError(f"{path}: give -o a file whose name ends in .csv, in a folder that exists")
        keep_out_of_evidence(path)
        self._material, self._path, self._written = material, path, _bytes_of(path)
        self._asked = {
            case.id: case_cells(case, [*map(self._path_of, case.images)]) for case in material.cases
        }
        self.rows = {c.id: self._row(c, c.targets) for c in material.cases if not c.unscored}
        if self._written and not self._written.startswith(_START):
            raise InputError(f"{path} exists, and `label` did not write it; give -o another name")
        cases = {case.id: case for case in material.cases}
        csv.field_size_limit(max(csv.field_size_limit(), len(self._written)))
        for stored in csv.DictReader(io.StringIO(self._written.decode("utf-8-sig", "replace"), newline="")):
            row = {column: cell.strip() for column, cell in stored.items() if column and cell}
            asked = self._asked.get(row.get("id", ""))
            case = cases.get(row.get("id", ""))
            if not (asked and case and _is_row_of(row, asked, case)):
                raise InputError(
                    f"{path} holds the labels of other images or questions; give -o another name"
                )
            if row.get(LABELLED) == _stamp(case):
                self.rows[case.id] = row
            elif LABELLED in row:
                log.warning(
                    "%s: its picture has changed since it was labelled, so it is asked again",
                    printable(case.id),
                )

    @property
    def result(self) -> Labelled:
        labelled = sum(LABELLED in row for row in self.rows.values())
        return Labelled(self._path, len(self._asked), labelled, len(self.rows))

    def is_labelled(self, case: Case) -> bool:
        return LABELLED in self.rows.get(case.id, ())

    def labelled_row(self, case: Case, answer: Any) -> Cells:
        """Returns the row for a button's targets, or for what was typed or drawn, or raises ValueError."""
        target, size = case.targets[0], self._size(case)
        if isinstance(answer, list):
            assert size
            boxes = [
                [round(round(x * side) / side, 6) for x, side in zip(box, cycle(size))] for box in answer
            ]
            answer = (target._replace(answer=boxes if target.kind == "boxes" else boxes[0], unscored=False),)
        cells = answer_cells(case.targets if isinstance(answer, str) else answer, size)
        if isinstance(answer, str):
            cells = {
                **{role: cell for role, cell in cells.items() if "accepted" not in role},
                "answer": answer,
            }
        if case.unscored and target.kind == "text":  # nothing has shown its kind, so its answer does
            cells["kind"] = self._material.kind or ""
        read = {role: cell for role, cell in {**self._asked[case.id], **cells}.items() if cell}
        targets = AnswerReader([read], False).targets(read, lambda: size or (1, 1))
        return {**self._row(case, checked(case._replace(targets=targets)).targets), LABELLED: _stamp(case)}

    def put(self, case: Case, row: Cells | None) -> None:
        """Sets a case's row, or removes it, and saves the table."""
        if row == self.rows.get(case.id):
            return
        if _bytes_of(self._path) != self._written:
            raise InputError(f"{self._path} was changed by something else, so the last answer was not saved")
        self.rows = {id_: cells for id_, cells in {**self.rows, case.id: row}.items() if cells}
        pairs = {id_: self._asked[id_].get("pair") for id_ in self.rows}
        halves = Counter(pairs.values())  # half a pair would be refused
        rows = [
            self.rows[id_] | ({"pair": pair * (halves[pair] == 2)} if (pair := pairs[id_]) else {})
            for id_ in self._asked
            if id_ in self.rows
        ]
        write_atomically(self._path, [data := table_bytes(_COLUMNS, rows, quoted=True)])
        self._written = data

    def _row(self, case: Case, targets: _Targets) -> Cells:
        asked = {column: cell for column, cell in self._asked[case.id].items() if column != LABELLED}
        return {**asked, **answer_cells(targets, self._size(case))}

    def _size(self, case: Case) -> tuple[int, int] | None:
        return self._material.size_of(case.images[0]) if case.images else None

    def _path_of(self, image: Image) -> str:
        path = os.path.realpath(self._material.path_of(image))
        with suppress(ValueError):  # on Windows, it may be on another drive
            path = os.path.relpath(path, self._path.parent.resolve())
        return Path(path).as_posix()


def _stamp(case: Case) -> str:
    """Returns the case's cell under `labelled`, which tells if a picture was replaced under the same name."""
    return SEEN + digest([(image.original or image.name).partition(".")[0] for image in case.images])[:8]


def _is_row_of(row: Cells, asked: Cells, case: Case) -> bool:
    """Returns whether a stored row has the case's image files, question and options."""
    alike = all(row.get(role) == asked[role].strip() for role in ("image", "question"))
    if case.choices or row.get("kind") in ("choice", "letter"):
        cells = answer_cells([case.targets[0]._replace(answer=None)], None)
        return alike and all(row.get(role) == cells.get(role) for role in ("kind", "options"))
    return alike


def _bytes_of(path: Path) -> bytes:
    return path.read_bytes() if path.exists() else b""


def _doubt(case: Case, groups: Sequence[Sequence[Scored]]) -> tuple[int, str]:
    """Returns how early a case is asked, and why."""
    if len(groups) > 1:
        return 1, "The models disagree."
    if groups and groups[0][0].outcome == "wrong":
        subject = "Every reply gives the same answer, and it" if groups[0][1:] else "The reply"
        return 0, f"{subject} is not the table's answer."
    return 2 if case.unscored else 3, ""


def _screen(case: Case, material: Material) -> Screen:
    groups, target = material.replies.get(case.id, []), case.targets[0]
    offers = list(_offers(case, groups))
    entry = "box" if entry_for(case) == "point" else entry_for(case)  # the answer is the region to hit
    if case.choices:
        whose = {targets[0].answer: who for targets, who in offers}
        expected = {} if case.unscored else {target.answer: case.targets}
        buttons = [
            button._replace(value=expected.get(button.text, button.value), note=whose.get(button.text, ""))
            for button in choice_buttons(case.choices)
        ]
    else:
        keys = [*("123456789" if entry in PLACE_KINDS else _ARROWS), *[""] * len(offers)]
        buttons = [_button(key, case, targets, who, material) for key, (targets, who) in zip(keys, offers)]
    hints = {
        "graded": "Say what a right reply must hold.",
        "point": "Mark the region that a point must lie in.",
    }
    return Screen(
        printable(case.id),
        [
            *[("Instructions", case.system or "")] * bool(case.system),
            ("", with_marks(case.parts, case.images)),
            *_not_offered(case, groups),
        ],
        case.images,
        " ".join(filter(None, (_doubt(case, groups)[1], hints.get(target.kind)))),
        entry,
        buttons,
        draft=buttons[0].text if buttons and entry == "text" else "",
    )


def _not_offered(case: Case, groups: Sequence[Sequence[Scored]]) -> Iterator[tuple[str, str]]:
    """Yields the replies that cannot be an expected answer, such as a point, each with its model's name."""
    for first, *_ in groups:
        if first.outcome != "correct" and not all(_as_targets(case, first)):
            yield short_name(first.call.model), printable(first.call.reply or "", 300)


def _as_targets(case: Case, scored: Scored) -> list[Target | None]:
    marked = zip(case.targets, scored.marks)
    return [target if mark.outcome == "correct" else as_answer(target, mark.read) for target, mark in marked]


def _button(key: str, case: Case, targets: _Targets, who: str, material: Material) -> Button:
    first, size = targets[0], material.size_of(case.images[0]) if case.images else None
    boxes = [] if first.field or first.kind not in PLACE_KINDS else first.answer
    text = (
        answer_cells(targets, size)["answer"] if first.field or first.kind in PLACE_KINDS else wanted(first)
    )
    return Button(key, text, targets, who, boxes if first.kind == "boxes" or not boxes else [boxes])


def _offers(case: Case, groups: Sequence[Sequence[Scored]]) -> Iterator[tuple[_Targets, str]]:
    """Yields the table's answer and then the models' others, each with who gave it."""
    names = short_names(scored.call.model for group in groups for scored in group)

    def who(group: Sequence[Scored]) -> list[str]:
        return list(dict.fromkeys(names[scored.call.model] for scored in group))

    if not case.unscored:
        agreeing = (name for group in groups if group[0].outcome == "correct" for name in who(group))
        yield case.targets, ", ".join(["the table", *agreeing])
    for group in (group for group in groups if group[0].outcome != "correct"):
        if all(targets := _as_targets(case, group[0])):
            yield tuple(filter(None, targets)), ", ".join(who(group))


def _last_screen(result: Labelled) -> Screen:
    skipped = result.cases - result.labelled
    left = f"{counted(skipped, 'case')} not labelled. " if skipped else ""
    return Screen("That was the last case", [("", f"{left}Your answers are saved in {result.table}.")])
