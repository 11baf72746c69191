"""A claim is one test, and the sentence that it would support.

Which claims are made depends on the cases and never on the replies, so that the correction counts them all.
A habit's null hypothesis covers both a uniform guess and a guess that follows the expected answers.

A factor is tested among cases with the same expected answer and chance level. Otherwise a model that always
says "yes" would seem to be affected by every factor that goes with "yes", and a guess by the number of
options.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, combinations
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from eyechart.analysis.calls import CLOSED, NUMERIC, Calls, Factor, answer_of
from eyechart.analysis.inference import Cells, above, by_case, difference
from eyechart.analysis.results import MANY_UNREAD, Acuity, unread_share
from eyechart.analysis.table import kind_of
from eyechart.analysis.wording import level_text, out_of, points, quoted
from eyechart.core.records import Call, Case
from eyechart.summary.baselines import chance, lures_taken, matches
from eyechart.summary.tally import Tally
from eyechart.text import percent

# Where answers cannot be listed there is no chance level, and a habit must be commoner than this.
OPEN_SHARE = 1 / 3
MOSTLY = 0.75
_VALUED = (*CLOSED, "count", "number", "time", "text")
SMALLEST_STRATUM = 4  # cases; rarer answers share one


class Claim(NamedTuple):
    kind: str
    p: float
    says: str = ""  # a sentence without its subject
    brief: str = ""  # its main figure, for when it is summed up under a like claim
    size: float = 0  # of the effect, from 0 to 1
    factor: str | None = None  # the registered hypothesis that it tests
    topic: str | None = None  # of one group's claims on a topic, only the most telling is shown
    detail: Hashable = None  # claims are alike if their kind, probe and detail are
    main: bool = False  # whether it is what the probe was built to test
    explored: bool = True  # False if it is of interest only as a registered hypothesis


def habit_claims(calls: Calls, factors: Mapping[str, Factor]) -> Iterator[Claim]:
    """How one group answers: one-sidedly, alike to both halves of a pair, or by taking a lure."""
    yield from _against_chance(calls)
    yield from _same_answer(calls, factors)
    for kind, part in calls.kinds.items():
        if kind in _VALUED:
            reads = Counter(part["read"][part["readable"]])
            yield _one_sided(part, reads)
            names = dict.fromkeys(name for case in part.cases for name in case.targets[0].lures)
            yield from (_lure(part, name, reads, factors) for name in names)
            if (part.chance or 1) < 0.5:
                yield _confused(part, reads)


def blind_claim(control: Calls) -> Claim:
    right = out_of(control.correct, control.planned)
    says = (
        f"is right in {right} without the image, where guessing gives {percent(control.guessing)}: "
        "part of its score needs no image"
    )
    size = control.correct / control.planned - (control.guessing or 0)
    return Claim("blind", _above_guessing(control), says, right, size)


def _above_guessing(calls: Calls) -> float:
    return above(calls.correct_hits.counts, calls.guessing) if calls.guessing else 1.0


def _against_chance(calls: Calls) -> Iterator[Claim]:
    if level := calls.guessing:
        right = out_of(calls.correct, calls.planned)
        says = f"is right in {right}, where guessing gives {percent(level)}"
        size = calls.correct / calls.planned - level
        yield Claim("above chance", _above_guessing(calls), says, right, size, "chance", explored=False)
    if calls.chance:
        wrong = calls.hits(calls["outcome"] == "wrong", calls["readable"])
        right = out_of(wrong.calls - wrong.hits, wrong.calls)
        says = f"is right in {right} of its readable replies, where chance is {percent(calls.chance)}"
        size = 1 - (1 - wrong.share) / calls.chance
        yield Claim("below chance", above(wrong.counts, 1 - calls.chance), says, right, size, "chance")


def _one_sided(calls: Calls, reads: Counter[Any]) -> Claim:
    if not reads:
        return Claim("one-sided", 1.0, main=True)
    read, readable = calls["read"], calls["readable"]
    # A right answer need not equal the expected one: it can be in another case, or within a tolerance.
    answers = Counter(np.where(calls["outcome"] == "correct", read, calls["expected"])[readable])
    answer = max(reads, key=lambda read: reads[read] - answers[read])
    given = calls.hits(_equal(read, answer), readable)
    fitting = calls.per_row({case.id: matches(calls.rules, case.targets[0], answer) for case in calls.cases})
    due = sum(fitting[readable]) / given.calls
    uniform = max(chance(case) or OPEN_SHARE for case in calls.cases)
    candidates = max(len(reads) if calls.chance else 0, round(1 / (calls.chance or OPEN_SHARE)))
    return Claim(
        "one-sided",
        min(1.0, candidates * above(given.counts, max(due, uniform))),
        f"gives one-sided answers: {quoted(answer)} in {out_of(given.hits, given.calls)} of its readable "
        f"replies, though that is the answer to {percent(due)}",
        f"{quoted(answer)} in {percent(given.share)}",
        (given.share - due) / (1 - due) if due < 1 else 0,
        main=True,
    )


def _equal(values: Any, value: object) -> Any:
    """Compared as Python objects. numpy would turn a text into its own type, which drops a trailing NUL."""
    return values == np.array(value, dtype=object)


def _confused(calls: Calls, reads: Counter[Any]) -> Claim:
    """One answer that is mostly taken for one other, which is not merely the model's favourite."""
    wrong = calls["outcome"] == "wrong"
    mistakes = Counter(zip(calls["expected"][wrong], calls["read"][wrong]))
    if not mistakes:
        return Claim("confusion", 1.0)
    answers = Counter(calls["expected"])
    answer, read = max(mistakes, key=lambda pair: mistakes[pair] - answers[pair[0]] / 2)
    taken = calls.hits(_equal(calls["read"], read), _equal(calls["expected"], answer))
    p = len(answers) * above(taken.counts, max(0.5, reads[read] / reads.total()))
    share = out_of(taken.hits, taken.calls)
    says = f"answers {quoted(read)} in {share} of the calls whose answer is {quoted(answer)}"
    return Claim("confusion", min(1.0, p), says, percent(taken.share), taken.share / 2, detail=(answer, read))


