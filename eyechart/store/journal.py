"""The journal of a run that is not sealed: a line for each attempt, written the moment it ends.

Line 1 holds the plan. Each later line holds the digest of the line before it, and a `call`, or the facts of a
`start`, a `batch` or a `stop`. So no line can be deleted unnoticed, except from the end, and every start is
counted. A last line without its LF was torn by a crash, and does not count. Memory holds only where each line
starts.
"""

from __future__ import annotations

import os
import re
import threading
import time
from array import array
from collections.abc import Callable, Iterator
from typing import BinaryIO

from eyechart.core.files import Files, Json, decode, get, require, sha256
from eyechart.core.formats import FORMAT, format_of, read_plan
from eyechart.core.records import Call, Registration
from eyechart.core.schedules import Plan
from eyechart.core.verify import Contents, answered, names_of, outcomes_of
from eyechart.store.writing import call_record, encode, write_atomically

JOURNAL = "journal.jsonl"
SYNC_SECONDS = 1.0  # a killed process loses nothing that was written; this is for a power cut
_KINDS = (b"call", b"start", b"batch", b"stop")
_BATCH_STATES = ("intended", "submitting", "running", "ended", "closed")


def begin_journal(plan: Plan) -> None:
    """Write a journal that holds the plan alone, in place of any other."""
    write_atomically(plan.schedule.registration.folder / JOURNAL, [_first_line(plan)])


