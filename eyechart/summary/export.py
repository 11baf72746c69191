"""A score as plain JSON values: the shapes that `score --json` and `score --calls` print."""

from __future__ import annotations

from eyechart.core.files import Json, digest
from eyechart.core.records import Scored
from eyechart.rules import name_of
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally


def study_json(score: Score) -> Json:
    return {
        "study": score.name,
        "id": score.study.id,
        "pinned": score.study.pinned,
        "complete": not score.failure and score.complete,
        "caveats": score.caveats,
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
        "cases": {"planned": len(study.plan.schedule.cases), "registered": len(study.registration.cases)},
        "imported": bool(study.registration.imported),
        "preregistration": study.contents.preregistration,
        "rules": {"name": name_of(score.rules), "sha256": digest(score.rules)},
        "reread": score.reread,
        "groups": _groups(score.groups),
        "controls": _groups(score.controls),
        "usage": {model: tally.usage._asdict() for model, tally in score.models.items()},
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


def call_json(scored: Scored) -> Json:
    call = scored.call
    return {
        "case": call.case.id,
        "model": call.model,
        "prompt": call.prompt,
        "rep": call.rep,
        "reply": call.reply,
        "read": scored.read,
        "expected": call.case.answer,
        "outcome": scored.outcome,
        "factors": dict(call.case.factors),
        "probe": call.case.source,
        "control": call.case.control,
    }


def _groups(groups: dict[tuple[str, str, str], Tally]) -> list[Json]:
    return [
        {"model": model, "probe": probe, "prompt": prompt, **tally_json(tally)}
        for (model, probe, prompt), tally in groups.items()
    ]
