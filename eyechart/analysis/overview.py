"""Answers what a reader asks first: which model is best, and what each can and cannot see.

The terminal, the page and a paper's tables all take their answers from here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from eyechart.analysis.results import RELIABLE, Analysis, standing
from eyechart.core.files import Json
from eyechart.core.records import ANSWERS, UNSCORED
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.views import by_task, ranking_table
from eyechart.summary.wording import estimate_text
from eyechart.text import TextTable, counted

FIRST_FINDINGS = 8  # so many are shown, unless a reader asks for the others
MOST_WEAKEST = 3  # abilities that are named, beside those that a model fails
# A model's card has these parts, in order. A group goes by its standing, or by where its threshold lies.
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
_FAILURES = {
    "guessing": "is not shown to beat guessing at",
    "easiest": "fails the easiest level of",
    "not_followed": "did not follow the question in",
}
# Each is a verdict whose lines can be sorted, the verdict above it, and what is said of its lowest lines.
_WEAKNESSES = (
    ("threshold", "hardest", "gives out soonest in"),
    ("partial", "reliable", "is least accurate at"),
)


class CardLine(NamedTuple):
    """Holds what the card says of one group."""

    group: Json
    verdict: str  # a key of VERDICTS
    figure: str  # its accuracy or its threshold
    detail: str
    share: float | None  # its accuracy, or its share of the ladder

    @property
    def brief(self) -> str:
        """Returns the figure without its interval."""
        return self.figure.partition(" (")[0]


class Overview(NamedTuple):
    """Holds one ranking, of one study or of several that are alike."""

    studies: list[Json]
    answer: str
    ranking: list[Json]  # the best first
    groups: list[Json]
    table: TextTable
    why: list[Json]
    cheapest: str  # which choice is the cheapest that will do; empty if costs are not known

    @property
    def names(self) -> list[str]:
        """Returns the names of its models, the best first."""
        return list(dict.fromkeys(row["name"] for row in self.ranking))


class Card(NamedTuple):
    """Holds what some models can and cannot see."""

    names: list[str]  # of the ranked models, the best first
    groups: list[Json]

    def by_verdict(self, name: str) -> dict[str, list[CardLine]]:
        """Returns one model's lines by verdict, the best first."""
        lines = [card_line(group) for group in self.groups if group["name"] == name]
        lines.sort(key=lambda line: -(line.share or 0))
        parts = {verdict: [line for line in lines if line.verdict == verdict] for verdict in VERDICTS}
        return {verdict: part for verdict, part in parts.items() if part}

    @property
    def columns(self) -> list[str]:
        """Returns the names across the card: the best model first, each followed by its other answers."""

        def place(group: Json) -> tuple[int, int]:
            model = group["name"] if group["ranked"] else group["name"].replace(f" ({group['answer']})", "")
            return [*self.names, model].index(model), ANSWERS.index(group["answer"])

        return list(dict.fromkeys(group["name"] for group in sorted(self.groups, key=place)))

    @property
    def abilities(self) -> dict[str, list[CardLine | None]]:
        """Returns the card as one table: by task, each column's line, or None where that was not asked."""
        lines = {(group["task"], group["name"]): card_line(group) for group in self.groups}
        columns = self.columns
        return {task: [lines.get((task, name)) for name in columns] for task in by_task(self.groups)}

    def weakest(self, name: str) -> str:
        """Returns the sentences that name what a model fails, and the weakest of its other abilities."""
        card = self.by_verdict(name)
        sentences = [
            f"It {says} {_listed([line.group['task'] for line in card[verdict]])}."
            for verdict, says in _FAILURES.items()
            if verdict in card
        ]
        for verdict, better, says in _WEAKNESSES:
            rising = card.get(verdict, [])[::-1]
            # At most the weaker half is named, so that a model's only ability is not called its weakest.
            if lowest := rising[: min(MOST_WEAKEST, (len(rising) + len(card.get(better, []))) // 2)]:
                tasks = _listed([f"{line.group['task']} ({line.brief})" for line in lowest])
                sentences.append(f"{'Otherwise it' if sentences else 'It'} {says} {tasks}.")
        return " ".join(sentences).replace("It", name, 1)


def _listed(names: Sequence[str]) -> str:
    between = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, (between.join(names[:-1]), names[-1])))


def joint_card(parts: Sequence[Overview]) -> Card:
    """Studies that are ranked apart still share a card, so that a person stands beside the models."""
    names = dict.fromkeys(name for overview in parts for name in overview.names)
    return Card(list(names), [group for overview in parts for group in overview.groups])


def overviews(analysis: Analysis) -> Iterator[Overview]:
    for ranking, answer, cheapest in zip(analysis.results.rankings, analysis.answers, analysis.cheapest):
        names = analysis.results.studies_of(ranking)
        studies = [study for study in analysis.results.studies if study["study"] in names]
        groups = [row for rows in by_task(analysis.rows).values() for row in rows if row["study"] in names]
        why = [row for row in analysis.results.why if row["study"] in names]
        advice = cheapest["text"] if cheapest else ""
        yield Overview(studies, answer, ranking.rows, groups, ranking_table(ranking.rows), why, advice)


def card_line(group: Json) -> CardLine:
    fit, measure = group["fit"], group["measure"]
    if not group["complete"]:
        lacking = {"a reply": measure.outcomes["error"], "a score": measure.outcomes.get(UNSCORED)}
        missing = ", ".join(f"{counted(n, 'call')} without {what}" for what, n in lacking.items() if n)
        return CardLine(group, "unknown", "" if group["by_level"] else estimate_text(measure), missing, None)
    if not group["by_level"]:
        balanced = "balanced accuracy" * (measure.basis == "balanced")
        return CardLine(group, standing(measure), estimate_text(measure), balanced, measure.estimate)
    if fit is None:
        return CardLine(group, "unknown", "", "it has fewer than three levels", None)
    if fit.verdict == "not_followed":
        return CardLine(group, fit.verdict, "", fit.reason or "", None)
    if fit.reason:
        return CardLine(group, "unknown", "", fit.reason, None)
    return CardLine(group, fit.beyond or "threshold", threshold_text(fit), "", fit.reach)
