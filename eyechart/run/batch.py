"""Asks a model through its provider's batch interface, so that no call is submitted or paid for twice.

A batch goes through these states, and each is on the disk before the step that follows it:

    intended     its calls are chosen; a file may be uploaded, which costs nothing
    submitting   the provider may have made it, so it is looked for before its calls are sent again
    running      its id is known
    ended        its results are in the journal, or it was never made; only its files are left to delete
    closed       nothing is left to do

A batch is written to a temporary file a call at a time, and its results are read a line at a time.
"""

from __future__ import annotations

import logging
import math
import tempfile
import time
import uuid
from collections import Counter, deque
from dataclasses import dataclass
from functools import partial
from typing import IO, TYPE_CHECKING

from eyechart.core.files import Json
from eyechart.run.backend import Pending, Rounds
from eyechart.run.batch_apis import APIS, BatchApi, Status
from eyechart.run.budget import LOST
from eyechart.run.faults import LONGEST_RETRY_AFTER, Fault
from eyechart.run.http import Client, RequestError, Result
from eyechart.run.providers import Server
from eyechart.run.room import Load, Room
from eyechart.text import counted, printable

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run

log = logging.getLogger(__name__)

FIRST_WAIT = 2.0  # seconds between two looks at the batches; it grows by half, up to the next
LONGEST_WAIT = 60.0
APPEARING = 60.0  # seconds that a batch whose id never came is given to appear in the provider's list
ATTEMPTS = 4  # at one call in one start, and at a download that lacks results
FULL_QUEUE = 86_400.0  # seconds to wait for room in the account's queue, which is as long as a batch can take
OUTAGE_LOOKS = 30  # that fail in a row, after which a batch is left to the next start


@dataclass
class _Batch:
    name: str
    api: BatchApi
    calls: dict[int, Pending]  # by slot, those whose result is not in the journal
    load: Load
    sought_since: float = math.inf
    faults: int = 0  # in a row
    downloads: int = 0
    cancelled: bool = False


class _JournalClosedError(Exception):
    """The run has been left behind, or its disk is full."""


