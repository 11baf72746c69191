"""Every call as CSV. No cell and no header can become a formula when a spreadsheet opens it."""

from __future__ import annotations

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from eyechart.analysis.reasoning import reasonings
from eyechart.analysis.report.wording import expected, shortened, spelled, visible
from eyechart.scoring.tally import Score

COLUMNS = (
    *("study", "study_id", "case", "probe", "pair", "control", "model", "prompt", "rep"),
    *("outcome", "read", "expected", "tolerance", "asked", "reply", "reasoning", "image"),
)
MOST_CHARACTERS = 16_000  # Excel's cell holds 32,767 UTF-16 units, and a character can take two

# Spreadsheets skip leading blanks, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|[\s\u200b-\u200f\ufeff]*[-=+@－＝＋＠]")
_NEGATIVE = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def csv_chunks(scores: Sequence[Score]) -> Iterator[bytes]:
    factors = list(
        dict.fromkeys(name for score in scores for case in score.everything.cases for name in case["factors"])
    )
    yield codecs.BOM_UTF8  # without it, Excel misreads UTF-8
    yield _line(_header(factors))
    for score in scores:
        yield from map(_line, _rows(score, factors))


def _header(factors: list[str]) -> list[str]:
    names = list(COLUMNS)
    for name in factors:
        if name in COLUMNS:
            while name in names or name in factors:
                name = f"factor_{name}"
        names.append(name)
    return names


def _rows(score: Score, factors: list[str]) -> Iterator[list[object]]:
    study, registration = score.study, score.study.registration
    reasoning = reasonings(study, range(len(study.calls)))
    for slot, ((case, arm, rep, reply, _), mark) in enumerate(score.everything):
        yield [
            *(study.name, study.id, case["id"], arm.probe, case.get("pair"), case.get("control")),
            *(
                arm.model,
                arm.prompt,
                str(rep),
                mark.outcome,
                mark.read,
                expected(case),
                case.get("tolerance"),
            ),
            *(registration.prompt(case, arm.prompt), reply, reasoning.get(slot)),
            case["image"] and registration.image_file(case["image"]),
            *map(case["factors"].get, factors),
        ]


def _line(values: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(map(_cell, map(spelled, values)))
    return text.getvalue().encode()


@lru_cache(maxsize=256)  # most cells repeat the row above
def _cell(text: str) -> str:
    text = shortened(text if text.isprintable() else visible(text), MOST_CHARACTERS)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text
