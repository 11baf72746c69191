"""Reading the journal of a run that is not sealed.

Line 1 holds the plan. Each later line is a call record, or the facts of one sitting under the key `run`.
A last line without its LF was torn by a crash, and does not count.
"""

from __future__ import annotations

from collections.abc import Iterator

from eyechart.evidence.calls import RECORD
from eyechart.evidence.encoding import INTEGER, OBJECT, Shape, decode
from eyechart.evidence.files import Files, parse
from eyechart.evidence.layout import JOURNAL
from eyechart.protocols.base import Json

_HEADER = Shape({"format": INTEGER, "plan": OBJECT})


def read_journal(files: Files) -> tuple[Json, Iterator[tuple[Json, bytes]]]:
    """The header, and each call record with its line."""
    lines = files.lines(JOURNAL)
    return parse(f"{JOURNAL} line 1", next(lines, b""), _HEADER), _records(files, lines)


def _records(files: Files, lines: Iterator[bytes]) -> Iterator[tuple[Json, bytes]]:
    for number, line in enumerate(lines, 2):
        if line.endswith(b"\n") and not line.startswith(b'{"run":'):
            try:
                record = RECORD.check(decode(line))
            except ValueError as error:
                files.problems.append(f"{JOURNAL} line {number}: {error}")
            else:
                yield record, line
