"""Reads any table with a column of replies, such as VLMEvalKit's sheets. It raises ValueError."""

from __future__ import annotations

import ast
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from statistics import fmean
from typing import Any

from eyechart.core.files import Json
from eyechart.sources.logs.benchmarks import ROTATED, rotated_question
from eyechart.sources.logs.entries import (
    Entry,
    Log,
    each_row,
    failed_reply,
    failure,
    is_path,
    model_name,
    number_of,
    without_folders,
)
from eyechart.sources.tables.columns import (
    NO_IMAGE,
    NOTHING,
    USUAL_HEADERS,
    column_listing,
    image_number,
    is_answer,
    require_column,
)
from eyechart.sources.tables.grid import Row, tidy

# The roles that describe a call, each with the headers that fill it. The first that the table has is taken.
CALL_HEADERS = {
    "reply": ("reply", "response", "prediction", "model_output", "model_response", "completion", "output"),
    "model": ("model", "model_name"),
    "prompt": ("prompt_id", "prompt"),
    "source": ("source",),
    "id": ("case", "case_id", "question_id", "qid", "sample_id", "id", "index", "idx", "pid"),
    "correct": ("correct", "is_correct", "their_correct", "hit"),
    "read": ("read", "their_read", "extracted", "extracted_answer", "parsed_answer", "parsed_pred"),
    "reasoning": ("reasoning",),
    "ending": ("ending", "finish_reason", "stop_reason"),
    "error": ("error",),
    "input_tokens": ("input_tokens", "prompt_tokens"),
    "output_tokens": ("output_tokens", "completion_tokens"),
    "latency_ms": ("latency_ms", "duration_ms"),
}
_ENDINGS = {"length": "length", "max_tokens": "length"} | dict.fromkeys(
    ("refused", "refusal", "content_filter"), "refused"
)
_WORDS = {"correct": 1, "right": 1, "pass": 1, "incorrect": 0, "wrong": 0, "fail": 0}
_KIT_HEADERS = {"correct": ("hit", "score", "eval_match"), "read": ("extracted", "eval_pred", "res")}
_KIT_FAILED = "Failed to obtain answer"
_KIT_ENDING = r"(?:_(?:(?:exact_matching|openai|gpt[\w.-]*|chatgpt[\w.-]*)_)?results?|_auxmatch)?(?:\.\w+)+$"


def entries(log: Log, rows: Iterator[Row]) -> Iterator[Entry]:
    head = list(islice(rows, 1000))  # JSON may leave out a key where it has no value
    names = list(dict.fromkeys(name for row in head for name in row.cells))
    roles = _roles(names, log.columns)
    log.marks = roles.get("correct")
    if roles.get("prompt") == "prompt" and _is_each_case_as_asked(head):
        roles["asked"] = roles.pop("prompt")
    has_image = any(image_number(name) or name in USUAL_HEADERS["image"] for name in (*names, *log.columns))
    blanks: Json = {} if has_image else {"image": NO_IMAGE}
    # A table of marked replies need not repeat the questions and the answers.
    rest = {*names, *log.columns} - {*roles.values(), *log.columns.values()} | log.columns.keys()
    if rest.isdisjoint(("question", *USUAL_HEADERS["question"])):
        blanks["question"] = None
    if log.marks and rest.isdisjoint(USUAL_HEADERS["answer"]) and not any(map(is_answer, rest)):
        blanks["answer"] = None
    read: Callable[[Row], Entry] = partial(_entry, log, roles, blanks)
    like_a_sheet = (
        roles["reply"] == "prediction" and {"index", "question"} <= {*names} and "model" not in roles
    )
    if like_a_sheet and (log.marks in (None, *_KIT_HEADERS["correct"]) or "correct" in log.columns):
        read = _Sheet(log, roles, blanks, names).entry
    else:
        log.roles.update(roles)
    worded = _check_marks(log, head)
    for entry in each_row(log, chain(head, rows), read):
        if worded and not 0 <= (entry.row["score"] or 0) <= 1:  # among true and false, 2 is no mark
            entry.row["score"] = None
        yield entry


def _roles(names: Collection[str], stated: Mapping[str, str]) -> dict[str, str]:
    """Returns the column of each role of a call."""
    for role, header in stated.items():
        require_column(header, role, names)
    free = {*names} - {*stated.values()}
    if "question" not in stated and free.isdisjoint(("question", "query", "text")):
        free.discard("prompt")  # it is the question
    roles = {}
    for role, headers in CALL_HEADERS.items():
        candidates = [stated[role]] if role in stated else [header for header in headers if header in free]
        if role == "reply" and len(candidates) != 1 and "reply" not in candidates:
            several = f"the columns {' and '.join(candidates)} could each be the reply"
            cause = several if candidates else "has no column 'reply'"
            raise ValueError(f"{cause}; name it with --column reply=HEADER. {column_listing(names)}")
        if candidates:
            roles[role] = candidates[0]
    return roles


def _is_each_case_as_asked(rows: Sequence[Row]) -> bool:
    """Returns whether the column `prompt` holds each case's own text. A true prompt is shared by several."""
    questions: dict[str, set[str]] = {}
    for row in rows:
        question, prompt = (str(row.cells.get(name) or "").strip() for name in ("question", "prompt"))
        if question and (question in prompt or len(prompt) > 60):
            questions.setdefault(prompt.replace(question, ""), set()).add(question)
    uses = Counter(question for group in questions.values() for question in group)
    alone = sum(len(group) == 1 for group in questions.values())
    return len(uses) > 1 and 2 * alone > len(questions)


