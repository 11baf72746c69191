"""What a reader asks first: which model is best, and what each can and cannot see.

The terminal, the page and a paper's tables all take their answers from here.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from eyechart.analysis.results import RELIABLE, Analysis, Estimate, Group, by_task, estimate_of, grouped
from eyechart.analysis.wording import EQUAL_WEIGHTS, Table, accuracy_text, could_reverse, points
from eyechart.core.records import OUTCOMES, Call
from eyechart.summary.ranking import ModelRow, ranking
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text
from eyechart.text import counted, money, percent, short_names, span

# The parts of a model's card, in order: by a group's standing, or by where its threshold lies.
VERDICTS = {
    "reliable": f"Right {RELIABLE:.0%} of the time or more",
    "hardest": "Passes the hardest level",
    "partial": "Right some of the time",
    "threshold": "Sees up to a limit",
    "guessing": "Not shown to beat guessing",
    "easiest": "Fails the easiest level",
    "unknown": "Not measured",
}
REACH_NOTE = (
    "Reach is how far up a ladder of difficulty the model's threshold lies, from 0% at the easiest level to "
    "100% at the hardest, averaged over the ladders that gave one."
)


class Sight(NamedTuple):
    """One line of a model's card."""

    group: Group
    task: str
    verdict: str  # a key of VERDICTS
    figure: str  # its accuracy or its threshold
    detail: str
    share: float | None  # its accuracy, or its share of the ladder


class Ranked(NamedTuple):
    name: str  # short
    row: ModelRow  # its cost and latency are those of all its calls
    calls: int  # all of them, controls and copies included
    tally: Tally  # the calls that it is ranked by
    estimate: Estimate | None
    reach: list[float]  # on each adaptive ladder that gave a threshold
    sights: list[Sight]

    @property
    def card(self) -> dict[str, list[Sight]]:
        best_first = sorted(self.sights, key=lambda sight: -(sight.share or 0))
        parts = {verdict: [each for each in best_first if each.verdict == verdict] for verdict in VERDICTS}
        return {verdict: sights for verdict, sights in parts.items() if sights}


class Overview(NamedTuple):
    score: Score
    answer: str
    models: list[Ranked]  # the best first
    table: Table  # a row for each of them


def overviews(analysis: Analysis) -> Iterator[Overview]:
    by_study = grouped(analysis.groups, lambda group: group.study)
    for score in analysis.scores:
        if groups := by_study.get(score.name):
            fixed = any(not group.by_level for group in groups)
            models = sorted(_ranked(score, groups), key=lambda model: -_merit(model, fixed))
            answer = _accuracy_answer(models) if fixed else _reach_answer(models)
            yield Overview(score, answer, models, _ranking_table(models, fixed))


def _ranked(score: Score, groups: Sequence[Group]) -> Iterator[Ranked]:
    names = short_names(score.models)
    sights = [_sight(task, group) for task, members in by_task(groups).items() for group in members]
    for row in ranking(score):
        if own := [each for each in sights if each.group.model == row.model]:
            fixed = [each.group for each in own if not each.group.by_level]
            calls = [call for group in fixed or [each.group for each in own] for call in group.tally]
            tally = Tally(calls, score.rules, score.everything.cluster)
            reach = [each.share for each in own if each.group.by_level and each.share is not None]
            estimate = estimate_of(tally) if fixed else None
            yield Ranked(names[row.model], row, score.models[row.model].planned, tally, estimate, reach, own)


def _merit(model: Ranked, fixed: bool) -> float:
    if fixed:
        return model.estimate.accuracy if model.estimate else -1
    return fmean(model.reach) if model.reach else -1


def _sight(task: str, group: Group) -> Sight:
    acuity, tally = group.acuity, group.tally
    if not tally.complete:
        missing = f"{counted(tally.outcomes['error'], 'call')} without a reply"
        return Sight(group, task, "unknown", "" if group.by_level else accuracy_text(tally), missing, None)
    if group.estimate and group.standing:
        details = [f"guessing gives {group.guessing:.0%}"] if group.guessing else []
        if acuity and acuity.fit.threshold is not None:
            details.append(f"gives out at {acuity.quantity} {threshold_text(acuity.fit)}".replace("  ", " "))
        accuracy = group.estimate.accuracy
        return Sight(group, task, group.standing, percent(accuracy), "; ".join(details), accuracy)
    if acuity is None:
        return Sight(group, task, "unknown", "", "it has fewer than three levels", None)
    fit = acuity.fit
    verdict = fit.beyond or ("unknown" if fit.threshold is None else "threshold")
    ladder = f"{acuity.axis}: from {acuity.ladder[0]:g} to {acuity.ladder[-1]:g}"
    return Sight(group, task, verdict, threshold_text(fit), ladder, acuity.share_seen)


