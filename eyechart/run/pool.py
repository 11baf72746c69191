"""Sends single calls to one provider from several threads, within its rate limit and through its faults.

A thread keeps its call until the reply is in the journal, so a kill repeats no more calls than there are
threads.
"""

from __future__ import annotations

import math
import random
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from eyechart.core.files import Json
from eyechart.core.records import Call
from eyechart.run.backend import Pending, Rounds
from eyechart.run.faults import FAILED_CALLS, LONGEST_RETRY_AFTER, Fault
from eyechart.run.http import CONNECT_TIMEOUT, THREAD, Client, Result
from eyechart.run.providers import Server

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run

CONCURRENCY = 10
FIRST_WAIT = 0.5  # seconds before the second attempt; it doubles up to the next
LONGEST_WAIT = 30.0
OUTAGE_CALLS = 3  # in a row that ran out of attempts, which stop a model
# Seconds without a response before the server is asked for a sign of life, and again to give it.
SILENCE = 20.0


class Limiter:
    """Limits the attempts in flight. A rate limit halves them, and each round of replies adds one."""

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
    """Runs the threads that send to the models at one provider and origin, which share its limit."""

    def __init__(self, run: Run, servers: list[Server], concurrency: int | None) -> None:
        limits = [server.settings["concurrency"] for server in servers if "concurrency" in server.settings]
        width = min(limits, default=concurrency or CONCURRENCY)
        self._finished = threading.Event()
        self._run = run
        self._clients = {server.name: Client(server, width) for server in servers}
        self._round: Iterator[Pending] = iter(())
        self._asking = 0  # calls of this round that a thread has taken and not finished
        self._limiter = Limiter(width)
        self._lock = threading.Condition()
        self._working = width
        self._heard = time.monotonic()  # when an attempt last ended, however it did
        self._replied = -math.inf
        self._newest_answered = -math.inf  # when the latest call that has a reply was begun
        # By model, the faults of the calls that have failed since its last reply.
        self._streaks: dict[str, list[Fault]] = {name: [] for name in self._clients}

    def ask(self, rounds: Rounds) -> None:
        try:
            # They are daemons, so that a second Ctrl-C, or a server that hangs, can leave them behind.
            for _ in range(self._working):
                threading.Thread(target=self._work, args=[rounds], name=THREAD, daemon=True).start()
            if not any("timeout" in client.server.settings for client in self._clients.values()):
                threading.Thread(target=self._watch, daemon=True).start()
            self._finished.wait()
        finally:
            for client in self._clients.values():
                client.close()

    def _work(self, rounds: Rounds) -> None:
        with self._run.guarded():
            while pending := self._next(rounds):
                with self._run.guarded():  # which halts the run before another thread can take the next round
                    self._ask(pending)
                with self._lock:
                    self._asking -= 1
                    if not self._asking:
                        self._lock.notify_all()
        with self._lock:
            self._working -= 1
            if not self._working:
                self._finished.set()

    def _next(self, rounds: Rounds) -> Pending | None:
        with self._lock:
            while any(map(self._run.wants, self._clients)):
                if pending := next((item for item in self._round if self._run.wants(item.call.model)), None):
                    self._asking += 1
                    return pending
                if self._asking:
                    self._lock.wait()
                elif (next_round := next(rounds, None)) is None:
                    break
                else:
                    self._round = next_round
        return None

    def _ask(self, pending: Pending) -> None:
        call, attempts, refused_at = pending.call, 0, math.inf
        began, first_failed = time.monotonic(), math.inf
        while result := self._attempt(pending):
            attempts += 1
            if (fault := result.fault) is None:
                self._replied = time.monotonic()
                self._newest_answered = max(self._newest_answered, began)
                self._streaks[call.model].clear()
                return
            # Under a quota for each minute, other calls can take every place many times in a row.
            if fault.action == "slow" and fault.retry_after and self._replied > refused_at:
                attempts = 1
            first_failed = min(first_failed, time.monotonic())
            if fault.action == "skip" or attempts >= fault.attempts:
                others_pass = fault.action == "retry" and self._newest_answered > first_failed
                self._fail(pending, fault, outage=fault.action != "skip" and not others_pass)
                return
            backoff = min(LONGEST_WAIT, FIRST_WAIT * 2 ** (attempts - 1)) * random.uniform(0.5, 1)
            refused_at = time.monotonic()
            self._wait(call, max(backoff, fault.retry_after + FIRST_WAIT * random.random() / 2))

    def _attempt(self, pending: Pending) -> Result | None:
        """Returns what came of one attempt, or None if the run or the model has stopped."""
        result, ticket = None, self._limiter.enter()
        try:
            request = self._clients[pending.call.model].payload(pending.call, self._run.read_image)
            with self._run.sending(pending) as admitted:
                result = self._send(pending, *request) if admitted else None
        finally:
            self._limiter.leave(ticket, result)
        return result

    def _send(self, pending: Pending, headers: Json, body: bytes) -> Result:
        """Post the call once, journal what comes of it, and stop the model if the fault will last."""
        call = pending.call
        started, clock = time.time(), time.monotonic()
        result = self._clients[call.model].post(call.arm.model, headers, body)
        self._heard = ended = time.monotonic()
        fault = result.fault
        self._run.keep(pending, result.response, fault.message if fault else None, started, ended - clock)
        if fault and fault.action == "stop":
            self._run.stop(call.model, fault.message)
        elif fault and fault.retry_after > LONGEST_RETRY_AFTER:
            self._run.stop(call.model, f"it asks for a wait of {fault.retry_after:,.0f} s ({fault.message})")
        return result

    def _wait(self, call: Call, seconds: float) -> None:
        until = time.monotonic() + seconds
        while self._run.wants(call.model) and (left := until - time.monotonic()) > 0:
            self._run.halted.wait(min(left, 0.5))

    def _fail(self, pending: Pending, fault: Fault, *, outage: bool) -> None:
        call = pending.call
        self._run.fail(pending, fault.message, outage=outage)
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
        while not self._finished.wait(SILENCE / 10):
            heard = self._heard
            if time.monotonic() - heard < SILENCE:
                continue
            if next(iter(self._clients.values())).is_alive(SILENCE):
                self._heard = time.monotonic()
            elif self._heard == heard:
                self._stop_all("the server has gone silent; if it is only slow, give --timeout")
                self._finished.set()
