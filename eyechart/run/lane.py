"""Sending one provider's calls: a few threads under a limit that adapts, with retries and reasons to give up.

Each provider has a lane of its own, so a slow one holds up no other. A thread keeps its call until the reply
is in the journal, so a kill repeats no more calls than there are threads.
"""

from __future__ import annotations

import math
import random
import threading
import time
from collections.abc import Iterator

from eyechart.protocols.hosted import Fault
from eyechart.recording.journal import Attempt
from eyechart.recording.planning import Subject, reasons
from eyechart.recording.sitting import FAILED_CALLS, Sitting
from eyechart.recording.slots import Planned
from eyechart.recording.transport import Client, Result
from eyechart.recording.wire import CONNECT_TIMEOUT, THREAD

FIRST_WAIT = 0.5  # seconds before the second attempt; it doubles up to the next
LONGEST_WAIT = 30.0
LONGEST_RETRY_AFTER = 900.0
OUTAGE_CALLS = 3  # in a row that ran out of attempts
# Seconds without a response before the server is asked for a sign of life, and again to give it.
SILENCE = 20.0


class Gate:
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
            if result and result.reply:
                self.limit = min(self._most, self.limit + 1 / self.limit)
            # One burst of refusals is one piece of news.
            elif result and result.fault and result.fault.action == "slow" and ticket == self._lowerings:
                self.limit = max(1.0, self.limit / 2)
                self._lowerings += 1
            self._changed.notify(max(0, int(self.limit) - self._inside))


class Lane:
    def __init__(
        self,
        sitting: Sitting,
        subjects: dict[str, Subject],
        clients: dict[str, Client],
        calls: Iterator[Planned],
        width: int,
    ) -> None:
        self.finished = threading.Event()
        self.error: Exception | None = None
        self._sitting = sitting
        self._subjects = subjects
        self._clients = clients
        self._calls = calls
        self._gate = Gate(width)
        self._lock = threading.Lock()
        self._working = width
        self._heard = time.monotonic()  # when an attempt last ended, however it did
        self._replied = -math.inf
        # By model, the calls that were given up since its last reply.
        self._streaks: dict[str, list[Fault]] = {name: [] for name in subjects}

    def start(self) -> None:
        # Daemons, so that a second Ctrl-C can leave them behind.
        for _ in range(self._working):
            threading.Thread(target=self._work, name=THREAD, daemon=True).start()
        if not any("timeout" in subject.model.settings for subject in self._subjects.values()):
            threading.Thread(target=self._watch, daemon=True).start()

    def _work(self) -> None:
        try:
            while call := self._next():
                self._ask(call)
        except Exception as error:  # raised again by the thread that started the run
            self.error = error
            self._sitting.halt("an error")
        finally:
            with self._lock:
                self._working -= 1
                if not self._working:
                    self.finished.set()

    def _next(self) -> Planned | None:
        if self._sitting.halted.is_set():
            return None
        with self._lock:
            return next(filter(self._sitting.wants, self._calls), None)

    def _ask(self, call: Planned) -> None:
        attempts = 0
        while result := self._attempt(call):
            attempts += 1
            if result.fault is None:
                self._replied = time.monotonic()
                self._streaks[call.arm.model].clear()
                return
            fault = result.fault
            if fault.action == "skip" or attempts >= fault.attempts:
                self._give_up(call, fault)
                return
            backoff = min(LONGEST_WAIT, FIRST_WAIT * 2 ** (attempts - 1)) * random.uniform(0.5, 1)
            self._wait(call, max(backoff, result.retry_after + FIRST_WAIT * random.random() / 2))

    def _attempt(self, call: Planned) -> Result | None:
        """None if the run or the model has stopped."""
        result = None
        ticket = self._gate.enter()
        admitted = self._sitting.admit(call)
        try:
            if admitted:
                result = self._send(call)
                self._stop_if_lasting(call, result)
        finally:
            if admitted:
                self._sitting.settle(call, result.reply if result else None)
            self._gate.leave(ticket, result)
        return result

    def _send(self, call: Planned) -> Result:
        """Post the call once, and journal what comes of it."""
        sitting, registration = self._sitting, self._sitting.registration
        endpoint = self._subjects[call.arm.model].endpoints[reasons(registration, call.arm)]
        prompt, image = registration.prompt(call.case, call.arm.prompt), call.case["image"]
        payload = endpoint.payload(prompt, image, sitting.image(call.case) if image else b"")
        started, clock = time.time(), time.monotonic()
        result = self._clients[call.arm.model].post(endpoint, payload)
        self._heard = time.monotonic()
        request, error = endpoint.request(prompt, image), result.fault.message if result.fault else None
        sitting.keep(call, Attempt(request, result.response, error, started, self._heard - clock))
        return result

    def _stop_if_lasting(self, call: Planned, result: Result) -> None:
        if result.fault and result.fault.action == "stop":
            self._sitting.stop(call.arm.model, result.fault.message)
        elif result.fault and result.retry_after > LONGEST_RETRY_AFTER:
            self._sitting.stop(
                call.arm.model, f"it asks for a wait of {result.retry_after:,.0f} s ({result.fault.message})"
            )

    def _wait(self, call: Planned, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._sitting.wants(call) and (left := until - time.monotonic()) > 0:
            self._sitting.halted.wait(min(left, 0.5))

    def _give_up(self, call: Planned, fault: Fault) -> None:
        self._sitting.give_up(call, fault.message)
        streak = self._streaks[call.arm.model]
        streak.append(fault)
        exhausted = sum(earlier.action != "skip" for earlier in streak)
        if fault.unreachable and time.monotonic() - self._replied > CONNECT_TIMEOUT:
            self._stop_all(fault.message)
        elif len(streak) >= FAILED_CALLS or exhausted >= OUTAGE_CALLS:
            self._sitting.stop(call.arm.model, f"{len(streak)} calls in a row failed ({fault.message})")

    def _stop_all(self, reason: str) -> None:
        for name in self._subjects:
            self._sitting.stop(name, reason)

    def _watch(self) -> None:
        """A server that hangs looks like a model that thinks, until it is asked anything else."""
        while not self.finished.wait(SILENCE / 10):
            heard = self._heard
            if time.monotonic() - heard < SILENCE:
                continue
            if next(iter(self._clients.values())).is_alive(SILENCE):
                self._heard = time.monotonic()
            elif self._heard == heard:
                self._stop_all("the server has gone silent; if it is only slow, give --timeout")
                self.finished.set()
