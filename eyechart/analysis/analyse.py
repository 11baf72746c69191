"""Makes an analysis from scores, and JSON from that. Each study is analysed, and corrected, by itself."""

from __future__ import annotations

import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from eyechart.analysis.results import Analysis, Factorial, Figures, Finding, Group, rows_of
from eyechart.core.files import Json
from eyechart.errors import InputError, require_extra
from eyechart.summary.export import CHOICE_KEYS, GROUP_KEYS, RANKING_KEYS, TALLY_KEYS, WHY_KEYS, row_json
from eyechart.summary.measure import Measure, pooled
from eyechart.summary.results import Results, study_row
from eyechart.summary.score import Score
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import whole_name
from eyechart.text import source_text, unknown
from eyechart.version import VERSION

__all__ = ["Analysis", "analyse", "analysis_json"]
PAIR_KEYS = ("study", "model", "probe", "prompt", "other_study", "other_model", "standing", "p", "adjusted_p")


def analyse(scores: Sequence[Score], probes: Sequence[str] = (), models: Sequence[str] = ()) -> Analysis:
    """`probes` and `models` choose what is shown. The correction is for the whole study all the same."""
    for score in scores:
        score.refuse_judgment()
    require_extra("report", "pandas", "scipy", "statsmodels")
    from eyechart.analysis.diagnosis import diagnose
    from eyechart.analysis.findings import observations
    from eyechart.analysis.standings import answer, cheapest, pairs

    sources, names = _sources_named(probes, scores), _models_named(models, scores)

    def is_shown(item: Finding | Group) -> bool:
        return (not probes or item.probe in sources) and (item.model is None or item.model in names)

    def parts_shown(finding: Finding) -> list[Finding]:
        """Returns the finding, or, if it sums up others, those of them that were asked for."""
        if finding.confirmatory:
            return [finding] if not probes or finding.probe in sources else []
        if all(map(is_shown, (finding, *finding.also))):
            return [finding]
        return list(filter(is_shown, (replace(finding, text=finding.lead, also=()), *finding.also)))

    diagnoses = [diagnose(score) for score in scores]
    labels = [f"{score.name}: " if len(scores) > 1 else "" for score in scores]
    ranked = [
        (importance, replace(part, text=label + part.text))
        for label, diagnosis in zip(labels, diagnoses)
        for importance, finding in diagnosis.findings.ranked
        for part in parts_shown(finding)
    ]
    groups_by_study = [list(filter(is_shown, diagnosis.groups)) for diagnosis in diagnoses]
    if not any(groups_by_study):
        raise InputError("none of these models was asked any of these probes")
    results = Results(scores, lambda key: (not probes or key[1] in sources) and key[0] in names)
    observed = (
        label + text
        for label, score, groups in zip(labels, scores, groups_by_study)
        for text in observations(score, groups, rows_of(results, groups))
    )
    return Analysis(
        tuple(scores),
        results,
        tuple(map(answer, results.rankings)),
        tuple(map(cheapest, results.choices)),
        tuple(pairs(results.thresholds)),
        tuple(finding for _, finding in sorted(ranked, key=lambda item: -item[0])),
        tuple(observed),
        tuple(group for groups in groups_by_study for group in groups),
        tuple(f for diagnosis in diagnoses for f in diagnosis.factorials if not probes or f.probe in sources),
        tuple(diagnosis.findings.tested for diagnosis in diagnoses),
    )


def _sources_named(probes: Sequence[str], scores: Sequence[Score]) -> set[str]:
    """Returns the probes with their degraded copies. A degradation's name stands for all of its copies."""
    sources_by_name: dict[str, set[str]] = {}
    for file, source in ((s.table_file, key[1]) for s in scores for key in (*s.groups, *s.copies)):
        clean, _, degradation = source.partition("+")
        spellings = source_text(clean).removeprefix("the "), source_text(clean, file)
        for name in filter(None, (*spellings, degradation, clean, source)):
            sources_by_name.setdefault(name, set()).add(source)
    for probe in probes:
        if probe not in sources_by_name:
            raise InputError(unknown("probe", probe, sources_by_name))
    return {source for probe in probes for source in sources_by_name[probe]}


def _models_named(models: Sequence[str], scores: Sequence[Score]) -> set[str]:
    known = dict.fromkeys(model for score in scores for model in score.models)
    return {whole_name(model, known) for model in models} or set(known)


