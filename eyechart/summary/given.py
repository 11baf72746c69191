"""The different answers that a study's models gave to each case."""

from __future__ import annotations

from collections.abc import Iterable

from eyechart.core.files import Json
from eyechart.core.kinds import KINDS
from eyechart.core.records import Scored, Target
from eyechart.summary.score import Score
from eyechart.summary.wording import value_text
from eyechart.text import TextTable, counted, printable, short_names


def given_answers(rules: Json, scored: Iterable[Scored]) -> dict[str, list[list[Scored]]]:
    """Returns, by case id, the case's replies in groups that agree, the largest first."""
    answers: dict[str, list[list[Scored]]] = {}
    for reply in (reply for reply in scored if reply.call.reply is not None):
        groups = answers.setdefault(reply.call.case.id, [])
        if agreeing := next((group for group in groups if _agree(rules, group[0], reply)), None):
            agreeing.append(reply)
        else:
            groups.append([reply])
    return {id_: sorted(groups, key=len, reverse=True) for id_, groups in answers.items()}


def as_answer(target: Target, read: object) -> Target | None:
    """Returns the target with what was read as its only answer, if that can be one."""
    answer = [read] if target.kind == "vqa" else read
    usable = read is not None and KINDS[target.kind].is_answer(answer, target.options)
    return target._replace(answer=answer, accepted=(), unscored=False) if usable else None


def _agree(rules: Json, first: Scored, second: Scored) -> bool:
    """Returns whether both are correct, or the second would be if the first were the expected answer."""
    if "correct" in (first.outcome, second.outcome):
        return first.outcome == second.outcome
    for target, mark, other in zip(first.call.case.targets, first.marks, second.marks):
        wanted, settings = as_answer(target, mark.read), rules["kinds"].get(target.kind, {})
        alike = wanted and other.read is not None and KINDS[target.kind].check(wanted, other.read, settings)
        if not (alike or mark.read == other.read):
            return False
    return True


def disagreement_rows(score: Score) -> list[Json]:
    """Returns a row for each case that has no expected answer, and whose replies differ."""
    unscored = score.headline.only(lambda call: call.case.unscored)
    return [
        {
            "case": id_,
            "answers": [
                {"read": group[0].read, "models": [reply.call.model for reply in group]} for group in groups
            ],
        }
        for id_, groups in given_answers(score.rules, unscored).items()
        if len(groups) > 1
    ]


def disagreement_table(score: Score, most: int) -> TextTable:
    """Returns a line for each of the first `most` cases whose replies differ, and a column for each model."""
    rows, names = disagreement_rows(score), short_names(score.models)

    def said(row: Json, model: str) -> str:
        case = score.study.registration.cases[row["case"]]
        reads = (answer["read"] for answer in row["answers"] if model in answer["models"])
        texts = ("(not read)" if read is None else value_text(read, case.targets[0], case) for read in reads)
        return printable(" / ".join(texts), 40) or "-"

    cases = counted(sum(case.unscored for case in score.headline.cases), "case")
    return TextTable(
        f"The replies disagree on {len(rows):,} of the {cases} without an answer",
        ("Case", *names.values()),
        [(row["case"], *(said(row, model) for model in names)) for row in rows[:most]],
        1 + len(names),
        f"These are the first {most}; score --json lists all." * (len(rows) > most),
    )