def _check_marks(log: Log, rows: Sequence[Row]) -> bool:
    """Returns whether most marks are words, such as true. Raises ValueError if most cells hold no mark."""
    marks = [mark for row in rows if (mark := _text(row.cells.get(log.marks or "")))]
    others = [mark for mark in marks if _score(mark) is None] if log.marks != "eval_match" else []
    if 2 * len(others) > len(marks):
        raise ValueError(
            f"{log.marks} is '{others[0][:40]}', and must be true, false or a score; "
            f"if it is the expected answer, give --column answer={log.marks}"
        )
    return 2 * sum(map(str.isalpha, marks)) > len(marks)


def _score(mark: str | None) -> float | None:
    return _WORDS.get(mark.lower(), number_of(mark)) if mark else None


def _text(cell: Any) -> str | None:
    """Returns a cell's text, or None if it is empty or is R's, pandas' or a person's word for nothing."""
    text = "" if cell is None else tidy(str(cell))
    return text if text and text.lower() not in NOTHING else None


def _entry(log: Log, roles: Mapping[str, str], blanks: Json, table_row: Row) -> Entry:
    call = {role: table_row.cells.get(name) for role, name in roles.items()}
    taken = {*roles.values()}
    cells = {name: cell for name, cell in table_row.cells.items() if name not in taken}
    text = {role: _text(cell) for role, cell in call.items() if role != "reply"}.get
    score, reply, source, model = _score(text("correct")), call["reply"], text("source"), text("model")
    failed = not score and (text("error") or "no").lower() not in ("no", "false", "0", "none")
    row: Json = {
        "reply": reply if reply is None or isinstance(reply, str) else json.dumps(reply, ensure_ascii=False),
        "reasoning": text("reasoning"),
        "ending": _ENDINGS.get((text("ending") or "").lower()),
        **{key: number_of(text(key)) for key in ("input_tokens", "output_tokens")},
        "error": failure(text("error")) if failed else None,
        "score": score,
        "read": call["read"] if text("read") else None,
        "asked": text("asked"),
    }
    for name in sorted(log.keep_columns):
        if isinstance(cell := cells.get(name), (str, int, float)):
            row.setdefault("columns", {})[name] = without_folders(cell) if type(cell) is str else cell
    return Entry(
        table_row._replace(cells={**blanks, **cells, **({"id": call["id"]} if text("id") else {})}),
        row,
        None if is_path(source) else source,
        model and model_name(model),
        text("prompt"),
        number_of(text("latency_ms")),
    )


class _Sheet:
    """A sheet of VLMEvalKit, which writes `MODEL/MODEL_DATASET.xlsx`, and its marks to a copy of that."""

    def __init__(self, log: Log, roles: dict[str, str], blanks: Json, names: Collection[str]) -> None:
        self._log, self._blanks, self._noted = log, blanks, False
        stem = re.sub(_KIT_ENDING, "", log.path.name)
        folders = [log.model or "", *(parent.name for parent in log.path.absolute().parents[:3])]
        model = next((name for name in folders if name and stem.startswith(f"{name}_")), None)
        self._model = None if log.model or not model else model_name(model)
        self._dataset = stem.removeprefix(f"{model}_")
        self._roles = {"id": "index", "reply": "prediction"}
        for role, headers in _KIT_HEADERS.items():
            if present := [name for name in headers if name in names]:
                self._roles[role] = present[0]
        for role, name in roles.items():
            if role in log.columns or role not in (*self._roles, "source"):
                self._roles[role] = name
        log.tool, log.marks = "VLMEvalKit", self._roles.get("correct")

    def entry(self, row: Row) -> Entry:
        cells = {**row.cells, "factor_source": row.cells.get("source")}
        for name in {"source", "log", "eval_gt", "eval_score"} - {*self._roles.values()}:
            cells.pop(name, None)
        if self._log.marks == "eval_match":
            cells["eval_match"] = self._matched(cells.get("eval_match"))
        if re.search(r"Rolling|Pre-fetching", str(row.cells.get("log"))) and not self._noted:
            self._noted = True
            self._log.notes.append(
                "each mark is for all rotations of the options, and the sheet has one reply"
            )
        if ROTATED.search(self._dataset) or "g_index" in cells:
            cells["cluster"] = rotated_question(cells.pop("g_index", None) or cells.get("index"))
        entry = _entry(self._log, self._roles, self._blanks, row._replace(cells=cells))
        if (reply := entry.row["reply"] or "").startswith(_KIT_FAILED):
            entry.row.update(failed_reply(reply, entry.row["score"]))
        return entry._replace(source=self._dataset, model=self._model)

    def _matched(self, cell: Any) -> float | None:
        """Returns the mark from a figure for each accepted answer. DocVQA's and InfoVQA's are distances."""
        try:
            plain = re.sub(r"np\.\w+", "", str(cell))
            matches = [float(figure) for figure in ast.literal_eval(plain)]
            if re.search("DocVQA|InfoVQA", self._dataset):
                return 1 - min(matches) if min(matches) <= 0.5 else 0
            return max(matches) if re.search("ChartQA|OCRVQA", self._dataset) else fmean(matches)
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            return None  # the reply is then read, as any without a mark is
