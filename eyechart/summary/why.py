"""Where an ability is lost: one model's thresholds by its three answers, held against each other.

A stage is named only where a test tells the answers on its two sides apart. A readout is one way to look, so
its threshold is the least that the encoder holds, and one that fails says nothing of the encoder.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

from eyechart.core.files import Json
from eyechart.core.records import ENCODER, LIKELIEST, SAID
from eyechart.summary.reach import threshold_lead
from eyechart.summary.thresholds import Threshold, amount

ALPHA = 0.05  # for the three tests of one ladder together
# Each stage is keyed by the answer before it and the answer after it.
STAGES = {
    (ENCODER, LIKELIEST): "in the language model",
    (LIKELIEST, SAID): "in the reply",
    (ENCODER, SAID): "after the encoder",
}
_SUBJECTS = {SAID: "what it says", LIKELIEST: "its likeliest option", ENCODER: "a readout of its encoder"}
Fits = Mapping[str, Threshold]  # of one model on one ladder, by answer


def why_rows(thresholds: Sequence[Json]) -> Iterator[Json]:
    """Yields a row for each ladder of each model that has an answer which its study does not rank."""

    def model_of(row: Json) -> tuple[str, str, str]:
        return row["study"], row["wire_name"], row["model"].removesuffix(f" ({row['answer']})")

    explained = {model_of(row) for row in thresholds if not row["ranked"]}
    ladders: dict[tuple[object, ...], list[Json]] = {}
    for row in (row for row in thresholds if model_of(row) in explained):
        ladders.setdefault((*model_of(row), row["probe"], row["prompt"]), []).append(row)
    for first, *others in ladders.values():
        fits = {row["answer"]: row["fit"] for row in (first, *others)}
        p_values = {pair: _p_of_lead(*map(fits.get, pair)) for pair in STAGES}
        lost = _stages({pair for pair, p in p_values.items() if p is not None and p <= ALPHA}, fits)
        yield {
            **first,
            "model": model_of(first)[2],
            "name": first["name"].replace(f" ({first['answer']})", ""),
            "fits": fits,
            **{answer: fits[answer].threshold if answer in fits else None for answer in _SUBJECTS},
            "lost": [STAGES[pair] for pair in lost],
            "adjusted_p": {f"{before} over {after}": p for (before, after), p in p_values.items()},
            "text": " ".join(_sentences(lost, fits)),
        }


def _stages(apart: set[tuple[str, str]], fits: Fits) -> list[tuple[str, str]]:
    # A model that says as much as its encoder is shown to hold has lost nothing on the way.
    if SAID in fits and (ENCODER, SAID) not in apart:
        apart = apart - {(ENCODER, LIKELIEST)}
    narrow = [pair for pair in STAGES if pair in apart and pair != (ENCODER, SAID)]
    return narrow or list(apart)


def _p_of_lead(ahead: Threshold | None, behind: Threshold | None) -> float | None:
    """Returns the p that `ahead` gets further, corrected for the three tests, or None if there is no test.

    It is 1 unless `ahead` does get further.
    """
    if ahead is None or behind is None or not (rungs := ahead.rungs(ahead.ladder)):
        return None
    unfollowed = behind.verdict == "not_followed"
    at_the_start = behind._replace(verdict="fails_easiest", beyond="easiest", interval=None)
    if not (gap := threshold_lead(ahead, at_the_start if unfollowed else behind)):
        return None
    p = gap.p if gap.share > 0 else 1.0
    if unfollowed:  # a practice is short, so its misses must be too many for one that sees as far
        practice = [(wording["correct"], wording["calls"]) for wording in behind.practice]
        easy = [(correct, calls) for _, correct, calls in ahead.levels[: int(rungs[0]) + 1]]
        p = max(p, _fisher(easy, practice or [behind.levels[0][1:]]))
    return min(1.0, len(STAGES) * p)


def _fisher(better: Sequence[tuple[int, int]], worse: Sequence[tuple[int, int]]) -> float:
    """Returns the p of Fisher's exact test, one-sided. Each side is some counts of (correct, calls)."""
    (right, calls), (worse_right, worse_calls) = (map(sum, zip(*side)) for side in (better, worse))
    both = right + worse_right
    ways = sum(math.comb(worse_calls, k) * math.comb(calls, both - k) for k in range(worse_right + 1))
    return float(ways / math.comb(calls + worse_calls, both))


def _sentences(lost: Sequence[tuple[str, str]], fits: Fits) -> Iterator[str]:
    if any(fit.verdict == "incomplete" for fit in fits.values()):
        yield "Some calls have no reply."
    for before, after in lost:
        yield f"Lost {STAGES[before, after]}: {_clause(fits[before])}, and {_clause(fits[after])}."
    measured = [answer for answer, fit in fits.items() if fit.verdict != "incomplete"]
    if len(measured) == 1:
        yield f"Only {_SUBJECTS[measured[0]]} was measured, so no stage can be named."
    elif measured and not lost:
        yield "No stage is shown to lose it."
    if readout := fits.get(ENCODER):
        leads = (_p_of_lead(fits.get(answer), readout) for answer in (SAID, LIKELIEST))
        if readout.reach is None and readout.verdict != "incomplete":
            yield "The readout gives no threshold, which proves nothing about the encoder."
        elif any(p is not None and p <= ALPHA for p in leads):
            yield "The model gets further than the readout, so the encoder holds more than is read out."


def _clause(fit: Threshold) -> str:
    if fit.verdict == "not_followed":
        passed = any(wording["followed"] for wording in fit.practice)
        gets = (
            "fails the practice"
            if fit.practice and not passed
            else "does not beat guessing at the easiest level"
        )
    elif fit.threshold is None:
        gets = f"{'passes' if fit.beyond == 'hardest' else 'fails'} the {fit.beyond} level"
    else:
        gets = " ".join(filter(None, ("gets to", fit.quantity, amount(fit.threshold, fit.unit))))
    return f"{_SUBJECTS[fit.answer]} {gets}"
