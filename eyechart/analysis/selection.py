"""Selects among a study's calls, and finds the factors by which they are grouped."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eyechart.analysis.frames import COLUMNS
from eyechart.analysis.inference import Counts
from eyechart.analysis.results import Level
from eyechart.core.kinds import KINDS
from eyechart.core.records import DEGRADATIONS, Case, Scored, Source
from eyechart.summary.baselines import mean_chance
from eyechart.summary.measure import baseline, class_weights
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.wording import is_number, level_text

CLOSED = ("yes_no", "choice", "letter")  # the kinds whose answers can be listed
NUMERIC = ("count", "number")
MOST_LEVELS = 20
BANDS = 5
RARE = "(rarer values)"


class Hits(NamedTuple):
    counts: Counts  # (hits, calls) of each cluster, with every case weighted equally
    hits: int
    calls: int

    @property
    def share(self) -> float:
        return self.hits / self.calls if self.calls else 0.0


class CallColumns:
    """Holds the columns that the tests need, for a study's calls. Many selections of rows share one."""

    def __init__(self, score: Score) -> None:
        whole = score.everything

        def values(name: str) -> list[Any]:
            return list(map(COLUMNS[name].of, whole.scored))

        columns = {name: _categories(values(name)) for name in ("probe", "model", "prompt", "kind")}
        for name in ("case", "rep", "outcome", "expected"):
            columns[name] = pd.Series(values(name), dtype=object).to_numpy()
        columns["read"] = np.fromiter(map(value_read, whole), object, whole.planned)
        columns["cluster"] = _categories([whole.cluster[case] for case in columns["case"]]).codes
        columns["readable"] = pd.notna(columns["read"])
        columns["role"] = np.array([_role(scored.call.case) for scored in whole], dtype=object)
        columns["reps"] = np.array([scored.call.arm.reps for scored in whole])
        self.score, self.whole, self.columns = score, whole, columns


def _role(case: Case) -> str | None:
    """Returns None for a rotation of the options, since it is no new case."""
    if case.derived is None or case.derived.transform in DEGRADATIONS:
        return "asked"
    return "control" if case.control else None


def value_read(scored: Scored) -> Any:
    """What an import's source read is free text, and counts only if it is a value of the case's kind."""
    target = scored.call.case.targets[0]
    if scored.call.response.marked and not KINDS[target.kind].is_answer(scored.read, target.options):
        return None
    return scored.read


class Calls(Tally):
    """Selects some rows of a study's table. As a Tally, it gets its figures from the same code as `score`."""

    def __init__(self, table: CallColumns, rows: Any) -> None:
        whole = table.whole
        super().__init__([whole.scored[row] for row in rows.tolist()], whole.rules, whole.cluster)
        self.table, self.rows = table, rows

    @classmethod
    def of_study(cls, score: Score) -> Calls:
        return cls(CallColumns(score), np.arange(len(score.scored)))

    @property
    def source(self) -> Source:
        """Returns the source of the calls, which must all have the same one."""
        return self.table.score.study.registration.sources[self.scored[0].call.case.source]

    @property
    def adaptive(self) -> bool:
        return self.source.name in self.table.score.adaptive

    def __getitem__(self, column: str) -> Any:
        return self.table.columns[column][self.rows]

    def per_row(self, values: Mapping[str, Any]) -> Any:
        """Returns for each row the value that its case has in `values`, or None."""
        return np.fromiter(map(values.get, self["case"]), object, self.planned)

    def split(self, keys: Any) -> dict[Any, Calls]:
        """Splits by a column or by a number for each row, in order of appearance, less rows with None."""
        codes, values = pd.factorize(self[keys] if isinstance(keys, str) else keys)
        if len(values) == 1 and codes.min() == 0:
            return {values[0]: self}
        return {value: Calls(self.table, self.rows[codes == code]) for code, value in enumerate(values)}

    def groups(self) -> dict[tuple[str, str, str], Calls]:
        """Splits by model, probe and prompt, in order of appearance."""
        keys = [self[name] for name in ("model", "probe", "prompt")]
        places = pd.Series(self.rows).groupby([key.codes for key in keys]).indices.values()
        return {
            tuple(key[members[0]] for key in keys): Calls(self.table, self.rows[members])
            for members in sorted(places, key=min)
        }

    def hits(self, hit: Any, among: Any = slice(None)) -> Hits:
        """Counts hits. Both arguments are masks over the rows, and rows outside `among` are not counted."""
        reps, hit = self["reps"], np.asarray(hit, dtype=bool)[among]
        weights, clusters = (reps.min() / reps)[among], pd.factorize(self["cluster"][among])[0]
        counts = np.column_stack([np.bincount(clusters, hit * weights), np.bincount(clusters, weights)])
        return Hits(counts.tolist(), int(hit.sum()), len(hit))

    @cached_property
    def correct_hits(self) -> Hits:
        return self.hits(self["outcome"] == "correct")

    @cached_property
    def misread(self) -> Any:
        """Returns a mask of the wrong answers whose value is known."""
        return (self["outcome"] == "wrong") & self["readable"]

    @cached_property
    def kinds(self) -> dict[str, Calls]:
        return self.split("kind")

    @cached_property
    def chance(self) -> float | None:
        return mean_chance(self.cases)

    @cached_property
    def guessing(self) -> float | None:
        return baseline(self.table.score, self.cases)

    @cached_property
    def weights(self) -> dict[str, float]:
        """Returns each case's weight by its id, or no weights unless the calls have a balanced accuracy."""
        return class_weights(self.table.score.dominated, self.cases)


