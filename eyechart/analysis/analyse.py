"""From scores to an analysis, and from that to JSON. Each study is analysed, and corrected, by itself."""

from __future__ import annotations

import math
import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from importlib.metadata import version
from typing import Any

from eyechart.analysis.frames import refuse_judgments
from eyechart.analysis.results import Analysis, Curve, Factorial, Finding, Group
from eyechart.core.files import Json
from eyechart.errors import InputError, require_extra
from eyechart.summary.export import score_json, study_json, tally_json
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import whole_name
from eyechart.text import source_text, unknown
from eyechart.version import VERSION

__all__ = ["Analysis", "analyse", "analysis_json"]


def analyse(scores: Sequence[Score], probes: Sequence[str] = (), models: Sequence[str] = ()) -> Analysis:
    """`probes` and `models` choose what is shown. The correction is for the whole study all the same."""
    refuse_judgments(scores)
    require_extra("report", "pandas", "scipy", "statsmodels")
    from eyechart.analysis.diagnosis import diagnose
    from eyechart.analysis.findings import observations

    sources, names = _sources_named(probes, scores), _models_named(models, scores)

    def shown(each: Finding | Group) -> bool:
        return (not probes or each.probe in sources) and (each.model is None or each.model in names)

    def parts_shown(finding: Finding) -> list[Finding]:
        """One that sums up others gives way to those of them that were asked for."""
        if finding.confirmatory:
            return [finding] if not probes or finding.probe in sources else []
        if all(map(shown, (finding, *finding.also))):
            return [finding]
        return list(filter(shown, (replace(finding, text=finding.lead, also=()), *finding.also)))

    diagnoses = [diagnose(score) for score in scores]
    labels = [f"{score.name}: " if len(scores) > 1 else "" for score in scores]
    ranked = [
        (importance, replace(part, text=label + part.text))
        for label, diagnosis in zip(labels, diagnoses)
        for importance, finding in diagnosis.findings.ranked
        for part in parts_shown(finding)
    ]
    groups = [list(filter(shown, diagnosis.groups)) for diagnosis in diagnoses]
    if not any(groups):
        raise InputError("none of these models was asked any of these probes")
    return Analysis(
        tuple(scores),
        tuple(finding for _, finding in sorted(ranked, key=lambda item: -item[0])),
        tuple(label + text for label, own in zip(labels, groups) for text in observations(own)),
        tuple(group for own in groups for group in own),
        tuple(f for diagnosis in diagnoses for f in diagnosis.factorials if not probes or f.probe in sources),
        tuple(diagnosis.findings.tested for diagnosis in diagnoses),
    )


def _sources_named(probes: Sequence[str], scores: Sequence[Score]) -> set[str]:
    """A probe brings its degraded copies along, and a degradation's name stands for all of its copies."""
    known: dict[str, set[str]] = {}
    for _, source, _ in (key for score in scores for key in (*score.groups, *score.copies)):
        clean, _, degradation = source.partition("+")
        for name in filter(None, (source_text(clean).removeprefix("the "), degradation, clean, source)):
            known.setdefault(name, set()).add(source)
    for probe in probes:
        if probe not in known:
            raise InputError(unknown("probe", probe, known))
    return {source for probe in probes for source in known[probe]}


def _models_named(models: Sequence[str], scores: Sequence[Score]) -> set[str]:
    known = dict.fromkeys(model for score in scores for model in score.models)
    return {whole_name(model, known) for model in models} or set(known)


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
        "tested": [test._asdict() for tests in analysis.tested for test in tests],
        "versions": versions(),
        "observations": analysis.observations,
        "groups": [
            _group(group, scored[group.study, group.model, group.probe, group.prompt])
            for group in analysis.groups
        ],
        "factorials": list(map(_factorial, analysis.factorials)),
    }


def versions() -> dict[str, str]:
    """Of all that computes the tests."""
    libraries = {name: version(name) for name in ("numpy", "pandas", "scipy", "statsmodels")}
    return {"eyechart": VERSION, "python": platform.python_version(), **libraries}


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
        "acuity": _curve(group.curve) if group.curve else _unfitted(group),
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


def _curve(curve: Curve) -> Json:
    fit = curve.fit
    return {
        "factor": curve.fit.difficulty,
        "harder": curve.harder,
        "levels": _levels(curve.levels),
        "criterion": curve.fit.criterion,
        "curve": [
            {"level": level, "accuracy": share} for level, share in zip(curve.fit.ladder, fit.curve or ())
        ],
        **{key: getattr(fit, key) for key in ("threshold", "interval", "unit", "beyond", "fits", "verdict")},
        "reason": threshold_text(fit) if fit.threshold is None else None,
        "clean": curve.clean and _brief(curve.clean),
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