class Journal:
    """A journal as it was read. The holder of the folder's lock may `open` it; then any thread may add."""

    def __init__(
        self, registration: Registration, on_attempt: Callable[[Call], object] = lambda call: None
    ) -> None:
        """Tells `on_attempt` of each attempt in it. Raises ValueError if it is damaged."""
        self.registration = registration
        self.starts: list[Json] = []
        self.failed: dict[int, list[int]] = {}  # by slot, where its attempts without a reply are
        self.batches: dict[str, Json] = {}  # by name, the facts so far of each that is not closed
        self._lock, self._advancing = threading.Lock(), threading.Lock()
        self._file: BinaryIO | None = None
        self._end, self._previous = 0, ""  # where the last whole line ends, and its digest
        self._read(on_attempt)

    def has_reply(self, slot: int) -> bool:
        return self._replies[slot] > 0

    @property
    def missing(self) -> int:
        """How many of the calls that are due have no reply."""
        return self.due_slots().count(1) - self.replies

    @property
    def most_calls(self) -> int:
        """That the run can make. An adaptive one may stop sooner."""
        return self.plan.schedule.most

    def due_slots(self) -> bytes:
        """For each slot, whether the schedule asks for it, given the replies so far."""
        with self._advancing:
            while slots := next(self._rounds):
                for slot in slots:
                    self._due[slot] = True
            return bytes(self._due)

    def _reply_in(self, slot: int) -> Call | None:
        if not self._replies[slot]:
            return None
        with Files(self.registration.folder).open(JOURNAL) as file:
            record = decode(self._call_at(file, self._replies[slot]))
        return answered(self.plan.schedule.find(*names_of(record))[1], record)

    def contents(self) -> Contents:
        """For the verifier, which checks the calls as they would be sealed."""
        claim = get(self.starts[0], "preregistration", dict, None) if self.starts else None
        return Contents(
            "journal",
            self.registration,
            self.plan,
            lambda files: map(decode, self.calls()),
            (),
            {"starts": self.starts, "batches": self.batches},
            claim,
        )

    def calls(self) -> Iterator[bytes]:
        """Every call as it is sealed, in plan order: the attempts of one call become one record."""
        due = self.due_slots()
        with Files(self.registration.folder).open(JOURNAL) as file:
            for slot, (call, reply) in enumerate(zip(self.plan.schedule.calls(), self._replies)):
                if reply and slot not in self.failed:
                    yield self._call_at(file, reply)
                    continue
                places = self.failed.get(slot, []) + ([reply] if reply else [])
                if not (places or due[slot]):
                    continue
                attempts = [decode(self._call_at(file, place)) for place in places]
                failures = [failure for each in attempts for failure in get(each, "failures", list, ())]
                last = attempts[-1] if attempts else call_record(call, None, sent=False)
                yield encode({**last, "attempts": len(attempts), "failures": failures})

    def open(self, start: Json) -> None:
        """Begin or resume recording. `start` holds the facts of this start."""
        path = self.registration.folder / JOURNAL
        if self._format < FORMAT:
            write_atomically(path, self._upgraded())
            self.starts, self.failed = [], {}
            self._read(lambda call: None)
        self._file = path.open("r+b", buffering=0)
        self._torn, self._synced = True, time.monotonic()
        self._append(b"start", encode(start))
        self.starts.append(start)

    def add(self, slot: int, record: bytes, *, replied: bool) -> None:
        """Takes an encoded record. Raises OSError if the disk takes no more, and leaves the journal sound."""
        with self._lock:
            if self._file is None:  # the run has given this call up
                return
            self._index(slot, self._append(b"call", record), replied)
            if due := time.monotonic() - self._synced > SYNC_SECONDS:
                self._synced = time.monotonic()
                descriptor = os.dup(self._file.fileno())
        if due:  # outside the lock, so that a slow disk holds up one thread alone
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def note_batch(self, facts: Json) -> bool:
        """True once this line and all before it are on the disk. Raises OSError as `add` does."""
        with self._lock:
            if self._file is None:
                return False
            self._index_batch(facts, self._append(b"batch", encode(facts)))
            os.fsync(self._file.fileno())
            return True

    def awaits(self, batch: str, slot: int) -> bool:
        """Whether the journal lacks the result of one of a batch's calls."""
        return not self.has_reply(slot) and self.failed.get(slot, [0])[-1] < self.batches[batch]["place"]

    def close(self) -> None:
        """The closing line makes the last call as hard to delete as any other. A full disk may refuse it."""
        with self._lock:
            if self._file is not None:
                with self._file as file:
                    try:
                        self._append(b"stop", b"{}")
                    except OSError:
                        file.truncate(self._end)
                    finally:
                        self._file = None
                    os.fsync(file.fileno())

    def _append(self, kind: bytes, data: bytes) -> int:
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

    def _index(self, slot: int, place: int, replied: bool) -> None:
        if replied:
            self._replies[slot] = place
            self.replies += 1
        else:
            self.failed.setdefault(slot, []).append(place)

    def _index_batch(self, facts: Json, place: int) -> None:
        name, state = get(facts, "name", str), get(facts, "state", str)
        require(re.fullmatch("eyechart-[0-9a-f]{24}", name) and state in _BATCH_STATES, "it is not a batch")
        if name not in self.batches:
            slots, size = get(facts, "slots", list), self.plan.schedule.size
            require(
                slots and all(type(n) is int and 0 <= n < size for n in slots), "its calls are not planned"
            )
            require(
                facts.get("model") in [each.name for each in self.plan.models], "its model is not planned"
            )
            require(0 <= get(facts, "at", (int, float)) < 1e11, "its time is no time")
        if needed := {"submitting": "reference", "running": "id"}.get(state):
            get(facts, needed, str)
        known = self.batches.setdefault(name, {**facts, "place": place})
        known.update({key: facts[key] for key in ("state", "reference", "id") if key in facts})
        if state == "closed":
            del self.batches[name]

    def _read(self, on_attempt: Callable[[Call], object]) -> None:
        lines, number = Files(self.registration.folder).lines(JOURNAL), 1
        first = next(lines, b"")
        try:
            header = decode(first)
            self._format = format_of(header)
            self.plan = read_plan(self.registration, get(header, "plan", dict), self._format)
            self._replies = array("Q", [0]) * self.plan.schedule.size  # by slot; line 1 is no reply
            self._due, self.replies = bytearray(self.plan.schedule.size), 0
            self._rounds = self.plan.schedule.rounds(outcomes_of(self._reply_in, self.registration.rules))
            self._end, self._previous = len(first), sha256(first)
            for line in filter(lambda line: line.endswith(b"\n"), lines):
                number += 1
                kind, data = self._entry(line)
                if kind == b"call":
                    record = decode(data)
                    slot, call = self.plan.schedule.find(*names_of(record))
                    # Stops a poor reply from being asked for again.
                    require(not self.has_reply(slot), f"case {call.case.id} is repeated after it had a reply")
                    call = answered(call, record)
                    self._index(slot, self._end, call.reply is not None)
                    on_attempt(call)
                elif kind == b"start":
                    self.starts.append(get({"start": decode(data)}, "start", dict))
                elif kind == b"batch":
                    self._index_batch(decode(data), self._end)
                self._end, self._previous = self._end + len(line), sha256(line)
        except ValueError as error:
            raise ValueError(f"{JOURNAL} line {number}: {error}") from None

    def _entry(self, line: bytes) -> tuple[bytes, bytes]:
        """What a line holds, and its JSON."""
        if self._format == 1:
            if not line.startswith(b'{"run":'):
                return b"call", line[:-1]
            start = get(decode(line), "run", dict)
            claim = get(get(start, "options", dict, {}), "preregistration", dict, None)
            return b"start", encode({**start, "preregistration": claim} if claim else start)
        kind, data = _split(line)
        # Stops wrong replies from being deleted, so that resuming would ask for them again.
        chained = line == _line(self._previous, kind, data)
        require(chained, "it does not follow the line before it: a line was changed, added or deleted")
        require(kind in _KINDS, "it is not known to this release; upgrade eyechart")
        return kind, data

    def _call_at(self, file: BinaryIO, place: int) -> bytes:
        file.seek(place)
        line = file.readline()
        return line[:-1] if self._format == 1 else _split(line)[1]

    def _upgraded(self) -> Iterator[bytes]:
        """The lines of a journal of format 1, chained."""
        lines = Files(self.registration.folder).lines(JOURNAL)
        next(lines)
        yield (line := _first_line(self.plan))
        for old in filter(lambda old: old.endswith(b"\n"), lines):
            yield (line := _line(sha256(line), *self._entry(old)))


def _first_line(plan: Plan) -> bytes:
    return encode({"format": FORMAT, "plan": plan.stored}) + b"\n"


def _line(previous: str, kind: bytes, data: bytes) -> bytes:
    return b'{"previous":"%s","%s":%s}\n' % (previous.encode(), kind, data)


def _split(line: bytes) -> tuple[bytes, bytes]:
    kind, _, data = line.partition(b',"')[2].partition(b'":')
    return kind, data[:-2]