class Batches:
    """Sends and collects one model's batches. With `cancel`, it ends the open ones, and sends none."""

    def __init__(self, run: Run, server: Server, *, cancel: bool = False) -> None:
        self._run, self._state, self._cancel = run, run.state, cancel
        self._model, self._client = server.name, Client(server, 1)
        self._apis: dict[int, BatchApi] = {}  # by the identity of each planned model
        self._apis_by_address: dict[str, BatchApi] = {}  # an address is a URL with its headers
        self._queues: dict[BatchApi, deque[Pending]] = {}
        self._attempts: Counter[int] = Counter()
        self._refusals = 0  # submissions that have failed in a row
        self._room, self._full_since = Room(), math.inf
        self._wait, self._not_before, self._no_batch_before = FIRST_WAIT, 0.0, 0.0
        self._open = [
            self._left_by_an_earlier_start(name, facts["slots"])
            for name, facts in list(self._state.batches.items())
            if facts["model"] == self._model
        ]

    def _left_by_an_earlier_start(self, name: str, slots: list[int]) -> _Batch:
        calls = {slot: Pending(slot, self._state.call_in(slot)) for slot in slots}
        awaited = {slot: calls[slot] for slot in slots if self._state.awaited.get(slot) == name}
        return _Batch(name, self._api(calls[slots[0]]), awaited, Load(len(slots)))

    def _api(self, pending: Pending) -> BatchApi:
        model_id = id(pending.call.arm.model)
        if model_id not in self._apis:
            request = pending.call.request or {}
            api = APIS[self._client.server.provider_name](self._client, request)
            address = f"{request['url']} {request['headers']}"
            self._apis[model_id] = self._apis_by_address.setdefault(address, api)
        return self._apis[model_id]

    def ask(self, rounds: Rounds) -> None:
        try:
            self._take_round(rounds)
            while not self._run.halted.is_set():
                for batch in list(self._open):
                    self._attend(batch)
                self._send_queued()
                if self._open or (self._sending and any(self._queues.values())):
                    pause, self._wait = self._wait, min(LONGEST_WAIT, self._wait * 1.5)
                    self._run.halted.wait(max(pause, self._not_before - time.monotonic()))
                elif not self._take_round(rounds):
                    break
        except _JournalClosedError:
            pass
        finally:
            self._client.close()

    @property
    def _waiting(self) -> int:
        return sum(len(batch.calls) for batch in self._open)

    @property
    def _sending(self) -> bool:
        """A model that has stopped sends no more, and still collects what has been paid for."""
        return not self._cancel and self._run.wants(self._model)

    def _take_round(self, rounds: Rounds) -> bool:
        if not self._sending or (calls := next(rounds, None)) is None:
            return False
        for pending in calls:
            self._queue(pending)
        return True

    def _queue(self, pending: Pending) -> None:
        self._queues.setdefault(self._api(pending), deque()).append(pending)

    def _note(self, batch: _Batch, state: str, **facts: object) -> None:
        if not self._run.note_batch(self._model, {"name": batch.name, "state": state, **facts}):
            raise _JournalClosedError

    def _say(self, line: str, level: int = logging.INFO) -> None:
        log.log(level, "%s", printable(f"{self._model}: {line}"))

    def _back_off(self, fault: Fault) -> None:
        self._not_before = time.monotonic() + min(fault.retry_after, LONGEST_RETRY_AFTER)

    def _send_queued(self) -> None:
        # While a failed submission is in doubt, the next would most likely fail in the same way.
        states = [self._state.batches[batch.name]["state"] for batch in self._open]
        if (self._refusals and "submitting" in states) or time.monotonic() < self._no_batch_before:
            return
        for api, queue in self._queues.items():
            while queue and self._sending:
                batch = _Batch(f"eyechart-{uuid.uuid4().hex[:24]}", api, {}, Load(0))
                # Beside the study, since the system's temporary folder may be held in memory.
                with tempfile.TemporaryFile(dir=self._run.registration.folder) as file:
                    self._fill(batch, queue, file)
                    if not (batch.calls and self._submit(batch, file)):
                        return

    def _fill(self, batch: _Batch, queue: deque[Pending], file: IO[bytes]) -> None:
        """Take as many calls as the provider's limits and the budget allow."""
        api, (head, tail) = batch.api, batch.api.envelope(batch.name)
        most = min(api.most_calls, self._room.calls - self._waiting)
        file.write(head)
        while queue and len(batch.calls) < most:
            slot, call = queue[0]
            body = self._client.payload(call, self._run.read_image)[1]
            item = api.separator * bool(batch.calls) + api.item(f"{batch.name}-{slot}", body)
            if batch.calls and file.tell() + len(item) + len(tail) > api.most_bytes:
                break
            if not self._run.reserve(call._replace(batch=batch.name), wait=not (batch.calls or self._open)):
                break
            file.write(item)
            batch.calls[slot] = queue.popleft()
        file.write(tail)

    def _submit(self, batch: _Batch, file: IO[bytes]) -> bool:
        """Try once to submit the batch. What a failure leaves is cleared up as if a crash had left it."""
        self._open.append(batch)
        batch.load = self._room.load(self._waiting)
        self._note(batch, "intended", model=self._model, slots=list(batch.calls), at=time.time())
        state_if_refused = "closed"
        try:
            reference = batch.api.prepare(batch.name, file)
            state_if_refused = "ended"
            with self._run.in_flight():  # so that Ctrl-C waits for the id
                if not self._sending:
                    return False
                self._note(batch, "submitting", reference=reference)
                self._running(batch, batch.api.submit(batch.name, reference, file), "submitted")
        except RequestError as error:
            self._back_off(error.fault)
            if state_if_refused == "ended" and batch.api.is_full(error):
                self._wait_for_room(batch, error.fault.message)
            else:
                self._refusals += 1
                if error.lasting or self._refusals >= error.fault.attempts:
                    self._run.stop(self._model, f"a batch could not be submitted: {error.fault.message}")
            if error.refused:
                self._end(batch, state_if_refused)
            return False
        return True

    def _wait_for_room(self, batch: _Batch, cause: str) -> None:
        """Put off the next batch, since the account's queue did not take this one."""
        now = time.monotonic()
        self._full_since = min(self._full_since, now)
        if now - self._full_since > FULL_QUEUE:
            self._run.stop(self._model, f"the account's queue has had no room for a day: {cause}")
        elif self._room.refuse(batch.load, self._waiting):
            pause = FIRST_WAIT * 2 ** min(self._room.refusals - 1, 10)
            self._no_batch_before = now + min(pause, LONGEST_RETRY_AFTER)
            most = counted(int(self._room.calls), "call")
            self._say(
                f"the account's queue is full; waiting for room, and then sending at most {most} at once"
            )

    def _running(self, batch: _Batch, id_: str, how: str) -> None:
        self._note(batch, "running", id=id_)
        self._refusals, self._wait = 0, FIRST_WAIT
        self._say(f"{how} the batch {id_}, of {counted(len(batch.calls), 'call')}")

    def _end(self, batch: _Batch, state: str = "ended", **facts: object) -> None:
        """End the batch. Any calls that it still has were never made, and are sent again."""
        self._note(batch, state, **facts)
        self._run.release(self._model, batch.name)
        for pending in batch.calls.values():
            self._queue(pending)
        batch.calls = {}
        if state == "closed":
            self._open.remove(batch)

    def _attend(self, batch: _Batch) -> None:
        """Take the batch as far through its states as it can go now."""
        facts = self._state.batches[batch.name]
        try:
            if facts["state"] == "submitting":
                self._search(batch, facts)
            if facts["state"] == "running":
                self._poll(batch, facts)
            if facts["state"] in ("intended", "ended"):
                self._delete_files(batch, facts)
                self._end(batch, "closed")
            batch.faults = 0
        except RequestError as error:
            batch.faults += 1
            self._back_off(error.fault)
            label, gone = facts.get("id", batch.name), error.status == 404 and facts["state"] == "running"
            if gone and self._cancel:
                self._say(f"the provider no longer has the batch {label}, so it is given up", logging.WARNING)
                lost = Result(None, fault=Fault("skip", f"{LOST}: the provider no longer has its batch"))
                for pending in list(batch.calls.values()):  # they may have been billed
                    self._keep(batch, facts, pending, lost)
                self._end(batch)
            elif gone:
                self._leave(
                    batch, f"the provider does not have the batch {label}, or its results, for this key"
                )
            elif error.lasting or batch.faults >= OUTAGE_LOOKS:
                self._leave(batch, f"the batch {label} cannot be reached: {error.fault.message}")

    def _leave(self, batch: _Batch, reason: str) -> None:
        """Stop attending to the batch. It stays open in the journal, so its calls are not sent again."""
        self._open.remove(batch)
        self._run.stop(self._model, reason)
        self._run.release(self._model, batch.name)

    def _search(self, batch: _Batch, facts: Json) -> None:
        batch.sought_since = min(batch.sought_since, now := time.monotonic())
        known_ids = {other.get("id") or "" for other in list(self._state.batches.values())}
        batch_id, undecided = batch.api.search(batch.name, facts["reference"], len(facts["slots"]), known_ids)
        if batch_id:
            self._running(batch, batch_id, "found")
        elif undecided and self._cancel:
            doubt = f"{' or '.join(undecided)} may be this run's batch, which only its results will show"
            self._leave(batch, f"{doubt}; if it is, cancel it in the provider's console")
        elif not undecided and now - batch.sought_since >= APPEARING:
            self._end(batch)
        elif now == batch.sought_since:
            self._say("a batch may have been made without its id coming back; waiting until that is known")

    def _poll(self, batch: _Batch, facts: Json) -> None:
        status = batch.api.status(facts["id"])
        if status.ending:
            self._collect(batch, facts, status)
        elif self._cancel and not batch.cancelled:
            try:
                batch.api.cancel(facts["id"])
            except RequestError as error:
                if error.status not in (400, 409):  # it is ending already
                    raise
            batch.cancelled, self._wait = True, FIRST_WAIT
            self._say(f"cancelling the batch {facts['id']}, and waiting for the replies that it has")

    def _collect(self, batch: _Batch, facts: Json, status: Status) -> None:
        if status.ending == "failed" and not status.results:
            self._failed(batch, facts["id"], self._client.safe(Fault("stop", status.cause)).message)
            return
        unmade = Result(None, fault=Fault("retry", f"its batch was {status.ending} before the call was made"))
        unmade_slots: set[int] = set()
        for key, received in batch.api.results(status):
            number = key.removeprefix(f"{batch.name}-")
            pending = batch.calls.get(int(number)) if number != key and number.isdecimal() else None
            if self._run.halted.is_set():
                return
            if pending and received:
                self._keep(batch, facts, pending, self._client.read(pending.call.arm.model, received))
            elif pending:
                unmade_slots.add(pending.slot)
        # A download that was cut short without an error must not have calls paid for again.
        batch.downloads += 1
        if batch.calls.keys() - unmade_slots and batch.downloads < ATTEMPTS:
            raise RequestError(Fault("retry", "its results are not complete"))
        # A completed batch has billed the call, so only its user may have it sent again.
        message = f"{LOST}: its batch was {status.ending} without its result"
        lost = Result(None, fault=Fault("skip" if status.ending == "completed" else "retry", message))
        # The files of a batch that seems to lack a result are left, for its user to look into.
        files = [] if batch.calls.keys() - unmade_slots else list(status.files)
        replies = sum(map(self._state.has_reply, facts["slots"]))
        for pending in list(batch.calls.values()):
            was_unmade = pending.slot in unmade_slots
            self._attempts[pending.slot] -= bool(replies and was_unmade)  # its turn had not come
            self._keep(batch, facts, pending, unmade if was_unmade else lost)
        if not self._run.halted.is_set():  # or the journal may have refused a reply
            self._end(batch, files=files)
            self._room.grow(batch.load)
            self._wait, self._full_since, self._no_batch_before = FIRST_WAIT, math.inf, 0.0
            total = counted(len(facts["slots"]), "call")
            self._say(f"the batch {facts['id']} is {status.ending}, with a reply to {replies:,} of {total}")

    def _failed(self, batch: _Batch, id_: str, cause: str) -> None:
        """End a batch of which the provider made no call."""
        if "token_limit_exceeded" in cause:  # OpenAI's limit on what an account has waiting
            self._wait_for_room(batch, cause)
        else:
            self._run.stop(self._model, f"the batch {id_} failed: {cause}")
        self._end(batch)

    def _keep(self, batch: _Batch, facts: Json, pending: Pending, result: Result) -> None:
        del batch.calls[pending.slot]
        batched, fault = Pending(pending.slot, pending.call._replace(batch=facts["id"])), result.fault
        self._run.keep(batched, result.response, fault.message if fault else None, facts["at"], None)
        if not fault:
            return
        self._attempts[pending.slot] += 1
        if fault.action == "stop":
            self._run.stop(self._model, fault.message)
        elif fault.action == "skip" or self._attempts[pending.slot] >= ATTEMPTS:
            self._run.fail(pending, fault.message)
        else:
            self._queue(pending)

    def _delete_files(self, batch: _Batch, facts: Json) -> None:
        deletions = [partial(batch.api.delete_upload, batch.name, facts.get("reference"))]
        for delete in [*deletions, *(partial(batch.api.delete, file) for file in facts.get("files", ()))]:
            try:
                delete()
            except RequestError as error:
                if not error.lasting:
                    raise
                self._say(
                    f"a file of {batch.name} could not be deleted: {error.fault.message}", logging.WARNING
                )
