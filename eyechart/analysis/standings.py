"""Who is ahead. A winner is named, and two models are told apart on a ladder, only after a test."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations

from eyechart.analysis.inference import balanced_difference, holm
from eyechart.analysis.results import ALPHA
from eyechart.core.files import Json
from eyechart.core.records import Call
from eyechart.summary.ranking import Ranking, case_identity
from eyechart.summary.reach import lead, threshold_lead
from eyechart.summary.views import by_accuracy, by_task, reach_interval_text, reach_text
from eyechart.summary.wording import could_reverse, estimate_text, points
from eyechart.text import counted, percent

_REVERSED = {"ahead": "behind", "behind": "ahead", "not told apart": "not told apart"}


def answer(ranking: Ranking) -> str:
    """What a reader asks first. To be named the best, the first row must be shown to beat the second."""
    rows = ranking.rows
    lacking = (entry.tally for entry in ranking.entries if not entry.tally.complete)
    if missing := sum(tally.undecided for tally in lacking):
        if len(rows) > 1:
            return (
                f"The models cannot be ranked, for want of a reply or a score for {counted(missing, 'call')}."
            )
        if by_accuracy(rows):
            possible = estimate_text(rows[0]["measure"])
            return f"{rows[0]['label']} could score from {possible}: calls have no reply or no score."
    return _by_accuracy(ranking) if by_accuracy(rows) else _by_reach(ranking)


def _by_accuracy(ranking: Ranking) -> str:
    def key(call: Call) -> Hashable:
        return call.case.id if first.score is second.score else case_identity(call.case)

    best, name = ranking.rows[0]["measure"], ranking.rows[0]["label"]
    bases = {"equal_weights": "cases weighted equally", "balanced": "balanced accuracy"}
    scores = f"{percent(best.estimate)} ({bases.get(best.basis, f'{best.correct:,} of {best.planned:,}')})"
    if len(ranking.rows) == 1 or not ranking.entries[1].fixed:
        return f"{name} scores {scores}."
    (first, second), other = ranking.entries[:2], ranking.rows[1]["label"]
    gap = balanced_difference(first.score, first.tally, second.tally, key)
    if gap is None:
        return f"{name} scores {scores}, and {other} was asked other cases, so neither is shown to be ahead."
    by = f"{points(gap.difference)} points, 95% interval {' to '.join(map(points, gap.interval))}"
    if gap.interval[0] <= 0:
        theirs = percent(ranking.rows[1]["measure"].estimate)
        return f"{name} scores {scores} and {other} {theirs}. They are not told apart ({by})."
    warning = could_reverse(gap.difference, gap.unread, "the weaker one's")
    return f"{name} scores highest, at {scores}. It is ahead of {other} ({by}){warning}."


def _by_reach(ranking: Ranking) -> str:
    best, first = ranking.rows[0], ranking.reaches[0]
    if first is None:
        measured = any(row["ladders"]["measured"] for row in ranking.rows)
        return "No ladder has a result for every model." if measured else "No threshold could be measured."
    ladders = counted(best["ladders"]["shared"], "ladder")
    gets = f"gets {reach_text(best)} of the way up {ladders} of difficulty ({reach_interval_text(best)})"
    if len(ranking.rows) == 1 or (second := ranking.reaches[1]) is None:
        return f"{best['label']} {gets}."
    other, gap = ranking.rows[1], lead(first, second)
    by = f"{points(gap.share)} points, 95% interval {' to '.join(map(points, gap.interval))}"
    if gap.p > ALPHA:
        both = f"{best['label']} {gets}, and {other['label']} {reach_text(other)}"
        return f"{both}. They are not told apart ({by})."
    return f"{best['label']} sees furthest: it {gets}. It is ahead of {other['label']} ({by})."


def pairs(thresholds: Sequence[Json]) -> Iterator[Json]:
    """A row for each model and each other one on each ladder, corrected for the pairs of that ladder.

    Its `standing` is ahead, behind or not told apart. Its `p` is None if either has no threshold.
    """
    for rows in by_task(row for row in thresholds if row["by_level"] and row["ranked"]).values():
        both = [(a, b) for a, b in combinations(rows, 2) if a["answer"] == b["answer"]]
        leads = [threshold_lead(a["fit"], b["fit"]) for a, b in both]
        adjusted = iter(holm([gap.p for gap in leads if gap]))
        for (a, b), gap in zip(both, leads):
            p = next(adjusted) if gap else None
            standing = "not told apart"
            if gap and p is not None and p <= ALPHA:
                standing = "ahead" if gap.share > 0 else "behind"
            for own, other, said in (a, b, standing), (b, a, _REVERSED[standing]):
                against = {f"other_{key}": other[key] for key in ("study", "model", "name")}
                yield {**own, **against, "standing": said, "p": gap and gap.p, "adjusted_p": p}
