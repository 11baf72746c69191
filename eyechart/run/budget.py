"""What calls cost: estimated before a run, and held under its budget during one."""

from __future__ import annotations

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.protocols import objects, text_at
from eyechart.core.records import Call, Conversation, Image, Response, text_of
from eyechart.core.schedules import Plan
from eyechart.errors import InputError
from eyechart.run.models import ModelSpec, by_planned_name
from eyechart.run.plan import first_reps
from eyechart.run.providers import cap_of, version_of
from eyechart.store.writing import encode
from eyechart.summary.ranking import cost

# Rules of thumb, for estimates alone.
CHARACTERS_A_TOKEN = 4
REPLY_TOKENS = 50
REASONING_TOKENS = 1500
# For the worst case of a call.
LONGEST_REPLY = 131_072  # where a plan has no cap; the makers' own limits are at about 128,000
LEAST_IMAGE_TOKENS = 1600  # some models enlarge a small image
MESSAGE_TOKENS = 32  # that a chat template adds to each message

LOST = "the call was lost"  # opens the error of an attempt that was sent, and whose response never came whole


class Estimate(NamedTuple):
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None  # None without a price
    cost_at_cap: float | None  # if every reply ran to its cap
    batched: bool = False  # whether the costs are at the batch price


def image_tokens(model: str, image: Image) -> int:
    """By its maker's published rule. A model of no known family is taken to see every patch of 28 px."""
    width, height = image.size or (0, 0)

    def patches(side: int) -> int:
        return math.ceil(width / side) * math.ceil(height / side)

    version = version_of(model) or (math.inf, 0)
    if "gemini" in model:
        return 258 * patches(768) if version < (3, 0) else 1120
    if "claude" in model or model.startswith("anthropic:"):
        return min(patches(28), 1568 if version < (4, 7) else 4784)
    if re.search(r"gpt-\d", model):
        most = 2500 if version < (5, 5) else 10_000 if version == (5, 5) else 30_000
        return min(patches(32), most) * 6 // 5
    return min(patches(28), 16_384)


def _text(asked: Conversation) -> str:
    schema = encode(asked.schema).decode() if asked.schema else ""
    return "".join([asked.system or "", *map(text_of, asked.messages), schema])


def input_tokens(call: Call) -> int:
    asked = call.conversation
    images = sum(image_tokens(call.model, image) for image in asked.images)
    return len(_text(asked)) // CHARACTERS_A_TOKEN + 1 + images


