"""Which calls to ask next, and in what order."""

from __future__ import annotations

import random
from collections.abc import Callable, Container, Hashable, Iterator
from itertools import compress
from operator import gt
from typing import NamedTuple

from eyechart.core.records import Call, Case
from eyechart.store.journal import Journal


class Pending(NamedTuple):
    slot: int
    call: Call


def _pending_calls(
    journal: Journal, models: Container[str], together: Callable[[Case], Hashable], due: bytes, before: bytes
) -> Iterator[Pending]:
    """The calls of these models that have no reply, and are due now and were not before.

    Blocks of cases that go `together` come in a seeded order, each with all its models, prompts and reps in a
    seeded order, so that drift or an early stop falls on every condition alike. Calls that have failed come
    last, or a few that always fail could stop every start before it reached the others.
    """
    schedule, shuffler = journal.plan.schedule, random.Random(journal.plan.stored["seed"])
    grouped: dict[Hashable, list[Case]] = {}
    for case in map(schedule.registration.cases.__getitem__, schedule.cases):
        grouped.setdefault(together(case), []).append(case)
    blocks, failed = list(grouped.values()), []
    del grouped
    shuffler.shuffle(blocks)
    for cases in blocks:
        block = [
            (slot, case, arm, rep)
            for case in cases
            for offset, arm in schedule.cases[case.id][1].values()
            if arm.model.name in models
            for rep in range(arm.reps)
            if due[slot := schedule.cases[case.id][0] + offset + rep] > before[slot]
        ]
        shuffler.shuffle(block)
        for slot, case, arm, rep in block:
            if journal.has_reply(slot):
                continue
            if slot in journal.failed:
                failed.append(Pending(slot, Call(case, arm, rep)))
            else:
                yield Pending(slot, Call(case, arm, rep))
    yield from sorted(failed, key=lambda pending: len(journal.failed[pending.slot]))


def rounds(
    journal: Journal,
    models: Container[str],
    together: Callable[[Case], Hashable] = lambda case: case.id,
    offer: Callable[[Pending], object] | None = None,
) -> Iterator[Iterator[Pending]]:
    """The caller takes a round only once every call of the one before is in the journal or given up.

    Each call is first given to `offer`, which may put a reply to it in the journal, and so make others due.
    """
    before = offered = bytes(journal.plan.schedule.size)
    while True:
        due = journal.due_slots()
        if offer and due != offered:
            for slot, call in compress(enumerate(journal.plan.schedule.calls()), map(gt, due, offered)):
                if call.model in models and not journal.has_reply(slot):
                    offer(Pending(slot, call))
            offered = due
            continue
        if due == before:
            return
        yield _pending_calls(journal, models, together, due, before)
        before = due