def _accuracy_answer(models: Sequence[Ranked]) -> str:
    from eyechart.analysis.inference import by_case, difference

    def key(call: Call) -> Hashable:
        return call.case.id, call.prompt

    best = models[0]
    if missing := sum(model.tally.outcomes["error"] for model in models):
        if len(models) == 1:
            return f"{best.name} could score from {accuracy_text(best.tally)}: calls have no reply."
        return f"The models cannot be ranked, for want of a reply to {counted(missing, 'call')}."
    assert best.estimate
    weighted = best.tally.equal_weight_accuracy is not None
    tally = "cases weighted equally" if weighted else f"{best.tally.correct:,} of {best.tally.planned:,}"
    scores = f"{percent(best.estimate.accuracy)} ({tally})"
    if len(models) == 1:
        return f"{best.name} scores {scores}."
    second = models[1]
    if second.estimate and second.estimate.accuracy == best.estimate.accuracy:
        return (
            f"{best.name} and {second.name} tie for the highest score, at {percent(best.estimate.accuracy)}."
        )
    gap = difference(by_case(best.tally, key), by_case(second.tally, key))
    if gap is None:
        return f"{best.name} scores highest, at {scores}, but {second.name} was asked other cases."
    lead = f"{points(gap.difference)} points, 95% interval {' to '.join(map(points, gap.interval))}"
    if gap.interval[0] <= 0:
        return f"{best.name} scores highest, at {scores}, but is not shown to beat {second.name} ({lead})."
    warning = could_reverse(gap.difference, gap.unread, "the weaker one's")
    return f"{best.name} scores highest, at {scores}. It is ahead of {second.name} ({lead}){warning}."


def _reach_answer(models: Sequence[Ranked]) -> str:
    best = models[0]
    if not best.reach:
        return "No threshold could be measured."
    reach = f"{fmean(best.reach):.0%} of the way up {counted(len(best.reach), 'ladder')} of difficulty"
    reach += ", on average" * (len(best.reach) > 1)
    if len(models) == 1 or not models[1].reach:
        return f"{best.name} gets {reach}."
    second = models[1]
    theirs = {each.task: each.share for each in second.sights if each.share is not None}
    gaps = [
        each.share - theirs[each.task]
        for each in best.sights
        if each.share is not None and each.task in theirs
    ]
    ahead, behind = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    lead = f"{best.name} sees furthest: it gets {reach}, and {second.name} {fmean(second.reach):.0%}."
    if f"{fmean(best.reach):.0%}" == f"{fmean(second.reach):.0%}":
        lead = f"{best.name} and {second.name} tie: each gets {reach}."
    shared = f" Of the {len(gaps)} that they share, the first is ahead on {ahead} and behind on {behind}."
    return lead + shared * bool(ahead or behind)


def _ranking_table(models: Sequence[Ranked], fixed: bool) -> Table:
    """Without the columns that would be empty."""

    def cells(model: Ranked) -> dict[str, str]:
        tally, row, found = model.tally, model.row, model.estimate
        of_accuracy = {
            "Accuracy": percent(found.accuracy) if found else "-" if tally.complete else accuracy_text(tally),
            "95% interval": span(found and found.interval),
            "Correct": f"{tally.correct:,} of {tally.planned:,}",
        }
        of_reach = {
            "Reach": f"{fmean(model.reach):.0%}" if model.reach else "-",
            "Ladders": f"{len(model.reach)} of {len(model.sights)}",
            "Calls": f"{tally.planned:,}",
        }
        times = (f"{(row.latency_ms[name] or 0) / 1000:,.2f} s" for name in ("median", "p95"))
        return {
            "Model": model.name,
            **(of_accuracy if fixed else of_reach),
            **{name.capitalize(): f"{tally.outcomes[name]:,}" for name in OUTCOMES[1 if fixed else 2 :]},
            "Cost": money(row.cost),
            "Per 1,000 calls": money(row.cost and 1000 * row.cost / model.calls),
            **dict(zip(("Median time", "95th percentile"), times)),
        }

    rows = list(map(cells, models))
    header = [name for name in rows[0] if name == "Model" or {r[name] for r in rows} - {"-", "0", "0.00 s"}]
    note = "" if fixed else REACH_NOTE
    note += f"{EQUAL_WEIGHTS} The counts are of every call." * any(
        model.tally.equal_weight_accuracy is not None for model in models
    )
    asked = {frozenset(each.task for each in model.sights) for model in models}
    note += " The models were not all asked the same probes and prompts." * (len(asked) > 1)
    note += " Cost is of all a model's calls, in the currency of its price." * ("Cost" in header)
    return Table(
        "Ranking", tuple(header), tuple(tuple(row[n] for n in header) for row in rows), 1, note.strip()
    )
