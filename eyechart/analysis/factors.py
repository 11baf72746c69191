"""A probe's factors, as levels few enough to tabulate and test. Replies play no part in choosing them."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

from eyechart.analysis.results import Level
from eyechart.analysis.wording import level_text
from eyechart.protocols.base import Json
from eyechart.scoring.tally import Tally

MOST_LEVELS = 20
BANDS = 5
RARE = "(rarer values)"


@dataclass(frozen=True)
class Factor:
    name: str
    levels: tuple[Level, ...]
    ordered: bool
    place: dict[str, int]  # by case id, its index in `levels`; a case without the factor is left out
    restates_answer: bool

    def split(self, tally: Tally) -> dict[Level, Tally]:
        parts = tally.by(lambda call: self.place.get(call.case["id"]))
        return {self.levels[place]: parts[place] for place in sorted(parts)}


def factors_of(cases: Sequence[Json]) -> dict[str, Factor]:
    """Those that divide the cases. A constant does not, nor does text that differs in every case."""
    values: dict[str, dict[str, Level]] = {}
    for case in cases:
        for name, value in case["factors"].items():
            values.setdefault(name, {})[case["id"]] = value
    answers = {case["id"]: answer_of(case) for case in cases}
    factors = {}
    for name, by_case in values.items():
        ordered = all(map(is_number, by_case.values()))
        levels, place = _numeric(by_case) if ordered else _named(by_case)
        if len(levels) > 1:
            factors[name] = Factor(name, levels, ordered, place, _restates(by_case, answers))
    return factors


def answer_of(case: Json) -> Hashable:
    """The expected answer, if it is one value."""
    answer = case.get("answer")
    return None if isinstance(answer, (list, dict)) else answer


def is_number(value: object) -> bool:
    return isinstance(value, (int, float)) and not isinstance(value, bool) and abs(value) < 1e100


def band_starts(values: Sequence[float], bands: int) -> list[float]:
    """The lowest value of each of at most so many bands, which hold about equal shares of the values."""
    rising = sorted(values)
    starts = {rising[len(rising) * band // bands] for band in range(bands)}
    # One value can fill every band, as 0 does in a column that is mostly 0.
    return sorted(starts if len(starts) > 1 else {*starts, *rising[bisect_right(rising, rising[0]) :][:1]})


def _numeric(by_case: dict[str, Level]) -> tuple[tuple[Level, ...], dict[str, int]]:
    numbers = {case_id: value for case_id, value in by_case.items() if not isinstance(value, str)}
    starts = distinct = sorted(set(numbers.values()))
    levels: Sequence[Level] = distinct
    if len(distinct) > MOST_LEVELS:
        starts = band_starts(list(numbers.values()), BANDS)
        ends = {bisect_right(starts, value): value for value in distinct}.values()
        levels = [" to ".join(dict.fromkeys(map(level_text, band))) for band in zip(starts, ends)]
    return tuple(levels), {case_id: bisect_right(starts, value) - 1 for case_id, value in numbers.items()}


def _named(by_case: dict[str, Level]) -> tuple[tuple[Level, ...], dict[str, int]]:
    flags = all(isinstance(value, bool) for value in by_case.values())
    named = by_case if flags else {case_id: level_text(value) for case_id, value in by_case.items()}
    sizes = Counter(named.values())
    kept = list(sizes)
    if len(sizes) > MOST_LEVELS or len(sizes) == len(named) > BANDS:
        kept = [level for level, size in sizes.most_common(MOST_LEVELS - 1) if size > 1]
    places = {level: place for place, level in enumerate(sorted(kept, reverse=flags))}
    levels = (*places, RARE) if len(places) < len(sizes) else tuple(places)
    return levels, {case_id: places.get(level, len(places)) for case_id, level in named.items()}


def _restates(by_case: dict[str, Level], answers: dict[str, Hashable]) -> bool:
    """Whether the expected answer tells the level, other than by each answer being used only once."""
    if all(value == answers[case_id] for case_id, value in by_case.items()):
        return True
    distinct = len({answers[case_id] for case_id in by_case})
    together = len({(answers[case_id], value) for case_id, value in by_case.items()})
    return together == distinct <= len(by_case) / 2
