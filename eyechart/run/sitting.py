"""What the threads of one sitting share: the journal, the purse, the progress bar and the reasons to stop."""

from __future__ import annotations

import logging
import sys
import threading
from collections import Counter
from collections.abc import Sequence

from tqdm import tqdm

from eyechart.errors import EvidenceError, IncompleteError
from eyechart.evidence.encoding import sha256
from eyechart.evidence.plan import Plan
from eyechart.evidence.registration import image_digest
from eyechart.protocols.base import Json, Reply
from eyechart.recording.journal import Attempt, Journal
from eyechart.recording.money import Purse
from eyechart.recording.slots import Planned
from eyechart.text import counted, printable

log = logging.getLogger(__name__)

FAILED_CALLS = 20  # in a row, which stop a model


class _Bar(tqdm):  # type: ignore[type-arg]
    monitor_interval = 0


_Bar.set_lock(threading.RLock())  # its own lock is between processes, and is left behind by a kill


class UnfinishedError(IncompleteError):
    """A run that stopped short, with what decides how to go on."""

    interrupted = False
    over_budget = False
    never_replied: Sequence[str] = ()  # the models that were asked, and have only failed


class Sitting:
    def __init__(self, plan: Plan, journal: Journal, purse: Purse) -> None:
        self.registration = plan.registration
        self.journal = journal
        self.halted = threading.Event()
        self.reasons: list[str] = []  # why the whole run halted
        self.stopped: dict[str, str] = {}  # by model, why it alone stopped
        self.in_flight = 0
        self._models = len({arm.model for arm in plan.arms})
        self._planned = plan.size
        self._purse = purse
        self._changed = threading.Condition()
        self._given_up: Counter[str] = Counter()
        self._last_errors: dict[str, str] = {}
        self._bar = _Bar(
            total=plan.size,
            initial=plan.size - journal.missing,
            unit="call",
            miniters=1,
            mininterval=0.2 if sys.stderr.isatty() else 10,
            dynamic_ncols=True,
        )

    def close(self) -> None:
        self._bar.close()

    def say(self, line: str) -> None:
        _Bar.write(printable(line), file=sys.stderr)

    def halt(self, reason: str) -> None:
        with self._changed:
            if reason not in self.reasons:
                self.reasons.append(reason)
            self.halted.set()
            self._changed.notify_all()

    def stop(self, model: str, reason: str) -> None:
        with self._changed:
            if model in self.stopped:
                return
            self.stopped[model] = reason
            others_go_on = len(self.stopped) < self._models
        if others_go_on:
            self.say(f"{model} is stopped: {reason}")

    def wants(self, call: Planned) -> bool:
        return not self.halted.is_set() and call.arm.model not in self.stopped

    def admit(self, call: Planned) -> bool:
        """Wait for room in the budget. After True, the caller makes one attempt and then calls `settle`."""
        with self._changed:
            while self.wants(call):
                if self._purse.empty:
                    self.halt(
                        f"the budget of {self._purse.budget:g} is reached: {self._purse.spent:.6g} is spent"
                    )
                elif self._purse.reserve(call.arm):
                    self.in_flight += 1
                    return True
                else:
                    self._changed.wait()
        return False

    def settle(self, call: Planned, reply: Reply | None) -> None:
        with self._changed:
            self.in_flight -= 1
            self._purse.release(call.arm)
            if reply:
                self._purse.pay(call, reply)
            self._changed.notify_all()

    def keep(self, call: Planned, attempt: Attempt) -> None:
        try:
            self.journal.add(call, attempt)
        except OSError as error:
            self.halt(f"the journal cannot be written: {error.strerror}")
            return
        if attempt.error is None:
            with self._changed:
                self._bar.update()
        else:
            log.debug("%s, case %s: %s", call.arm.model, printable(call.case["id"]), printable(attempt.error))

    def give_up(self, call: Planned, error: str) -> None:
        with self._changed:
            self._given_up[call.arm.model] += 1
            self._last_errors[call.arm.model] = f"case {call.case['id']}: {error}"
            self._bar.set_postfix(errors=sum(self._given_up.values()), refresh=False)
            self._bar.update()

    def image(self, case: Json) -> bytes:
        """A call names its image by digest, so that is checked of the very bytes that are sent."""
        with open(f"{self.registration.folder}/{self.registration.image_file(case['image'])}", "rb") as file:
            data = file.read()
        if sha256(data) != image_digest(case):
            raise EvidenceError(f"case {case['id']}: its image has changed since it was registered")
        return data

    def unfinished(self) -> UnfinishedError:
        left = f"{self.journal.missing:,} of {counted(self._planned, 'call')} without a reply"
        problems = [*self.reasons, *(f"{model}: {reason}" for model, reason in self.stopped.items())]
        for model, count in self._given_up.items():
            if model not in self.stopped:
                failed = counted(count, "call")
                problems.append(f"{model}: {failed} failed; the last was {self._last_errors[model]}")
        error = UnfinishedError(f"the run is incomplete: {left}", problems)
        error.over_budget = self._purse.empty
        error.never_replied = sorted({*self.stopped, *self._given_up} - self.journal.replied)
        return error
