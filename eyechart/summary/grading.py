"""What is said of a study that is scored with grades: whose they are, and its tally by the rules alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from eyechart.core.files import Json
from eyechart.core.grades import is_undecided
from eyechart.core.records import GRADES, UNSCORED
from eyechart.summary.caveats import study_caveats

if TYPE_CHECKING:
    from eyechart.summary.score import Score


def grading_row(score: Score) -> Json:
    """Returns the grades as `score --json` prints them. The tallies by the rules are of original cases."""
    grades = Counter(now.outcome for now, before in zip(score.scored, score.by_rules) if is_undecided(before))
    by_rules: dict[str, Counter[str]] = {}
    for call, outcome, _ in score.by_rules:
        if not call.case.derived:
            by_rules.setdefault(call.model, Counter()).update([outcome, "planned"])
    graders = [
        {"id": grading.id, "models": list(dict.fromkeys(model.name for model in grading.plan.models))}
        for grading in score.gradings
    ]
    counts = {"correct": grades["correct"], "wrong": grades["wrong"], "missing": grades[UNSCORED]}
    return {"by": graders, **counts, "rules_alone": by_rules}


def grading_caveats(score: Score) -> Iterator[str]:
    if GRADES in score.study.registration.sources:
        yield "these are grades, which are checked against the replies only by: score STUDY --graded-by THESE"
    if not score.gradings:
        return
    row = grading_row(score)
    graders = (
        ", ".join(grader["models"]) + f" (id {str(grader['id'])[:12]})" * bool(grader["id"])
        for grader in row["by"]
    )
    missing = f", and {row['missing']:,} lack a grade or have two that differ" if row["missing"] else ""
    yield (
        f"graded by {' and '.join(graders)}: of the replies that the rules leave undecided, "
        f"{row['correct']:,} are graded correct and {row['wrong']:,} wrong{missing}"
    )
    for model, tally in row["rules_alone"].items():
        left = f"{tally['unreadable']:,} unreadable and {tally[UNSCORED]:,} unscored"
        yield f"by the rules alone, {model} has {tally['correct']:,} of {tally['planned']:,} correct, {left}"
    notes = (note for grading in score.gradings for note in study_caveats(grading))
    yield from dict.fromkeys(f"the grades: {note}" for note in notes)
