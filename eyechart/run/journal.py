"""Writing the journal: a line for each attempt, handed to the operating system the moment it ends.

Only where each line starts is kept in memory. Sealing reads the lines back in plan order, and folds the
attempts of one call into one record.
"""

from __future__ import annotations

import os
import threading
import time
from array import array
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import BinaryIO, NamedTuple

from eyechart.errors import EvidenceError
from eyechart.evidence.calls import Ledger, reply_of
from eyechart.evidence.encoding import decode, encode
from eyechart.evidence.files import Files, UnreadableError
from eyechart.evidence.journal import JournalReader
from eyechart.evidence.layout import FORMAT, JOURNAL
from eyechart.evidence.plan import Plan
from eyechart.evidence.writing import call_record, write_atomically
from eyechart.protocols.base import Json, Reply
from eyechart.recording.slots import Planned, Slots

SYNC_SECONDS = 1.0  # a killed process loses nothing that was written; this is for a power cut


class Attempt(NamedTuple):
    request: Json
    response: Json | None
    error: str | None  # why it has no reply
    started: float
    seconds: float


class Begun(NamedTuple):
    """What a journal says of its run."""

    plan: Json
    sittings: list[Json]
    replied: bool


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")[:-6] + "Z"


def read_begun(folder: Path) -> Begun | None:
    if not (folder / JOURNAL).exists():
        return None
    files = Files(folder)
    try:
        reader = JournalReader(files)
        replied = any(record.get("status") != "error" for record, _ in reader.records())
        # A line that cannot be read may hold a reply.
        return Begun(reader.header["plan"], reader.sittings(), replied or bool(files.problems))
    except UnreadableError as error:
        raise EvidenceError(f"{folder}: the journal is damaged: {error}") from None


def begin(folder: Path, plan: Json, sitting: Json) -> None:
    lines = ({"format": FORMAT, "plan": plan}, {"run": sitting})
    write_atomically(folder / JOURNAL, [encode(line) + b"\n" for line in lines])


class Journal:
    """For the holder of the folder's lock. Any thread may `add`."""

    def __init__(self, plan: Plan, on_reply: Callable[[Planned, Reply], None]) -> None:
        """Reads and checks what is there, and tells `on_reply` of each reply in it."""
        self.slots = Slots(plan)
        self.failed: dict[int, list[int]] = {}  # by slot, where its failed attempts are
        self.missing = plan.size
        self.replied: set[str] = set()  # the models that have any reply
        self.served = {arm.model: Counter[str]() for arm in plan.arms}
        self._replies = array("Q", [0]) * plan.size  # by slot, where its reply is; line 1 is no reply
        self._path = plan.registration.folder / JOURNAL
        self._end = self._read(plan, on_reply)
        self._lock = threading.Lock()
        self._synced = time.monotonic()
        self._torn = True
        self._file = self._path.open("r+b", buffering=0)

    def has_reply(self, slot: int) -> bool:
        return self._replies[slot] > 0

    def add_sitting(self, sitting: Json) -> None:
        with self._lock:
            self._append(encode({"run": sitting}) + b"\n")

    def add(self, call: Planned, attempt: Attempt) -> None:
        """Raises OSError if the disk takes no more, and leaves the journal sound."""
        record = _record(call, attempt)
        line, reply = encode(record) + b"\n", reply_of(call.arm, record)
        with self._lock:
            if self._file.closed:  # the run gave this call up
                return
            self._index(call, self._append(line), reply)
            if due := time.monotonic() - self._synced > SYNC_SECONDS:
                self._synced = time.monotonic()
                descriptor = os.dup(self._file.fileno())
        if due:  # outside the lock, so that a slow disk holds up one thread alone
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def close(self) -> None:
        with self._lock, self._file:
            os.fsync(self._file.fileno())

    def calls(self) -> Iterator[bytes]:
        """Every planned call as it is sealed, in plan order."""
        with self._path.open("rb") as file:
            for slot, start in enumerate(self._replies):
                if start and slot not in self.failed:
                    yield _line_at(file, start)
                else:
                    starts = self.failed.get(slot, []) + ([start] if start else [])
                    yield encode(_folded(self.slots[slot], [decode(_line_at(file, at)) for at in starts]))

    def _append(self, line: bytes) -> int:
        if self._torn:
            self._file.truncate(self._end)
            self._file.seek(self._end)
        self._torn = True
        written = 0
        while written < len(line):
            written += self._file.write(line[written:])
        start, self._end, self._torn = self._end, self._end + written, False
        return start

    def _index(self, call: Planned, start: int, reply: Reply | None) -> None:
        if reply is None:
            self.failed.setdefault(call.slot, []).append(start)
            return
        self._replies[call.slot] = start
        self.missing -= 1
        self.replied.add(call.arm.model)
        if reply.served:
            self.served[call.arm.model][reply.served] += 1

    def _read(self, plan: Plan, on_reply: Callable[[Planned, Reply], None]) -> int:
        """Where the last whole line ends."""
        folder = plan.registration.folder
        files = Files(folder)
        reader, ledger = JournalReader(files), Ledger(plan, files.problems, sealed=False)
        for record, line in reader.records():
            if entered := ledger.enter(record, line):
                slot, reply = entered
                call = self.slots[slot]
                self._index(call, reader.end - len(line), reply)
                if reply:
                    on_reply(call, reply)
        if files.problems:
            raise EvidenceError(
                f"{folder}: the journal is damaged, so nothing was sent",
                [*files.problems, "delete a damaged line to have its call sent again"],
            )
        return reader.end


def _line_at(file: BinaryIO, start: int) -> bytes:
    file.seek(start)
    return file.readline()[:-1]


def _call_record(call: Planned, request: Json | None, response: Json | None, **rest: object) -> Json:
    return call_record(call.case["id"], call.arm.model, call.arm.prompt, call.rep, request, response, **rest)


def _record(call: Planned, attempt: Attempt) -> Json:
    requested_at = timestamp(attempt.started)
    timing = {"requested_at": requested_at, "duration_ms": round(attempt.seconds * 1000)}
    record = _call_record(
        call, attempt.request, attempt.response, status="replied", attempts=1, timing=timing
    )
    if attempt.error is not None:
        failure = {"requested_at": requested_at, "error": attempt.error, "response": attempt.response}
        record.update(status="error", failures=[failure])
    return record


def _folded(call: Planned, attempts: list[Json]) -> Json:
    if not attempts:
        return _call_record(call, None, None, status="error", attempts=0)
    failures = [failure for attempt in attempts for failure in attempt.get("failures", ())]
    return {**attempts[-1], "attempts": len(attempts), "failures": failures}
