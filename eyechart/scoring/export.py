"""A score as plain JSON values: the shapes that `score --json` and `score --calls` print."""

from __future__ import annotations

from eyechart.evidence.calls import Call
from eyechart.protocols.base import Json
from eyechart.scoring.marks import Mark
from eyechart.scoring.tally import Score, Tally


def study_json(score: Score) -> Json:
    study = score.study
    return {
        "study": study.name,
        "id": study.id,
        "pinned": study.pinned,
        "complete": score.complete,
        "caveats": score.caveats(),
    }


def score_json(score: Score) -> Json:
    study, headline = score.study, score.headline
    return {
        **study_json(score),
        "planned": headline.planned,
        "outcomes": headline.outcomes,
        "accuracy": headline.accuracy if score.complete else None,
        "accuracy_range": headline.accuracy_range,
        "equal_weight_accuracy": headline.equal_weight_accuracy,
        "cases": {"planned": study.plan.cases, "registered": len(study.registration.cases)},
        "imported": "imported" in study.registration.header,
        "preregistration": study.manifest.get("preregistration"),
        "reread": score.reread,
        "groups": _groups(score.groups),
        "controls": _groups(score.controls),
        "usage": {model: vars(usage) for model, usage in study.usage.items()},
    }


def tally_json(tally: Tally) -> Json:
    constant = tally.best_constant
    return {
        "planned": tally.planned,
        "outcomes": tally.outcomes,
        "accuracy": tally.accuracy,
        "interval": tally.interval,
        "pair_consistency": tally.pair_consistency,
        "pair_unchanged": tally.pair_unchanged,
        "accuracy_range": tally.accuracy_range,
        "equal_weight_accuracy": tally.equal_weight_accuracy,
        "soft_score": tally.soft_score,
        "character_error_rate": tally.character_error_rate,
        "chance": tally.chance,
        "best_constant": constant and {"answer": constant[0], "accuracy": constant[1]},
        "lure_rates": tally.lure_rates,
    }


def call_json(call: Call, mark: Mark) -> Json:
    return {
        "case": call.case["id"],
        "model": call.arm.model,
        "prompt": call.arm.prompt,
        "rep": call.rep,
        "reply": call.reply,
        "read": mark.read,
        "expected": call.case.get("answer"),
        "outcome": mark.outcome,
        "factors": call.case["factors"],
        "probe": call.arm.probe,
        "control": call.case.get("control"),
    }


def _groups(groups: dict[tuple[str, str, str], Tally]) -> list[Json]:
    return [
        {"model": model, "probe": probe, "prompt": prompt, **tally_json(tally)}
        for (model, probe, prompt), tally in groups.items()
    ]
