"""Makes a factorial probe's classical analysis. Its tests are pooled: each call counts as independent."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
from scipy import stats

from eyechart.analysis.inference import holm
from eyechart.analysis.results import Dose, Effect, Factorial, Figures, Level, PooledTest
from eyechart.analysis.selection import Calls, Factor
from eyechart.core.records import Source
from eyechart.summary.measure import Measure, pooled, weighted
from eyechart.summary.tally import Tally
from eyechart.summary.wording import is_number
from eyechart.text import short_names

LARGE_CELL = 500  # calls; with all four cells larger, the two odds ratios and intervals agree to about 0.5%


def factorial(study: str, source: Source, calls: Calls, factors: Mapping[str, Factor]) -> Factorial:
    design = source.design
    effect = factors.get(str(design.get("effect")))
    effect = effect if effect and len(effect.levels) == 2 else None
    dose = design["dose"] if isinstance(design.get("dose"), str) else None
    models, prompts = calls.split("model"), calls.split("prompt")
    subjects: list[tuple[str | None, Calls]] = [(None, calls), *(models.items() if len(models) > 1 else ())]
    names = short_names(models)
    effects, doses = [], []
    tests: list[PooledTest] = []
    for model, part in subjects:
        halves: Mapping[Any, Calls] = effect.split(part) if effect else {None: part}
        if len(halves) == 2:
            effects.append(_effect(model, halves))
        if dose:
            doses += [_dose(model, level, half, dose) for level, half in halves.items()]
            tests += _zero_dose(names[model] if model else "all", part, dose)
    tests += [
        *_with_pairs("model", {names[model]: part for model, part in models.items()}),
        *_with_pairs("prompt", prompts),
    ]
    nuisance = design["nuisance"] if isinstance(design.get("nuisance"), list) else []
    for name in map(str, nuisance):
        if name in factors:
            tests += _chi_square("nuisance", name, factors[name].split(calls))
    cells = calls.counts(lambda call: (call.model, call.prompt, call.case.id))
    return Factorial(
        study,
        source.name,
        effect.name if effect else None,
        dose,
        calls.chance,
        _figures(calls),
        {model: _figures(part) for model, part in models.items()},
        {prompt: _figures(part) for prompt, part in prompts.items()},
        tuple(effects),
        tuple(response for response in doses if response.doses),
        tuple(tests),
        dict(sorted(Counter(trials for _, trials in cells.values()).items())),
    )


def odds_ratio(table: list[list[int]]) -> tuple[float | None, tuple[float, float]]:
    """Returns the conditional ratio and its exact 95% interval; for large cells, the sample's and Woolf's.

    scipy's exact sums take time in proportion to the first cell times the calls, half a minute at 90,000
    calls. So the smallest cell is turned to the front, which at most inverts the ratio.
    """
    cells = np.array(table)
    row, column = divmod(int(cells.argmin()), 2)
    kind = "sample" if cells.min() > LARGE_CELL else "conditional"
    result = stats.contingency.odds_ratio(np.roll(cells, (row, column), axis=(0, 1)), kind=kind)
    ratio, low, high = map(float, (result.statistic, *result.confidence_interval()))
    if row != column:
        ratio, high, low = (1 / value if value else math.inf for value in (ratio, low, high))
    return (None if math.isnan(ratio) else ratio), (low, high)


def _figures(tally: Tally) -> Figures:
    return Figures(pooled(tally), weighted(tally))


def _pooled(parts: Mapping[Any, Tally]) -> dict[Any, Measure]:
    return {level: pooled(tally) for level, tally in parts.items()}


def _table(parts: Mapping[Any, Tally]) -> list[list[int]]:
    return [[part.correct, part.planned - part.correct] for part in parts.values()]


def _varies(parts: Mapping[Any, Tally]) -> bool:
    return len(parts) > 1 and all(map(any, zip(*_table(parts))))


def _effect(model: str | None, halves: Mapping[Level, Tally]) -> Effect:
    table = _table(halves)
    return Effect(model, _pooled(halves), *odds_ratio(table), float(stats.fisher_exact(table).pvalue))


def _dose(model: str | None, level: Level | None, calls: Calls, name: str) -> Dose:
    parts = calls.split(
        calls.per_row({case.id: dose for case in calls.cases if is_number(dose := case.factors.get(name))})
    )
    doses = {dose: parts[dose] for dose in sorted(parts)}
    if not _varies(doses):
        return Dose(model, level, _pooled(doses), None)
    # The import is slow, and only a study with several doses needs it.
    from statsmodels.stats.contingency_tables import Table

    table = Table(_table(doses), shift_zeros=False)
    trend = table.test_ordinal_association(np.array(list(doses), dtype=float), np.array([1, 0]))
    return Dose(
        model,
        level,
        _pooled(doses),
        PooledTest("Cochran-Armitage", name, float(trend.pvalue), float(trend.zscore)),
    )


def _zero_dose(model: str, calls: Calls, name: str) -> Iterator[PooledTest]:
    at_zero = {case.id: case.factors.get(name) == 0 for case in calls.cases}
    zero = calls.split(calls.per_row(at_zero)).get(True)
    if zero and zero.chance:
        subject = f"{model}: {zero.correct:,} of {zero.planned:,} at {name} 0, chance {zero.chance:.0%}"
        p = stats.binomtest(zero.correct, zero.planned, zero.chance).pvalue
        yield PooledTest("zero dose: binomial", subject, float(p))


def _chi_square(role: str, subject: str, parts: Mapping[Any, Tally]) -> Iterator[PooledTest]:
    if _varies(parts):
        result = stats.chi2_contingency(_table(parts), correction=False)
        yield PooledTest(
            f"{role}: chi-square", subject, float(result.pvalue), float(result.statistic), int(result.dof)
        )


def _with_pairs(role: str, parts: Mapping[str, Tally]) -> Iterator[PooledTest]:
    yield from _chi_square(role, f"all {role}s", parts)
    pairs = [
        test
        for pair in combinations(parts, 2)
        if len(parts) > 2
        for test in _chi_square(f"{role} pair", " and ".join(pair), {name: parts[name] for name in pair})
    ]
    for test, adjusted in zip(pairs, holm([test.p for test in pairs])):
        yield replace(test, holm_p=adjusted)
