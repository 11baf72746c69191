"""Makes a source's ladder: the levels of its difficulty, and the cases and calls of an adaptive run."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

from eyechart.core.records import Case, Ladder, Source
from eyechart.core.schedules import MAX_ADAPTIVE_CALLS, MAX_RUNGS
from eyechart.errors import InputError
from eyechart.summary.baselines import mean_chance
from eyechart.summary.thresholds import FEWEST_LEVELS

CALLS, CALLS_OF_TWO_OPTIONS = 128, 192  # the most of one model on one ladder, unless `n` is given
_PRACTICE_RULES = ((Fraction(1, 6), (3, 2)), (Fraction(1, 4), (4, 2)), (Fraction(1, 3), (5, 2)))
_PRACTICE_OF_TWO_OPTIONS = (10, 3)


def pool_size(n: int | None) -> int:
    """Returns how many cases to register a rung. Most calls go to the three or four nearest the threshold."""
    if (n or 0) > MAX_ADAPTIVE_CALLS:
        raise InputError(
            f"an adaptive run takes at most {MAX_ADAPTIVE_CALLS:,} calls a probe, and n is {n:,}"
        )
    return max(4, -(-(n or CALLS) // 4))


def guess_of(cases: Sequence[Case], stated: Fraction | None) -> Fraction:
    """Returns the accuracy of guessing, as the probe states it or else as the options show it."""
    return Fraction((mean_chance(cases) or 0) if stated is None else stated).limit_denominator(1000)


def practice_rule(guess: Fraction) -> tuple[int, int]:
    """Returns the right answers that a wording needs, and the misses that end its practice.

    Guessing passes 1 time in 50 at most.
    """
    return next((rule for most, rule in _PRACTICE_RULES if guess <= most), _PRACTICE_OF_TWO_OPTIONS)


def with_ladder(
    source: Source, cases: Sequence[Case], unit: str, guess: Fraction | None, adaptive: bool, n: int | None
) -> Source:
    """Returns the source with the ladder of these cases, if its difficulty has the levels to make one."""
    practises = any(case.practice for case in cases)
    cases = [case for case in cases if not case.practice]
    values = {source.level(case) for case in cases}
    numeric = all(type(level) in (int, float) for level in values)
    if not (source.difficulty and numeric and FEWEST_LEVELS <= len(values) <= MAX_RUNGS):
        if adaptive:
            needs = (
                f"every case to have one of {FEWEST_LEVELS} to {MAX_RUNGS} numbers as its {source.difficulty}"
            )
            raise InputError(
                f"{source.name}: an adaptive run needs {needs}, and there are {len(values):,} values"
            )
        return source
    guess_rate = guess_of(cases, guess)
    calls = (n or (CALLS_OF_TWO_OPTIONS if 2 * guess_rate >= 1 else CALLS)) if adaptive else None
    levels = sorted(values, reverse=source.harder == "lower")
    of = source.ladder and source.ladder.of
    ladder = Ladder(levels, unit, (guess_rate.numerator, guess_rate.denominator), of, calls)
    return source._replace(ladder=ladder._replace(practice=practice_rule(guess_rate) if practises else None))
