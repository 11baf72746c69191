"""Makes a registration from a log's entries: finds which ask the same case, and what each case expects.

Kinds, options and factors are read as in a case table. It raises ValueError.
"""

from __future__ import annotations

import hashlib
import logging
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NoReturn

from eyechart.core.files import Json, digest
from eyechart.core.kinds import LETTERS, MAX_ANSWER, PLACE_KINDS
from eyechart.core.records import Case, Prompt, Registration, Source, Target
from eyechart.rules import released_rules
from eyechart.sources.cases import IMAGE_MARK, case_id, checked
from eyechart.sources.logs.benchmarks import differences
from eyechart.sources.logs.entries import Entry, Log, is_path, model_name, without_folders
from eyechart.sources.logs.reply_tables import CALL_HEADERS
from eyechart.sources.logs.writing import ImportedCalls
from eyechart.sources.spec import RowsSpec
from eyechart.sources.tables.answers import AnswerReader, full_question
from eyechart.sources.tables.columns import OPTIONS, USUAL_HEADERS, is_role, stated_kind
from eyechart.sources.tables.grid import Numeral, Row
from eyechart.sources.tables.places import boxes_in
from eyechart.sources.tables.table import CaseTable
from eyechart.text import NOT_GIVEN, TABLE_NAME, counted, printable

NO_MODEL = "unknown"
_KEYS = ("reply", "reasoning", "ending", "served", "input_tokens", "output_tokens", "error")
_NOTES = {
    "no answer": ("case", "the file gives no expected answer for {}, which --reread cannot check"),
    "no check": ("case", "the file gives neither an answer nor a mark for {}, so no reply there is correct"),
    "renamed": ("case", "#2 or the like was added to the id of {}, since another case has it"),
    "no model": ("call", "the file names no model for {}; name it with --model"),
}
_log = logging.getLogger(__name__)
_OF_A_LETTER = re.compile(r"(?i)\b(?:what|which) (?:\w+ ){0,2}(?:letter|character|grade)\b")
_OPTION = re.compile(r"(?m)^[ \t]*\(?([A-Z])[.):][ \t]+(\S.*)$")


