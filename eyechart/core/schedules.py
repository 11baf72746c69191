"""The plan: which calls a run must make, fixed before the first of them.

Plan order is by case as registered, then by arm as listed, then by rep. A call's slot is its place in it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, Optional

from .adaptive import Belief
from .files import Json, require
from .records import Arm, Call, Model, Registration

MAX_CALLS = 20_000_000
MAX_RUNGS, MAX_ADAPTIVE_CALLS = 64, 4096  # of one ladder, and of one model and prompt on it
Outcomes = Callable[[int], Optional[bool]]  # whether the call in a slot is correct; None if it has no reply


class Fixed:
    """Every arm's cases, each as often as its reps. Raises ValueError if they do not fit the registration."""

    name = "fixed/1"

    def __init__(self, registration: Registration, arms: Sequence[Arm]) -> None:
        self.registration, self.arms = registration, arms
        sizes = Counter(case.source for case in registration.cases.values())
        self.size = sum(
            arm.reps * (sizes[arm.source] if arm.cases is None else len(arm.cases)) for arm in arms
        )
        self.most = self.size  # the most calls that a run can make
        require(self.size <= MAX_CALLS, f"{self.size:,} calls are past the limit of {MAX_CALLS:,}")
        places: dict[tuple[str, str | None], list[int]] = {}  # of the arms, by source and case
        for place, arm in enumerate(arms):
            require(arm.reps > 0, "an arm has no reps")
            # Stops cases that were picked by hand from passing as the choices of the rule.
            picked = registration.sources[arm.source].adaptive and not isinstance(self, Adaptive)
            require(not picked, f"{arm.source} is registered as adaptive, and the plan is not")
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

    def rounds(self, outcome_of: Outcomes) -> Iterator[Sequence[int]]:
        """Gives, each time it is asked, the slots that have become due. They may be none; it never ends."""
        yield range(self.size)
        while True:
            yield ()


class Adaptive(Fixed):
    """The cases of an adaptive source are a pool. Each has its slots, and the rule says which are due."""

    name = "adaptive/1"

    def __init__(self, registration: Registration, arms: Sequence[Arm]) -> None:
        super().__init__(registration, arms)
        sources = registration.sources
        # By model, source and prompt: the slots of a fixed arm, or those of an adaptive one, rung by rung.
        self._slots: dict[tuple[str, str, str], list[list[int]]] = {}
        for slot, call in enumerate(self.calls()):
            case, source = call.case, sources[call.case.source]
            levels = source.ladder.levels if source.ladder and source.adaptive else ()
            if levels:
                require(source.level(case) in levels, f"case {case.id} is on no rung of its ladder")
                whole = call.arm.reps == 1 and call.arm.cases is None
                require(
                    whole, f"{source.name} is adaptive, so its cases cannot be picked, limited or repeated"
                )
                require(
                    case.targets[0].kind != "code",
                    f"{source.name} is scored by Python, so it cannot be adaptive",
                )
            rungs = self._slots.setdefault(
                (call.model, source.name, call.prompt), [[] for _ in levels or [0]]
            )
            rungs[levels.index(source.level(case)) if levels else 0].append(slot)
        self.most = 0
        for (_, name, _), rungs in self._slots.items():
            ladder, pool = sources[name].ladder, sum(map(len, rungs))
            self.most += min(pool, (ladder and ladder.calls) or pool)

    def rounds(self, outcome_of: Outcomes) -> Iterator[Sequence[int]]:
        arms = [self._walk(*key, outcome_of) for key in self._slots]
        while True:
            yield [slot for arm in arms for slot in next(arm, ())]

    def _walk(self, model: str, source: str, prompt: str, outcome_of: Outcomes) -> Iterator[Sequence[int]]:
        ladder, pool = self.registration.sources[source].ladder, self._slots[model, source, prompt]
        if not (ladder and ladder.calls):
            yield pool[0]
            return
        # Degraded copies wait for the clean cases, whose accuracy is the top of their curve.
        clean = [slot for rung in self._slots.get((model, ladder.of or "", prompt), ()) for slot in rung]
        require(
            not (ladder.of and self.registration.sources[ladder.of].adaptive), "a copy of a pool is planned"
        )
        while None in map(outcome_of, clean):
            yield ()
        ceiling = (
            Fraction(sum(bool(outcome_of(slot)) for slot in clean), len(clean)) if clean else Fraction(1)
        )
        belief = Belief([len(rung) for rung in pool], Fraction(*ladder.guess), ceiling)
        # Each rung starts at another place in its cases, so that the copies of one photo are not all first.
        starts = (rung * len(slots) // len(pool) for rung, slots in enumerate(pool))
        unasked = [iter(slots[start:] + slots[:start]) for start, slots in zip(starts, pool)]
        while rungs := belief.choose(min(ladder.round_size, ladder.calls - belief.asked)):
            yield (slots := [next(unasked[rung]) for rung in rungs])
            while None in map(outcome_of, slots):
                yield ()
            belief.learn([(rung, bool(outcome_of(slot))) for rung, slot in zip(rungs, slots)])
            if belief.asked > ladder.round_size and belief.settled():
                return


SCHEDULES = {each.name: each for each in (Fixed, Adaptive)}


class Plan(NamedTuple):
    models: tuple[Model, ...]
    schedule: Fixed
    stored: Json  # as format 2 holds it, with the registration's digest and the seed of the order of sending