def analysis_json(analysis: Analysis) -> Json:
    """Returns the strict JSON values that `analyse --json` prints."""
    controls = {(r["study"], r["model"], r["probe"], r["prompt"]): r for r in analysis.results.controls}
    rankings = zip(analysis.results.rankings, analysis.answers, analysis.results.choices, analysis.cheapest)
    return {
        "studies": [
            {**study_row(score), "tests": tests}
            for score, tests in zip(analysis.scores, analysis.tests_by_study)
        ],
        "complete": analysis.complete,
        "findings": list(map(asdict, analysis.findings)),
        "tests": analysis.tests,
        "tested": [test._asdict() for tests in analysis.tested for test in tests],
        "versions": versions(),
        "observations": analysis.observations,
        "rankings": [
            {
                "answer": answer,
                "ranking": [row_json(row, ("study", *RANKING_KEYS)) for row in ranking.rows],
                "choices": [row_json(choice.row, ("study", "label", *CHOICE_KEYS)) for choice in choices],
                "cheapest": cheapest,
            }
            for ranking, answer, choices, cheapest in rankings
        ],
        "pairs": [row_json(row, PAIR_KEYS) for row in analysis.pairs],
        "why": [row_json(row, ("study", *WHY_KEYS)) for row in analysis.results.why],
        "groups": [
            _group(group, row, controls.get((group.study, *group.key)))
            for group, row in zip(analysis.groups, analysis.rows)
        ],
        "factorials": list(map(_factorial, analysis.factorials)),
    }


def versions() -> dict[str, str]:
    """Returns the version of everything that computes the tests."""
    libraries = {name: version(name) for name in ("numpy", "pandas", "scipy", "statsmodels")}
    return {"eyechart": VERSION, "python": platform.python_version(), **libraries}


def _brief(measure: Measure) -> Json:
    interval = measure.ends if measure.state == "measured" else None
    return {
        "correct": measure.correct,
        "planned": measure.planned,
        "accuracy": measure.estimate,
        "interval": interval,
    }


def _levels(parts: Mapping[Any, Measure]) -> list[Json]:
    return [{"level": level, **_brief(measure)} for level, measure in parts.items()]


def _group(group: Group, row: Json, control: Json | None) -> Json:
    return {
        **row_json(row, ("study", *GROUP_KEYS)),
        "control": row_json(control, TALLY_KEYS) if control and group.control else None,
        "factors": {
            name: _levels({level: pooled(tally) for level, tally in split.items()})
            for name, split in group.factors.items()
        },
        "acuity": _curve(row) if group.curve else _unfitted(group),
        "taxonomy": group.taxonomy,
        "confusion": [
            {"expected": expected, "read": read, "calls": calls}
            for expected, reads in group.confusion.items()
            for read, calls in reads.items()
        ],
    }


def _unfitted(group: Group) -> Json | None:
    source = group.source
    if not source.difficulty:
        return None
    reason = (
        "it has fewer than three levels" if group.tally.complete else "some calls have no reply or no score"
    )
    empty: Json = {"threshold": None, "interval": None, "levels": [], "curve": []}
    return {"factor": source.difficulty, "harder": source.harder, **empty, "reason": reason}


def _curve(row: Json) -> Json:
    fit, clean = row["fit"], row["curve"]["clean"]
    return {
        "factor": fit.difficulty,
        "harder": row["harder"],
        "levels": _levels(row["curve"]["levels"]),
        "basis": fit.basis,
        "criterion": fit.criterion,
        "curve": [{"level": level, "accuracy": share} for level, share in zip(fit.ladder, fit.curve or ())],
        **{key: getattr(fit, key) for key in ("threshold", "interval", "unit", "beyond", "fits", "verdict")},
        "reason": threshold_text(fit) if fit.threshold is None else None,
        "clean": clean and _brief(clean),
    }


def _factorial(design: Factorial) -> Json:
    def accuracies(figures: Figures) -> Json:
        unequal = figures.weighted.basis == "equal_weights"
        return {
            **_brief(figures.pooled),
            "equal_weight_accuracy": figures.weighted.estimate if unequal else None,
        }

    return {
        "study": design.study,
        "probe": design.probe,
        "effect": design.effect,
        "dose": design.dose,
        **accuracies(design.overall),
        "models": [{"model": model, **accuracies(figures)} for model, figures in design.models.items()],
        "prompts": [{"prompt": prompt, **accuracies(figures)} for prompt, figures in design.prompts.items()],
        "cells": [{"trials": trials, "cells": cells} for trials, cells in design.cells.items()],
        "effects": [
            {
                "model": effect.model,
                "levels": _levels(effect.levels),
                "odds_ratio": _finite(effect.odds_ratio),
                "interval": list(map(_finite, effect.interval)),
                "pooled_p": effect.p,
            }
            for effect in design.effects
        ],
        "doses": [
            {
                "model": dose.model,
                "level": dose.level,
                "doses": _levels(dose.doses),
                "pooled_trend": dose.trend and asdict(dose.trend),
            }
            for dose in design.doses
        ],
        "pooled_tests": list(map(asdict, design.tests)),
    }


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
