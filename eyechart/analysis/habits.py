"""Claims about how one group answers: one-sidedly, alike to both halves of a pair, or by taking a lure.

Each null hypothesis covers both a uniform guess and a guess that follows the expected answers.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from statistics import fmean
from typing import Any

from eyechart.analysis.claims import Claim, correct_hits, count_hits, guessing
from eyechart.analysis.factors import Factor
from eyechart.analysis.inference import above
from eyechart.analysis.taxonomy import CLOSED
from eyechart.analysis.wording import out_of, quoted
from eyechart.evidence.calls import Call
from eyechart.protocols.base import Json
from eyechart.scoring.baselines import lures_taken
from eyechart.scoring.checks import chance, matches
from eyechart.scoring.marks import Mark
from eyechart.scoring.tally import Tally
from eyechart.text import percent

# Where answers cannot be listed there is no chance level, and a habit must be commoner than this.
OPEN_SHARE = 1 / 3
MOSTLY = 0.75
_VALUED = (*CLOSED, "count", "number", "time", "text")


def habit_claims(tally: Tally, factors: Mapping[str, Factor]) -> Iterator[Claim]:
    yield from _against_chance(tally)
    yield from _same_answer(tally, factors)
    for kind, part in tally.by(lambda call: call.case["kind"]).items():
        if kind in _VALUED:
            reads = Counter(mark.read for mark in part.marks if mark.read is not None)
            yield _one_sided(part, reads)
            names = dict.fromkeys(name for case in part.cases for name in case.get("lures", ()))
            yield from (_lure(part, name, reads, factors) for name in names)
            if (part.chance or 1) < 0.5:
                yield _confused(part, reads)


def above_guessing(tally: Tally) -> float:
    level = guessing(tally)
    return above(correct_hits(tally).counts, level) if level else 1.0


def blind_claim(control: Tally) -> Claim:
    right = out_of(control.correct, control.planned)
    says = (
        f"is right in {right} without the image, where guessing gives {percent(guessing(control))}: "
        "part of its score needs no image"
    )
    size = control.correct / control.planned - (guessing(control) or 0)
    return Claim("blind", above_guessing(control), says, right, size)


def _against_chance(tally: Tally) -> Iterator[Claim]:
    if level := guessing(tally):
        right = out_of(tally.correct, tally.planned)
        says = f"is right in {right}, where guessing gives {percent(level)}"
        size = tally.correct / tally.planned - level
        yield Claim("above chance", above_guessing(tally), says, right, size, "chance", explored=False)
    if tally.chance:
        wrong = count_hits(tally, lambda _, mark: None if mark.read is None else mark.outcome == "wrong")
        right = out_of(wrong.calls - wrong.hits, wrong.calls)
        says = f"is right in {right} of its readable replies, where chance is {percent(tally.chance)}"
        size = 1 - (1 - wrong.share) / tally.chance
        yield Claim("below chance", above(wrong.counts, 1 - tally.chance), says, right, size, "chance")


def _one_sided(tally: Tally, reads: Counter[Any]) -> Claim:
    if not reads:
        return Claim("one-sided", 1.0, main=True)
    # A right answer need not equal the expected one: it can be in another case, or within a tolerance.
    readable = [(call.case, mark) for call, mark in tally if mark.read is not None]
    answers = Counter(mark.read if mark.outcome == "correct" else case["answer"] for case, mark in readable)
    answer = max(reads, key=lambda read: reads[read] - answers[read])
    given = count_hits(tally, lambda _, mark: None if mark.read is None else mark.read == answer)
    fitting = {case["id"] for case in tally.cases if matches(tally.rules, case, answer)}
    due = sum(case["id"] in fitting for case, _ in readable) / given.calls
    uniform = max(chance(case) or OPEN_SHARE for case in tally.cases)
    candidates = max(len(reads) if tally.chance else 0, round(1 / (tally.chance or OPEN_SHARE)))
    return Claim(
        "one-sided",
        min(1.0, candidates * above(given.counts, max(due, uniform))),
        f"gives one-sided answers: {quoted(answer)} in {out_of(given.hits, given.calls)} of its readable "
        f"replies, though that is the answer to {percent(due)}",
        f"{quoted(answer)} in {percent(given.share)}",
        (given.share - due) / (1 - due) if due < 1 else 0,
        main=True,
    )


def _confused(tally: Tally, reads: Counter[Any]) -> Claim:
    """One answer that is mostly taken for one other, which is not merely the model's favourite."""
    mistakes = Counter((call.case["answer"], mark.read) for call, mark in tally if mark.outcome == "wrong")
    if not mistakes:
        return Claim("confusion", 1.0)
    answers = Counter(call.case["answer"] for call in tally.calls)
    answer, read = max(mistakes, key=lambda pair: mistakes[pair] - answers[pair[0]] / 2)
    taken = count_hits(tally, lambda call, mark: mark.read == read if call.case["answer"] == answer else None)
    p = len(answers) * above(taken.counts, max(0.5, reads[read] / reads.total()))
    share = out_of(taken.hits, taken.calls)
    says = f"answers {quoted(read)} in {share} of the calls whose answer is {quoted(answer)}"
    return Claim("confusion", min(1.0, p), says, percent(taken.share), taken.share / 2, detail=(answer, read))


