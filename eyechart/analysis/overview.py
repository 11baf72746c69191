"""What a reader asks first: which model is best, and what each can and cannot see.

The terminal, the page and a paper's tables all take their answers from here.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from eyechart.analysis.results import RELIABLE, Analysis, standing
from eyechart.core.files import Json
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.views import by_task, ranking_table
from eyechart.summary.wording import estimate_text
from eyechart.text import TextTable, counted

FIRST_FINDINGS = 8  # are shown, unless a reader asks for the others
# The parts of a model's card, in order: by a group's standing, or by where its threshold lies.
VERDICTS = {
    "reliable": f"Right {RELIABLE:.0%} of the time or more",
    "hardest": "Passes the hardest level",
    "partial": "Right some of the time",
    "threshold": "Sees up to a limit",
    "guessing": "Not shown to beat guessing",
    "easiest": "Fails the easiest level",
    "not_followed": "Did not follow the question",
    "unknown": "Not measured",
}


class CardLine(NamedTuple):
    """One line of a model's card."""

    group: Json
    verdict: str  # a key of VERDICTS
    figure: str  # its accuracy or its threshold
    detail: str
    share: float | None  # its accuracy, or its share of the ladder


class Overview(NamedTuple):
    """One ranking, of one study or of several that are alike."""

    studies: list[Json]
    answer: str
    ranking: list[Json]  # the best first
    groups: list[Json]
    table: TextTable
    why: list[Json]
    cheapest: str  # which choice is the cheapest that will do; empty if costs are not known

    @property
    def names(self) -> list[str]:
        """Of its models, the best first."""
        return list(dict.fromkeys(row["name"] for row in self.ranking))

    def card(self, name: str) -> dict[str, list[CardLine]]:
        """Of one model: by verdict, the best first."""
        lines = [_card_line(group) for group in self.groups if group["name"] == name]
        lines.sort(key=lambda line: -(line.share or 0))
        parts = {verdict: [line for line in lines if line.verdict == verdict] for verdict in VERDICTS}
        return {verdict: own for verdict, own in parts.items() if own}


def overviews(analysis: Analysis) -> Iterator[Overview]:
    for ranking, answer, cheapest in zip(analysis.results.rankings, analysis.answers, analysis.cheapest):
        names = analysis.results.studies_of(ranking)
        studies = [study for study in analysis.results.studies if study["study"] in names]
        groups = [row for own in by_task(analysis.rows).values() for row in own if row["study"] in names]
        why = [row for row in analysis.results.why if row["study"] in names]
        advice = cheapest["text"] if cheapest else ""
        yield Overview(studies, answer, ranking.rows, groups, ranking_table(ranking.rows), why, advice)


def _card_line(group: Json) -> CardLine:
    fit, found = group["fit"], group["measure"]
    if not group["complete"]:
        missing = f"{counted(found.outcomes['error'], 'call')} without a reply"
        return CardLine(group, "unknown", "" if group["by_level"] else estimate_text(found), missing, None)
    if not group["by_level"]:
        details = ["balanced accuracy"] * (found.basis == "balanced")
        details += [f"guessing gives {found.baseline:.0%}"] if found.baseline else []
        if fit and fit.threshold is not None:
            details.append(f"gives out at {fit.quantity} {threshold_text(fit)}".replace("  ", " "))
        return CardLine(group, standing(found), estimate_text(found), "; ".join(details), found.estimate)
    if fit is None:
        return CardLine(group, "unknown", "", "it has fewer than three levels", None)
    if fit.verdict == "not_followed":
        return CardLine(group, fit.verdict, "", fit.reason or "", None)
    verdict = fit.beyond or ("unknown" if fit.threshold is None else "threshold")
    ladder = f"{fit.axis}: from {fit.ladder[0]:g} to {fit.ladder[-1]:g}"
    ladder += f"; a custom ladder, on which guessing gives {fit.floor:.0%}" * fit.custom
    return CardLine(group, verdict, threshold_text(fit), ladder, fit.reach)