class Replies:
    """Gathers each entry's call, and holds each case once."""

    def __init__(self, log: Log, calls: ImportedCalls) -> None:
        self._log, self._calls = log, calls
        self._sources: list[str] = []  # this and the next two are by the case's number
        self._as_asked = bytearray()
        self._all_marked = bytearray()
        self._prompts: dict[str, dict[str, Prompt]] = {}  # by source
        self._first_cells: dict[str, array[int]] = {}  # by column, the hash of each case's first cell
        self._varying: set[str] = set()  # the columns that differ between the calls of a case
        self._counts = Counter[str]()
        self._first_places: dict[str, str] = {}  # by what is counted, the place of the first such call
        self._total = 0.0  # of the scores
        self._odd: list[str] = []  # for each case whose answer fits no kind, its place and the cause

    def read(self, entries: Iterable[Entry]) -> tuple[Registration, list[str], Json]:
        """Returns the registration, the id of each case by its number, and the settings of the protocol."""
        log = self._log
        stated = {role: name for role, name in log.columns.items() if role not in CALL_HEADERS}
        spec = RowsSpec(
            columns=stated, keep_columns=sorted(log.keep_columns), kind=log.kind, box_format=log.box_format
        )
        table = CaseTable(self._new_cases(entries), spec, images=False)
        answers = AnswerReader(map(table.cells, range(len(table))), table.semicolons)
        cases: dict[str, Case] = {}
        repeats, letters = Counter[str](), _letters_offered(table.column("answer"))
        for number in range(len(table)):
            case = self._case(table, answers, number, letters)
            id_ = case.id
            while id_ in cases:
                repeats[case.id] += 1
                id_ = f"{case.id}#{repeats[case.id] + 1}"
            cases[id_] = case._replace(id=id_)
        if self._counts["no check"] == len(table):
            raise ValueError("has no expected answers and no marks, so no reply in it can be scored")
        self._counts["renamed"] = repeats.total()
        roles = {**table.roles, **log.roles}
        if taken := [f"{role} from {name}" for role, name in roles.items() if role != name and log.roles]:
            _log.info("%s", printable(f"columns: {', '.join(taken)}", 2000))
        stored = {name for case in cases.values() for name in case.factors} | log.keep_columns
        left_out = sorted(self._first_cells.keys() - stored - {*table.roles.values()})
        difficulty = None if table.difficulty in self._varying else table.difficulty
        graded = Counter(case.source for case in cases.values() if difficulty in case.factors)
        sources = {
            name: Source(name, prompts, difficulty, log.harder or "higher")
            if graded[name] == self._sources.count(name)
            else Source(name, prompts)
            for name, prompts in self._prompts.items()
        }
        marked = self._counts["marked"] and not self._counts["off scale"]
        log.marks = (log.marks or "the metric of each sample") if marked else None
        log.notes += self._notes()
        log.notes += (note for name in sources for note in differences(log, name, cases.values()))
        if graded and not log.harder:
            _log.warning(
                "a higher %s is taken to be harder; if it is easier, give --harder lower", difficulty
            )
        if left_out:
            note = f"not stored, as free text, paths or facts of one call: {', '.join(left_out)}"
            _log.warning("%s; --keep-column HEADER stores one", printable(note, 2000))
        settings = {key: key for key in (*_KEYS, *(("correct", "read") if marked else ()))}
        name = "+".join(sources) if len(sources) < 5 else TABLE_NAME
        return Registration(name, sources, cases, released_rules()), list(cases), settings

    def _new_cases(self, entries: Iterable[Entry]) -> Iterator[Row]:
        numbers: dict[bytes, int] = {}
        stated = {*self._log.columns.values()}
        for entry in entries:
            source, cells = _source_name(entry.source), entry.case.cells
            defining = {name for name in cells if name in stated or _defines_case(name)}
            identity = [
                (name, _typed(cells[name])) for name in sorted(defining) if cells[name] not in (None, "")
            ]
            key = hashlib.blake2s(ascii((source, identity)).encode(), digest_size=16).digest()
            number = numbers.setdefault(key, len(numbers))
            if is_new := number == len(self._sources):
                self._sources.append(source)
                self._as_asked.append(entry.as_asked)
                self._all_marked.append(True)
            for name in cells.keys() - defining:
                self._note_cell(name, number, cells[name])
            self._add_call(entry, source, number)
            if is_new:
                stored_cells = {
                    name: _typed(cell)
                    for name, cell in cells.items()
                    if name in defining or not is_path(cell)
                }
                yield entry.case._replace(cells=stored_cells)

    def _note_cell(self, name: str, number: int, cell: Any) -> None:
        if name not in self._varying and cell not in (None, ""):
            hashes, cell_hash = self._first_cells.setdefault(name, array("q")), hash(str(cell))
            hashes.extend([0] * (number + 1 - len(hashes)))
            hashes[number] = hashes[number] or cell_hash
            if hashes[number] != cell_hash:
                self._varying.add(name)

    def _add_call(self, entry: Entry, source: str, number: int) -> None:
        row = {key: value for key, value in entry.row.items() if value is not None or key == "reply"}
        if (score := row.get("score")) is not None and "error" not in row:
            row.update(correct=score >= 1, reply=row["reply"] or "")
            self._total += score
            self._counts["marked"] += 1
            if score in (0, 1):
                del row["score"]
            else:
                self._counts[what := "partial" if 0 < score < 1 else "off scale"] += 1
                self._first_places.setdefault(what, entry.case.place)
        elif row["reply"] is not None and "error" not in row:
            self._counts["unmarked"] += 1
            self._first_places.setdefault("unmarked", entry.case.place)
            self._all_marked[number] = False
        if not (entry.model or self._log.model):
            self._counts["no model"] += 1
        model = printable(entry.model or model_name(self._log.model or NO_MODEL), 200)
        prompt = _prompt(entry.prompt, entry.case.cells.get("question"))
        self._prompts.setdefault(source, {}).setdefault(prompt.id, prompt)
        try:
            self._calls.add(number, (model, source, prompt.id), row, entry.duration_ms)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{entry.case.place}: {error}") from None

    def _case(self, table: CaseTable, answers: AnswerReader, number: int, letters: list[str]) -> Case:
        cells, source = table.cells(number), self._sources[number]
        question = IMAGE_MARK.sub("", str(cells.get("question", ""))).strip() or NOT_GIVEN
        options = _options_in(question, cells)
        if not any(role.startswith("option") for role in cells):
            if cells.get("answer") in letters and "kind" not in cells and not _OF_A_LETTER.search(question):
                options = options or letters
            if options:
                cells.update(options=options, kind="letter")
        elif "options" not in cells:  # pandas blanks an option such as None
            last = max((index for index, role in enumerate(OPTIONS) if role in cells), default=0)
            cells = {**dict.fromkeys(OPTIONS[:last], NOT_GIVEN), **cells}
        id_ = printable(without_folders(str(cells.get("id", case_id(source, number)))), 180)
        case, causes = Case(id_, source, (), ()), list[str]()
        try:
            if stated_kind(cells) in PLACE_KINDS and "coordinates" not in cells:
                cells.update(_answer_units(cells.get("answer")))
            case = checked(case._replace(targets=answers.targets(cells, _no_size, causes)))
        except ValueError as error:  # the calls have been made, so an odd answer does not stop the import
            if "answer" in cells:
                causes.append(str(error))
            else:
                marked = self._all_marked[number] and not self._counts["off scale"]
                self._counts["no answer" if marked else "no check"] += 1
            case = case._replace(targets=(Target("text", str(cells.get("answer", NOT_GIVEN))[:MAX_ANSWER]),))
        self._odd += (f"{table.places[number]}: {cause}" for cause in causes[:1])
        question = full_question(question, cells, case.targets[0], bool(options or self._as_asked[number]))
        factors = {name: level for name, level in table.factors(number).items() if name not in self._varying}
        texts: Json = {key: table.shared(str(cells[key])) for key in ("cluster", "system") if key in cells}
        return Case(id_, source, (question,), table.shared(case.targets), table.shared(factors), **texts)

    def _notes(self) -> Iterator[str]:
        counts, log = self._counts, self._log
        if counts["off scale"]:
            place = printable(self._first_places["off scale"], 100)
            yield f"the source's scores are not from 0 to 1, so eyechart read the replies; see {place}"
        elif not counts["marked"]:
            yield "the file has no marks, so eyechart read the replies"
        elif counts["unmarked"]:
            calls, place = counted(counts["unmarked"], "call"), printable(self._first_places["unmarked"], 100)
            yield f"eyechart read the replies of {calls} without a mark; see {place}"
        if counts["partial"] and log.marks:
            mean = self._total / counts["marked"]
            yield (
                f"only full marks count as correct, and partial credit was given to "
                f"{counted(counts['partial'], 'call')}; the mean score is {mean:.4g}"
            )
        if self._odd:
            cases, first = counted(len(self._odd), "case"), printable(self._odd[0], 300)
            yield f"no kind fits the expected answer of {cases}, so eyechart compares it as text; {first}"
        for what, (noun, note) in _NOTES.items():
            if counts[what]:
                yield note.format(counted(counts[what], noun))


