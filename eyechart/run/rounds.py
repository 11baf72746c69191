"""Puts the calls of a round in the order in which they are asked."""

from __future__ import annotations

import random
from collections.abc import Hashable, Iterator

from eyechart.core.records import Call, Case
from eyechart.run.backend import Backend, Pending
from eyechart.store.progress import Progress


def round_of(state: Progress, backend: Backend, due: bytes, before: bytes) -> Iterator[Pending]:
    """Yields the calls of the backend's models that are not settled, and are due now and were not before.

    Blocks of cases that go together come in a seeded order, each with all its models, prompts and reps in a
    seeded order, so that drift or an early stop falls on every condition alike. Calls that have failed come
    last, or a few that always fail could stop every start before it reached the others.
    """
    schedule, shuffler = state.plan.schedule, random.Random(state.plan.stored["seed"])
    grouped: dict[Hashable, list[Case]] = {}
    for case in map(schedule.registration.cases.__getitem__, schedule.cases):
        grouped.setdefault(backend.together(case), []).append(case)
    blocks, failed = list(grouped.values()), []
    shuffler.shuffle(blocks)
    for cases in blocks:
        block = [
            (slot, case, arm, rep)
            for case in cases
            for offset, arm in schedule.cases[case.id][1].values()
            if arm.model.name in backend.models
            for rep in range(arm.reps)
            if due[slot := schedule.cases[case.id][0] + offset + rep] > before[slot]
        ]
        shuffler.shuffle(block)
        for slot, case, arm, rep in block:
            if state.is_settled(slot) or slot in state.awaited:
                continue
            if slot in state.failed:
                failed.append(Pending(slot, Call(case, arm, rep)))
            else:
                yield Pending(slot, Call(case, arm, rep))
    yield from sorted(failed, key=lambda pending: len(state.failed[pending.slot]))
