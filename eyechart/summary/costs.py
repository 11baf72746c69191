"""What some calls cost, in money and in time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eyechart.core.protocols import at
from eyechart.core.records import Call, Response

BATCH_SHARE = 0.5  # of the price, at every provider that has batches
CACHE_WRITE = 1.25  # times the input price, at Anthropic and from GPT-5.6


def cost(price: object, input_tokens: float, output_tokens: int, *, batched: bool = False) -> float | None:
    """A price is {input, output}, each for a million tokens. None for anything else in its place."""
    sent, made = at(price, "input"), at(price, "output")
    usable = all(type(each) in (int, float) and 0 <= each < 1e12 for each in (sent, made))
    share = BATCH_SHARE if batched else 1
    return share * (sent * input_tokens + made * output_tokens) / 1e6 if usable else None


def billed_input(response: Response) -> float:
    """As many tokens at the input price as its input cost."""
    return response.input_tokens + (CACHE_WRITE - 1) * response.cache_writes


def spent(price: object, calls: Sequence[Call]) -> float | None:
    """The cost of the calls' replies: what each states, or else its tokens at the price.

    None if there are tokens and no price, or if no reply says what it took.
    """
    replies = [call for call in calls if call.reply is not None]
    parts = [call.response.cost for call in replies if call.response.cost is not None]
    for batched in (False, True):
        paid = [c.response for c in replies if c.response.cost is None and bool(c.batch) == batched]
        if any(used := (sum(map(billed_input, paid)), sum(each.output_tokens for each in paid))):
            if (part := cost(price, *used, batched=batched)) is None:
                return None
            parts.append(part)
    return math.fsum(parts) if parts else None


def per_thousand(price: object, calls: Sequence[Call]) -> float | None:
    """The cost of 1,000 replies like those that these calls have."""
    total = spent(price, calls)
    return total and 1000 * total / sum(call.reply is not None for call in calls)


def latency(calls: Sequence[Call]) -> dict[str, float | None]:
    """The median and the 95th percentile, by nearest rank, so that each is a duration that was measured."""
    ordered = sorted(call.duration_ms for call in calls if call.duration_ms is not None)
    shares = {"median": 0.5, "p95": 0.95}
    return {name: ordered[math.ceil(q * len(ordered)) - 1] if ordered else None for name, q in shares.items()}
