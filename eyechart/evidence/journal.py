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
_SITTING = Shape({"run": OBJECT})


class JournalReader:
    """One pass over a journal."""

    def __init__(self, files: Files) -> None:
        lines = files.lines(JOURNAL)
        first = next(lines, b"")
        self.header = parse(f"{JOURNAL} line 1", first, _HEADER)
        self.end = len(first)  # of the last whole line that was read
        self._problems = files.problems
        self._sittings: list[tuple[int, bytes]] = []
        self._calls = self._call_lines(lines)

    def records(self) -> Iterator[tuple[Json, bytes]]:
        """Each call record with its line. A line that holds none goes to the files' problems."""
        for number, line in self._calls:
            try:
                record = RECORD.check(decode(line))
            except ValueError as error:
                self._problems.append(f"{JOURNAL} line {number}: {error}")
            else:
                yield record, line

    def sittings(self) -> list[Json]:
        """The facts of every sitting. The calls not yet read are passed over, which is quick."""
        for _ in self._calls:
            pass
        return [parse(f"{JOURNAL} line {number}", line, _SITTING)["run"] for number, line in self._sittings]

    def _call_lines(self, lines: Iterator[bytes]) -> Iterator[tuple[int, bytes]]:
        for number, line in enumerate(lines, 2):
            if line.endswith(b"\n"):
                self.end += len(line)
                if line.startswith(b'{"run":'):
                    self._sittings.append((number, line))
                else:
                    yield number, line


def read_journal(files: Files) -> tuple[Json, Iterator[tuple[Json, bytes]]]:
    """The header, and each call record with its line."""
    reader = JournalReader(files)
    return reader.header, reader.records()