def _same_answer(calls: Calls, factors: Mapping[str, Factor]) -> Iterator[Claim]:
    halves: dict[str, list[Case]] = {}
    for case in calls.cases:
        if case.pair is not None and kind_of(case) in _VALUED:
            halves.setdefault(case.pair, []).append(case)
    other = {
        pair[0].id: pair[1].id
        for pair in halves.values()
        if len(pair) == 2 and pair[0].answer != pair[1].answer
    }
    if not other:
        return
    read = calls["read"]
    reads = dict(zip(zip(calls["case"], calls["rep"]), read))
    other_read = np.fromiter(map(reads.get, zip(calls.per_row(other), calls["rep"])), object)
    both = calls["readable"] & ~_equal(other_read, None)
    same = calls.hits(read == other_read, both)
    flipped = (
        name
        for name, factor in factors.items()
        if all(factor.place.get(first) != factor.place.get(second) for first, second in other.items())
    )
    topic = next(flipped, None)
    share = out_of(same.hits, same.calls)
    if topic == "negated":
        says = f"gives the same answer to a question and its negation in {share} of pairs"
    else:
        says = f"gives the same answer to both halves in {share} of pairs, though their right answers differ"
    # One answer to everything does this too, without any blindness to what differs between the halves.
    for answer, times in Counter(read[both & (read == other_read)]).most_common(1):
        if times > MOSTLY * same.hits:
            says += f"; that answer is {quoted(answer)} in {times:,} of them"
    p = above(same.counts, 0.5)
    yield Claim("same answer", p, says, percent(same.share), 2 * same.share - 1, topic=topic, main=True)


def _lure(calls: Calls, name: str, reads: Counter[Any], factors: Mapping[str, Factor]) -> Claim:
    lures = {
        case.id: lure
        for case in calls.cases
        if isinstance(lure := case.targets[0].lures.get(name), list)
        and lure
        and all(isinstance(answer, (str, int, float)) for answer in lure)
    }
    if not lures or not reads:
        return Claim("lure", 1.0, main=True)
    cases, offered = [case for case in calls.cases if case.id in lures], calls.per_row(lures).astype(bool)
    # With two answers every miss takes the lure, so there it is counted among all replies.
    binary = all(chance(case) == 0.5 for case in cases)
    took = [
        each.outcome == "wrong" and name in lures_taken(calls.rules, each.call.case.targets[0], each.read)
        for each in calls
    ]
    taken = calls.hits(took, offered & calls["readable"] & (binary | (calls["outcome"] != "correct")))
    total = reads.total()
    null = max(
        map(fmean, zip(*(_lure_chances(case, lures[case.id], reads, total, binary) for case in cases)))
    )
    p = above(taken.counts, null)
    if "count" in calls.kinds:
        p = max(p, _against_mirror(calls, lures))
    among = "replies" if binary else "wrong answers"
    says = (
        f"takes the lure {quoted(name)} in {out_of(taken.hits, taken.calls)} of its {among} where it is "
        f"offered; guessing would give at most {percent(null)}"
    )
    shared = (factor.name for factor in factors.values() if len(set(map(factor.place.get, lures))) == 1)
    size = taken.hits / int(offered.sum())
    return Claim(
        "lure", p, says, percent(taken.share), size, topic=next(shared, None), detail=name, main=True
    )


