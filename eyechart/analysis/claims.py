"""A claim is one test, and the sentence that it would support.

Which claims are made depends on the cases and never on the replies, so that the correction counts them all.
A habit's null hypothesis covers both a uniform guess and a guess that follows the expected answers.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import accumulate, compress
from statistics import fmean
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from eyechart.analysis.frames import kind_of
from eyechart.analysis.inference import StratifiedCounts, above
from eyechart.analysis.selection import CLOSED, Calls, Factor
from eyechart.core.records import Case
from eyechart.summary.baselines import chance, lures_taken, matches
from eyechart.summary.measure import cluster_counts, pooled, weighted
from eyechart.summary.wording import out_of, quoted, spelled
from eyechart.text import percent

# Where answers cannot be listed there is no chance level, and a habit must be commoner than this.
OPEN_SHARE = 1 / 3
MOSTLY = 0.75
MISSES: Mapping[str, Any] = MappingProxyType({"outcome": "miss"})
_VALUED = (*CLOSED, "count", "number", "amount", "time", "time_of_day", "text")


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
    higher: bool = False  # whether accuracy is higher at the level in question, or as the factor rises
    where: Mapping[str, Any] = MISSES  # the calls that show it, as in a Finding


def habit_claims(calls: Calls, factors: Mapping[str, Factor], difficulty: str | None) -> Iterator[Claim]:
    """Yields claims that a group answers one-sidedly, alike to both halves of a pair, or by a lure."""
    yield from against_chance(calls)
    yield from _same_answer(calls, factors)
    for kind, part in calls.kinds.items():
        if kind in _VALUED:
            reads = Counter(part["read"][part["readable"]])
            yield _one_sided(part, reads)
            names = dict.fromkeys(name for case in part.cases for name in case.targets[0].lures)
            yield from (_lure(part, name, factors, difficulty) for name in names)
            if (part.chance or 1) < 0.5 and not calls.adaptive:
                yield _confused(part, reads)


def blind_claim(control: Calls) -> Claim:
    right, figure, size = _lead_over_guessing(control)
    says = (
        f"{right} without the image, where guessing gives {percent(control.guessing)}: "
        "part of its score needs no image"
    )
    where = {"role": "control", "outcome": "correct"}
    return Claim("blind", above_guessing(control), says, figure, size, where=where)


def _lead_over_guessing(calls: Calls) -> tuple[str, str, float]:
    """Returns the words for the score, the figure in them, and how far that is above guessing."""
    measure = weighted(calls, calls.table.score.dominated) if calls.weights else pooled(calls)
    figure = percent(measure.estimate) if calls.weights else out_of(calls.correct, calls.planned)
    verb = "has a balanced accuracy of" if calls.weights else "is right in"
    return f"{verb} {figure}", figure, (measure.estimate or 0) - (calls.guessing or 0)


def above_guessing(calls: Calls) -> float:
    counts = cluster_counts(calls, calls.weights) if calls.weights else calls.correct_hits.counts
    return above(counts, calls.guessing) if calls.guessing else 1.0


def against_chance(calls: Calls) -> Iterator[Claim]:
    """A guess does as well at any level, so levels that were chosen adaptively can be held against it."""
    if calls.adaptive:
        on_ladder = calls.split(calls.per_row({case.id: not case.practice for case in calls.cases}))
        if True not in on_ladder:
            return
        calls = on_ladder[True]
    if calls.guessing:
        right, figure, size = _lead_over_guessing(calls)
        at_levels = " at the levels that it was asked" * calls.adaptive
        says = f"{right}{at_levels}, where guessing gives {percent(calls.guessing)}"
        p = above_guessing(calls)
        yield Claim("above chance", p, says, figure, size, "chance", explored=False, higher=True)
    if calls.chance and not calls.adaptive:
        wrong = calls.hits(calls.misread, calls["readable"])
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
    giving = calls.hits(_equal(read, answer), readable)
    fitting = calls.per_row({case.id: matches(calls.rules, case.targets[0], answer) for case in calls.cases})
    due_share = sum(fitting[readable]) / giving.calls
    uniform = max(chance(case) or OPEN_SHARE for case in calls.cases)
    candidates = max(len(reads) if calls.chance else 0, round(1 / (calls.chance or OPEN_SHARE)))
    return Claim(
        "one-sided",
        min(1.0, candidates * above(giving.counts, max(due_share, uniform))),
        f"gives one-sided answers: {quoted(answer)} in {out_of(giving.hits, giving.calls)} of its readable "
        f"replies, though that is the answer to {percent(due_share)}",
        f"{quoted(answer)} in {percent(giving.share)}",
        (giving.share - due_share) / (1 - due_share) if due_share < 1 else 0,
        main=True,
        where={"read": spelled(answer)},
    )


def _equal(values: Any, value: object) -> Any:
    """Compares as Python objects. numpy would turn a text into its own type, which drops a trailing NUL."""
    return values == np.array(value, dtype=object)


def _confused(calls: Calls, reads: Counter[Any]) -> Claim:
    """Claims that one answer is mostly taken for one other, which is not merely the model's favourite."""
    wrong = calls.misread
    mistakes = Counter(zip(calls["expected"][wrong], calls["read"][wrong]))
    if not mistakes:
        return Claim("confusion", 1.0)
    answers = Counter(calls["expected"])
    answer, read = max(mistakes, key=lambda pair: mistakes[pair] - answers[pair[0]] / 2)
    taken = calls.hits(_equal(calls["read"], read), _equal(calls["expected"], answer))
    p = len(answers) * above(taken.counts, max(0.5, reads[read] / reads.total()))
    share = out_of(taken.hits, taken.calls)
    says = f"answers {quoted(read)} in {share} of the calls whose answer is {quoted(answer)}"
    brief, topic = percent(taken.share), f"answer {answer}"
    where = {"expected": [spelled(answer)], "read": spelled(read)}
    return Claim(
        "confusion",
        min(1.0, p),
        says,
        brief,
        taken.share / 2,
        topic=topic,
        detail=(answer, read),
        where=where,
    )


