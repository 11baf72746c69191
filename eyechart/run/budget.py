"""What calls cost: estimated before a run, and counted against its budget during one."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import Call, Conversation, text_of
from eyechart.core.schedules import Plan
from eyechart.errors import InputError
from eyechart.run.models import ModelSpec, by_planned_name
from eyechart.run.plan import first_reps
from eyechart.store.writing import encode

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


def input_tokens(asked: Conversation) -> int:
    characters = sum(len(text_of(message)) for message in asked.messages) + len(asked.system or "")
    characters += len(encode(asked.schema)) if asked.schema else 0
    pixels = (math.prod(image.size or (0,)) for image in asked.images)
    images = sum(min(count // PIXELS_A_TOKEN, MOST_IMAGE_TOKENS) for count in pixels)
    return characters // CHARACTERS_A_TOKEN + 1 + images


def estimate(
    plan: Plan, models: Sequence[ModelSpec], skip: Callable[[Call], bool] = lambda call: False
) -> list[Estimate]:
    """Without the calls that `skip` names. An adaptive arm counts as its most calls, at their mean cost."""
    specs, sources = by_planned_name(models), plan.schedule.registration.sources
    by_arm: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for call in first_reps(plan):
        arm, total = call.arm, by_arm[call.model, call.arm.source, call.prompt]
        reps = sum(not skip(call._replace(rep=rep)) for rep in range(arm.reps))
        usual = REASONING_TOKENS if arm.prompt.reasoning else REPLY_TOKENS
        cap = arm.model.settings.get("max_tokens", specs[call.model].settings.get("max_tokens", usual))
        total["calls"] += reps
        total["input"] += reps * input_tokens(call.conversation)
        total["output"] += reps * min(usual, cap)
        total["cap"] += reps * cap
    totals = {name: Counter[str]() for name in specs}
    for (name, source, _), total in by_arm.items():
        ladder, pool = sources[source].ladder, total["calls"]
        asked = min(pool, ladder.calls or pool) if ladder else pool
        totals[name].update({key: count * asked // (pool or 1) for key, count in total.items()})
    estimates = []
    for name, total in totals.items():
        price = specs[name].settings.get("price")
        costs = cost(price, total["input"], total["output"]), cost(price, total["input"], total["cap"])
        estimates.append(Estimate(name, total["calls"], total["input"], total["output"], *costs))
    return estimates


def require_prices(models: Sequence[ModelSpec]) -> None:
    for spec in models:
        if spec.hosted and "price" not in spec.settings:
            raise InputError(
                f"a budget needs the price of {spec.name}: give --price, or price in the study file"
            )


class Budget:
    """What a run has spent over all its starts. Its caller keeps threads from using it at once."""

    def __init__(self, specs: Mapping[str, ModelSpec]) -> None:
        self.limit: float | None = None
        self.spent = 0.0
        self._prices = {name: spec.settings.get("price") for name, spec in specs.items()}
        # All three by model and prompt.
        self._dearest: dict[tuple[str, str], float] = {}  # the highest cost of a call so far
        self._at_cap: dict[tuple[str, str], float] = {}  # stands in for that until there is a reply
        self._in_flight: Counter[tuple[str, str]] = Counter()

    @property
    def reached(self) -> bool:
        return self.limit is not None and self.spent >= self.limit

    def reserve(self, call: Call) -> bool:
        """Whether there is room for the call, if those in flight cost as much as any has yet."""
        key = call.model, call.prompt
        if self.limit is not None:
            if key not in self._dearest:  # one call goes ahead, to learn what such calls cost
                if self._in_flight[key]:
                    return False
                sent = max(MOST_IMAGE_TOKENS, input_tokens(call.conversation))
                cap = call.arm.model.settings["max_tokens"]
                self._at_cap[key] = cost(self._prices[call.model], sent, cap) or 0.0
            each = {**self._at_cap, **self._dearest}
            if self.spent + sum(calls * each[like] for like, calls in self._in_flight.items()) >= self.limit:
                return False
        self._in_flight[key] += 1
        return True

    def release(self, call: Call) -> None:
        self._in_flight[call.model, call.prompt] -= 1

    def pay(self, call: Call) -> None:
        """Count an attempt, if it has a reply."""
        price, key, response = self._prices.get(call.model), (call.model, call.prompt), call.response
        if price is None or response.reply is None or call.origin:
            return
        used = response.input_tokens, response.output_tokens
        if not any(used):  # a server that reports no usage must not get past the budget
            written = len(response.reply + response.reasoning) // CHARACTERS_A_TOKEN + 1
            used = input_tokens(call.conversation), written
        paid = cost(price, *used) or 0.0
        self.spent += paid
        self._dearest[key] = max(paid, self._dearest.get(key, 0.0))
