"""The planned calls by slot, and the seeded order in which they are sent."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sized
from random import Random
from typing import NamedTuple

from eyechart.evidence.plan import Arm, Plan
from eyechart.protocols.base import Json


class Planned(NamedTuple):
    slot: int
    case: Json
    arm: Arm
    rep: int


class Slots:
    """Kept in columns, at 20 bytes a call."""

    def __init__(self, plan: Plan) -> None:
        self._seed = plan.data["seed"]
        self._cases: list[Json] = []
        self._arms: list[Arm] = []
        self._reps = array("I")
        for case, arm, rep in plan.slots():
            self._cases.append(case)
            self._arms.append(arm)
            self._reps.append(rep)

    def __getitem__(self, slot: int) -> Planned:
        return Planned(slot, self._cases[slot], self._arms[slot], self._reps[slot])

    def in_order(
        self,
        models: Container[str],
        together: Callable[[Json], Hashable],
        has_reply: Callable[[int], bool],
        failed: Mapping[int, Sized],
    ) -> Iterator[Planned]:
        """The calls of these models that have no reply.

        Blocks of cases that go `together` come in a seeded order, each with all its models, prompts and reps
        in a seeded order, so that drift or an early stop falls on every condition alike. Calls that have
        failed come last, or a few that always fail could stop every sitting before it reached the others.
        """
        blocks: dict[Hashable, array[int]] = {}
        for slot, arm in enumerate(self._arms):
            if arm.model in models:
                blocks.setdefault(together(self._cases[slot]), array("I")).append(slot)
        random, shuffled = Random(self._seed), list(blocks.values())
        random.shuffle(shuffled)
        order = array("I")
        for block in shuffled:
            random.shuffle(block)
            order.extend(slot for slot in block if not has_reply(slot))
        fresh = array("I", (slot for slot in order if slot not in failed))
        fresh.extend(sorted((slot for slot in order if slot in failed), key=lambda slot: len(failed[slot])))
        return map(self.__getitem__, fresh)
