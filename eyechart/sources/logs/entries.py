"""Holds what readers of logs share. Each gives an entry a call, with nothing of the machine that made it."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from eyechart.core.files import Json
from eyechart.errors import InputError
from eyechart.settings import provider_of
from eyechart.sources.tables.columns import CHECKING, FLAG_WORDS, IMAGE_FILE, NO_IMAGE, is_role
from eyechart.sources.tables.grid import Row, column_name
from eyechart.sources.user_files import is_absolute, plain_path
from eyechart.text import counted, unknown

T = TypeVar("T")
MAX_LISTED = 20  # bad rows


class Entry(NamedTuple):
    """One call. `case` is a row of a case table. `row` is stored, and `score` in it is the source's mark."""

    case: Row
    row: Json
    source: str | None = None
    model: str | None = None
    prompt: str | None = None
    duration_ms: float | None = None
    as_asked: bool = False  # whether the question holds its options already


@dataclass
class Log:
    """A file that is being imported, what the user said of it, and what its reader found."""

    path: Path  # as the user gave it
    unpacked: Path
    columns: Mapping[str, str]  # by role, its header
    encoding: str | None
    model: str | None
    keep_columns: frozenset[str]
    kind: str | None = None
    box_format: str | None = None
    harder: str | None = None
    tool: str = "table"
    marks: str | None = None  # the scorer, metric or column that the marks are from
    roles: dict[str, str] = field(default_factory=dict)  # in a table, by role, the column that was taken
    notes: list[str] = field(default_factory=list)
    left_out: int = 0  # rows that could not be read

    def choose_marks(self, offered: Iterable[str]) -> None:
        """Takes the marks that `--column correct=` names, or else the first that are offered."""
        names, stated = list(dict.fromkeys(offered)), self.columns.get("correct")
        if others := sorted(self.columns.keys() - {"correct"}):
            raise ValueError(f"is a log of {self.tool}, so --column can name only correct, not {others[0]}")
        chosen = [name for name in names if not stated or column_name(name) == column_name(stated)]
        if stated and not chosen:
            raise ValueError(f"--column correct: {unknown('score', stated, names)}")
        self.marks = next(iter(chosen), None)
        if len(names) > 1 and not stated:
            self.notes.append(
                f"the marks are those of {self.marks}; --column correct=NAME takes another: "
                + ", ".join(names[1:20])
            )


def each_row(log: Log, rows: Iterable[Row], read: Callable[[Row], T]) -> Iterator[T]:
    """Yields what `read` makes of each row. A row for which it raises ValueError holds no call, and is noted.

    If most rows are so, the file is not what it was taken for, and it is refused at the end.
    """
    problems, bad_rows, good_rows = [], 0, 0
    for row in rows:
        try:
            if row.problem:
                raise ValueError(row.problem)
            result = read(row)
        except ValueError as error:
            if (bad_rows := bad_rows + 1) <= MAX_LISTED:
                problems.append(f"{row.place}: {error}")
        else:
            good_rows += 1
            yield result
    if 0 < bad_rows <= good_rows:
        log.left_out = bad_rows
        log.notes.append(f"{counted(bad_rows, 'row')} left out as unreadable; {problems[0][:300]}")
    elif bad_rows:
        listed = f" (the first {MAX_LISTED} follow)" if bad_rows > MAX_LISTED else ""
        bad = counted(bad_rows, "bad row")
        raise InputError(f"{log.path} has {bad}{listed}, so nothing was imported", problems)


def dig(value: Any, *steps: str | int) -> Any:
    """Returns the value at this path of keys and indices, or None."""
    for step in steps:
        if isinstance(value, dict):
            value = value.get(step)
        else:
            value = value[step] if isinstance(value, list) and isinstance(step, int) and value else None
    return value


def number_of(value: object) -> float | None:
    """Returns a finite number, however it is typed, or else None. A flag is 1 or 0."""
    text = str(value).strip().lower()
    if text in FLAG_WORDS:
        return int(FLAG_WORDS[text] == "yes")
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        return None
    return (int(number) if number.is_integer() else number) if math.isfinite(number) else None


def failure(message: object) -> str:
    """Returns only an error's exception names and status, since its text can quote a key or a path."""
    named = re.findall(r"\b[A-Z][A-Za-z]{1,40}(?:Error|Exception)\b|(?<=code: )[45][0-9]{2}\b", str(message))
    return " ".join(dict.fromkeys(named[:10])) or "failed"


def failed_reply(text: str, score: float | None) -> Json:
    """Returns the row of a reply that is a tool's own message of failure. Any marks that it got stand."""
    return {"reply": "", "score": score} if score else {"reply": None, "error": failure(text)}


def is_path(value: object) -> bool:
    return isinstance(value, str) and (is_absolute(value) or bool(IMAGE_FILE.search(value[:1000])))


def without_folders(name: str) -> str:
    return plain_path(name).rstrip("/").rpartition("/")[2] if is_absolute(name) else name


@lru_cache(maxsize=256)
def model_name(name: str) -> str:
    """Returns `provider:name` where the name tells the provider."""
    name = without_folders(name)
    provider = provider_of(name)
    return f"{provider}:{name.removeprefix(f'{provider}:')}" if provider else name


def case_row(place: str, facts: Any, **roles: Any) -> Row:
    """Returns the row of a case table for a tool's sample. Its plain `facts` may become factors."""
    factors = {
        _factor_name(key): value
        for key, value in (facts.items() if isinstance(facts, dict) else ())
        if isinstance(value, (str, int, float)) and not is_path(value)
    }
    return Row(place, {**factors, "image": NO_IMAGE, "options": None, "tolerance": None, **roles})


@lru_cache(maxsize=4096)
def _factor_name(key: str) -> str:
    name = column_name(key).replace(".", "_")
    return f"factor_{name}" if is_role(name) or get_close_matches(name, CHECKING, 1, 0.85) else name