@lru_cache(maxsize=4096)
def _defines_case(column: str) -> bool:
    usual = any(column in headers for headers in USUAL_HEADERS.values())
    return usual or is_role(column) or bool(re.fullmatch(r"[a-z]|(?:option|choice)_?\w{1,2}", column))


@lru_cache(maxsize=256)
def _source_name(name: str | None) -> str:
    return re.sub(r"[^\w.-]+", "-", name or "").strip("-.")[:80] or TABLE_NAME


def _typed(cell: Any, depth: int = 0) -> Any:
    """Returns a cell with its numbers as a case table has them."""
    if type(cell) in (int, float):
        return Numeral(cell)
    if type(cell) in (list, tuple) and depth < 50:
        return [_typed(item, depth + 1) for item in cell]
    if isinstance(cell, dict) and depth < 50:
        return {key: _typed(item, depth + 1) for key, item in cell.items()}
    return cell


def _prompt(cell: str | None, question: object) -> Prompt:
    """Returns the prompt for a table's cell, which is a prompt's name or its whole text."""
    if cell and isinstance(question, str) and question.strip() and question.strip() in cell:
        template = cell.replace(question.strip(), "{question}")
        return Prompt(
            template, id="default" if template == "{question}" else f"prompt-{digest(template)[:8]}"
        )
    if cell and (len(cell) > 60 or not cell.isprintable() or "{question}" in cell):
        return Prompt(cell if "{question}" in cell else "{question}", id=f"prompt-{digest(cell)[:8]}")
    return Prompt("{question}", id=cell or "default")


def _options_in(question: str, cells: Json) -> list[str]:
    """Returns the last list of lettered options in a question, if the answer is one of its letters."""
    answer = re.fullmatch(r"\(?([A-Z])\)?", str(cells.get("answer")))
    options: list[str] = []
    for letter, option in _OPTION.findall(question) if answer else ():
        if LETTERS.index(letter) in (0, len(options)):
            options[LETTERS.index(letter) :] = [option.strip()]
    return options if answer and len(options) > 1 and answer[1] in LETTERS[: len(options)] else []


def _letters_offered(answers: Iterable[Any]) -> list[str]:
    """Returns the options' letters, if several answers are capitals from A to H and none is a later one."""
    capitals = {answer for answer in answers if isinstance(answer, str) and re.fullmatch("[A-Z]", answer)}
    if len(capitals) < 2 or max(capitals) > "H":
        return []
    return list(LETTERS[: LETTERS.index(max(*capitals, "E")) + 1])


def _answer_units(answer: Any) -> Json:
    """Returns coordinates that hold the answer. With no image, places are compared in the answer's units."""
    largest = max((number for box in boxes_in(answer) for number in box), default=0)
    return next(({"coordinates": f"xy-{side}"} for side in (1, 1000, 10_000) if largest <= side), {})


def _no_size() -> NoReturn:
    raise ValueError(
        "its answer is in pixels, and an import has no image to measure them by; "
        "give the marks in a column 'correct'"
    )