def _same_answer(tally: Tally, factors: Mapping[str, Factor]) -> Iterator[Claim]:
    halves: dict[str, list[Json]] = {}
    for case in tally.cases:
        if "pair" in case and case["kind"] in _VALUED:
            halves.setdefault(case["pair"], []).append(case)
    pairs = [pair for pair in halves.values() if len(pair) == 2 and pair[0]["answer"] != pair[1]["answer"]]
    if not pairs:
        return
    other = {first["id"]: second["id"] for first, second in pairs}
    reads = {(call.case["id"], call.rep): mark.read for call, mark in tally}

    def unchanged(call: Call, mark: Mark) -> bool | None:
        second = reads.get((other.get(call.case["id"], ""), call.rep))
        return None if mark.read is None or second is None else bool(mark.read == second)

    same = count_hits(tally, unchanged)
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
    repeated = Counter(mark.read for call, mark in tally if unchanged(call, mark))
    for answer, times in repeated.most_common(1):
        if times > MOSTLY * same.hits:
            says += f"; that answer is {quoted(answer)} in {times:,} of them"
    p = above(same.counts, 0.5)
    yield Claim("same answer", p, says, percent(same.share), 2 * same.share - 1, topic=topic, main=True)


def _lure(tally: Tally, name: str, reads: Counter[Any], factors: Mapping[str, Factor]) -> Claim:
    offered = {
        case["id"]: case
        for case in tally.cases
        if isinstance(lure := case.get("lures", {}).get(name), list)
        and lure
        and all(isinstance(answer, (str, int, float)) for answer in lure)
    }
    if not offered or not reads:
        return Claim("lure", 1.0, main=True)
    # With two answers every miss takes the lure, so there it is counted among all replies.
    binary = all(chance(case) == 0.5 for case in offered.values())

    def took(call: Call, mark: Mark) -> bool | None:
        if call.case["id"] not in offered or mark.read is None or (mark.outcome == "correct" and not binary):
            return None
        return mark.outcome == "wrong" and name in lures_taken(tally.rules, call.case, mark.read)

    taken = count_hits(tally, took)
    total = reads.total()
    shares = [_lure_chances(case, case["lures"][name], reads, total, binary) for case in offered.values()]
    null = max(map(fmean, zip(*shares)))
    p = above(taken.counts, null)
    if tally.cases[0]["kind"] == "count":
        p = max(p, _against_mirror(tally, name, offered))
    among = "replies" if binary else "wrong answers"
    says = (
        f"takes the lure {quoted(name)} in {out_of(taken.hits, taken.calls)} of its {among} where it is "
        f"offered; guessing would give at most {percent(null)}"
    )
    shared = (
        factor.name for factor in factors.values() if len({factor.place.get(case) for case in offered}) == 1
    )
    size = taken.hits / sum(call.case["id"] in offered for call in tally.calls)
    return Claim(
        "lure", p, says, percent(taken.share), size, topic=next(shared, None), detail=name, main=True
    )


def _lure_chances(
    case: Json, lure: list[Any], reads: Counter[Any], total: int, binary: bool
) -> tuple[float, float]:
    """How often a uniform guess would take it, and how often the model's own replies would if shuffled."""
    own = sum(reads[answer] for answer in lure)
    if binary:
        return 0.5, own / total
    share = chance(case)
    uniform = len(lure) * share / (1 - share) if share else OPEN_SHARE
    return uniform, own / max(1, total - reads[case["answer"]])


def _against_mirror(tally: Tally, name: str, offered: Mapping[str, Json]) -> float:
    """A rough count also lands on a lure that is near the truth, but as often on the other side of it."""

    def towards(call: Call, mark: Mark) -> bool | None:
        if call.case["id"] not in offered or mark.outcome != "wrong":
            return None
        lure = call.case["lures"][name]
        return mark.read in lure if mark.read in lure or 2 * call.case["answer"] - mark.read in lure else None

    return above(count_hits(tally, towards).counts, 0.5)
