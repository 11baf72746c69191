"""Makes one start of a run: it gives each backend the calls that are due, and writes what comes of them.

Whatever must outlast this start is written to the journal, and is known only from the state. This holds the
rest: why a model has stopped, and which calls have had their tries. No backend waits for another's rounds.
"""

from __future__ import annotations

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from eyechart.core.files import Json, sha256
from eyechart.core.records import Call, Image
from eyechart.errors import EvidenceError
from eyechart.run.backend import Backend, Pending, Rounds
from eyechart.run.bar import Bar
from eyechart.run.budget import LOST, Budget
from eyechart.run.folder import timestamp
from eyechart.run.http import THREAD
from eyechart.run.reuse import Reuse
from eyechart.run.rounds import round_of
from eyechart.run.state import State
from eyechart.store.journal import Journal
from eyechart.store.writing import call_record
from eyechart.text import counted, printable

log = logging.getLogger(__name__)

GRACE = 60.0  # seconds that an interrupted run waits for the replies in flight


class Run:
    """Holds what the backends share. Any thread may use it."""

    def __init__(self, journal: Journal[State], reuse: Reuse | None) -> None:
        """The journal must be open."""
        self.state, self.registration = journal.state, journal.registration
        options = self.state.options()
        self.budget = Budget(self.state.bill, options.prices, options.budget)
        self.halted = threading.Event()
        self.over_budget = False
        self._journal, self._reuse, self._settings = journal, reuse, options.entries
        self._reasons: list[str] = []  # why the whole run halted
        self._stopped: dict[str, str] = {}  # by model, why it alone stopped
        self._tried: dict[int, tuple[str, str]] = {}  # by slot, a failed call's model and last error
        self._failed_before = set(self.state.failed)  # the slots that failed in an earlier start
        self._hopeless: set[int] = set()  # the slots whose failure is not put down to an outage
        self._errors: list[BaseException] = []  # of other threads, to be raised again in the caller's
        self._in_flight = 0
        # By model, the slots and the batches whose bill this start is waiting for.
        self._unbilled: dict[str, set[int | str]] = defaultdict(set)
        for name, facts in self.state.batches.items():
            self._unbilled[facts["model"]].add(name)
        self._filling: dict[str, float] = {}  # by model, the worst case of a batch that is not journalled yet
        self._changed, self._advancing = threading.Condition(journal.lock), threading.Lock()
        self._bar = Bar(self.state.plan.schedule.most, self._done)

    def ask(self, backends: Sequence[Backend]) -> None:
        """Returns, or raises, only once the replies in flight are in the journal or have been left behind."""
        with self._bar:
            self._close_lost_attempts()
            self._due(())  # whatever can be reused is taken before anything is paid for
            try:
                in_background = [backend for backend in backends if backend.in_background]
                threads = [self._thread(partial(self._ask, backend)) for backend in in_background]
                for backend in backends:
                    if not backend.in_background and any(map(self.wants, backend.models)):
                        self._ask(backend)
                _join(threads)
            except BaseException:
                self.halt("interrupted")
                self._drain()
                raise
        if self._errors:
            raise self._errors[0]

    def _ask(self, backend: Backend) -> None:
        backend.ask(self._rounds(backend), self)

    def side_by_side(self, work: Callable[[], None], threads: int) -> None:
        """Do the work in each of so many threads, and wait for them all."""
        _join([self._thread(work) for _ in range(threads)])

    def _thread(self, work: Callable[[], None]) -> threading.Thread:
        """Start the work in a daemon thread, so that a second Ctrl-C can leave it behind."""
        thread = threading.Thread(target=self.guarded()(work), name=THREAD, daemon=True)
        thread.start()
        return thread

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Halt the run if a backend's thread raises, and keep the exception for the caller's thread."""
        try:
            yield
        except BaseException as error:  # a user's function can raise KeyboardInterrupt
            self._errors.append(error)
            self.halt("an error")

    def _close_lost_attempts(self) -> None:
        """A call that an earlier start sent, and never heard of again, may have been billed."""
        for slot, sent_at in list(self.state.sent_at.items()):
            error = f"{LOST}: the run ended before its response came"
            self.keep(Pending(slot, self.state.call_in(slot)), None, error, sent_at, None)

    def _rounds(self, backend: Backend) -> Rounds:
        before = bytes(self.state.plan.schedule.size)
        while (due := self._due(backend.models)) != before:
            yield round_of(self.state, backend, due, before)
            before = due

    def _due(self, finished: Container[str]) -> bytes:
        """Returns the due slots, after reuse. `finished` are the models whose round has had its tries."""
        with self._advancing:
            for (model, _, _), slots in self.state.ladder_rounds.items():
                if model in finished and self.wants(model) and self.state.replies[model]:
                    self._give_up(slots)
            due = self._reuse.take(self.state, self.write) if self._reuse else self.state.due_slots()
        self._after_replies()
        return due

    def _give_up(self, ladder_round: list[int]) -> None:
        """A few calls that always fail must not stall a ladder. More of them may be an outage."""
        failed = [slot for slot in ladder_round if not self.state.is_settled(slot)]
        few = 0 < len(failed) <= max(1, len(ladder_round) // 4)
        if few and self._hopeless.issuperset(failed) and self.write("given_up", {"slots": failed}):
            for slot in failed:
                del self._tried[slot]

    def _drain(self) -> None:
        if self._in_flight:
            self._bar.warn(f"waiting for {counted(self._in_flight, 'call')} in flight; Ctrl-C again gives up")
        until = time.monotonic() + GRACE
        while self._in_flight and time.monotonic() < until:
            time.sleep(0.02)

    def halt(self, reason: str) -> None:
        with self._changed:
            if reason not in self._reasons:
                self._reasons.append(reason)
            self.halted.set()
            self._changed.notify_all()

    def stop(self, model: str, reason: str) -> None:
        with self._changed:
            if model in self._stopped:
                return
            self._stopped[model] = reason
            others_go_on = len(self._stopped) < len(self._settings)
            self._changed.notify_all()
        if others_go_on:
            self._bar.warn(f"{model} is stopped: {reason}")

    def wants(self, model: str) -> bool:
        return not self.halted.is_set() and model not in self._stopped

    def write(self, kind: str, entry: Json) -> bool:
        """Returns whether the line was journalled. It is not on a full disk, or in a run left behind."""
        try:
            return self._journal.write(kind, entry)
        except OSError as failure:
            self.halt(f"the journal cannot be written: {failure.strerror}")
            return False

    @contextmanager
    def sending(self, pending: Pending) -> Iterator[bool]:
        """Wait for room in the budget, and journal the attempt. If it gives True, send once and `keep`."""
        slot, call = pending
        with self._changed:
            has_room = self._has_room(call, wait=True)
            if admitted := has_room and self.write("sent", {"slot": slot, "at": round(time.time(), 3)}):
                self._unbilled[call.model].add(slot)
                self._in_flight += 1
        try:
            yield admitted
        finally:
            with self._changed:
                self._in_flight -= admitted
                self.release(call.model, slot)

    @contextmanager
    def in_flight(self) -> Iterator[None]:
        """An interrupted run waits for what is done within this."""
        with self._changed:
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1

    def reserve(self, call: Call, *, wait: bool) -> bool:
        """Returns whether the budget has room for a call in its batch, which must be released later."""
        assert call.batch
        with self._changed:
            if admitted := self._has_room(call, wait=wait):
                self._filling[call.model] = self._filling.get(call.model, 0) + self._most(call)
                self._unbilled[call.model].add(call.batch)
            return admitted

    def note_batch(self, model: str, facts: Json) -> bool:
        """From its first line on, the state counts a batch's calls, in place of what was reserved."""
        written = self.write("batch", facts)
        with self._changed:
            self._filling.pop(model, None)
            self._changed.notify_all()
        return written

    def release(self, model: str, slot_or_batch: int | str) -> None:
        """Note that no more of the bill of this call or batch is to come in this start."""
        with self._changed:
            self._unbilled[model].discard(slot_or_batch)
            self._changed.notify_all()

    def _most(self, call: Call) -> float:
        return 0.0 if self.budget.limit is None else self.budget.most(self.state.bill.worst_case(call))

    def _has_room(self, call: Call, *, wait: bool) -> bool:
        """The caller must hold the lock. If waiting cannot make room in the budget, the run halts."""
        while self.wants(call.model):
            if self.budget.limit is None:
                return True
            # A model's first call goes alone, since only its bill shows how this server counts an image.
            its_turn = call.model in self.state.bill.excess or not self._unbilled[call.model]
            if its_turn and self.budget.has_room_for(sum(self._filling.values()) + self._most(call)):
                return True
            if not wait:
                break
            if any(self._unbilled.values()):
                self._changed.wait()
            else:
                self.over_budget = True
                hosted = "url" in call.arm.model.settings
                advice = "; a run with a lower --max-tokens needs less room" if hosted else ""
                self.halt(
                    f"the budget of {self.budget.limit:g} is reached: a call to {call.model} could cost "
                    f"{self._most(call):.6g}, which is more than is left{advice}"
                )
        return False

    def keep(
        self,
        pending: Pending,
        response: Json | None,
        error: str | None,
        started: float,
        seconds: float | None,
    ) -> None:
        """Write an attempt to the journal. `error` says why it has no reply. A batch gives no `seconds`."""
        call, requested_at = pending.call, timestamp(started)
        duration = {} if seconds is None else {"duration_ms": round(seconds * 1000)}
        batch: Json = {"batch": call.batch} if call.batch else {}
        timing = {"requested_at": requested_at, **duration}
        record = call_record(call, response, attempts=1, timing=timing, **batch)
        if error is not None:
            record["failures"] = [
                {"requested_at": requested_at, "error": error, "response": response, **batch}
            ]
            log.debug("%s, case %s: %s", call.model, printable(call.case.id), printable(error))
        self.write("call", record)
        self._after_replies()

    def fail(self, pending: Pending, error: str, *, outage: bool = False) -> None:
        """Note that the call has had its tries in this start. With `outage`, any other might fail too."""
        if not outage or pending.slot in self._failed_before:
            self._hopeless.add(pending.slot)
        self._tried[pending.slot] = pending.call.model, f"case {pending.call.case.id}: {error}"
        self._after_replies()

    def _after_replies(self) -> None:
        """Stop each model whose reply a default cap cut off. Only its user's cap may decide a score."""
        for model, reason in self.state.capped(self._settings).items():
            self.stop(model, reason)
            self._stopped[model] = reason  # in place of any other reason, since this one will last
        self._bar.show(self._done + len(self._tried), len(self._tried) + len(self.state.given_up))

    @property
    def _done(self) -> int:
        return sum(list(self.state.replies.values())) + len(self.state.given_up)

    def read_image(self, image: Image) -> bytes:
        """A call names its images by digest, so the very bytes that are sent are checked against it."""
        with open(f"{self.registration.folder}/{self.registration.image_file(image)}", "rb") as file:
            data = file.read()
        if sha256(data) != image.digest:
            raise EvidenceError(f"{file.name}: the image has changed since it was registered")
        return data

    def problems(self) -> list[str]:
        """Returns why calls were left without a reply."""
        tried = list(self._tried.values())
        last_errors, stopped = dict(tried), dict(self._stopped)
        failed = [
            f"{model}: {counted(count, 'call')} failed; the last was {last_errors[model]}"
            for model, count in Counter(model for model, _ in tried).items()
            if model not in stopped
        ]
        return [*self._reasons, *(f"{model}: {reason}" for model, reason in stopped.items()), *failed]

    def never_replied(self) -> list[str]:
        """Returns the models that were asked, and have only failed."""
        return sorted({*self._stopped, *dict(list(self._tried.values()))} - self.state.replies.keys())


def _join(threads: Sequence[threading.Thread]) -> None:
    for thread in threads:
        while thread.is_alive():  # on Windows, Ctrl-C ends no wait without a limit
            thread.join(0.5)
