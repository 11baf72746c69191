"""Makes claims that accuracy differs between a factor's levels, or between answers, models or prompts.

A factor is tested among cases with the same expected answer and chance level. Otherwise a model that always
says "yes" would seem to be affected by every factor that goes with "yes", and a guess by the number of
options. Where the levels of difficulty were chosen adaptively, it is also tested within those levels.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from eyechart.analysis.claims import MISSES, Claim, follows_truth, halving
from eyechart.analysis.frames import kind_of
from eyechart.analysis.inference import (
    Difference,
    StratifiedCounts,
    Trend,
    above,
    balanced_difference,
    by_case,
    difference,
    threshold_difference,
)
from eyechart.analysis.results import MANY_UNREAD, UNKNOWN, Curve, unread_share
from eyechart.analysis.selection import CLOSED, MOST_LEVELS, NUMERIC, Calls, Factor, answer_of
from eyechart.core.records import Call
from eyechart.summary.baselines import chance
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import could_reverse, level_text, out_of, points, quoted, spelled
from eyechart.text import percent

SMALLEST_STRATUM = 4  # cases; rarer answers share one
TOLD_APART = 0.01  # the p under which a model is taken to tell some answers apart


def factor_claim(
    calls: Calls,
    factor: Factor,
    curve: Curve | None = None,
    *,
    main: bool = False,
    focus: int | None = None,
) -> Claim:
    """`curve` is given if this factor is the difficulty. A main factor gets the trend test alone.

    With `focus`, the only test is of the level at that place against the others.
    """
    places = sorted({factor.place[case.id] for case in calls.cases if case.id in factor.place})
    if len(places) < 2 or focus not in (None, *places):
        return Claim("factor", 1.0, f"was asked at only one level of {factor.name}", factor=factor.name)
    strata = {} if factor.restates_answer else _strata(calls)
    within_levels = calls.adaptive and factor.name != calls.source.difficulty
    if within_levels:
        difficulty = str(calls.source.difficulty)
        strata = {case.id: (strata.get(case.id), case.factors.get(difficulty)) for case in calls.cases}
    cells = _cells(calls, factor.place, strata)
    if focus is None:
        trend, chosen = _strongest(cells, places, factor.ordered, trend_only=main)
    else:
        trend, chosen = cells.trend(cells.level == focus), [focus]
    gap = cells.gap(np.isin(cells.level, chosen)) if within_levels else None
    claim, better = _contrast(calls, factor, chosen, gap)
    claim = claim._replace(p=trend.p, higher=trend.rising, main=main)
    if set(calls.kinds) <= set(NUMERIC):
        claim = claim._replace(p=max(trend.p, follows_truth(calls)))
    elif factor.restates_answer:
        warning = "; this factor restates the expected answer, so one-sided answers alone would do that"
        return claim._replace(says=claim.says + warning, explored=False)
    if calls.adaptive and not within_levels:
        moves = f"does {'better' if trend.rising else 'worse'} as {factor.name} rises"
        claim = claim._replace(says=moves, brief=moves) if focus is None else claim
    if curve and curve.fit.threshold is not None and better == (curve.source.harder == "higher"):
        level = f"{curve.fit.quantity} {threshold_text(curve.fit)}".lstrip()
        basis = " in balanced accuracy" * (curve.fit.basis == "balanced")
        falls = f"falls under {curve.fit.criterion:.0%}{basis} at {level}"
        says = falls if calls.adaptive else f"{falls}; it {claim.says}"
        if calls.adaptive:  # the sentence names no levels, so its calls are those past the threshold
            end = "from" if curve.source.harder == "higher" else "to"
            claim = claim._replace(where={"factor": factor.name, end: curve.fit.threshold})
        return claim._replace(kind="cliff", says=says, brief=threshold_text(curve.fit), detail=factor.name)
    return claim


def answer_claims(calls: Calls) -> Iterator[Claim]:
    """Tests whether a model sees some answers and not others, such as left and right but not up and down.

    A model that only favours some answers is also right more often on them. So it must tell those apart, too.
    """
    for kind, part in calls.kinds.items():
        if kind not in CLOSED or not 2 < len(parts := part.split("expected")) <= MOST_LEVELS:
            continue
        answers = sorted(parts, key=lambda answer: -parts[answer].correct / parts[answer].planned)
        place = {case.id: answers.index(case.answer) for case in part.cases}
        cells = _cells(part, place, {case.id: chance(case) for case in part.cases})
        p, cut = min((cells.trend(cells.level < cut).p, cut) for cut in range(1, len(answers)))
        ways = 2 ** (len(answers) - 1) - 1  # of dividing the answers in two
        seen = part.split(part.per_row(place) < cut)[True]
        if cut == 1 or ways * _told_apart(seen) > TOLD_APART:
            yield Claim("some answers", 1.0, main=True)
            continue
        factor = Factor("the answer", tuple(answers), False, place, True)
        claim, _ = _contrast(part, factor, list(range(cut)), None)
        # Where one answer is mostly taken for another, that claim says more.
        topic = f"answer {answers[-1]}" if cut == len(answers) - 1 else None
        detail = frozenset(answers[:cut])
        yield claim._replace(
            kind="some answers", p=min(1.0, ways * p), factor=None, topic=topic, detail=detail, main=True
        )


def _told_apart(calls: Calls) -> float:
    """Returns the p that the calls beat neither a guess nor the best constant for each set of options."""
    answers: defaultdict[Hashable, Counter[Hashable]] = defaultdict(Counter)
    for case in calls.cases:
        options = case.targets[0].options
        answers[len(options) if kind_of(case) == "letter" else frozenset(options)][case.answer] += 1
    constant = sum(max(counts.values()) for counts in answers.values()) / len(calls.cases)
    return above(calls.correct_hits.counts, max(constant, calls.chance or 0))


def paired_claims(role: str, parts: Mapping[str, Calls]) -> Iterator[Claim]:
    """Yields the clearest difference between two models or two prompts, corrected for the number of pairs."""

    def key(call: Call) -> Hashable:
        return call.case.id, call.prompt if role == "model" else None

    def between(a: str, b: str) -> Difference | None:
        if parts[a].weights:
            return balanced_difference(parts[a].table.score, parts[a], parts[b], key)
        return difference(cases[a], cases[b])

    cases = {name: by_case(part, key) for name, part in parts.items()}
    gaps = {(a, b): gap for a, b in combinations(cases, 2) if (gap := between(a, b))}
    if not gaps:
        return
    (a, b), gap = min(gaps.items(), key=lambda item: (item[1].p, -abs(item[1].difference)))
    if gap.difference < 0:
        a, b, gap = b, a, between(b, a) or gap
    low, high = map(points, gap.interval)
    brief = f"{points(gap.difference)} points"
    better = f"prompt {a}" if role == "prompt" else a
    unequal = any(parts[name].equal_weight_accuracy is not None for name in (a, b))
    same = "the same cases, weighted equally" if unequal else "the same cases"
    same += ", in balanced accuracy" * gap.balanced
    says = (
        f"{better} scores {percent(gap.accuracy_a)} and {b} {percent(gap.accuracy_b)} on {same}: "
        f"{brief} ({low} to {high}){_clearest_note(len(gaps))}"
    )
    # A gap that comes from the form of the replies is no gap in what is seen.
    if warning := could_reverse(gap.difference, gap.unread, "the weaker one's"):
        says, brief = says + warning, f"{brief} ({warning[2:]})"
    elif (unread := unread_share(parts[b])) > MANY_UNREAD:
        says += f"; {unread:.0%} of the weaker one's replies could not be read"
        brief += f" ({unread:.0%} unread)"
    p, where = min(1.0, gap.p * len(gaps)), _misses_of(role, parts[b])
    yield Claim(role, p, says, brief, gap.difference, factor=role, detail=(a, b), main=True, where=where)


def threshold_claims(role: str, parts: Mapping[str, Curve]) -> Iterator[Claim]:
    """Does what `paired_claims` does, for a source whose raw accuracy means nothing."""
    pairs = list(combinations(parts, 2))
    gaps = {(a, b): gap for a, b in pairs if (gap := threshold_difference(parts[a], parts[b]))}
    if not gaps:
        yield from [Claim(role, 1.0, "has no thresholds to compare", factor=role, main=True)] * bool(pairs)
        return
    (a, b), gap = min(gaps.items(), key=lambda item: (item[1].p, -abs(item[1].share)))
    a, b = (a, b) if gap.share > 0 else (b, a)
    first, second = (threshold_text(parts[name].fit) for name in (a, b))
    better = f"prompt {a}" if role == "prompt" else a
    brief = f"by {abs(gap.share):.0%} of the ladder" + (gap.warning and f" ({gap.warning[2:]})")
    says = f"{better} reaches harder levels than {b} ({a}: {first}; {b}: {second})"
    says += _clearest_note(len(pairs)) + gap.warning
    p, where = min(1.0, gap.p * len(pairs)), _misses_of(role, parts[b].calls)
    yield Claim(role, p, says, brief, abs(gap.share), factor=role, detail=(a, b), main=True, where=where)


def _misses_of(role: str, weaker: Tally) -> dict[str, Any]:
    names = {getattr(scored.call, role) for scored in weaker}
    return {**MISSES, role: names.pop()} if len(names) == 1 else dict(MISSES)


def _clearest_note(pairs: int) -> str:
    return f", the clearest of {pairs} comparisons" if pairs > 1 else ""


def _cells(calls: Calls, place: Mapping[str, int], strata: Mapping[str, Hashable]) -> StratifiedCounts:
    cell = {case: (calls.cluster[case], strata.get(case), level) for case, level in place.items()}
    counts = calls.counts(lambda call: cell.get(call.case.id))
    # A case can lack the factor.
    return StratifiedCounts({key: count for key, count in counts.items() if key})


@lru_cache(maxsize=1)  # each of a group's factors asks in turn
def _strata(calls: Calls) -> dict[str, Hashable]:
    answers = {case.id: answer_of(case) for case in calls.cases}
    sizes = Counter(answers.values())
    common = {case: answer for case, answer in answers.items() if sizes[answer] >= SMALLEST_STRATUM}
    return {case.id: (common.get(case.id), kind_of(case), chance(case)) for case in calls.cases}


def _strongest(
    cells: StratifiedCounts, places: list[int], ordered: bool, *, trend_only: bool
) -> tuple[Trend, list[int]]:
    """Returns the test of a trend or of one level against the rest, and the levels that best show it."""
    if len(places) == 2:
        return cells.trend(cells.level == places[1]), places[:1]
    tests = []
    if ordered:
        middle = halving([cells.calls[cells.level == place].sum() for place in places])
        tests.append((cells.trend(cells.level), places[: middle + 1]))
    if not (ordered and trend_only):
        trend, place = min((cells.trend(cells.level == place), place) for place in places)
        tests.append((trend._replace(p=len(places) * trend.p), [place]))
    trend, chosen = min(tests)
    return trend._replace(p=min(1.0, trend.p * len(tests))), chosen


def _contrast(calls: Calls, factor: Factor, chosen: list[int], gap: float | None) -> tuple[Claim, bool]:
    """Returns the claim on the `chosen` levels against the rest, and whether accuracy is higher at them.

    `gap` is their difference within levels of difficulty, where the accuracies themselves mean nothing.
    """
    inside = {case: place in chosen for case, place in factor.place.items()}
    sides = calls.split(calls.per_row(inside))
    first, second = sides[True], sides[False]
    rest = sorted({factor.place[case.id] for case in second.cases})
    when = f"when {factor.name} is {_levels_text(factor, chosen, rest)}"
    otherwise = f"when it is {_levels_text(factor, rest, chosen)}"
    if gap is None:
        shares = first.correct / first.planned, second.correct / second.planned
        gap, brief = shares[0] - shares[1], " and ".join(map(percent, shares))
        says = (
            f"is right in {out_of(first.correct, first.planned)} {when}, "
            f"and in {out_of(second.correct, second.planned)} {otherwise}"
        )
    else:
        brief = f"{points(gap)} points"
        says = f"scores {brief} {when}, against {otherwise}, at the same levels of difficulty"
    weaker = second if gap > 0 else first
    unread = sum(weaker.outcomes[outcome] for outcome in UNKNOWN) / weaker.planned
    if warning := could_reverse(abs(gap), unread, "the weaker side's"):
        says, brief = says + warning, f"{brief} ({warning[2:]})"
    detail = factor.name, tuple(chosen), gap > 0
    where = _where(weaker, factor)
    return Claim("factor", 1.0, says, brief, abs(gap), factor.name, factor.name, detail, where=where), gap > 0


def _where(calls: Calls, factor: Factor) -> dict[str, Any]:
    """Returns the filters that select the levels of these calls."""
    if factor.name not in calls.cases[0].factors:  # the levels are the expected answers
        return {"expected": sorted({spelled(case.answer) for case in calls.cases})}
    levels = sorted({case.factors[factor.name] for case in calls.cases}, key=None if factor.ordered else str)
    places = {factor.place[case.id] for case in calls.cases}
    if factor.ordered and len(places) > max(places) - min(places):
        return {"factor": factor.name, "from": levels[0], "to": levels[-1]}
    return {"factor": factor.name, "level": list(map(spelled, levels))}


def _levels_text(factor: Factor, places: list[int], others: list[int]) -> str:
    first, last = (factor.levels[place] for place in (places[0], places[-1]))
    if len(places) == 1:
        return level_text(first) if factor.ordered else quoted(first)
    if factor.ordered and not any(places[0] < place < places[-1] for place in others):
        return f"{level_text(first).split(' to ')[0]} to {level_text(last).split(' to ')[-1]}"
    if len(others) == 1 or len(places) > max(len(others), 4):
        return "anything else"
    return " or ".join(quoted(factor.levels[place]) for place in places)