def _same_answer(calls: Calls, factors: Mapping[str, Factor]) -> Iterator[Claim]:
    halves: dict[str, list[Case]] = {}
    for case in calls.cases:
        if case.pair is not None and kind_of(case) in _VALUED:
            halves.setdefault(case.pair, []).append(case)
    other_half = {
        pair[0].id: pair[1].id
        for pair in halves.values()
        if len(pair) == 2 and pair[0].answer != pair[1].answer
    }
    if not other_half:
        return
    read = calls["read"]
    reads = dict(zip(zip(calls["case"], calls["rep"]), read))
    other_read = np.fromiter(map(reads.get, zip(calls.per_row(other_half), calls["rep"])), object)
    both = calls["readable"] & ~_equal(other_read, None)
    same = calls.hits(read == other_read, both)
    flipped = (
        name
        for name, factor in factors.items()
        if all(factor.place.get(first) != factor.place.get(second) for first, second in other_half.items())
    )
    topic = next(flipped, None)
    share = out_of(same.hits, same.calls)
    p = above(same.counts, 0.5)
    if topic == "negated" and (plain := factors[topic].split(calls).get(False)):
        # A model that cannot answer the plain question has no answer for a negation to turn round.
        p = max(p, above_guessing(plain))
        says = f"gives the same answer to a question and its negation in {share} of pairs"
        if not calls.adaptive:
            says += f", though it is right in {out_of(plain.correct, plain.planned)} of the plain questions"
    else:
        says = f"gives the same answer to both halves in {share} of pairs, though their right answers differ"
    # One answer to everything does this too, without any blindness to what differs between the halves.
    for answer, times in Counter(read[both & (read == other_read)]).most_common(1):
        if times > MOSTLY * same.hits:
            says += f"; that answer is {quoted(answer)} in {times:,} of them"
    yield Claim("same answer", p, says, percent(same.share), 2 * same.share - 1, topic=topic, main=True)


def _lure(calls: Calls, name: str, factors: Mapping[str, Factor], difficulty: str | None) -> Claim:
    lures = {
        case.id: lure
        for case in calls.cases
        if isinstance(lure := case.targets[0].lures.get(name), list)
        and lure
        and all(isinstance(answer, (str, int, float)) for answer in lure)
    }
    cases, offered = [case for case in calls.cases if case.id in lures], calls.per_row(lures).astype(bool)
    # With two answers every miss takes the lure, so there it is counted among all replies.
    binary = all(chance(case) == 0.5 for case in cases)
    counted = offered & calls["readable"] & (binary | (calls["outcome"] != "correct"))
    if not counted.any():
        return Claim("lure", 1.0, main=True)
    took = [
        wrong and name in lures_taken(calls.rules, scored.call.case.targets[0], read)
        for scored, read, wrong in zip(calls, calls["read"], calls.misread)
    ]
    reads = Counter(calls["read"][calls["readable"]])
    case_reads: defaultdict[str, Counter[Any]] = defaultdict(Counter)
    for case_id, read in compress(zip(calls["case"], calls["read"]), calls["readable"]):
        case_reads[case_id][read] += 1
    total = reads.total()
    chances = calls.per_row(
        {c.id: _lure_chances(c, lures[c.id], reads, case_reads[c.id], total, binary) for c in cases}
    )

    def tested(among: Any) -> tuple[float, float]:
        """Returns the p and the lure's chance. That differs by case, so it is a mean over these calls."""
        null = max(map(fmean, zip(*chances[among])), default=1.0)
        return above(calls.hits(took, among).counts, null) if among.any() else 1.0, null

    taken, (p, null) = calls.hits(took, counted), tested(counted)
    # In the simplest pictures the lure can be the only wrong option on show, so that a guess among what is
    # shown takes it every time. So it must also hold without the cases at any one level.
    if difficulty and difficulty in factors and not binary and set(calls.kinds) <= set(CLOSED):
        places = calls.per_row(factors[difficulty].place)
        if len(levels := set(places[offered])) > 1:
            p = max(p, *(tested(counted & (places != level))[0] for level in levels))
    if "count" in calls.kinds:
        p = max(p, _against_mirror(calls, lures))
    noun = "replies" if binary else "wrong answers"
    says = (
        f"takes the lure {quoted(name)} in {out_of(taken.hits, taken.calls)} of its {noun} where it is "
        f"offered; guessing would give at most {percent(null)}"
    )
    shared = (factor.name for factor in factors.values() if len(set(map(factor.place.get, lures))) == 1)
    size = taken.hits / int(offered.sum())
    return Claim(
        "lure",
        p,
        says,
        percent(taken.share),
        size,
        topic=next(shared, None),
        detail=name,
        main=True,
        where={"miss": [name]},
    )


