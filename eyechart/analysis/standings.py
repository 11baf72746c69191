"""Says who is ahead, and which choice is the cheapest that will do.

A winner is named, and two models are told apart on a ladder, only after a test.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from itertools import combinations

from eyechart.analysis.inference import Difference, balanced_difference, holm
from eyechart.analysis.results import ALPHA
from eyechart.core.files import Json
from eyechart.core.records import Call
from eyechart.summary.choices import Choice
from eyechart.summary.measure import measure
from eyechart.summary.ranking import Entry, Ranking, case_identity
from eyechart.summary.reach import lead, threshold_lead
from eyechart.summary.views import by_accuracy, by_task, reach_interval_text, reach_text
from eyechart.summary.wording import could_reverse, estimate_text, points
from eyechart.text import counted, money, percent

WIDE = 0.1  # a possible loss of accuracy from which a reader is told that the cases are too few
_REVERSED = {"ahead": "behind", "behind": "ahead", "not told apart": "not told apart"}


def answer(ranking: Ranking) -> str:
    """Says who is best. To be named the best, the first row must be shown to beat the second."""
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


def _gap(first: Entry | Choice, second: Entry | Choice) -> Difference | None:
    def key(call: Call) -> Hashable:
        return call.case.id if first.score is second.score else case_identity(call.case)

    return balanced_difference(first.score, first.tally, second.tally, key)


def cheapest(choices: Sequence[Choice]) -> Json | None:
    """Returns the cheapest choice that beats guessing, and that the paired test does not put behind the best.

    It has the labels of that `choice` and the `best`, the most that it could be `worse_by`, and a `text`.
    It is None unless two choices have a known expense, and all have answered the same cases.
    """
    costed = [choice for choice in choices if choice.row["expense"] is not None]
    if len(costed) < 2 or not all(choice.tally.complete for choice in choices):
        return None
    if len({frozenset(map(case_identity, choice.tally.cases)) for choice in choices}) > 1:
        return None

    def ahead(first: Choice, second: Choice) -> tuple[float, float]:
        gap = _gap(first, second)
        assert gap
        return gap.interval

    costed.sort(key=lambda choice: (choice.row["expense"], -choice.row["measure"].estimate))
    best = max([*costed, *choices], key=lambda choice: choice.row["measure"].estimate)
    seeing = list(filter(_sees, costed))
    chosen = next((choice for choice in seeing if choice is best or ahead(best, choice)[0] <= 0), None)
    if chosen is None:
        why = (
            f"is shown to be worse than {best.row['label']}"
            if seeing
            else "could score as much without seeing"
        )
        text = f"No cheapest choice is named: each whose cost is known {why}."
        return {"choice": None, "best": best.row["label"], "worse_by": None, "text": text}
    # The one that scored highest may not be the best, so the bound is against every other.
    worse_by = max(0.0, *(ahead(other, chosen)[1] for other in choices if other is not chosen))
    text = "" if chosen is best else f"The highest score is that of {_with_expense(best)}. "
    text += f"The cheapest choice that is not shown to be worse is {_with_expense(chosen)}."
    text += " None scores higher." * (chosen is best)
    if worse_by:
        other = "another" if chosen is best else "the best"
        text += f" By the 95% intervals, it could be up to {100 * worse_by:.1f} points worse than {other}"
        text += "; more cases would narrow that." if worse_by > WIDE else "."
    rows = (choice.row for choice in choices)
    if uncosted := [row["label"] for row in rows if row["expense"] is None and not row["size"]]:
        text += f" The cost of {', '.join(uncosted)} is not known."
    return {"choice": chosen.row["label"], "best": best.row["label"], "worse_by": worse_by, "text": text}


def _sees(choice: Choice) -> bool:
    """Returns whether its whole interval is above guessing, and above its blind control if it has one."""
    row, score = choice.row, choice.score
    controls = [
        scored
        for (model, _, prompt), tally in score.controls.items()
        if model == row["model"] and prompt == row["prompt"]
        for scored in tally
    ]
    blind = measure(score, choice.tally.of(controls)).estimate if controls else 0
    return bool(row["measure"].beats_baseline and (row["measure"].low or 0) > (blind or 0))


def _with_expense(choice: Choice) -> str:
    row = choice.row
    if row["expense"] is None:
        expense = "an unknown cost"
    elif row["unit"] == "tokens_per_call":
        expense = f"{row['expense']:,.0f} tokens a call"
    else:
        expense = f"{money(row['expense'])} per 1,000 calls"
    return f"{row['label']}, with {percent(row['measure'].estimate)} for {expense}"


def _by_accuracy(ranking: Ranking) -> str:
    best, name = ranking.rows[0]["measure"], ranking.rows[0]["label"]
    bases = {"equal_weights": "cases weighted equally", "balanced": "balanced accuracy"}
    scores = f"{percent(best.estimate)} ({bases.get(best.basis, f'{best.correct:,} of {best.planned:,}')})"
    if len(ranking.rows) == 1 or not ranking.entries[1].fixed:
        return f"{name} scores {scores}."
    (first, second), other = ranking.entries[:2], ranking.rows[1]["label"]
    if (gap := _gap(first, second)) is None:
        return f"{name} scores {scores}, and {other} was asked other cases, so neither is shown to be ahead."
    lead_by = f"{points(gap.difference)} points, 95% interval {' to '.join(map(points, gap.interval))}"
    if gap.interval[0] <= 0:
        theirs = percent(ranking.rows[1]["measure"].estimate)
        return f"{name} scores {scores} and {other} {theirs}. They are not told apart ({lead_by})."
    warning = could_reverse(gap.difference, gap.unread, "the weaker one's")
    return f"{name} scores highest, at {scores}. It is ahead of {other} ({lead_by}){warning}."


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
    lead_by = f"{points(gap.share)} points, 95% interval {' to '.join(map(points, gap.interval))}"
    if gap.p > ALPHA:
        both = f"{best['label']} {gets}, and {other['label']} {reach_text(other)}"
        return f"{both}. They are not told apart ({lead_by})."
    return f"{best['label']} sees furthest: it {gets}. It is ahead of {other['label']} ({lead_by})."


def pairs(thresholds: Sequence[Json]) -> Iterator[Json]:
    """Yields a row for each model and each other one on each ladder, corrected for that ladder's pairs.

    Its `standing` is ahead, behind or not told apart. Its `p` is None if either has no threshold.
    """
    for rows in by_task(row for row in thresholds if row["by_level"] and row["ranked"]).values():
        couples = [(a, b) for a, b in combinations(rows, 2) if a["answer"] == b["answer"]]
        leads = [threshold_lead(a["fit"], b["fit"]) for a, b in couples]
        adjusted = iter(holm([gap.p for gap in leads if gap]))
        for (a, b), gap in zip(couples, leads):
            p = next(adjusted) if gap else None
            standing = "not told apart"
            if gap and p is not None and p <= ALPHA:
                standing = "ahead" if gap.share > 0 else "behind"
            for row, other, verdict in (a, b, standing), (b, a, _REVERSED[standing]):
                against = {f"other_{key}": other[key] for key in ("study", "model", "name")}
                yield {**row, **against, "standing": verdict, "p": gap and gap.p, "adjusted_p": p}
