"""The rows of a results file, from CSV or JSON Lines.

Unlike a case table's, these become evidence: no value is trimmed, and a null is not an empty reply.
"""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from itertools import islice

from eyechart.evidence.encoding import decode
from eyechart.evidence.layout import MAX_LINE_BYTES
from eyechart.registration.tables.rows import TITLE_ROWS, Row, column_name, tidy

_MARKS = {"model", "prompt_id"}  # the columns by which the header is known


def read_rows(text: str) -> Iterator[Row]:
    """Raises ValueError if the file as a whole cannot be read."""
    if "\0" in text:
        raise ValueError("holds NUL characters, as UTF-16 does; save the file again as UTF-8")
    return _json_rows(text) if text.lstrip().startswith(("{", "[")) else _csv_rows(text)


def _json_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not tidy(line):
            continue
        try:
            record = decode(tidy(line).encode("utf-8"))
            cells = {column_name(key): value for key, value in record.items()}
        except (AttributeError, ValueError) as error:
            reason = f" ({error})" if isinstance(error, ValueError) else ""
            raise ValueError(f"line {number} is not one whole JSON object{reason}") from None
        yield Row(f"line {number}", cells)


def _csv_rows(text: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))  # a reasoning trace can be long
    lines = io.StringIO(text, newline="")
    above, delimiter, names = _header(lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"line {above + 1}"
    try:
        for cells in reader:
            filled = [at for at, cell in enumerate(cells) if tidy(cell)]
            comment = filled == [0] and cells[0].startswith("#")
            if filled and not comment and not _is_header(cells):
                stray = (
                    "a cell is under no header; does one need quotes?" if filled[-1] >= len(names) else None
                )
                yield Row(place, {name: cell for name, cell in zip(names, cells) if name}, stray)
            place = f"line {above + reader.line_num + 1}"
    except csv.Error as error:
        raise ValueError(f"{place}: {error}; is the file cut off, or a quote not closed?") from None


def _is_header(cells: list[str]) -> bool:
    return {column_name(cell) for cell in cells if len(cell) < 40} >= _MARKS


def _header(lines: Iterator[str]) -> tuple[int, str, list[str]]:
    """Reads up to the header, and gives its line number, its delimiter and its columns."""
    for number, line in enumerate(islice(lines, TITLE_ROWS), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if _is_header(cells):
                names = [column_name(cell) for cell in cells]
                if repeated := [name for name in names if name and names.count(name) > 1]:
                    raise ValueError(f"has two columns called '{repeated[0]}'")
                return number, delimiter, names
    raise ValueError("is not vlm-perception's CSV or JSON Lines: no header has model and prompt_id")
