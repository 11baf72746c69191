"""Sets cases aside, never to be scored: some measure a model's habit, and the others train a readout.

A probe draws them from another seed. A table or a dataset gives up at most a third of its rows.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

from eyechart.core.likeliest import answers_by_habit, habit_key
from eyechart.core.records import HABIT, TRAINING, Case, Derived
from eyechart.probes.base import Probe, Sample
from eyechart.summary.intervals import clusters

HABIT_CASES = 10  # of each wording, or the next number that has each answer equally often
OWN_HABIT_ROWS = 20  # that ask one question, from which it is a wording of its own
_OTHER_SEED = 0x7EAC4ED  # flips bits of the study's seed
_OVERSAMPLING = 6  # samples that are made for each one that is kept

Make = Callable[[Callable[[], Iterable[Sample]]], list[Case]]  # makes cases of a function's samples


class Parts(NamedTuple):
    """A source's cases, divided into those that are scored and those that are set aside."""

    scored: list[Case]
    habit: list[Case]
    training: list[Case]
    seed: int | None = None  # the seed that drew `habit` and `training`

    def aside(self, source: str) -> dict[str, list[Case]]:
        """Returns the cases that are set aside, by the name of the source that they become."""
        return {
            f"{source}+{purpose}": [
                case._replace(
                    id=case.id if self.seed is None else f"{source}-{purpose}-{number:04}",
                    source=f"{source}+{purpose}",
                    derived=Derived(source, purpose),
                    pair=None,
                    cluster=None,
                )
                for number, case in enumerate(cases)
            ]
            for purpose, cases in ((HABIT, self.habit), (TRAINING, self.training))
            if cases
        }


def drawn_aside(probe: Probe, seed: int, make: Make, cases: list[Case], training: int) -> Parts:
    """Draws cases to set aside. The habit's are of the easiest level, so that all answers are as clear."""
    seed, difficulty = seed ^ _OTHER_SEED, probe.difficulty or ""
    levels: list[Any] = [case.factors.get(difficulty) for case in cases]
    levels = [level for level in levels if type(level) in (int, float)]
    easiest = (min if probe.harder == "higher" else max)(levels, default=None)
    wordings, scored = {case.wording for case in cases}, {case.shown for case in cases}
    per_answer = _of_each_answer(max((case.choices for case in cases), key=len))
    n = _OVERSAMPLING * per_answer * len(wordings) * len({case.answer for case in cases})
    queues: dict[Hashable, list[Sample]] = {}

    def candidates() -> Iterable[Sample]:
        at_easiest = probe.at_levels([easiest]) if levels and probe.levels else probe
        count = n if probe.levels else n * max(len(set(levels)), 1)
        for sample in islice(at_easiest.generate(count, seed), 2 * count):
            if not levels or sample.factors.get(difficulty) == easiest:
                queues.setdefault((sample.factors.get("wording"), repr(sample.answer)), []).append(sample)
        return ()

    make(candidates)
    habit: list[Case] = []
    for queue in map(iter, queues.values()):
        unseen: list[Case] = []
        while samples := list(islice(queue, per_answer - len(unseen))):
            unseen += (case for case in make(samples.copy) if case.shown not in scored)
        habit += unseen
    to_train = make(lambda: islice(probe.generate(training, seed + 1), training)) if training else []
    habit = _balanced(habit, answers_by_habit([*cases, *habit]))
    return Parts(cases, habit, [case for case in to_train if case.shown not in scored], seed)


def held_out(seed: int, cases: list[Case], training: int) -> Parts:
    """Sets aside at most a third of each answer's rows. Those of one image, pair or cluster stay together."""
    cases = _worded(cases)
    answers = answers_by_habit(cases)
    cluster_of, together = clusters(cases), dict[Hashable, list[Case]]()
    for case in cases:
        together.setdefault(cluster_of[case.id], []).append(case)
    # Rows without an image that ask the same question share no cluster, so none of them is set aside.
    times_asked = Counter(case.shown for case in cases if not case.images)
    groups = [group for group in together.values() if all(times_asked[case.shown] < 2 for case in group)]
    random.Random(f"aside/{seed}").shuffle(groups)
    rows_by_cell = Counter(map(_cell, cases))
    room = Counter({cell: count // 3 for cell, count in rows_by_cell.items()})
    lacking = Counter[Hashable]()
    for key, needed in answers.items():
        each = min(_of_each_answer(needed), *(room[key, answer] for answer in needed))
        lacking.update({(key, answer): each for answer in needed})
    taken: dict[str, Case] = {}

    def take(wanted: Callable[[Counter[Hashable]], object]) -> None:
        for group in groups:
            cells = Counter(map(_cell, group))
            if group[0].id not in taken and wanted(cells) and all(room[c] >= n for c, n in cells.items()):
                taken.update((case.id, case) for case in group)
                room.subtract(cells)
                lacking.subtract(cells)

    take(lambda cells: any(lacking[cell] > 0 for cell in cells))
    habit = _balanced(list(taken.values()), answers)
    take(lambda cells: len(taken) - len(habit) < training)
    habit_ids = {case.id for case in habit}
    to_train = [case for case in taken.values() if case.id not in habit_ids]
    return Parts([case for case in cases if case.id not in taken], habit, to_train)


def _worded(cases: list[Case]) -> list[Case]:
    """Makes each common question a `wording`, if it has the rows for a habit and the table names none."""
    by_question: dict[str, Counter[str]] = {}
    for case in cases:
        by_question.setdefault(case.question, Counter())[case.answer] += 1
    if len(by_question) == 1 or any(case.wording is not None for case in cases):
        return cases
    common = {
        question
        for question, rows in by_question.items()
        if rows.total() >= OWN_HABIT_ROWS and len(rows) > 1 and min(rows.values()) >= 3
    }
    return [
        case._replace(factors={**case.factors, "wording": case.question}) if case.question in common else case
        for case in cases
    ]


def _cell(case: Case) -> Hashable:
    return habit_key(case), case.answer


def _of_each_answer(answers: Collection[str]) -> int:
    return -(-HABIT_CASES // len(answers))


def _balanced(cases: Sequence[Case], answers: Mapping[Hashable, set[str]]) -> list[Case]:
    """Returns the most cases that have, for each wording, each of its answers equally often."""
    counts, used, balanced = Counter(map(_cell, cases)), Counter[Hashable](), []
    for case in cases:
        used[_cell(case)] += 1
        key = habit_key(case)
        if all(used[_cell(case)] <= counts[key, answer] for answer in answers[key]):
            balanced.append(case)
    return balanced
