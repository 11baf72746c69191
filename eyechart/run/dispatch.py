"""Asking the planned calls that have no reply, and writing each attempt to the journal.

Each provider has its own pool of threads, and each model that is asked in batches its own thread, so a slow
one holds up no other. Local models and functions run beside them, one after another. Calls come in rounds,
since a round may depend on the replies to the one before; no provider or model waits for another's rounds.
"""

from __future__ import annotations

import logging
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Container, Generator, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from typing import Any

from tqdm import tqdm

from eyechart.core.files import IMAGES, Json, sha256
from eyechart.core.records import Call, Case, Image, Response
from eyechart.errors import EvidenceError, InputError
from eyechart.run import local
from eyechart.run.batch import Batches
from eyechart.run.budget import Budget
from eyechart.run.faults import FAILED_CALLS
from eyechart.run.folder import timestamp
from eyechart.run.function import Function
from eyechart.run.http import Result
from eyechart.run.models import ModelSpec, capped, default_cap, is_cut_off
from eyechart.run.pool import Pool
from eyechart.run.providers import Server, origin
from eyechart.run.reuse import Reuse
from eyechart.run.rounds import Pending, rounds
from eyechart.store.journal import Journal
from eyechart.store.writing import call_record, encode
from eyechart.text import counted, printable

log = logging.getLogger(__name__)

GRACE = 60.0  # seconds that an interrupted run waits for the replies in flight


class _Bar(tqdm):  # type: ignore[type-arg]
    """Standard error may be a pipe whose reader has gone, and that must not cost a reply."""

    monitor_interval = 0

    def display(self, *args: Any, **options: Any) -> None:
        with suppress(OSError):
            super().display(*args, **options)

    def clear(self, nolock: bool = False) -> None:
        with suppress(OSError), _BAR_LOCK:
            super().clear(nolock=True)

    def close(self) -> None:
        with suppress(OSError):
            super().close()


_BAR_LOCK = threading.RLock()
_Bar.set_lock(_BAR_LOCK)  # its own lock is between processes, and is left behind by a kill