def _lure_chances(
    case: Case, lure: list[Any], reads: Counter[Any], total: int, binary: bool
) -> tuple[float, float]:
    """How often a uniform guess would take it, and how often the model's own replies would if shuffled."""
    own = sum(reads[answer] for answer in lure)
    if binary:
        return 0.5, own / total
    share = chance(case)
    uniform = len(lure) * share / (1 - share) if share else OPEN_SHARE
    return uniform, own / max(1, total - reads[case.answer])


def _against_mirror(calls: Calls, lures: Mapping[str, list[Any]]) -> float:
    """A rough count also lands on a lure that is near the truth, but as often on the other side of it."""
    columns = calls.per_row(lures), calls["outcome"] == "wrong", calls["read"], calls["expected"]
    towards, away = np.array(
        [
            (read in lure, 2 * answer - read in lure) if lure and wrong else (False, False)
            for lure, wrong, read, answer in zip(*columns)
        ]
    ).T
    return above(calls.hits(towards, towards | away).counts, 0.5)


def factor_claim(calls: Calls, factor: Factor, acuity: Acuity | None = None, *, main: bool = False) -> Claim:
    """`acuity` is given if this factor is the difficulty. A main factor gets the trend test alone."""
    strata = {} if factor.restates_answer else _strata(calls)
    cell = {case: (calls.cluster[case], strata.get(case), place) for case, place in factor.place.items()}
    by_cell = calls.counts(lambda call: cell.get(call.case.id))
    counts = {key: count for key, count in by_cell.items() if key}  # a case can lack the factor
    totals: dict[int, list[int]] = {place: [0, 0] for place in sorted({key[2] for key in counts})}
    if len(totals) < 2:
        return Claim("factor", 1.0, f"was asked at only one level of {factor.name}", factor=factor.name)
    for (_, _, place), count in counts.items():
        totals[place] = [totals[place][0] + count[0], totals[place][1] + count[1]]
    p, chosen = _strongest(Cells(counts), totals, factor.ordered, trend_only=main)
    claim = _contrast(factor, totals, chosen, p)._replace(main=main)
    if set(calls.kinds) <= set(NUMERIC):
        claim = claim._replace(p=max(p, _follows_truth(calls)))
    elif factor.restates_answer:
        warning = "; this factor restates the expected answer, so one-sided answers alone would do that"
        return claim._replace(says=claim.says + warning, explored=False)
    worse_end = "lower" if min(totals) in _worse(totals, chosen) else "higher"
    if acuity and acuity.harder == worse_end:
        return _cliff(claim, acuity, counting=factor.restates_answer and kind_of(calls.cases[0]) == "count")
    return claim


def miscount_claim(calls: Calls) -> Claim:
    wrong = calls["outcome"] == "wrong"
    under = calls.hits(np.where(wrong, calls["read"], 0) < calls["expected"], wrong)
    way, counts, hits = "under", under.counts, under.hits
    if under.share < 0.5:
        way, counts, hits = "over", [[size - low, size] for low, size in counts], under.calls - hits
    p = max(min(1.0, 2 * above(counts, 0.5)), _follows_truth(calls))
    says = f"{way}-counts in {out_of(hits, under.calls)} of its wrong answers"
    return Claim(
        "miscount", p, says, out_of(hits, under.calls), (2 * hits - under.calls) / calls.planned, detail=way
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


@lru_cache(maxsize=1)  # each of a group's factors asks in turn
def _strata(calls: Calls) -> dict[str, Hashable]:
    answers = {case.id: answer_of(case) for case in calls.cases}
    sizes = Counter(answers.values())
    common = {case: answer for case, answer in answers.items() if sizes[answer] >= SMALLEST_STRATUM}
    return {case.id: (common.get(case.id), kind_of(case), chance(case)) for case in calls.cases}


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
    where = acuity.threshold_text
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
def _follows_truth(calls: Calls) -> float:
    """The p that numeric replies have nothing to do with the truth.

    One who guesses small numbers also seems to fail at large ones, and to under-count. Replies follow the
    truth if they are more often above their median as the answer rises, or are right more than guessing.
    """
    read = list(zip(*(calls[name][calls["readable"]].tolist() for name in ("cluster", "expected", "read"))))
    sizes = Counter(value for _, _, value in read)
    if len(sizes) < 2:
        return 1.0
    values = sorted(sizes)
    middle = values[_halving([sizes[value] for value in values])]
    ranks = {answer: rank for rank, answer in enumerate(sorted({answer for _, answer, _ in read}))}
    counts: dict[tuple[int, None, int], list[int]] = {}
    for cluster, answer, value in read:
        count = counts.setdefault((cluster, None, ranks[answer]), [0, 0])
        count[0] += value > middle
        count[1] += 1
    cells = Cells(counts)
    trend = cells.trend(cells.level)
    return min(1.0, trend.p if trend.rising else 1.0, 2 * _above_guessing(calls))
