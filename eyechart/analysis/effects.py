"""Claims about what accuracy depends on: a factor, the difficulty, the model or the prompt.

A factor is tested among cases with the same expected answer and chance level. Otherwise a model that always
says "yes" would seem to be affected by every factor that goes with "yes", and a guess by
the number of options.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, combinations

from eyechart.analysis.claims import MANY_UNREAD, Claim, count_hits, unread_share
from eyechart.analysis.factors import Factor, answer_of
from eyechart.analysis.habits import above_guessing
from eyechart.analysis.inference import Cells, above
from eyechart.analysis.paired import by_case, difference
from eyechart.analysis.results import Acuity
from eyechart.analysis.taxonomy import NUMERIC
from eyechart.analysis.wording import level_text, out_of, points, quoted, threshold_text
from eyechart.evidence.calls import Call
from eyechart.scoring.checks import chance
from eyechart.scoring.tally import Tally
from eyechart.text import percent

SMALLEST_STRATUM = 4  # cases; rarer answers share one


def factor_claim(tally: Tally, factor: Factor, acuity: Acuity | None = None, *, main: bool = False) -> Claim:
    """`acuity` is given if this factor is the difficulty. A main factor gets the trend test alone."""
    strata = {} if factor.restates_answer else _strata(tally)
    cell = {case: (tally.cluster[case], strata.get(case), place) for case, place in factor.place.items()}
    by_cell = tally.counts(lambda call: cell.get(call.case["id"]))
    counts = {key: count for key, count in by_cell.items() if key}  # a case can lack the factor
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
    worse_end = "lower" if min(totals) in _worse(totals, chosen) else "higher"
    if acuity and acuity.harder == worse_end:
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
    gaps = {(a, b): gap for a, b in combinations(cases, 2) if (gap := difference(cases[a], cases[b]))}
    if not gaps:
        return
    (a, b), gap = min(gaps.items(), key=lambda item: (item[1].p, -abs(item[1].difference)))
    if gap.difference < 0:
        a, b, gap = b, a, difference(cases[b], cases[a]) or gap
    low, high = map(points, gap.interval)
    brief = f"{points(gap.difference)} points"
    better = f"prompt {a}" if role == "prompt" else a
    unequal = any(parts[name].equal_weight_accuracy is not None for name in (a, b))
    same = "the same cases, weighted equally" if unequal else "the same cases"
    says = (
        f"{better} scores {percent(gap.accuracy_a)} and {b} {percent(gap.accuracy_b)} on {same}: "
        f"{brief} ({low} to {high})"
    )
    if len(gaps) > 1:
        says += f", the clearest of {len(gaps)} comparisons"
    # A gap that comes from the form of the replies is no gap in what is seen.
    if (unread := unread_share(parts[b])) > MANY_UNREAD:
        says += f"; {unread:.0%} of the weaker one's replies could not be read"
        brief += f" ({unread:.0%} unread)"
    p = min(1.0, gap.p * len(gaps))
    yield Claim(role, p, says, brief, gap.difference, factor=role, detail=(a, b), main=True)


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
        middle = _halving([calls for _, calls in totals.values()])
        tests.append((cells.trend(cells.level).p, places[: middle + 1]))
    if not (ordered and trend_only):
        tests.append(min((len(places) * cells.trend(cells.level == place).p, [place]) for place in places))
    p, chosen = min(tests)
    return min(1.0, p * len(tests)), chosen


def _halving(sizes: Sequence[int]) -> int:
    """The place after which a cut divides their sum most evenly."""
    running = list(accumulate(sizes))
    return min(range(len(sizes) - 1), key=lambda end: abs(2 * running[end] - running[-1]))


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
    return Claim(
        "factor",
        p,
        says,
        brief=" and ".join(map(percent, shares)),
        size=abs(shares[0] - shares[1]),
        factor=factor.name,
        topic=factor.name,
        detail=(factor.name, tuple(chosen), shares[0] > shares[1]),
    )


def _cliff(claim: Claim, acuity: Acuity, *, counting: bool) -> Claim:
    if acuity.threshold is None:
        return claim
    way = "up" if acuity.harder == "higher" else "down"
    where = threshold_text(acuity)
    falls = f"falls under {acuity.criterion:.0%} at"
    if acuity.reliable_to is None or (counting and acuity.reliable_to == 0):
        says = f"{falls} {acuity.factor} {where}"
    elif counting:
        says = f"counts reliably {way} to {level_text(acuity.reliable_to)} and {falls} {where}"
    else:
        says = f"is reliable {way} to {acuity.factor} {level_text(acuity.reliable_to)} and {falls} {where}"
    says += f"; it {claim.says}"
    return claim._replace(kind="cliff", says=says, brief=f"{falls} {where}", detail=acuity.factor)


@lru_cache(maxsize=1)  # each of a group's claims asks in turn
def _follows_truth(tally: Tally) -> float:
    """The p that numeric replies have nothing to do with the truth.

    One who guesses small numbers also seems to fail at large ones, and to under-count. Replies follow the
    truth if they are more often above their median as the answer rises, or are right more than guessing.
    """
    read = [(call.case, mark.read) for call, mark in tally if mark.read is not None]
    sizes = Counter(value for _, value in read)
    if len(sizes) < 2:
        return 1.0
    values = sorted(sizes)
    middle = values[_halving([sizes[value] for value in values])]
    ranks = {answer: rank for rank, answer in enumerate(sorted({case["answer"] for case, _ in read}))}
    counts: dict[tuple[str, None, int], list[int]] = {}
    for case, value in read:
        count = counts.setdefault((tally.cluster[case["id"]], None, ranks[case["answer"]]), [0, 0])
        count[0] += value > middle
        count[1] += 1
    cells = Cells(counts)
    trend = cells.trend(cells.level)
    return min(1.0, trend.p if trend.rising else 1.0, 2 * above_guessing(tally))
