"""Sets cases aside, never to be scored: some measure a model's habit, and the others train a readout.

A probe draws them from another seed. A table or a dataset gives up at most a third of its rows.
"""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from eyechart.core.likeliest import habit_key
from eyechart.core.records import HABIT, TRAINING, Case, Derived
from eyechart.probes.base import Probe, Sample
from eyechart.summary.intervals import clusters

HABIT_CASES = 10  # of each wording, or the next number that has each answer equally often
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
    return Parts(cases, _balanced(habit), [case for case in to_train if case.shown not in scored], seed)


def held_out(seed: int, cases: list[Case], training: int) -> Parts:
    """Sets aside at most a third of each answer's rows. Those of one image, pair or cluster stay together."""
    cluster_of, together = clusters(cases), dict[Hashable, list[Case]]()
    for case in cases:
        together.setdefault(cluster_of[case.id], []).append(case)
    # Rows without an image that ask the same question share no cluster, so none of them is set aside.
    times_asked = Counter(case.shown for case in cases if not case.images)
    groups = [group for group in together.values() if all(times_asked[case.shown] < 2 for case in group)]
    random.Random(f"aside/{seed}").shuffle(groups)
    rows_by_cell = Counter(map(_cell, cases))
    room = Counter({cell: count // 3 for cell, count in rows_by_cell.items()})
    lacking = Counter(
        {
            _cell(case): min(_of_each_answer(case.choices), *(room[habit_key(case), o] for o in case.choices))
            for case in cases
        }
    )
    taken: dict[str, Case] = {}

    def take(wanted: Callable[[Counter[Hashable]], object]) -> None:
        for group in groups:
            cells = Counter(map(_cell, group))
            if group[0].id not in taken and wanted(cells) and all(room[c] >= n for c, n in cells.items()):
                taken.update((case.id, case) for case in group)
                room.subtract(cells)
                lacking.subtract(cells)

    take(lambda cells: any(lacking[cell] > 0 for cell in cells))
    habit = _balanced(list(taken.values()))
    take(lambda cells: len(taken) - len(habit) < training)
    habit_ids = {case.id for case in habit}
    to_train = [case for case in taken.values() if case.id not in habit_ids]
    return Parts([case for case in cases if case.id not in taken], habit, to_train)


def _cell(case: Case) -> Hashable:
    return habit_key(case), case.answer


def _of_each_answer(choices: Sequence[str]) -> int:
    return -(-HABIT_CASES // len(choices))


def _balanced(cases: Sequence[Case]) -> list[Case]:
    """Returns the most cases that have, for each wording, each of its answers equally often."""
    counts, used, balanced = Counter(map(_cell, cases)), Counter[Hashable](), []
    for case in cases:
        used[_cell(case)] += 1
        if all(used[_cell(case)] <= counts[habit_key(case), option] for option in case.choices):
            balanced.append(case)
    return balanced
