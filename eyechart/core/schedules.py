"""The plan: which calls a run must make, fixed before the first of them.

Plan order is by case as registered, then by arm as listed, then by rep. A call's slot is its place in it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .files import Json, require
from .records import Arm, Call, Model, Registration

MAX_CALLS = 20_000_000


class Fixed:
    """Every arm's cases, each as often as its reps. Raises ValueError if they do not fit the registration."""

    name = "fixed/1"

    def __init__(self, registration: Registration, arms: Sequence[Arm]) -> None:
        self.registration, self.arms = registration, arms
        sizes = Counter(case.source for case in registration.cases.values())
        self.size = sum(
            arm.reps * (sizes[arm.source] if arm.cases is None else len(arm.cases)) for arm in arms
        )
        require(self.size <= MAX_CALLS, f"{self.size:,} calls are past the limit of {MAX_CALLS:,}")
        places: dict[tuple[str, str | None], list[int]] = {}  # of the arms, by source and case
        for place, arm in enumerate(arms):
            require(arm.reps > 0, "an arm has no reps")
            for case_id in [None] if arm.cases is None else arm.cases:
                known = (
                    case_id is None or getattr(registration.cases.get(case_id), "source", None) == arm.source
                )
                require(known, f"case {case_id} is planned, and not registered for {arm.source}")
                places.setdefault((arm.source, case_id), []).append(place)
        # By case: its first slot, and its arms with their offsets. Cases with the same arms share that table.
        self.cases: dict[str, tuple[int, dict[tuple[str, str], tuple[int, Arm]]]] = {}
        tables, start = {}, 0
        for case in registration.cases.values():
            own = tuple(sorted(places.get((case.source, None), []) + places.get((case.source, case.id), [])))
            if own not in tables:
                tables[own] = self._offsets(case.id, [arms[place] for place in own])
            if own:
                self.cases[case.id] = start, tables[own][0]
                start += tables[own][1]

    def _offsets(self, case_id: str, arms: list[Arm]) -> tuple[dict[tuple[str, str], tuple[int, Arm]], int]:
        offsets, calls = {}, 0
        for arm in arms:
            offsets[arm.model.name, arm.prompt.id] = calls, arm
            calls += arm.reps
        require(len(offsets) == len(arms), f"case {case_id} is planned twice for one model and prompt")
        return offsets, calls

    def calls(self) -> Iterator[Call]:
        """Every planned call, without its response, in plan order."""
        for case_id, (_, offsets) in self.cases.items():
            for _, arm in offsets.values():
                yield from (Call(self.registration.cases[case_id], arm, rep) for rep in range(arm.reps))

    def find(self, case_id: str, model: str, prompt: str, rep: int) -> tuple[int, Call]:
        """The slot and the planned call. Raises ValueError if there is none."""
        start, offsets = self.cases.get(case_id, (0, {}))
        offset, arm = offsets.get((model, prompt), (0, None))
        if arm is None or not 0 <= rep < arm.reps:
            raise ValueError("not in the plan")
        return start + offset + rep, Call(self.registration.cases[case_id], arm, rep)


SCHEDULES = {Fixed.name: Fixed}


class Plan(NamedTuple):
    models: tuple[Model, ...]
    schedule: Fixed
    stored: Json  # as format 2 holds it, with the registration's digest and the seed of the order of sending
