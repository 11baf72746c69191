"""From scores to a diagnosis. Each study is analysed, and corrected, by itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from eyechart.analysis.results import Analysis
from eyechart.errors import require_extra
from eyechart.scoring.tally import Score


def analyse(scores: Sequence[Score]) -> Analysis:
    require_extra("report", "scipy", "statsmodels")
    from eyechart.analysis.diagnosis import diagnose
    from eyechart.analysis.observations import observations

    diagnoses = [diagnose(score) for score in scores]
    labels = [f"{score.study.name}: " if len(scores) > 1 else "" for score in scores]
    ranked = [
        (importance, replace(finding, text=label + finding.text))
        for label, diagnosis in zip(labels, diagnoses)
        for importance, finding in diagnosis.findings.ranked
    ]
    return Analysis(
        tuple(scores),
        tuple(finding for _, finding in sorted(ranked, key=lambda item: -item[0])),
        tuple(label + text for label, each in zip(labels, diagnoses) for text in observations(each.groups)),
        tuple(group for diagnosis in diagnoses for group in diagnosis.groups),
        tuple(factorial for diagnosis in diagnoses for factorial in diagnosis.factorials),
        sum(diagnosis.findings.tests for diagnosis in diagnoses),
    )
