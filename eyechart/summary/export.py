"""The rows of the results as `score --json` prints them."""

from __future__ import annotations

from collections.abc import Sequence

from eyechart.core.files import Json, digest
from eyechart.core.records import ANSWERS
from eyechart.rules import name_of
from eyechart.summary.given import disagreement_rows
from eyechart.summary.grading import grading_row
from eyechart.summary.results import Results, study_row
from eyechart.summary.score import Score

MODEL_KEYS = (
    *("model", "planned", "correct", "accuracy", "interval", "equal_weight_accuracy", "cost", "latency_ms"),
    *("reach", "balanced_accuracy", "reach_interval", "factors", "answer"),
)
RANKING_KEYS = (
    *MODEL_KEYS,
    "prompt",
    "cost_per_thousand",
    "input_tokens",
    "output_tokens",
    "ladders",
    "measure",
)
CHOICE_KEYS = ("model", "prompt", "size", "measure", "cost_per_thousand", "tokens_per_call", "frontier")
TALLY_KEYS = (
    *("planned", "outcomes", "accuracy", "interval", "pair_consistency", "pair_unchanged", "accuracy_range"),
    *("equal_weight_accuracy", "soft_score", "character_error_rate", "chance", "best_constant", "lure_rates"),
    *("fields", "items", "from_prose", "unreadable_reasons", "measure"),
)
COPY_KEYS = ("model", "probe", "prompt", *TALLY_KEYS, "adaptive")
WHY_KEYS = ("model", "probe", "prompt", *ANSWERS, "lost", "adjusted_p", "text")
GROUP_KEYS = (*COPY_KEYS, "circular", "classes")


def row_json(row: Json, keys: Sequence[str]) -> Json:
    return {key: row[key]._asdict() if key == "measure" else row[key] for key in keys}


def score_json(score: Score) -> Json:
    study, headline, results = score.study, score.headline, Results([score])
    fixed = all(group["ranked"] and not group["adaptive"] for group in results.groups)
    planned = {call.case.id for call in study.calls if not call.case.aside}
    has_unscored = any(case.unscored for case in headline.cases)
    return {
        **study_row(score),
        "planned": headline.planned,
        "outcomes": headline.outcomes,
        "accuracy": headline.accuracy if score.complete and fixed else None,
        "accuracy_range": headline.accuracy_range if fixed else None,
        "equal_weight_accuracy": headline.equal_weight_accuracy,
        "cases": {
            "planned": len(planned),
            "registered": sum(not case.aside for case in study.registration.cases.values()),
        },
        "imported": bool(study.registration.imported),
        "preregistration": study.contents.preregistration,
        "rules": {"name": name_of(score.rules), "sha256": digest(score.rules)},
        "reread": score.reread,
        **({"disagreements": disagreement_rows(score)} if has_unscored else {}),
        **({"grades": grading_row(score)} if score.gradings else {}),
        "models": [row_json(row, MODEL_KEYS) for row in results.models],
        "ranking": [row_json(row, RANKING_KEYS) for ranking in results.rankings for row in ranking.rows],
        "choices": [row_json(choice.row, CHOICE_KEYS) for choices in results.choices for choice in choices],
        "thresholds": [row["fit"]._asdict() for row in results.thresholds],
        "why": [row_json(row, WHY_KEYS) for row in results.why],
        "groups": [row_json(row, GROUP_KEYS) for row in results.groups],
        "controls": [row_json(row, COPY_KEYS) for row in results.controls],
        "copies": [row_json(row, COPY_KEYS) for row in results.copies],
        "usage": {model: tally.usage._asdict() for model, tally in score.models.items()},
    }
