"""A score as plain JSON values: the shapes that `score --json` and `score --calls` print."""

from __future__ import annotations

from eyechart.core.files import Json, digest
from eyechart.core.records import Scored
from eyechart.rules import name_of
from eyechart.summary.circular import circular
from eyechart.summary.ranking import Ranked, in_plan_order
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally

_OF_A_FIXED_DESIGN = (
    "accuracy",
    "interval",
    "accuracy_range",
    "soft_score",
    "character_error_rate",
    "pair_consistency",
)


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
    fixed = not any(source in score.adaptive for _, source, _ in score.groups)
    planned = {call.case.id for call in study.calls}
    return {
        **study_json(score),
        "planned": headline.planned,
        "outcomes": headline.outcomes,
        "accuracy": headline.accuracy if score.complete and fixed else None,
        "accuracy_range": headline.accuracy_range if fixed else None,
        "equal_weight_accuracy": headline.equal_weight_accuracy,
        "cases": {"planned": len(planned), "registered": len(study.registration.cases)},
        "imported": bool(study.registration.imported),
        "preregistration": study.contents.preregistration,
        "rules": {"name": name_of(score.rules), "sha256": digest(score.rules)},
        "reread": score.reread,
        "models": list(map(model_json, in_plan_order(score))),
        "thresholds": [each._asdict() for each in score.thresholds],
        "groups": [
            {**entry, "circular": (found := circular(score, group)) and found._asdict()}
            for group, entry in zip(score.groups, _groups(score, score.groups))
        ],
        "controls": _groups(score, score.controls),
        "copies": _groups(score, score.copies),
        "usage": {model: tally.usage._asdict() for model, tally in score.models.items()},
    }


def model_json(model: Ranked) -> Json:
    """Its accuracy is pooled, and is None if a reply is missing or every level was chosen adaptively."""
    counted = model.tally if model.fixed else model.everything
    return {
        "model": model.model,
        "planned": counted.planned,
        "correct": counted.correct,
        "accuracy": counted.accuracy if model.fixed else None,
        "interval": counted.interval if model.fixed else None,
        "equal_weight_accuracy": counted.equal_weight_accuracy if model.fixed else None,
        "cost": model.cost,
        "latency_ms": model.latency_ms,
        "reach": model.reach,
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
        "fields": tally.fields,
        "from_prose": tally.from_prose,
        "unreadable_reasons": tally.reasons,
    }


def call_json(scored: Scored, rules: Json | None = None) -> Json:
    """With its `rules`, it says why nothing was read. Those of `reader/1` do not, so their lines stay."""
    call, reason = scored.call, next(filter(None, (mark.reason for mark in scored.marks)), None)
    line = {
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
    if call.case.practice:
        line["practice"] = True
    if call.case.derived and not call.case.control:
        line["derived"] = call.case.derived._asdict()
    if reason and rules and rules["interpreter"] != "reader/1":
        line["reason"] = reason
    if call.case.targets[0].field:
        line["fields"] = call.case.by_field([mark.outcome for mark in scored.marks])
    return line


def _groups(score: Score, groups: dict[tuple[str, str, str], Tally]) -> list[Json]:
    blank = dict.fromkeys(_OF_A_FIXED_DESIGN)
    return [
        {
            "model": model,
            "probe": probe,
            "prompt": prompt,
            **tally_json(tally),
            "adaptive": probe in score.adaptive,
        }
        | (blank if probe in score.adaptive else {})
        for (model, probe, prompt), tally in groups.items()
    ]
