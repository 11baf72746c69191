"""What calls cost: estimated before a run, and counted against its budget during one."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

from eyechart.errors import InputError
from eyechart.evidence.plan import Arm, Plan
from eyechart.evidence.registration import Registration
from eyechart.protocols.base import Json, Reply
from eyechart.recording.models import is_amount
from eyechart.recording.planning import Subject, reasons
from eyechart.recording.slots import Planned

# Rules of thumb, for estimates alone. Providers shrink large images, so their tokens level off.
CHARACTERS_A_TOKEN = 4
PIXELS_A_TOKEN = 750
MOST_IMAGE_TOKENS = 1600
REPLY_TOKENS = 50
REASONING_TOKENS = 1500


class Estimate(NamedTuple):
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None  # None without a price
    cost_at_cap: float | None  # if every reply ran to its cap


def cost(price: Json | None, input_tokens: int, output_tokens: int) -> float | None:
    return None if price is None else (input_tokens * price["input"] + output_tokens * price["output"]) / 1e6


def input_tokens(registration: Registration, case: Json, arm: Arm) -> int:
    image = min(math.prod(case.get("size") or [0]) // PIXELS_A_TOKEN, MOST_IMAGE_TOKENS)
    return len(registration.prompt(case, arm.prompt)) // CHARACTERS_A_TOKEN + 1 + image


def estimate(plan: Plan, subjects: dict[str, Subject]) -> list[Estimate]:
    totals = {name: Counter[str]() for name in subjects}
    for case, arm, rep in plan.slots():
        if rep == 0:
            usual = REASONING_TOKENS if reasons(plan.registration, arm) else REPLY_TOKENS
            cap = arm.settings.get("max_tokens", subjects[arm.model].model.settings.get("max_tokens", usual))
            total = totals[arm.model]
            total["calls"] += arm.reps
            total["input"] += arm.reps * input_tokens(plan.registration, case, arm)
            total["output"] += arm.reps * min(usual, cap)
            total["cap"] += arm.reps * cap
    estimates = []
    for name, total in totals.items():
        price = subjects[name].model.settings.get("price")
        costs = cost(price, total["input"], total["output"]), cost(price, total["input"], total["cap"])
        estimates.append(Estimate(name, total["calls"], total["input"], total["output"], *costs))
    return estimates


def check_budget(subjects: dict[str, Subject], budget: float | None) -> None:
    if budget is None:
        return
    if not is_amount(budget):
        raise InputError("the budget must be an amount of money, 0 or more")
    for name, subject in subjects.items():
        if subject.model.hosted and "price" not in subject.model.settings:
            raise InputError(f"a budget needs the price of {name}: give --price, or price in the study file")


class Purse:
    """What a run has spent in all its sittings. Its user keeps threads from calling it at once."""

    def __init__(
        self, registration: Registration, subjects: dict[str, Subject], budget: float | None
    ) -> None:
        self._registration = registration
        self._prices = {name: subject.model.settings.get("price") for name, subject in subjects.items()}
        check_budget(subjects, budget)
        self.budget = budget
        self.spent = 0.0
        # All three by model and prompt.
        self._dearest: dict[tuple[str, str], float] = {}  # the highest cost of a call so far
        self._at_cap: dict[tuple[str, str], float] = {}  # stands in for that until there is a reply
        self._in_flight: Counter[tuple[str, str]] = Counter()

    @property
    def empty(self) -> bool:
        return self.budget is not None and self.spent >= self.budget

    def reserve(self, arm: Arm) -> bool:
        """Whether the budget has room for a call, if those in flight cost as much as any has yet."""
        key = arm.model, arm.prompt
        if self.budget is not None:
            if key not in self._dearest:  # one call goes ahead, to learn what its like cost
                if self._in_flight[key]:
                    return False
                cap = arm.settings["max_tokens"]
                self._at_cap[key] = cost(self._prices[arm.model], MOST_IMAGE_TOKENS, cap) or 0.0
            each = {**self._at_cap, **self._dearest}
            if self.spent + sum(calls * each[like] for like, calls in self._in_flight.items()) >= self.budget:
                return False
        self._in_flight[key] += 1
        return True

    def release(self, arm: Arm) -> None:
        self._in_flight[arm.model, arm.prompt] -= 1

    def pay(self, call: Planned, reply: Reply) -> None:
        price, key = self._prices[call.arm.model], (call.arm.model, call.arm.prompt)
        if price is None:
            return
        used = reply.input_tokens, reply.output_tokens
        if not any(used):  # a server that reports no usage must not get past the budget
            written = len(reply.text + reply.reasoning) // CHARACTERS_A_TOKEN + 1
            used = input_tokens(self._registration, call.case, call.arm), written
        paid = cost(price, *used) or 0.0
        self.spent += paid
        self._dearest[key] = max(paid, self._dearest.get(key, 0.0))
