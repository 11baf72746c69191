"""What a reader asks first: which model is best, and what each can and cannot see.

The terminal, the page and a paper's tables all take their answers from here.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from eyechart.analysis.results import RELIABLE, Analysis, Group, by_task, grouped
from eyechart.core.records import Call
from eyechart.summary.ranking import Ranked, ranking, ranking_table, reach_text
from eyechart.summary.score import Score
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import accuracy_text, could_reverse, points
from eyechart.text import TextTable, counted, percent, short_names

FIRST_FINDINGS = 8  # are shown, unless a reader asks for the others
# The parts of a model's card, in order: by a group's standing, or by where its threshold lies.
VERDICTS = {
    "reliable": f"Right {RELIABLE:.0%} of the time or more",
    "hardest": "Passes the hardest level",
    "partial": "Right some of the time",
    "threshold": "Sees up to a limit",
    "guessing": "Not shown to beat guessing",
    "easiest": "Fails the easiest level",
    "not_followed": "Did not follow the question",
    "unknown": "Not measured",
}


class CardLine(NamedTuple):
    """One line of a model's card."""

    group: Group
    task: str
    verdict: str  # a key of VERDICTS
    figure: str  # its accuracy or its threshold
    detail: str
    share: float | None  # its accuracy, or its share of the ladder


class Overview(NamedTuple):
    score: Score
    answer: str
    models: list[Ranked]  # the best first
    names: dict[str, str]  # each model's short name
    lines: dict[str, list[CardLine]]  # by model
    table: TextTable  # a row for each model

    def card(self, model: str) -> dict[str, list[CardLine]]:
        """By verdict, the best first."""
        best_first = sorted(self.lines[model], key=lambda line: -(line.share or 0))
        parts = {verdict: [line for line in best_first if line.verdict == verdict] for verdict in VERDICTS}
        return {verdict: lines for verdict, lines in parts.items() if lines}


def overviews(analysis: Analysis) -> Iterator[Overview]:
    by_study = grouped(analysis.groups, lambda group: group.study)
    for score in analysis.scores:
        if groups := by_study.get(score.name):
            models, names = ranking(score, {group.key for group in groups}), short_names(score.models)
            lines: dict[str, list[CardLine]] = {}
            for task, members in by_task(groups).items():
                for group in members:
                    lines.setdefault(group.model, []).append(_card_line(task, group))
            answer = _accuracy_answer if any(model.fixed for model in models) else _reach_answer
            yield Overview(score, answer(models, names), models, names, lines, ranking_table(models, names))


def _card_line(task: str, group: Group) -> CardLine:
    curve, tally = group.curve, group.tally
    if not tally.complete:
        missing = f"{counted(tally.outcomes['error'], 'call')} without a reply"
        return CardLine(group, task, "unknown", "" if group.by_level else accuracy_text(tally), missing, None)
    if group.accuracy and group.standing:
        details = [f"guessing gives {group.guessing:.0%}"] if group.guessing else []
        if curve and curve.fit.threshold is not None:
            details.append(
                f"gives out at {curve.fit.quantity} {threshold_text(curve.fit)}".replace("  ", " ")
            )
        accuracy = group.accuracy.share
        return CardLine(group, task, group.standing, percent(accuracy), "; ".join(details), accuracy)
    if curve is None:
        return CardLine(group, task, "unknown", "", "it has fewer than three levels", None)
    fit = curve.fit
    verdict = fit.beyond or ("unknown" if fit.threshold is None else "threshold")
    if fit.verdict == "not_followed":
        return CardLine(group, task, fit.verdict, "", fit.reason or "", None)
    ladder = f"{curve.fit.axis}: from {curve.fit.ladder[0]:g} to {curve.fit.ladder[-1]:g}"
    ladder += f"; a custom ladder, on which guessing gives {fit.floor:.0%}" * fit.custom
    return CardLine(group, task, verdict, threshold_text(fit), ladder, curve.fit.reach)


def _accuracy_answer(models: Sequence[Ranked], names: Mapping[str, str]) -> str:
    from eyechart.analysis.inference import by_case, difference

    def key(call: Call) -> Hashable:
        return call.case.id, call.prompt

    best, name, accuracy = models[0], names[models[0].model], models[0].accuracy
    if missing := sum(model.tally.outcomes["error"] for model in models):
        if len(models) == 1:
            return f"{name} could score from {accuracy_text(best.tally)}: calls have no reply."
        return f"The models cannot be ranked, for want of a reply to {counted(missing, 'call')}."
    assert accuracy
    weighted = best.tally.equal_weight_accuracy is not None
    tally = "cases weighted equally" if weighted else f"{best.tally.correct:,} of {best.tally.planned:,}"
    scores = f"{percent(accuracy.share)} ({tally})"
    if len(models) == 1:
        return f"{name} scores {scores}."
    second, other = models[1], names[models[1].model]
    if second.accuracy and second.accuracy.share == accuracy.share:
        return f"{name} and {other} tie for the highest score, at {percent(accuracy.share)}."
    gap = difference(by_case(best.tally, key), by_case(second.tally, key))
    if gap is None:
        return f"{name} scores highest, at {scores}, but {other} was asked other cases."
    lead = f"{points(gap.difference)} points, 95% interval {' to '.join(map(points, gap.interval))}"
    if gap.interval[0] <= 0:
        return f"{name} scores highest, at {scores}, but is not shown to beat {other} ({lead})."
    warning = could_reverse(gap.difference, gap.unread, "the weaker one's")
    return f"{name} scores highest, at {scores}. It is ahead of {other} ({lead}){warning}."


def _reach_answer(models: Sequence[Ranked], names: Mapping[str, str]) -> str:
    best, name = models[0], names[models[0].model]
    if not best.reaches:
        return "No threshold could be measured."
    reach = f"{reach_text(best)} of the way up {counted(len(best.reaches), 'ladder')} of difficulty"
    reach += ", on average" * (len(best.reaches) > 1)
    if len(models) == 1 or not models[1].reaches:
        return f"{name} gets {reach}."
    second, other = models[1], names[models[1].model]
    gaps = [share - second.reaches[task] for task, share in best.reaches.items() if task in second.reaches]
    ahead, behind = sum(gap > 0 for gap in gaps), sum(gap < 0 for gap in gaps)
    lead = f"{name} sees furthest: it gets {reach}, and {other} {reach_text(second)}."
    if reach_text(best) == reach_text(second):
        lead = f"{name} and {other} tie: each gets {reach}."
    shared = f" Of the {len(gaps)} that they share, the first is ahead on {ahead} and behind on {behind}."
    return lead + shared * bool(ahead or behind)
