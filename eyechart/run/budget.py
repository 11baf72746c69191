"""Counts what a run has been billed over all its starts, and whether its budget has room for a call.

The bill is counted in tokens, since a price is a control and may change between starts. Only a function can
state a cost instead. Nothing bounds what its call can cost, so its worst case is its dearest call so far.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.protocols import objects, text_at
from eyechart.core.records import Call, Response
from eyechart.run.tokens import CHARACTERS_A_TOKEN, input_tokens, most_input_tokens, most_output_tokens
from eyechart.summary.costs import billed_input, cost

LOST = "the call was lost"  # opens the error of an attempt that was sent, and whose response never came whole


class Charge(NamedTuple):
    model: str
    batched: bool
    input_tokens: float = 0  # at the input price
    output_tokens: int = 0
    stated: Fraction = Fraction(0)  # exact, so that taking it off an account leaves nothing


@dataclass
class Account:
    """Sums charges, by model and by whether they were batched."""

    sums: dict[tuple[str, bool], Charge] = field(default_factory=dict)

    def add(self, charge: Charge, times: int = 1) -> None:
        key = charge.model, charge.batched
        _, _, tokens_in, tokens_out, stated = self.sums.get(key) or Charge(*key)
        stated = stated + times * charge.stated if charge.stated else stated
        tokens_in += times * charge.input_tokens
        tokens_out += times * charge.output_tokens
        self.sums[key] = Charge(*key, tokens_in, tokens_out, stated)

    def charges(self) -> list[Charge]:
        return list(self.sums.values())


@dataclass
class Bill:
    """Holds the charges of a run. It is a part of the state, and follows from the journal's lines alone."""

    paid: Account = field(default_factory=Account)
    # The worst cases of the attempts whose bill never came, and of those that have not ended.
    unseen: Account = field(default_factory=Account)
    awaited: dict[int, Charge] = field(default_factory=dict)  # by slot
    # By model that has been billed: the factor, 1 or more, by which its input has passed our bound on it.
    excess: dict[str, float] = field(default_factory=dict)
    dearest: dict[str, Charge] = field(default_factory=dict)  # by function, the most of each amount so far

    def worst_case(self, call: Call) -> Charge:
        if call.arm.model.wire_name.startswith("python:"):
            return self.dearest.get(call.model) or Charge(call.model, False)
        return Charge(call.model, bool(call.batch), most_input_tokens(call), most_output_tokens(call))

    def expect(self, slot: int, call: Call) -> None:
        """Count an attempt at its worst case until it is released."""
        self.awaited[slot] = self.worst_case(call)
        self.unseen.add(self.awaited[slot])

    def release(self, slot: int) -> None:
        if slot in self.awaited:
            self.unseen.add(self.awaited.pop(slot), -1)

    def count(self, call: Call, record: Json, worst: Charge | None) -> None:
        """Count the attempts in a call's record. One that was refused, never sent or reused is free."""
        if call.origin:
            return
        model = call.arm.model
        for failure in objects(record.get("failures")):
            attempt = call._replace(batch=text_at(failure, "batch") or None)
            response = stored if isinstance(stored := failure.get("response"), dict) else {}
            read = model.protocol.read(response, model.settings) if response else Response()
            lost = not response and text_at(failure, "error").startswith(LOST)
            if read.input_tokens or read.output_tokens or read.cost:
                self._pay(attempt._replace(response=read), worst)
            elif lost or response.get("status") in (200, 504, 524):
                self.unseen.add(self.worst_case(attempt))
        if call.reply is not None:
            self._pay(call, worst)

    def _pay(self, call: Call, worst: Charge | None) -> None:
        response = call.response
        used = billed_input(response), response.output_tokens
        if call.arm.model.wire_name.startswith("python:"):
            stated = Fraction(response.cost or 0)
            tokens_in, tokens_out = used if response.cost is None else (0, 0)
            self.paid.add(Charge(call.model, False, tokens_in, tokens_out, stated))
            most = self.worst_case(call)
            most_tokens = max(most.input_tokens, tokens_in), max(most.output_tokens, tokens_out)
            self.dearest[call.model] = Charge(call.model, False, *most_tokens, max(most.stated, stated))
            if response.cost != 0:  # a reply from its cache does not show what a call can cost
                self.excess[call.model] = 1
            return
        if not any(used):  # a server that reports no usage must not get past the budget
            used = input_tokens(call), len(f"{response.reply}{response.reasoning}") // CHARACTERS_A_TOKEN + 1
        self.paid.add(Charge(call.model, bool(call.batch), *used))
        bound = worst.input_tokens if worst else most_input_tokens(call)
        self.excess[call.model] = max(self.excess.get(call.model, 1), used[0] / bound)


class Budget(NamedTuple):
    """Values a bill at the prices of one start. Tokens without a price cost nothing."""

    bill: Bill
    prices: Mapping[str, Json]
    limit: float | None

    @property
    def spent(self) -> float:
        return sum(map(self._cost, self.bill.paid.charges()))

    @property
    def unseen(self) -> float:
        return sum(map(self.most, self.bill.unseen.charges()))

    def most(self, worst: Charge) -> float:
        """Returns what a worst case can cost, given how this model's server has counted input so far."""
        return self._cost(worst, self.bill.excess.get(worst.model, 1))

    def has_room_for(self, amount: float) -> bool:
        return self.limit is None or self.spent + self.unseen + amount <= self.limit

    def statement(self) -> str:
        limit = "" if self.limit is None else f" of the budget of {self.limit:g}"
        unseen = f", and up to {self.unseen:.6g} more on attempts whose bill never came" * bool(self.unseen)
        return f"Spent {self.spent:.6g}{limit}{unseen}."

    def _cost(self, charge: Charge, excess: float = 1) -> float:
        price, tokens_in = self.prices.get(charge.model), charge.input_tokens * excess
        of_tokens = cost(price, tokens_in, charge.output_tokens, batched=charge.batched)
        return (of_tokens or 0.0) + float(charge.stated)