def most_input_tokens(call: Call) -> int:
    """No tokenizer makes more than a token of a byte. An image gets a quarter more than its estimate."""
    asked = call.conversation
    images = sum(max(LEAST_IMAGE_TOKENS, image_tokens(call.model, image) * 5 // 4) for image in asked.images)
    text = len(_text(asked).encode(errors="replace")) + len(encode(call.arm.model.settings["fields"]))
    return text + MESSAGE_TOKENS * len(asked.messages) + images


def estimate(
    plan: Plan,
    models: Sequence[ModelSpec],
    skip: Callable[[Call], bool] = lambda call: False,
    most_sent: Mapping[tuple[str, str, str], int] | None = None,
) -> list[Estimate]:
    """Without the calls that `skip` names. An adaptive arm counts as its most calls, at their mean cost.

    `most_sent` gives that number, by model, source and prompt, where it is not the ladder's.
    """
    specs, sources = by_planned_name(models), plan.schedule.registration.sources
    by_arm: dict[tuple[str, str, str], Counter[str]] = defaultdict(Counter)
    for call in first_reps(plan):
        arm, total = call.arm, by_arm[call.model, call.arm.source, call.prompt]
        reps = sum(not skip(call._replace(rep=rep)) for rep in range(arm.reps))
        usual = REASONING_TOKENS if arm.prompt.reasoning else REPLY_TOKENS
        cap = cap_of(arm.model.settings) or specs[call.model].settings.get("max_tokens", LONGEST_REPLY)
        total["calls"] += reps
        total["input"] += reps * input_tokens(call)
        total["output"] += reps * min(usual, cap)
        total["cap"] += reps * cap
    totals = {name: Counter[str]() for name in specs}
    for (name, source, prompt), total in by_arm.items():
        ladder, pool = sources[source].ladder, total["calls"]
        asked = min(pool, ladder.calls or pool) if ladder else pool
        asked = min(asked, (most_sent or {}).get((name, source, prompt), asked))
        totals[name].update({key: count * asked // (pool or 1) for key, count in total.items()})
    estimates = []
    for name, total in totals.items():
        price, batched = specs[name].settings.get("price"), specs[name].batched
        likely, most = (cost(price, total["input"], total[key], batched=batched) for key in ("output", "cap"))
        estimates.append(
            Estimate(name, total["calls"], total["input"], total["output"], likely, most, batched)
        )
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
        self.unseen = 0.0  # the most that the attempts whose response was lost can have cost
        self.reached = False
        self.prices = {
            name: spec.settings["price"] for name, spec in specs.items() if "price" in spec.settings
        }
        self._reserved: dict[int, tuple[str, float]] = {}  # by the slot of each call in flight
        self._held = 0.0  # their sum
        self._waiting: Counter[str] = Counter()  # their number, by model
        # By model that has been billed: the factor, 1 or more, by which its input has passed our bound on it.
        self._excess: dict[str, float] = {}

    def worst(self, call: Call) -> float:
        sent = most_input_tokens(call) * self._excess.get(call.model, 1)
        return self._cost(call, sent, cap_of(call.arm.model.settings) or LONGEST_REPLY)

    def _cost(self, call: Call, input_tokens: float, output_tokens: int) -> float:
        return cost(self.prices[call.model], input_tokens, output_tokens, batched=bool(call.batch)) or 0.0

    def reserve(self, slot: int, call: Call) -> bool:
        """Whether there is room for the worst case. If none can come of waiting, the budget is `reached`."""
        if self.limit is None:
            return True
        # A model's first call goes alone, since only its bill shows how this server counts an image.
        if call.model not in self._excess and self._waiting[call.model]:
            return False
        if self.spent + self.unseen + self._held + self.worst(call) > self.limit:
            self.reached = not self._reserved
            return False
        self.hold(slot, call)
        return True

    def hold(self, slot: int, call: Call) -> None:
        if self.limit is not None:
            self._reserved[slot] = call.model, (worst := self.worst(call))
            self._held += worst
            self._waiting[call.model] += 1

    def release(self, slot: int) -> float:
        """Returns what was held for it."""
        if slot not in self._reserved:
            return 0.0
        model, amount = self._reserved.pop(slot)
        self._held = self._held - amount if self._reserved else 0.0
        self._waiting[model] -= 1
        return amount

    def pay(self, call: Call) -> None:
        """Count an attempt that has a reply, or that reports its usage."""
        if call.model not in self.prices or call.origin:
            return
        response = call.response
        used = response.input_tokens, response.output_tokens
        if not any(used):  # a server that reports no usage must not get past the budget
            used = input_tokens(call), len(f"{response.reply}{response.reasoning}") // CHARACTERS_A_TOKEN + 1
        self.spent += self._cost(call, *used)
        self._excess[call.model] = max(self._excess.get(call.model, 1), used[0] / most_input_tokens(call))

    def pay_failure(self, call: Call, response: Json | None, error: str) -> None:
        """Count an attempt without a reply. One that was refused, or never sent, is free."""
        if call.model not in self.prices:
            return
        model = call.arm.model
        read = model.protocol.read(response, model.settings) if response else Response()
        if read.input_tokens or read.output_tokens:
            self.pay(call._replace(response=read))
        elif response.get("status") in (200, 504, 524) if response else error.startswith(LOST):
            self.unseen += self.worst(call)

    def pay_failures(self, call: Call, record: Json) -> None:
        """Those of a call in the journal."""
        for failure in () if record.get("origin") else objects(record.get("failures")):
            response, attempt = (
                failure.get("response"),
                call._replace(batch=text_at(failure, "batch") or None),
            )
            self.pay_failure(
                attempt, response if isinstance(response, dict) else None, text_at(failure, "error")
            )

    def statement(self) -> str:
        limit = "" if self.limit is None else f" of the budget of {self.limit:g}"
        unseen = (
            f", and up to {self.unseen:.6g} more on attempts whose bill never came" if self.unseen else ""
        )
        return f"Spent {self.spent:.6g}{limit}{unseen}."