def _categories(texts: Sequence[str]) -> pd.Categorical:
    """Numbers the texts itself, since pandas' hash of a string ends at a NUL and fails on a surrogate."""
    codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    return pd.Categorical.from_codes([codes[text] for text in texts], pd.Index(list(codes), dtype=object))


@dataclass(frozen=True)
class Factor:
    """Holds a factor with levels few enough to tabulate and test. Replies play no part in choosing them."""

    name: str
    levels: tuple[Level, ...]
    ordered: bool
    place: dict[str, int]  # by case id, its index in `levels`; a case without the factor is left out
    restates_answer: bool

    def split(self, calls: Calls) -> dict[Level, Calls]:
        parts = calls.split(calls.per_row(self.place))
        return {self.levels[place]: parts[place] for place in sorted(parts)}


def factors_of(cases: Sequence[Case]) -> dict[str, Factor]:
    """Returns the factors that divide the cases. A constant does not, nor text that differs in every case."""
    values: dict[str, dict[str, Level]] = {}
    for case in cases:
        for name, value in case.factors.items():
            values.setdefault(name, {})[case.id] = value
    answers = {case.id: answer_of(case) for case in cases}
    factors = {}
    for name, by_case in values.items():
        ordered = all(map(is_number, by_case.values()))
        levels, place = _numeric_levels(by_case) if ordered else _named_levels(by_case)
        if len(levels) > 1:
            factors[name] = Factor(name, levels, ordered, place, _restates(by_case, answers))
    return factors


def answer_of(case: Case) -> Hashable:
    """Returns the expected answer, if it is one value."""
    answer = case.answer
    return None if isinstance(answer, (list, dict)) else answer


def _band_starts(values: Sequence[float]) -> list[float]:
    """Returns the lowest value of each of up to BANDS bands, which hold about equal shares of the values."""
    rising = sorted(values)
    starts = {rising[len(rising) * band // BANDS] for band in range(BANDS)}
    # One value can fill every band, as 0 does in a column that is mostly 0.
    return sorted(starts if len(starts) > 1 else {*starts, *rising[bisect_right(rising, rising[0]) :][:1]})


def _numeric_levels(by_case: dict[str, Level]) -> tuple[tuple[Level, ...], dict[str, int]]:
    numbers = {case_id: value for case_id, value in by_case.items() if not isinstance(value, str)}
    starts = distinct = sorted(set(numbers.values()))
    levels: Sequence[Level] = distinct
    if len(distinct) > MOST_LEVELS:
        starts = _band_starts(list(numbers.values()))
        ends = {bisect_right(starts, value): value for value in distinct}.values()
        levels = [" to ".join(dict.fromkeys(map(level_text, band))) for band in zip(starts, ends)]
    return tuple(levels), {case_id: bisect_right(starts, value) - 1 for case_id, value in numbers.items()}


def _named_levels(by_case: dict[str, Level]) -> tuple[tuple[Level, ...], dict[str, int]]:
    flags = all(isinstance(value, bool) for value in by_case.values())
    level_of = by_case if flags else {case_id: level_text(value) for case_id, value in by_case.items()}
    sizes = Counter(level_of.values())
    common = list(sizes)
    if len(sizes) > MOST_LEVELS or len(sizes) == len(level_of) > BANDS:
        common = [level for level, size in sizes.most_common(MOST_LEVELS - 1) if size > 1]
    places = {level: place for place, level in enumerate(sorted(common, reverse=flags))}
    levels = (*places, RARE) if len(places) < len(sizes) else tuple(places)
    return levels, {case_id: places.get(level, len(places)) for case_id, level in level_of.items()}


def _restates(by_case: dict[str, Level], answers: dict[str, Hashable]) -> bool:
    """Returns whether the expected answer tells the level, other than by each answer being used only once."""
    if all(value == answers[case_id] for case_id, value in by_case.items()):
        return True
    distinct = len({answers[case_id] for case_id in by_case})
    together = len({(answers[case_id], value) for case_id, value in by_case.items()})
    return together == distinct <= len(by_case) / 2
