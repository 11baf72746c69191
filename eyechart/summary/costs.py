"""What some calls cost, in money and in time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eyechart.core.protocols import at
from eyechart.core.records import Call

BATCH_SHARE = 0.5  # of the price, at every provider that has batches


def cost(price: object, input_tokens: float, output_tokens: int, *, batched: bool = False) -> float | None:
    """A price is {input, output}, each for a million tokens. None for anything else in its place."""
    sent, made = at(price, "input"), at(price, "output")
    usable = all(type(each) in (int, float) and 0 <= each < 1e12 for each in (sent, made))
    share = BATCH_SHARE if batched else 1
    return share * (sent * input_tokens + made * output_tokens) / 1e6 if usable else None


def spent(price: object, calls: Sequence[Call]) -> float | None:
    """The cost of the calls' replies. None without a price."""
    total = 0.0
    for batched in (False, True):
        paid = [call.response for call in calls if call.reply is not None and bool(call.batch) == batched]
        used = sum(each.input_tokens for each in paid), sum(each.output_tokens for each in paid)
        if (part := cost(price, *used, batched=batched)) is None:
            return None
        total += part
    return total


def latency(calls: Sequence[Call]) -> dict[str, float | None]:
    """The median and the 95th percentile, by nearest rank, so that each is a duration that was measured."""
    ordered = sorted(call.duration_ms for call in calls if call.duration_ms is not None)
    shares = {"median": 0.5, "p95": 0.95}
    return {name: ordered[math.ceil(q * len(ordered)) - 1] if ordered else None for name, q in shares.items()}