class Dispatcher:
    """What one start's threads share: the journal, the budget, the progress bar and the reasons to stop."""

    def __init__(
        self,
        journal: Journal,
        specs: Mapping[str, ModelSpec],
        budget: Budget,
        replied: set[str],
        reuse: Reuse | None,
    ) -> None:
        """It adds each model that gives a reply to `replied`."""
        self.journal, self._reuse = journal, reuse
        self.halted = threading.Event()
        self.capped = False  # whether a default cap has cut a reply off
        self._specs, self._budget, self._replied = specs, budget, replied
        self._reasons: list[str] = []  # why the whole run halted
        self._stopped: dict[str, str] = {}  # by model, why it alone stopped
        self._given_up: Counter[str] = Counter()
        self._last_errors: dict[str, str] = {}
        self._in_flight = 0
        self._changed = threading.Condition()
        self._bar = _Bar(
            total=journal.most_calls,
            initial=journal.replies,
            unit="call",
            miniters=1,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            dynamic_ncols=True,
        )

    def ask(self, concurrency: int | None, ray: str | None, *, cancel: bool = False) -> None:
        """Returns, or raises, only once the replies in flight are in the journal or have been given up.

        With `cancel`, it asks nothing, and ends the batches that are running.
        """
        batched = [spec.server() for spec in self._specs.values() if spec.batched]
        singly = {name: spec for name, spec in self._specs.items() if not (spec.batched or cancel)}
        providers: dict[Hashable, list[Server]] = {}
        for server in (spec.server() for spec in singly.values() if spec.hosted):
            providers.setdefault((server.provider_name, origin(server.url)), []).append(server)
        with self._bar, ExitStack() as stack:
            pools: list[Pool | Batches] = [Pool(self, each, concurrency) for each in providers.values()]
            pools += (Batches(self, server, cancel=cancel) for server in batched)
            for pool in pools:
                stack.callback(pool.close)
            try:
                for pool in pools:
                    pool.start()
                for name, spec in singly.items():
                    if not spec.hosted and self.wants(name):
                        self._ask_here(name, spec, ray)
                for pool in pools:
                    while not pool.finished.wait(0.5):  # on Windows, Ctrl-C ends no wait without a limit
                        pass
            except BaseException:
                self.halt("interrupted")
                self._drain()
                raise
            finally:
                self.show_progress()
        for pool in pools:
            if pool.error:
                raise pool.error

    def rounds(
        self, models: Container[str], together: Callable[[Case], Hashable] = lambda case: case.id
    ) -> Iterator[Iterator[Pending]]:
        """The calls of these models that are to be sent. Those that a reused study holds are recorded."""
        return rounds(self.journal, models, together, self._take_held if self._reuse else None)

    def _take_held(self, pending: Pending) -> None:
        assert self._reuse
        if taken := self._reuse.take(pending.call, self.journal.registration):
            record, response = taken
            self.journal.add(pending.slot, record, replied=True)
            self._replied.add(pending.call.model)
            self.note_cut_off(pending.call, response)

    def _ask_here(self, name: str, spec: ModelSpec, ray: str | None) -> None:
        asked: dict[int, Call] = {}
        failures = 0  # in a row
        try:
            with closing(self._answers(name, spec, ray, asked)) as answers:
                for job, body, error, started, seconds in answers:
                    pending = Pending(job.key, asked.pop(job.key))
                    if body and spec.loaded:  # a model in memory goes by the name that its user gave it
                        body = {**body, "model": spec.bare_name}
                    response = None if body is None else {"status": 200, "headers": {}, "body": body}
                    self.keep(pending, response, error, started, seconds)
                    if error is not None:
                        self.give_up(pending.call, error)
                    elif response:
                        self.note_cut_off(pending.call, pending.call.arm.model.protocol.read(response, {}))
                    failures = 0 if error is None else failures + 1
                    # A function may pay for replies that it then loses.
                    if spec.function and failures == FAILED_CALLS:
                        self.stop(name, f"{failures} calls in a row failed ({error})")
                    if not self.wants(name):
                        break
        except InputError as refusal:  # its weights cannot be loaded, which is no reason to stop the others
            self.stop(name, refusal.message)

    def _answers(
        self, name: str, spec: ModelSpec, ray: str | None, asked: dict[int, Call]
    ) -> Generator[local.Answer, None, None]:
        """Of a local model or a function, round by round. It puts each call in `asked`, by its slot."""
        images = self.journal.registration.folder / IMAGES

        def jobs(calls: Iterable[Pending]) -> Iterator[local.Job]:
            for slot, call in calls:
                asked[slot] = call
                yield local.Job(slot, call.conversation, images)

        # The engine encodes an image once for the calls that are next to each other.
        planned = self.rounds([name], lambda case: tuple(image.name for image in case.images) or case.id)
        for calls in planned:
            if first := next(calls, None):
                break
        else:  # no weights are loaded for a model that has nothing to answer
            return
        now, later = jobs(chain([first], calls)), map(jobs, planned)
        if spec.function is None:
            yield from local.answer(
                spec.loaded or spec.bare_name, first.call.arm.model.settings, now, ray, later
            )
        else:
            function = Function(spec.function)
            yield from (function.answer(job, self.read_image) for each in chain([now], later) for job in each)

    def _drain(self) -> None:
        if self._in_flight:
            self._warn(f"waiting for {counted(self._in_flight, 'call')} in flight; Ctrl-C again gives up")
        until = time.monotonic() + GRACE
        while self._in_flight and time.monotonic() < until:
            time.sleep(0.02)

    def _warn(self, line: str) -> None:
        with _Bar.external_write_mode(file=sys.stderr):
            log.warning("%s", printable(line))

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
            others_go_on = len(self._stopped) < len(self._specs)
        if others_go_on:
            self._warn(f"{model} is stopped: {reason}")

    def note_cut_off(self, call: Call, response: Response) -> None:
        """The cap that its user chose may decide a model's score. One of ours stops the model."""
        if is_cut_off(response) and (cap := default_cap(call.arm.model, self._specs[call.model].settings)):
            self.capped = True
            self.stop(call.model, capped(cap))
            self._stopped[call.model] = capped(cap)  # in place of any other reason, since this one will last

    def wants(self, model: str) -> bool:
        return not self.halted.is_set() and model not in self._stopped

    def admit(self, pending: Pending) -> bool:
        """Wait for room in the budget. After True, the caller makes one attempt and then calls `settle`."""
        with self._changed:
            admitted = self.reserve(pending, wait=True)
            self._in_flight += admitted
            return admitted

    def settle(self, pending: Pending, result: Result | None) -> None:
        with self._changed:
            self.pay(pending, result)
            self._in_flight -= 1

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

    def reserve(self, pending: Pending, *, wait: bool) -> bool:
        """Whether the budget has room for the call. After True, the caller must `pay` or `release` it."""
        budget, call = self._budget, pending.call
        with self._changed:
            while self.wants(call.model):
                if budget.reserve(*pending):
                    return True
                if not wait:
                    break
                if budget.reached:
                    self.halt(
                        f"the budget of {budget.limit:g} is reached: a call to {call.model} could cost "
                        f"{budget.worst(call):.6g}, which is more than is left; --max-tokens bounds that"
                    )
                else:
                    self._changed.wait()
        return False

    def hold(self, calls: Iterable[Pending]) -> None:
        """Reserve for the calls of a batch that an earlier start submitted, whether or not there is room."""
        with self._changed:
            for slot, call in calls:
                self._budget.hold(slot, call._replace(batch="running"))

    def release(self, slots: Iterable[int], *, unseen: bool = False) -> None:
        """With `unseen`, the calls may still be made, and this start will not see their bill."""
        with self._changed:
            held = sum(map(self._budget.release, slots))
            self._budget.unseen += held * unseen
            self._changed.notify_all()

    def pay(self, pending: Pending, result: Result | None) -> None:
        with self._changed:
            self._budget.release(pending.slot)
            if result and result.fault:
                self._budget.pay_failure(pending.call, result.response, result.fault.message)
            elif result:
                self._budget.pay(pending.call._replace(response=result.read))
            self._changed.notify_all()

    def keep(
        self,
        pending: Pending,
        response: Json | None,
        error: str | None,
        started: float,
        seconds: float | None,
    ) -> None:
        """Write an attempt to the journal. `error` says why it has no reply. A batch gives no `seconds`."""
        (slot, call), requested_at = pending, timestamp(started)
        duration = {} if seconds is None else {"duration_ms": round(seconds * 1000)}
        batch: Json = {"batch": call.batch} if call.batch else {}
        timing = {"requested_at": requested_at, **duration}
        record = call_record(call, response, attempts=1, timing=timing, **batch)
        if error is not None:
            record["failures"] = [
                {"requested_at": requested_at, "error": error, "response": response, **batch}
            ]
            log.debug("%s, case %s: %s", call.model, printable(call.case.id), printable(error))
        try:
            self.journal.add(slot, encode(record), replied=error is None)
        except OSError as failure:
            self.halt(f"the journal cannot be written: {failure.strerror}")
            return
        if error is None:
            self._replied.add(call.model)
            self.show_progress()

    def give_up(self, call: Call, error: str) -> None:
        with self._changed:
            self._given_up[call.model] += 1
            self._last_errors[call.model] = f"case {call.case.id}: {error}"
            self._bar.set_postfix(errors=sum(self._given_up.values()), refresh=False)
        self.show_progress()

    def show_progress(self) -> None:
        """Counted from the journal, to which a round may add replies that it takes from another study."""
        with self._changed:
            self._bar.update(self.journal.replies + sum(self._given_up.values()) - self._bar.n)

    def read_image(self, image: Image) -> bytes:
        """A call names its images by digest, so the very bytes that are sent are checked against it."""
        registration = self.journal.registration
        with open(f"{registration.folder}/{registration.image_file(image)}", "rb") as file:
            data = file.read()
        if sha256(data) != image.digest:
            raise EvidenceError(f"{file.name}: the image has changed since it was registered")
        return data

    def problems(self) -> list[str]:
        """Why calls were left without a reply."""
        stopped = [f"{model}: {reason}" for model, reason in self._stopped.items()]
        failed = [
            f"{model}: {counted(count, 'call')} failed; the last was {self._last_errors[model]}"
            for model, count in self._given_up.items()
            if model not in self._stopped
        ]
        return [*self._reasons, *stopped, *failed]

    def never_replied(self) -> list[str]:
        """The models that were asked, and have only failed."""
        return sorted({*self._stopped, *self._given_up} - self._replied)
