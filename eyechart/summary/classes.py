"""The classes of a source: its expected answers, where they are few and each is expected again and again."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import Case
from eyechart.summary.tally import Tally

MOST_CLASSES = 20
DOMINANT = 2 / 3  # a class dominates if it has more than this share of the cases
FEWEST_CASES = 10  # in which a class can dominate
OTHERS = "(any other)"  # the one class of all the rarer answers, where they are too many to list


class Classes(NamedTuple):
    names: dict[str, Any]  # each class's answer by its `answer_key`, the commonest first
    dominated: bool

    def of(self, answer: Any) -> str | None:
        """The key of the class that an expected answer, or what was read, belongs to."""
        key = answer_key(answer)
        return key if key in self.names else OTHERS if OTHERS in self.names and key else None


def answer_key(answer: Any) -> str:
    """The same text for answers that differ only in letter case, or as 3 and 3.0 do. Empty for no answer."""
    if isinstance(answer, float) and answer.is_integer():
        answer = int(answer)
    if answer is None or (isinstance(answer, dict) and all(value is None for value in answer.values())):
        return ""
    text = str(answer) if type(answer) in (str, int) else json.dumps(answer, ensure_ascii=False)
    return text.strip().casefold()


def classes_of(cases: Sequence[Case]) -> Classes | None:
    """None unless every case has an answer, and the answers fall into a few classes."""
    answers = [case.answer for case in cases]
    keys = list(map(answer_key, answers))
    sizes, written = Counter(keys), dict(zip(reversed(keys), reversed(answers)))
    if "" in sizes or len(sizes) < 2:
        return None
    (commonest, size), *_ = ordered = sizes.most_common()
    dominated = len(cases) >= FEWEST_CASES and size > DOMINANT * len(cases)
    if len(sizes) <= min(MOST_CLASSES, len(cases) / 2):
        return Classes({key: written[key] for key, _ in ordered}, dominated)
    return Classes({commonest: written[commonest], OTHERS: OTHERS}, True) if dominated else None


def classes_by_source(cases: Iterable[Case]) -> dict[str, Classes]:
    """Of a study's registered cases. A degradation has the classes of its clean cases."""
    originals: dict[str, list[Case]] = {}
    source_of, copied = {}, {}
    for case in cases:
        source_of[case.id] = case.source
        if case.derived:
            copied[case.source] = case.derived.of
        elif not case.practice:
            originals.setdefault(case.source, []).append(case)
    found = {source: classes for source, own in originals.items() if (classes := classes_of(own))}
    of_copies = {source: found[source_of[of]] for source, of in copied.items() if source_of.get(of) in found}
    return {**of_copies, **found}


def class_rows(classes: Classes, tally: Tally) -> list[Json]:
    """For each class of one model's calls: {answer, cases, recall, precision}.

    Recall is the share of the class's calls that are right. Precision is the share that are right of the
    calls that gave the class's answer, and is None if none gave it.
    """
    expected = {case.id: classes.of(case.answer) for case in tally.cases}
    sizes, counts = Counter(expected.values()), tally.counts(lambda call: expected[call.case.id])
    mistaken = Counter(classes.of(each.read) for each in tally if each.outcome == "wrong")
    rows = []
    for key in filter(counts.__contains__, classes.names):
        (correct, planned), wrong = counts[key], mistaken[key]
        recall = correct / planned if tally.complete else None
        precision = correct / (correct + wrong) if tally.complete and correct + wrong else None
        rows.append(
            {"answer": classes.names[key], "cases": sizes[key], "recall": recall, "precision": precision}
        )
    return rows
