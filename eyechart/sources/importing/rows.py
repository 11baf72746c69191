"""The rows of a results file, from CSV or JSON Lines.

Unlike a case table's, these become evidence: no value is trimmed, and a null is not an empty reply.
"""

from __future__ import annotations

import io
from collections.abc import Iterator

from eyechart.evidence.encoding import decode
from eyechart.registration.tables.grid import Header, Row, column_name, csv_grid, named_rows, tidy

_HEADER = Header("model and prompt_id, as vlm-perception's files do", {"model", "prompt_id"}.issubset)


def read_rows(text: str) -> Iterator[Row]:
    """Raises ValueError if the file as a whole cannot be read."""
    if text.lstrip().startswith(("{", "[")):
        return _json_rows(text)
    grid, _ = csv_grid(text, _HEADER, hand_typed=False)
    _, rows = named_rows(grid)
    return rows


def _json_rows(text: str) -> Iterator[Row]:
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        if not tidy(line):
            continue
        try:
            record = decode(tidy(line).encode("utf-8"))
        except ValueError as error:
            raise ValueError(f"line {number} is not one whole JSON object ({error})") from None
        if not isinstance(record, dict):
            raise ValueError(f"line {number} is not a JSON object")
        yield Row(f"line {number}", {column_name(key): value for key, value in record.items()})