def _lure_chances(
    case: Case, lure: list[Any], reads: Counter[Any], case_reads: Counter[Any], total: int, binary: bool
) -> tuple[float, float]:
    """Returns how often a uniform guess would take the lure, and how often replies to other cases would."""

    def elsewhere(answers: Sequence[Any]) -> int:
        return sum(reads[answer] - case_reads[answer] for answer in answers)

    possible = elsewhere(case.targets[0].options) if kind_of(case) == "choice" else total - case_reads.total()
    if binary:
        return 0.5, elsewhere(lure) / max(1, possible)
    share = chance(case)
    uniform = len(lure) * share / (1 - share) if share else OPEN_SHARE
    return uniform, elsewhere(lure) / max(1, possible - elsewhere([case.answer]))


def _against_mirror(calls: Calls, lures: Mapping[str, list[Any]]) -> float:
    """A rough count also lands on a lure that is near the truth, but as often on the other side of it."""
    columns = calls.per_row(lures), calls.misread, calls["read"], calls["expected"]
    towards, away = np.array(
        [
            (read in lure, 2 * answer - read in lure) if lure and wrong else (False, False)
            for lure, wrong, read, answer in zip(*columns)
        ]
    ).T
    return above(calls.hits(towards, towards | away).counts, 0.5)


def miscount_claim(calls: Calls) -> Claim:
    wrong = calls.misread
    under = calls.hits(np.where(wrong, calls["read"], 0) < calls["expected"], wrong)
    way, counts, hits = "under", under.counts, under.hits
    if under.share < 0.5:
        way, counts, hits = "over", [[size - low, size] for low, size in counts], under.calls - hits
    p = max(min(1.0, 2 * above(counts, 0.5)), follows_truth(calls))
    says = f"{way}-counts in {out_of(hits, under.calls)} of its wrong answers"
    return Claim(
        "miscount",
        p,
        says,
        out_of(hits, under.calls),
        (2 * hits - under.calls) / calls.planned,
        detail=way,
        where={"miss": [f"off by one, {way}", f"{way}-count by 2 or more"]},
    )


@lru_cache(maxsize=1)  # each of a group's claims asks in turn
def follows_truth(calls: Calls) -> float:
    """Returns the p that numeric replies have nothing to do with the truth.

    One who guesses small numbers also seems to fail at large ones, and to under-count. Replies follow the
    truth if they are more often above their median as the answer rises, or are right more than guessing.
    """
    rows = list(zip(*(calls[name][calls["readable"]].tolist() for name in ("cluster", "expected", "read"))))
    sizes = Counter(value for _, _, value in rows)
    if len(sizes) < 2:
        return 1.0
    values = sorted(sizes)
    middle = values[halving([sizes[value] for value in values])]
    ranks = {answer: rank for rank, answer in enumerate(sorted({answer for _, answer, _ in rows}))}
    counts: dict[tuple[int, None, int], list[int]] = {}
    for cluster, answer, value in rows:
        count = counts.setdefault((cluster, None, ranks[answer]), [0, 0])
        count[0] += value > middle
        count[1] += 1
    cells = StratifiedCounts(counts)
    trend = cells.trend(cells.level)
    return min(1.0, trend.p if trend.rising else 1.0, 2 * above_guessing(calls))


def halving(sizes: Sequence[int]) -> int:
    """Returns the place after which a cut divides the sum of the sizes most evenly."""
    running = list(accumulate(sizes))
    return min(range(len(sizes) - 1), key=lambda end: abs(2 * running[end] - running[-1]))
