"""Reads and writes the file of a run that is not sealed. What its lines mean is in `progress.py`.

Line 1 holds the plan. Each later line holds the digest of the line before it, so no line can be deleted
unnoticed, except from the end. A last line without its LF was torn by a crash, and does not count.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO, Generic, TypeVar

from eyechart.core.files import Files, Json, decode, get, require, sha256
from eyechart.core.formats import FORMAT, format_of, read_plan
from eyechart.core.records import Registration
from eyechart.core.schedules import Plan
from eyechart.core.verify import Contents
from eyechart.store.progress import Progress
from eyechart.store.writing import call_record, encode, write_atomically

JOURNAL = "journal.jsonl"
SYNC_SECONDS = 1.0  # a killed process loses nothing that was written; this is for a power cut
Fold = TypeVar("Fold", bound=Progress)


def begin_journal(plan: Plan, options: Json | None = None) -> None:
    """Write a journal of one line, in place of any other."""
    write_atomically(plan.schedule.registration.folder / JOURNAL, [_first_line(plan, options)])


class Journal(Generic[Fold]):
    """Holds a journal's `state`. The holder of the folder's lock may `open` it; then any thread may write."""

    state: Fold

    def __init__(self, registration: Registration, fold: Callable[[Plan, Json | None], Fold]) -> None:
        """Reads it into a new `fold`. Raises ValueError if it is damaged."""
        self.registration, self._fold = registration, fold
        self.lock = threading.RLock()  # the state does not change while this is held
        self._file: BinaryIO | None = None
        self._end, self._previous = 0, ""  # where the last whole line ends, and its digest
        self._read()

    def contents(self) -> Contents:
        """Returns what the verifier needs to check the calls as they would be sealed."""
        state = self.state
        claim = get(state.starts[0], "preregistration", dict, None) if state.starts else None
        run = {"starts": state.starts, "batches": state.batches, "unused": state.unused}
        return Contents(
            "journal", self.registration, state.plan, lambda files: map(decode, self.calls()), (), run, claim
        )

    def calls(self) -> Iterator[bytes]:
        """Yields every call as it is sealed, in plan order. The attempts of one call become one record."""
        state = self.state
        due = state.due_slots()
        with Files(self.registration.folder).open(JOURNAL) as file:
            for slot, (call, reply) in enumerate(zip(state.plan.schedule.calls(), state.reply_places)):
                if reply and slot not in state.failed:
                    yield self._call_at(file, reply)
                    continue
                places = state.failed.get(slot, []) + ([reply] if reply else [])
                if not (places or due[slot]):
                    continue
                attempts = [decode(self._call_at(file, place)) for place in places]
                failures = [failure for attempt in attempts for failure in get(attempt, "failures", list, ())]
                last = attempts[-1] if attempts else call_record(call, None, sent=False)
                final = {"given_up": True} if slot in state.given_up else {}
                yield encode({**last, "attempts": len(attempts), "failures": failures, **final})

    def reply_record(self, slot: int) -> Json:
        """Returns the record of the attempt that gave a call its reply."""
        with Files(self.registration.folder).open(JOURNAL) as file:
            record: Json = decode(self._call_at(file, self.state.reply_places[slot]))
        return record

    def open(self, start: Json) -> None:
        """Begin or resume recording. `start` holds the facts of this start."""
        path = self.registration.folder / JOURNAL
        if self._format < FORMAT:
            write_atomically(path, self._upgraded())
            self._read()
        self._file = path.open("r+b", buffering=0)
        self._torn, self._synced = True, time.monotonic()
        self.write("start", start)

    def write(self, kind: str, entry: Json) -> bool:
        """Add a line, and fold it into the state. Returns False if the journal has been closed.

        Raises OSError if the disk takes no more, and leaves the journal sound.
        """
        data = encode(entry)
        with self.lock:
            if self._file is None:
                return False
            self.state.apply(kind, entry, self._append(kind, data))
            late = kind == "call" and time.monotonic() - self._synced > SYNC_SECONDS
            if not (late or kind == "batch"):  # a batch's next step waits until this one is on the disk
                return True
            self._synced, descriptor = time.monotonic(), os.dup(self._file.fileno())
        try:  # outside the lock, so that a slow disk holds up one thread alone
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
        return True

    def close(self) -> None:
        """The closing line makes the last call as hard to delete as any other. A full disk may refuse it."""
        with self.lock:
            if self._file is not None:
                with self._file as file:
                    try:
                        self.write("stop", {})
                    except OSError:
                        file.truncate(self._end)
                    finally:
                        self._file = None
                    os.fsync(file.fileno())

    def _append(self, kind: str, data: bytes) -> int:
        assert self._file
        line = _line(self._previous, kind, data)
        if self._torn:
            self._file.truncate(self._end)
            self._file.seek(self._end)
        self._torn, written = True, 0
        while written < len(line):
            written += self._file.write(line[written:])
        place, self._end, self._previous, self._torn = self._end, self._end + written, sha256(line), False
        return place

    def _read(self) -> None:
        lines, number = Files(self.registration.folder).lines(JOURNAL), 1
        first = next(lines, b"")
        try:
            header = decode(first)
            self._format = format_of(header)
            plan = read_plan(self.registration, get(header, "plan", dict), self._format)
            self.state = self._fold(plan, get(header, "options", dict, None))
            self._end, self._previous = len(first), sha256(first)
            for line in filter(lambda line: line.endswith(b"\n"), lines):
                number += 1
                kind, data = self._entry(line)
                self.state.apply(kind, decode(data), self._end)
                self._end, self._previous = self._end + len(line), sha256(line)
        except ValueError as error:
            raise ValueError(f"{JOURNAL} line {number}: {error}") from None

    def _entry(self, line: bytes) -> tuple[str, bytes]:
        """Returns a line's kind, and its JSON."""
        if self._format == 1:
            if not line.startswith(b'{"run":'):
                return "call", line[:-1]
            start = get(decode(line), "run", dict)
            claim = get(get(start, "options", dict, {}), "preregistration", dict, None)
            return "start", encode({**start, "preregistration": claim} if claim else start)
        kind, data = _split(line)
        # Stops wrong replies from being deleted, so that resuming would ask for them again.
        chained = line == _line(self._previous, kind, data)
        require(chained, "it does not follow the line before it: a line was changed, added or deleted")
        return kind, data

    def _call_at(self, file: BinaryIO, place: int) -> bytes:
        file.seek(place)
        line = file.readline()
        return line[:-1] if self._format == 1 else _split(line)[1]

    def _upgraded(self) -> Iterator[bytes]:
        """Yields the lines of a journal of format 1, chained."""
        lines = Files(self.registration.folder).lines(JOURNAL)
        next(lines)
        yield (line := _first_line(self.state.plan, None))
        for old in filter(lambda old: old.endswith(b"\n"), lines):
            yield (line := _line(sha256(line), *self._entry(old)))


def _first_line(plan: Plan, options: Json | None) -> bytes:
    header = {"format": FORMAT, "plan": plan.stored, **({"options": options} if options else {})}
    return encode(header) + b"\n"


def _line(previous: str, kind: str, data: bytes) -> bytes:
    return b'{"previous":"%s","%s":%s}\n' % (previous.encode(), kind.encode(), data)


def _split(line: bytes) -> tuple[str, bytes]:
    kind, _, data = line.partition(b',"')[2].partition(b'":')
    return kind.decode("ascii", "replace"), data[:-2]
