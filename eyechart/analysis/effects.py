"""Claims about what accuracy depends on: a factor, the difficulty, the model or the prompt.

A factor is tested among cases with the same expected answer and chance level. Otherwise a model that always
says "yes" would seem to be affected by every factor that goes with "yes", and a guess by
the number of options.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from itertools import accumulate, combinations

from eyechart.analysis.claims import Claim, count_hits
from eyechart.analysis.factors import Factor, answer_of
from eyechart.analysis.habits import above_guessing
from eyechart.analysis.inference import Cells, above
from eyechart.analysis.paired import by_case, difference
from eyechart.analysis.results import Acuity
from eyechart.analysis.taxonomy import NUMERIC
from eyechart.analysis.wording import figure, level_text, out_of, points, quoted, threshold_text
from eyechart.evidence.calls import Call
from eyechart.scoring.checks import chance
from eyechart.scoring.tally import Tally
from eyechart.text import percent

SMALLEST_STRATUM = 4  # cases; rarer answers share one


def factor_claim(tally: Tally, factor: Factor, acuity: Acuity | None = None, *, main: bool = False) -> Claim:
    """`acuity` is given if this factor is the difficulty. A main factor gets the trend test alone."""
    strata = {} if factor.restates_answer else _strata(tally)
    counts = tally.counts(
        lambda call: (tally.cluster[case := call.case["id"]], strata.get(case), factor.place.get(case, -1))
    )
    counts = {key: count for key, count in counts.items() if key[2] >= 0}
    totals: dict[int, list[int]] = {place: [0, 0] for place in sorted({key[2] for key in counts})}
    if len(totals) < 2:
        return Claim("factor", 1.0, f"was asked at only one level of {factor.name}", factor=factor.name)
    for (_, _, place), count in counts.items():
        totals[place] = [totals[place][0] + count[0], totals[place][1] + count[1]]
    p, chosen = _strongest(Cells(counts), totals, factor.ordered, trend_only=main)
    claim = _contrast(factor, totals, chosen, p)._replace(main=main)
    if all(case["kind"] in NUMERIC for case in tally.cases):
        claim = claim._replace(p=max(p, _follows_truth(tally)))
    elif factor.restates_answer:
        warning = "; this factor restates the expected answer, so one-sided answers alone would do that"
        return claim._replace(says=claim.says + warning, explored=False)
    if acuity and (min(totals) in _worse(totals, chosen)) == (acuity.harder == "lower"):
        return _cliff(claim, acuity, counting=factor.restates_answer and tally.cases[0]["kind"] == "count")
    return claim


def miscount_claim(tally: Tally) -> Claim:
    under = count_hits(
        tally, lambda call, mark: mark.read < call.case["answer"] if mark.outcome == "wrong" else None
    )
    way, counts, hits = "under", under.counts, under.hits
    if under.share < 0.5:
        way, counts, hits = "over", [[calls - low, calls] for low, calls in counts], under.calls - hits
    p = max(min(1.0, 2 * above(counts, 0.5)), _follows_truth(tally))
    says = f"{way}-counts in {out_of(hits, under.calls)} of its wrong answers"
    return Claim(
        "miscount", p, says, out_of(hits, under.calls), (2 * hits - under.calls) / tally.planned, detail=way
    )


def paired_claims(role: str, parts: Mapping[str, Tally], key: Callable[[Call], Hashable]) -> Iterator[Claim]:
    """The clearest difference between two models or two prompts, corrected for how many pairs there are."""
    cases = {name: by_case(part, key) for name, part in parts.items()}
    gaps = {
        pair: gap for pair in combinations(cases, 2) if (gap := difference(*map(cases.__getitem__, pair)))
    }
    if not gaps:
        return
    (a, b), gap = min(gaps.items(), key=lambda item: (item[1].p, -abs(item[1].difference)))
    if gap.difference < 0:
        a, b, gap = b, a, difference(cases[b], cases[a]) or gap
    low, high = map(points, gap.interval)
    first, second = percent(gap.accuracy_a), percent(gap.accuracy_b)
    says = f"{'prompt ' * (role == 'prompt')}{a} scores {first} and {b} {second} on the same cases"
    says += f": {points(gap.difference)} points ({low} to {high})"
    brief = f"{points(gap.difference)} points"
    yield Claim(
        role, min(1.0, gap.p * len(gaps)), says, brief, gap.difference, role, detail=(a, b), main=True
    )


def _strata(tally: Tally) -> dict[str, Hashable]:
    answers = {case["id"]: answer_of(case) for case in tally.cases}
    sizes = Counter(answers.values())
    common = {case: answer for case, answer in answers.items() if sizes[answer] >= SMALLEST_STRATUM}
    return {case["id"]: (common.get(case["id"]), case["kind"], chance(case)) for case in tally.cases}


def _strongest(
    cells: Cells, totals: Mapping[int, list[int]], ordered: bool, *, trend_only: bool
) -> tuple[float, list[int]]:
    """The p of a trend or of one level against the rest, and the levels that best show it."""
    places = list(totals)
    if len(places) == 2:
        return cells.trend(cells.level == places[0]).p, places[:1]
    tests = []
    if ordered:
        sizes = list(accumulate(calls for _, calls in totals.values()))
        middle = min(range(len(places) - 1), key=lambda end: abs(2 * sizes[end] - sizes[-1]))
        tests.append((cells.trend(cells.level).p, places[: middle + 1]))
    if not (ordered and trend_only):
        tests.append(min((len(places) * cells.trend(cells.level == place).p, [place]) for place in places))
    p, chosen = min(tests)
    return min(1.0, p * len(tests)), chosen


def _sum(totals: Mapping[int, list[int]], places: Iterable[int]) -> tuple[int, int]:
    hits, calls = map(sum, zip(*(totals[place] for place in places)))
    return hits, calls


def _worse(totals: Mapping[int, list[int]], chosen: list[int]) -> list[int]:
    rest = [place for place in totals if place not in chosen]
    (hits, calls), (other_hits, other_calls) = _sum(totals, chosen), _sum(totals, rest)
    return chosen if hits * other_calls < other_hits * calls else rest


def _contrast(factor: Factor, totals: Mapping[int, list[int]], chosen: list[int], p: float) -> Claim:
    def levels(places: list[int]) -> str:
        first, last = (factor.levels[place] for place in (places[0], places[-1]))
        if len(places) == 1:
            return level_text(first) if factor.ordered else quoted(first)
        if factor.ordered and places == [place for place in totals if places[0] <= place <= places[-1]]:
            return f"{level_text(first).split(' to ')[0]} to {level_text(last).split(' to ')[-1]}"
        return "anything else"

    sides = chosen, [place for place in totals if place not in chosen]
    first, second = (_sum(totals, side) for side in sides)
    says = (
        f"is right in {out_of(*first)} when {factor.name} is {levels(sides[0])}, "
        f"and in {out_of(*second)} when it is {levels(sides[1])}"
    )
    shares = first[0] / first[1], second[0] / second[1]
    detail = factor.name, tuple(chosen), shares[0] > shares[1]
    brief = " and ".join(map(percent, shares))
    return Claim("factor", p, says, brief, abs(shares[0] - shares[1]), factor.name, factor.name, detail)


def _cliff(claim: Claim, acuity: Acuity, *, counting: bool) -> Claim:
    if acuity.threshold is None:
        return claim
    way = "up" if acuity.harder == "higher" else "down"
    where = threshold_text(acuity)
    falls = f"falls under {acuity.criterion:.0%} at"
    if acuity.reliable_to is None:
        says = f"{falls} {acuity.factor} {where}"
    elif counting:
        says = f"counts reliably {way} to {figure(acuity.reliable_to)} and {falls} {where}"
    else:
        says = f"is reliable {way} to {acuity.factor} {figure(acuity.reliable_to)} and {falls} {where}"
    says += f"; it {claim.says}"
    return claim._replace(kind="cliff", says=says, brief=f"{falls} {where}", detail=acuity.factor)


def _follows_truth(tally: Tally) -> float:
    """The p that numeric replies have nothing to do with the truth.

    One who guesses small numbers also seems to fail at large ones, and to under-count.
    """
    read = [(call.case, mark.read) for call, mark in tally if mark.read is not None]
    sizes = Counter(value for _, value in read)
    if len(sizes) < 2:
        return 1.0
    values = sorted(sizes)
    _, cut = min(
        (abs(2 * size - len(read)), value)
        for size, value in zip(accumulate(map(sizes.__getitem__, values)), values)
    )
    ranks = {answer: rank for rank, answer in enumerate(sorted({case["answer"] for case, _ in read}))}
    counts: dict[tuple[str, None, int], list[int]] = {}
    for case, value in read:
        count = counts.setdefault((tally.cluster[case["id"]], None, ranks[case["answer"]]), [0, 0])
        count[0] += value > cut
        count[1] += 1
    cells = Cells(counts)
    trend = cells.trend(cells.level)
    return min(1.0, trend.p if trend.rising else 1.0, 2 * above_guessing(tally))
