"""Asking the planned calls that have no reply, and writing each attempt to the journal.

Each provider has its own threads and its own limit, so a slow one holds up no other. Local models and
functions run beside them, one after another. A thread keeps its call until the reply is in the journal, so a
kill repeats no more calls than there are threads. Calls come in rounds, since a round may depend on the
replies to the one before; no provider or model waits for the rounds of another.
"""

from __future__ import annotations

import logging
import math
import random
import sys
import threading
import time
from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from itertools import chain
from typing import Any

from tqdm import tqdm

from eyechart.core.files import IMAGES, Json, sha256
from eyechart.core.records import Call, Image
from eyechart.errors import EvidenceError, InputError
from eyechart.run import local
from eyechart.run.budget import Budget
from eyechart.run.faults import Fault
from eyechart.run.folder import timestamp
from eyechart.run.function import Function
from eyechart.run.http import CONNECT_TIMEOUT, THREAD, Client, Result
from eyechart.run.models import ModelSpec, capped, default_cap, is_cut_off
from eyechart.run.providers import Server, origin
from eyechart.run.rounds import Pending, rounds
from eyechart.store.journal import Journal
from eyechart.store.writing import call_record
from eyechart.text import counted, printable

log = logging.getLogger(__name__)

CONCURRENCY = 10
FIRST_WAIT = 0.5  # seconds before the second attempt; it doubles up to the next
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 900.0
FAILED_CALLS = 20  # in a row, which stop a model
OUTAGE_CALLS = 3  # in a row that ran out of attempts, which stop it too
# Seconds without a response before the server is asked for a sign of life, and again to give it.
SILENCE = 20.0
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
        self, journal: Journal, specs: Mapping[str, ModelSpec], budget: Budget, replied: set[str], reuse: Any
    ) -> None:
        """It adds each model that gives a reply to `replied`."""
        self.journal, self.reuse = journal, reuse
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

    def ask(self, concurrency: int | None, ray: str | None) -> None:
        """Returns, or raises, only once the replies in flight are in the journal or have been given up."""
        providers: dict[Hashable, list[Server]] = {}
        for server in (spec.server() for spec in self._specs.values() if spec.hosted):
            providers.setdefault((server.provider_name, origin(server.url)), []).append(server)
        with self._bar, ExitStack() as stack:
            pools = [
                stack.enter_context(closing(Pool(self, each, concurrency))) for each in providers.values()
            ]
            try:
                for pool in pools:
                    pool.start()
                for name, spec in self._specs.items():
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
                        model = pending.call.arm.model
                        self.note_cut_off(pending.call._replace(response=model.protocol.read(response, {})))
                    failures = 0 if error is None else failures + 1
                    if (
                        spec.function and failures == FAILED_CALLS
                    ):  # it may pay for replies that it then loses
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
        planned = rounds(
            self.journal, [name], lambda case: tuple(i.name for i in case.images) or case.id, self.reuse
        )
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

    def note_cut_off(self, call: Call) -> None:
        """The cap that its user chose may decide a model's score. One of ours stops the model."""
        if is_cut_off(call) and (cap := default_cap(call.arm.model, self._specs[call.model].settings)):
            self.capped = True
            self.stop(call.model, capped(cap))
            self._stopped[call.model] = capped(cap)  # in place of any other reason, since this one will last

    def wants(self, model: str) -> bool:
        return not self.halted.is_set() and model not in self._stopped

    def admit(self, pending: Pending) -> bool:
        """Wait for room in the budget. After True, the caller makes one attempt and then calls `settle`."""
        budget, call = self._budget, pending.call
        with self._changed:
            while self.wants(call.model):
                if budget.reserve(*pending):
                    self._in_flight += 1
                    return True
                if budget.reached:
                    self.halt(
                        f"the budget of {budget.limit:g} is reached: a call to {call.model} could cost "
                        f"{budget.worst(call):.6g}, which is more than is left; --max-tokens bounds that"
                    )
                else:
                    self._changed.wait()
        return False

    def settle(self, pending: Pending, result: Result | None) -> None:
        with self._changed:
            self._budget.release(pending.slot)
            if result and result.fault:
                self._budget.pay_failure(pending.call, result.response, result.fault.message)
            elif result:
                self._budget.pay(pending.call._replace(response=result.read))
            self._in_flight -= 1
            self._changed.notify_all()

    def keep(
        self, pending: Pending, response: Json | None, error: str | None, started: float, seconds: float
    ) -> None:
        """Write an attempt to the journal. `error` says why it has no reply."""
        (slot, call), requested_at = pending, timestamp(started)
        timing = {"requested_at": requested_at, "duration_ms": round(seconds * 1000)}
        record = call_record(call, response, attempts=1, timing=timing)
        if error is not None:
            record["failures"] = [{"requested_at": requested_at, "error": error, "response": response}]
            log.debug("%s, case %s: %s", call.model, printable(call.case.id), printable(error))
        try:
            self.journal.add(slot, record, replied=error is None)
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


