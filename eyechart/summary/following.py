"""Whether a model followed a ladder's question, and what its replies show if it did not."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence

from eyechart.core.files import Json
from eyechart.core.records import Scored, Source
from eyechart.summary.tally import Tally
from eyechart.text import printable

_LEAST_GUESS = 0.01  # where guessing gives nothing, a rare right answer is still taken for luck
_MOST_P = 0.05
_FEWEST_SILENT = 4  # fewer replies without an answer move no threshold
_WITHOUT_ANSWER = {
    "refused": "were refusals",
    "truncated": "were cut off before an answer",
    "unreadable": "held no answer that could be read",
    "error": "never came",
}


def practice_of(source: Source, tally: Tally) -> list[Json]:
    """Returns {wording, correct, calls, followed} for each wording of the source's practice."""
    if not (source.ladder and source.ladder.practice):
        return []
    counts = tally.counts(lambda call: (call.case.practice, call.case.wording))
    return [
        {"wording": wording, "correct": right, "calls": calls, "followed": right >= source.ladder.practice[0]}
        for (practice, wording), (right, calls) in counts.items()
        if practice
    ]


def surely_followed(practice: Sequence[Json]) -> bool:
    """Returns whether two wordings were followed, or one without a miss, as guessing seldom manages.

    Of three wordings, guessing passes one in 5% of runs.
    """
    followed = [wording for wording in practice if wording["followed"]]
    return len(followed) > 1 or any(wording["correct"] == wording["calls"] for wording in followed)


def more_than(share: float, count: float, calls: float) -> bool:
    """Returns whether `count` of `calls` is more than that share of them, by a one-sided binomial test."""
    n, share = round(calls), min(max(share, _LEAST_GUESS), 1 - _LEAST_GUESS)

    def chance_of(right: int) -> float:
        ways = math.lgamma(n + 1) - math.lgamma(right + 1) - math.lgamma(n - right + 1)
        return math.exp(ways + right * math.log(share) + (n - right) * math.log1p(-share))

    return math.fsum(map(chance_of, range(round(count), n + 1))) <= _MOST_P


def mostly_unanswered(tally: Tally) -> bool:
    """Returns whether over half of the misses are no attempt at an answer, and so say nothing of sight."""
    unread = (miss for miss in tally if miss.outcome not in ("correct", "wrong"))
    silent = sum(miss.outcome != "unreadable" or not (miss.call.reply or "").strip() for miss in unread)
    return silent >= _FEWEST_SILENT and 2 * silent > tally.planned - tally.correct


def why_not_followed(tally: Tally, where: str) -> str:
    """Returns the plainest thing that these replies show. `where` says which calls they are."""
    n, replied = tally.planned, [scored for scored in tally if scored.outcome not in ("error", "refused")]
    answer, times = next(iter(Counter(map(_said, replied)).most_common(1)), ("", 0))
    outcome = max(_WITHOUT_ANSWER, key=tally.outcomes.__getitem__)
    wordings = {scored.call.case.wording for scored in replied}
    habits = {(scored.call.case.wording, _said(scored)) for scored in replied}
    if answer and n > 1 and times == n:
        return f'it gave one answer throughout, "{answer}", in {n:,} calls {where}'
    if 2 * tally.outcomes[outcome] > n:
        return f"{tally.outcomes[outcome]:,} of its {n:,} replies {where} {_WITHOUT_ANSWER[outcome]}"
    if len(habits) == len(wordings) and len(replied) >= 2 * len(wordings):
        return f"it gave one answer to each wording, whatever the picture, in {n:,} calls {where}"
    if answer and n > 1 and 3 * times >= 2 * n:
        return f'it answered "{answer}" in {times:,} of {n:,} calls {where}'
    return f"it was right in {tally.correct:,} of {n:,} calls {where}"


def _said(scored: Scored) -> str:
    """Returns what was read, or else the reply itself."""
    read = scored.marks[0].read if len(scored.marks) == 1 else None
    return printable(str((scored.call.reply or "").strip().rstrip(".") if read is None else read), 40)
