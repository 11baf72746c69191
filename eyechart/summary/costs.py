"""What some calls cost, in money and in time."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eyechart.core.protocols import at
from eyechart.core.records import Call, Response

BATCH_SHARE = 0.5  # of the price, at every provider that has batches
CACHE_WRITE = 1.25  # times the input price, at Anthropic and from GPT-5.6


def cost(price: object, input_tokens: float, output_tokens: int, *, batched: bool = False) -> float | None:
    """Returns the cost at a price of {input, output} for a million tokens each, or None if it is no price."""
    input_price, output_price = at(price, "input"), at(price, "output")
    usable = all(type(rate) in (int, float) and 0 <= rate < 1e12 for rate in (input_price, output_price))
    share = BATCH_SHARE if batched else 1
    return share * (input_price * input_tokens + output_price * output_tokens) / 1e6 if usable else None


def billed_input(response: Response) -> float:
    """Returns how many tokens at the input price would cost what the response's input did."""
    return response.input_tokens + (CACHE_WRITE - 1) * response.cache_writes


def spent(price: object, calls: Sequence[Call]) -> float | None:
    """Returns the cost of the calls' replies: what each states, or else its tokens at the price.

    It returns None if there are tokens and no price, or if no reply says what it took.
    """
    replies = [call for call in calls if call.reply is not None]
    parts = [call.response.cost for call in replies if call.response.cost is not None]
    unstated = [call for call in replies if call.response.cost is None]
    for batched in (False, True):
        responses = [call.response for call in unstated if bool(call.batch) == batched]
        tokens = sum(map(billed_input, responses)), sum(response.output_tokens for response in responses)
        if any(tokens):
            if (part := cost(price, *tokens, batched=batched)) is None:
                return None
            parts.append(part)
    return math.fsum(parts) if parts else None


def per_thousand(price: object, calls: Sequence[Call]) -> float | None:
    """Returns the cost of 1,000 replies like those that these calls have."""
    total = spent(price, calls)
    return total and 1000 * total / sum(call.reply is not None for call in calls)


def latency(calls: Sequence[Call]) -> dict[str, float | None]:
    """Returns the median and the 95th percentile by nearest rank, so that each is a measured duration."""
    ordered = sorted(call.duration_ms for call in calls if call.duration_ms is not None)
    shares = {"median": 0.5, "p95": 0.95}
    return {name: ordered[math.ceil(q * len(ordered)) - 1] if ordered else None for name, q in shares.items()}