class Limiter:
    """How many attempts may be in flight: halved by a rate limit, and one more for each round of replies."""

    def __init__(self, most: int) -> None:
        self.limit = float(most)
        self._most = most
        self._inside = 0
        self._lowerings = 0
        self._changed = threading.Condition()

    def enter(self) -> int:
        """Returns the ticket to leave with."""
        with self._changed:
            while self._inside >= int(self.limit):
                self._changed.wait()
            self._inside += 1
            return self._lowerings

    def leave(self, ticket: int, result: Result | None) -> None:
        with self._changed:
            self._inside -= 1
            if result and not result.fault:
                self.limit = min(self._most, self.limit + 1 / self.limit)
            # Halve the limit once for a burst of 429s, not once for each.
            elif result and result.fault and result.fault.action == "slow" and ticket == self._lowerings:
                self.limit = max(1.0, self.limit / 2)
                self._lowerings += 1
            self._changed.notify(max(0, int(self.limit) - self._inside))


class Pool:
    """The threads that send the calls of the models at one provider and origin, which share its limit."""

    def __init__(self, dispatcher: Dispatcher, servers: list[Server], concurrency: int | None) -> None:
        own = [server.settings["concurrency"] for server in servers if "concurrency" in server.settings]
        width = min(own, default=concurrency or CONCURRENCY)
        self.finished = threading.Event()
        self.error: Exception | None = None
        self._run = dispatcher
        self._clients = {server.name: Client(server, width) for server in servers}
        self._rounds = rounds(dispatcher.journal, self._clients, reuse=dispatcher.reuse)
        self._round: Iterator[Pending] = iter(())
        self._asking = 0  # calls of this round that a thread has taken and not finished
        self._limiter = Limiter(width)
        self._lock = threading.Condition()
        self._working = width
        self._heard = time.monotonic()  # when an attempt last ended, however it did
        self._replied = -math.inf
        # By model, the calls that were given up since its last reply.
        self._streaks: dict[str, list[Fault]] = {name: [] for name in self._clients}

    def start(self) -> None:
        # Daemons, so that a second Ctrl-C can leave them behind.
        for _ in range(self._working):
            threading.Thread(target=self._work, name=THREAD, daemon=True).start()
        if not any("timeout" in client.server.settings for client in self._clients.values()):
            threading.Thread(target=self._watch, daemon=True).start()

    def close(self) -> None:
        for client in self._clients.values():
            client.close()

    def _work(self) -> None:
        try:
            while pending := self._next():
                try:
                    self._ask(pending)
                except Exception:
                    self._run.halt("an error")  # before another thread can take the next round
                    raise
                finally:
                    with self._lock:
                        self._asking -= 1
                        if not self._asking:
                            self._lock.notify_all()
        except Exception as error:  # raised again by the thread that started the run
            self.error = error
            self._run.halt("an error")
        finally:
            with self._lock:
                self._working -= 1
                if not self._working:
                    self.finished.set()

    def _next(self) -> Pending | None:
        with self._lock:
            while any(map(self._run.wants, self._clients)):
                if pending := next((each for each in self._round if self._run.wants(each.call.model)), None):
                    self._asking += 1
                    return pending
                if self._asking:
                    self._lock.wait()
                elif (following := next(self._rounds, None)) is None:
                    break
                else:
                    self._round = following
        return None

    def _ask(self, pending: Pending) -> None:
        call, attempts, refused = pending.call, 0, math.inf
        while result := self._attempt(pending):
            attempts += 1
            if (fault := result.fault) is None:
                self._replied = time.monotonic()
                self._streaks[call.model].clear()
                return
            # Under a quota for each minute, other calls can take every place many times in a row.
            if fault.action == "slow" and fault.retry_after and self._replied > refused:
                attempts = 1
            if fault.action == "skip" or attempts >= fault.attempts:
                self._give_up(call, fault)
                return
            backoff = min(LONGEST_WAIT, FIRST_WAIT * 2 ** (attempts - 1)) * random.uniform(0.5, 1)
            refused = time.monotonic()
            self._wait(call, max(backoff, fault.retry_after + FIRST_WAIT * random.random() / 2))

    def _attempt(self, pending: Pending) -> Result | None:
        """None if the run or the model has stopped."""
        result = None
        ticket = self._limiter.enter()
        admitted = self._run.admit(pending)
        try:
            if admitted:
                result = self._send(pending)
        finally:
            if admitted:
                self._run.settle(pending, result)
            self._limiter.leave(ticket, result)
        return result

    def _send(self, pending: Pending) -> Result:
        """Post the call once, journal what comes of it, and stop the model if the fault will last."""
        call = pending.call
        client = self._clients[call.model]
        headers, body = client.payload(call, self._run.read_image)
        started, clock = time.time(), time.monotonic()
        result = client.post(call.arm.model, headers, body)
        self._heard = ended = time.monotonic()
        fault = result.fault
        self._run.keep(pending, result.response, fault.message if fault else None, started, ended - clock)
        if not fault:
            self._run.note_cut_off(call._replace(response=result.read))
        elif fault.action == "stop":
            self._run.stop(call.model, fault.message)
        elif fault.retry_after > LONGEST_RETRY_AFTER:
            self._run.stop(call.model, f"it asks for a wait of {fault.retry_after:,.0f} s ({fault.message})")
        return result

    def _wait(self, call: Call, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._run.wants(call.model) and (left := until - time.monotonic()) > 0:
            self._run.halted.wait(min(left, 0.5))

    def _give_up(self, call: Call, fault: Fault) -> None:
        self._run.give_up(call, fault.message)
        streak = self._streaks[call.model]
        streak.append(fault)
        exhausted = sum(earlier.action != "skip" for earlier in streak)
        if fault.unreachable and time.monotonic() - self._replied > CONNECT_TIMEOUT:
            self._stop_all(fault.message)
        elif len(streak) >= FAILED_CALLS or exhausted >= OUTAGE_CALLS:
            self._run.stop(call.model, f"{len(streak)} calls in a row failed ({fault.message})")

    def _stop_all(self, reason: str) -> None:
        for name in self._clients:
            self._run.stop(name, reason)

    def _watch(self) -> None:
        """Tell a server that hangs from a model that thinks: only the second answers another request."""
        while not self.finished.wait(SILENCE / 10):
            heard = self._heard
            if time.monotonic() - heard < SILENCE:
                continue
            if next(iter(self._clients.values())).is_alive(SILENCE):
                self._heard = time.monotonic()
            elif self._heard == heard:
                self._stop_all("the server has gone silent; if it is only slow, give --timeout")
                self.finished.set()
