"""From scores to an analysis, and from that to JSON. Each study is analysed, and corrected, by itself."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from eyechart.analysis.results import Acuity, Analysis, Factorial, Group
from eyechart.analysis.table import refuse_judgments
from eyechart.core.files import Json
from eyechart.errors import InputError, require_extra
from eyechart.summary.export import score_json, study_json, tally_json
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text

__all__ = ["Analysis", "analyse", "analysis_json"]


def analyse(scores: Sequence[Score]) -> Analysis:
    if not scores:
        raise InputError("name a study to analyse")
    refuse_judgments(scores)
    require_extra("report", "pandas", "scipy", "statsmodels")
    from eyechart.analysis.diagnosis import diagnose

    diagnoses = [diagnose(score) for score in scores]
    labels = [f"{score.name}: " if len(scores) > 1 else "" for score in scores]
    ranked = [
        (importance, replace(finding, text=label + finding.text))
        for label, diagnosis in zip(labels, diagnoses)
        for importance, finding in diagnosis.findings.ranked
    ]
    return Analysis(
        tuple(scores),
        tuple(finding for _, finding in sorted(ranked, key=lambda item: -item[0])),
        tuple(label + text for label, each in zip(labels, diagnoses) for text in each.observations),
        tuple(group for diagnosis in diagnoses for group in diagnosis.groups),
        tuple(factorial for diagnosis in diagnoses for factorial in diagnosis.factorials),
        tuple(diagnosis.findings.tests for diagnosis in diagnoses),
    )


def analysis_json(analysis: Analysis) -> Json:
    """The strict JSON values that `analyse --json` prints."""
    scored = {
        (each["study"], group["model"], group["probe"], group["prompt"]): group
        for each in map(score_json, analysis.scores)
        for group in (*each["copies"], *each["groups"])
    }
    return {
        "studies": [
            {**study_json(score), "tests": tests}
            for score, tests in zip(analysis.scores, analysis.tests_by_study)
        ],
        "complete": analysis.complete,
        "findings": list(map(asdict, analysis.findings)),
        "tests": analysis.tests,
        "observations": analysis.observations,
        "groups": [
            _group(group, scored[group.study, group.model, group.probe, group.prompt])
            for group in analysis.groups
        ],
        "factorials": list(map(_factorial, analysis.factorials)),
    }


def _brief(tally: Tally) -> Json:
    return {
        "correct": tally.correct,
        "planned": tally.planned,
        "accuracy": tally.accuracy,
        "interval": tally.interval,
    }


def _levels(parts: Mapping[Any, Tally]) -> list[Json]:
    return [{"level": level, **_brief(tally)} for level, tally in parts.items()]


def _group(group: Group, scored: Json) -> Json:
    """`scored` is its entry in `score --json`."""
    return {
        "study": group.study,
        **scored,
        "control": group.control and tally_json(group.control),
        "factors": {name: _levels(split) for name, split in group.factors.items()},
        "acuity": _acuity(group.acuity) if group.acuity else _unfitted(group),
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
    reason = "it has fewer than three levels" if group.tally.complete else "some calls have no reply"
    empty: Json = {"threshold": None, "interval": None, "levels": [], "curve": []}
    return {"factor": source.difficulty, "harder": source.harder, **empty, "reason": reason}


def _acuity(acuity: Acuity) -> Json:
    fit = acuity.fit
    return {
        "factor": acuity.factor,
        "harder": acuity.harder,
        "levels": _levels(acuity.levels),
        "criterion": acuity.criterion,
        "curve": [
            {"level": level, "accuracy": share} for level, share in zip(acuity.ladder, fit.curve or ())
        ],
        **{key: getattr(fit, key) for key in ("threshold", "interval", "unit", "beyond", "fits")},
        "reason": threshold_text(fit) if fit.threshold is None else None,
        "clean": acuity.clean and _brief(acuity.clean),
    }


def _factorial(design: Factorial) -> Json:
    def weighted(tally: Tally) -> Json:
        return {**_brief(tally), "equal_weight_accuracy": tally.equal_weight_accuracy}

    return {
        "study": design.study,
        "probe": design.probe,
        "effect": design.effect,
        "dose": design.dose,
        **weighted(design.tally),
        "models": [{"model": model, **weighted(tally)} for model, tally in design.models.items()],
        "prompts": [{"prompt": prompt, **weighted(tally)} for prompt, tally in design.prompts.items()],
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
