"""Writes files to pass on: the report, the figures, tables, and every call as CSV, which needs no extra.

No cell and no header of the CSV file can become a formula when a spreadsheet opens it.
"""

from __future__ import annotations

import codecs
import copy
import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

from eyechart.analysis.analyse import Analysis, analyse
from eyechart.analysis.frames import call_rows, factor_columns, optional_columns
from eyechart.analysis.overwrite import keep_out_of_evidence, require_replaceable
from eyechart.analysis.paper import paper_tables
from eyechart.errors import InputError, require_extra
from eyechart.store.writing import write_atomically
from eyechart.summary.markup import visible
from eyechart.summary.score import Score
from eyechart.summary.wording import expected, shortened, spelled
from eyechart.text import unknown

FORMATS = ("pdf", "png", "svg")
CSV_COLUMNS = (
    *("study", "study_id", "case", "probe", "pair", "control", "model", "prompt", "rep"),
    *("outcome", "read", "expected", "tolerance", "asked", "reply", "reasoning", "image", "reason"),
)
MOST_CHARACTERS = 16_000  # Excel's cell holds 32,767 UTF-16 units, and a character can take two
# Spreadsheets skip leading blanks, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"[\t\r\n]|[\s\u200b-\u200f\ufeff]*[-=+@－＝＋＠]")
_NEGATIVE = re.compile(r"-[0-9]+(?:\.[0-9]+)?")


def write_report(scores: Sequence[Score], path: Path) -> int:
    """Writes a page, a CSV file or tables, by the path's ending. Returns how many calls it shows."""
    if path.suffix.lower() not in (".html", ".htm", ".csv", ".md", ".tex") or path.is_dir():
        raise InputError(f"{path}: give -o a file whose name ends in .html, .csv, .md or .tex")
    keep_out_of_evidence(path)
    require_replaceable(path)
    if path.suffix.lower() == ".csv":
        write_atomically(path, _csv_lines(_without_paths(scores)))
        return sum(len(score.scored) for score in scores)
    if path.suffix.lower() in (".md", ".tex"):
        write_atomically(path, [paper_tables(_analysed(scores), path.suffix.lower()).encode()])
        return 0
    require_extra("report", "jinja2", "matplotlib")
    analysis = _analysed(scores)
    from eyechart.analysis.gallery import build_gallery
    from eyechart.analysis.report import render_page

    gallery = build_gallery(analysis.scores)
    write_atomically(path, [render_page(analysis, gallery)])
    return gallery.shown


def write_figures(scores: Sequence[Score], folder: Path, formats: Sequence[str] = ()) -> list[Path]:
    """Writes the figures, in PDF unless `formats` are given, and returns the files."""
    forms = dict.fromkeys(map(str.lower, formats or ["pdf"]))
    for form in forms:
        if form not in FORMATS:
            raise InputError(unknown("format", form, FORMATS))
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give -o a folder")
    keep_out_of_evidence(folder)
    require_extra("report", "matplotlib")
    analysis = _analysed(scores)
    from eyechart.analysis.figures import draw_figures

    files = {
        folder / f"{figure.name}.{form}": figure.data
        for form in forms
        for figure in draw_figures(analysis, form)
    }
    for path in files:
        require_replaceable(path)
    for path, data in files.items():
        write_atomically(path, [data])
    return list(files)


def _analysed(scores: Sequence[Score]) -> Analysis:
    for score in (score for score in scores if not score.failure):
        _ = score.thresholds  # fitted before the score is copied, so that the caller does not fit them again
    return analyse(_without_paths(scores))


def _without_paths(scores: Sequence[Score]) -> list[Score]:
    """Returns the scores, each named by its folder alone, and numbered where two folders have one name."""
    names = [
        score.name if score.name.startswith("hf://") else score.study.registration.folder.resolve().name
        for score in scores
    ]
    renamed = list(map(copy.copy, scores))
    for place, (score, name) in enumerate(zip(renamed, names)):
        score.name = f"{name} #{names[: place + 1].count(name)}" if names.count(name) > 1 else name
    return renamed


def _csv_lines(scores: Sequence[Score]) -> Iterator[bytes]:
    columns = list(CSV_COLUMNS)
    calls = (call for score in scores for call in score.study.calls)
    if any(call.case.system or call.arm.prompt.system or call.arm.prompt.examples for call in calls):
        columns += ["system", "examples"]
    columns += optional_columns(scores)
    factors = factor_columns(scores, columns)
    yield codecs.BOM_UTF8  # without it, Excel misreads UTF-8
    yield _line([*columns, *factors.values()])
    expected_column = columns.index("expected")
    for score in scores:
        for row, call in zip(call_rows(score, columns, list(factors)), score.study.calls, strict=True):
            row[expected_column] = expected(call.case)  # a case without an answer shows its checks
            yield _line(row)


def _line(values: Iterable[object]) -> bytes:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(map(_cell, map(spelled, values)))
    return text.getvalue().encode()


@lru_cache(maxsize=64)  # most cells repeat the row above
def _cell(text: str) -> str:
    text = shortened(text if text.isprintable() else visible(text), MOST_CHARACTERS)
    return f"'{text}" if _FORMULA.match(text) and not _NEGATIVE.fullmatch(text) else text
