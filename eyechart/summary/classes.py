"""The classes of a source: its expected answers, where they are few and each is expected again and again."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from eyechart.core.files import Json
from eyechart.core.kinds import LETTERS
from eyechart.core.records import Case
from eyechart.summary.tally import Tally

MOST_CLASSES = 20
FEWEST_CASES = 10  # in which a class can dominate, by having two thirds of them
FEWEST_OF_A_CLASS = 5  # cases, for a rare class to count as much as the one that dominates
OTHERS = "(any other)"  # the one class of all the rarer answers
_Answer = Callable[[Case, Any], Any]  # of a case's expected answer or of what was read, the part that counts


def _whole(case: Case, answer: Any) -> Any:
    return answer


def _option(case: Case, letter: Any) -> Any:
    """Returns the option that a letter stands for, where the same options are shuffled from case to case."""
    return dict(zip(LETTERS, case.targets[0].options)).get(letter)


def _field(name: str, case: Case, answer: Json) -> Json:
    return {name: answer.get(name)}


class Classes(NamedTuple):
    names: dict[str, Any]  # each class's answer by its `answer_key`, the commonest first
    dominated: bool = False
    merged: bool = False  # whether the rarer classes count as one in a balanced accuracy
    answer: _Answer = _whole

    def key(self, case: Case, answer: Any) -> str:
        """Returns the `answer_key` of the case's expected answer, or of what was read for it."""
        return answer_key(self.answer(case, answer))

    def of(self, case: Case, answer: Any) -> str | None:
        """Returns the key of the class that such an answer belongs to."""
        key = self.key(case, answer)
        return key if key in self.names else OTHERS if OTHERS in self.names and key else None

    def is_commonest(self, case: Case) -> bool:
        return self.key(case, case.answer) == next(iter(self.names))

    def stratum(self, case: Case) -> Hashable:
        """Returns the part that the case falls in. A balanced accuracy counts each part equally."""
        return self.is_commonest(case) if self.merged else self.of(case, case.answer)


def answer_key(answer: Any) -> str:
    """Returns one text for answers that differ only in letter case or as 3 and 3.0 do, and "" for None."""
    if isinstance(answer, dict):
        fields = {name: answer_key(value) for name, value in answer.items()}
        listed = ", ".join(f'"{name}": {value}' for name, value in fields.items())
        return f"{{{listed}}}".casefold() * any(fields.values())
    if isinstance(answer, float) and answer.is_integer():
        answer = int(answer)
    text = str(answer) if type(answer) in (str, int) else json.dumps(answer, ensure_ascii=False)
    return "" if answer is None else text.strip().casefold()


def classes_of(cases: Sequence[Case]) -> Classes | None:
    """Returns the classes, or None unless every case has an answer and the answers are few.

    Of JSON answers, the first true-or-false field in which one value dominates gives the classes.
    """
    if any(case.targets[0].kind == "graded" for case in cases):  # no reply is read as one of those answers
        return None
    targets = cases[0].targets
    flags = [target.field for target in targets if target.field and type(target.answer) is bool]
    for flag in flags if all(case.targets[0].field for case in cases) else ():
        if (classes := _classes(cases, partial(_field, flag))) and classes.dominated:
            return classes
    options = sorted(targets[0].options)
    first_targets = (case.targets[0] for case in cases)
    shuffled = all(target.kind == "letter" and sorted(target.options) == options for target in first_targets)
    return _classes(cases, _option if shuffled and not targets[0].field else _whole)


def _classes(cases: Sequence[Case], answer: _Answer) -> Classes | None:
    answers = [answer(case, case.answer) for case in cases]
    keys = list(map(answer_key, answers))
    sizes, written = Counter(keys), dict(zip(reversed(keys), reversed(answers)))
    if "" in sizes or len(sizes) < 2:
        return None
    (commonest, size), *_ = ordered = sizes.most_common()
    dominated = len(cases) >= FEWEST_CASES and 3 * size >= 2 * len(cases)
    if len(sizes) <= min(MOST_CLASSES, len(cases) / 2):
        merged = dominated and ordered[-1][1] < FEWEST_OF_A_CLASS
        return Classes({key: written[key] for key, _ in ordered}, dominated, merged, answer)
    return Classes({commonest: written[commonest], OTHERS: OTHERS}, True, True, answer) if dominated else None


def classes_by_source(cases: Iterable[Case]) -> dict[str, Classes]:
    """Returns the classes of a study's sources. A degradation has the classes of its clean cases."""
    originals: dict[str, list[Case]] = {}
    source_of, copied = {}, {}
    for case in cases:
        source_of[case.id] = case.source
        if case.derived:
            copied[case.source] = case.derived.of
        elif not case.practice:
            originals.setdefault(case.source, []).append(case)
    clean = {source: classes for source, members in originals.items() if (classes := classes_of(members))}
    degraded = {source: clean[source_of[of]] for source, of in copied.items() if source_of.get(of) in clean}
    return {**degraded, **clean}


def class_rows(classes: Classes, tally: Tally) -> list[Json]:
    """Returns {answer, cases, recall, precision} for each class of one model's calls.

    Recall is the share of the class's calls that are right. Precision is the share that are right of the
    calls that gave the class's answer, and is None if none gave it.
    """
    expected = {case.id: classes.of(case, case.answer) for case in tally.cases}
    sizes, counts = Counter(expected.values()), tally.counts(lambda call: expected[call.case.id])
    answered: dict[str | None, tuple[int, int]] = {}  # by class, the calls that gave it: rightly, and in all
    for scored in (scored for scored in tally if scored.outcome in ("correct", "wrong")):
        truth = expected[scored.call.case.id]
        said = truth if scored.outcome == "correct" else classes.of(scored.call.case, scored.read)
        hits, gave = answered.get(said, (0, 0))
        answered[said] = hits + (scored.outcome == "correct" or truth == said != OTHERS), gave + 1
    rows = []
    for key in filter(counts.__contains__, classes.names):
        (correct, planned), (hits, gave) = counts[key], answered.get(key, (0, 0))
        recall = correct / planned if tally.complete else None
        precision = hits / gave if tally.complete and gave else None
        rows.append(
            {"answer": classes.names[key], "cases": sizes[key], "recall": recall, "precision": precision}
        )
    return rows
