"""The plan: which calls a run must make, fixed before the first of them.

Plan order is by case as registered, then by arm as listed, then by rep. A call's slot is its place in it.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple, Optional

from .adaptive import Belief
from .files import Json, require
from .records import ENCODER, Arm, Call, Case, Ladder, Model, Registration

MAX_CALLS = 20_000_000
MAX_RUNGS, MAX_ADAPTIVE_CALLS = 64, 4096  # of one ladder, and of one model and prompt on it
Outcomes = Callable[[int], Optional[bool]]  # whether the call in a slot is correct; None if it has no reply
ArmKey = tuple[str, str, str]  # a model, a source and a prompt


class Aside:
    """The cases of a registration that are set aside."""

    def __init__(self, registration: Registration) -> None:
        self._sources, self._cases = registration.sources, dict[tuple[str, str], list[Case]]()
        for case in registration.cases.values():
            if case.derived and case.aside:
                self._cases.setdefault((case.derived.of, case.aside), []).append(case)

    def __call__(self, source: str, *purposes: str) -> list[Case]:
        """Returns the cases that serve a source. Degraded copies have those of their clean cases."""
        ladder = self._sources[source].ladder
        clean = (ladder and ladder.of) or source
        return [case for purpose in purposes for case in self._cases.get((clean, purpose), ())]


class Fixed:
    """Every arm's cases, each as often as its reps. Raises ValueError if they do not fit the registration."""

    name = "fixed/1"

    def __init__(self, registration: Registration, arms: Sequence[Arm]) -> None:
        self.registration, self.arms = registration, arms
        sizes = Counter(case.source for case in registration.cases.values())
        self.size = sum(
            arm.reps * (sizes[arm.source] if arm.cases is None else len(arm.cases)) for arm in arms
        )
        self.most, self.most_rounds = self.size, 1  # the most calls that a run can make, and the most rounds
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
            listed = places.get((case.source, None), []) + places.get((case.source, case.id), [])
            if (asking := tuple(sorted(listed))) not in tables:
                tables[asking] = self._offsets(case.id, [arms[place] for place in asking])
            if asking:
                self.cases[case.id] = start, tables[asking][0]
                start += tables[asking][1]

    def _offsets(self, case_id: str, arms: list[Arm]) -> tuple[dict[tuple[str, str], tuple[int, Arm]], int]:
        offsets, calls = {}, 0
        for arm in arms:
            offsets[arm.model.name, arm.prompt.id] = calls, arm
            calls += arm.reps
        require(len(offsets) == len(arms), f"case {case_id} is planned twice for one model and prompt")
        return offsets, calls

    @cached_property
    def aside(self) -> Aside:
        return Aside(self.registration)

    def calls(self) -> Iterator[Call]:
        """Yields every planned call, without its response, in plan order."""
        for case_id, (_, offsets) in self.cases.items():
            for _, arm in offsets.values():
                yield from (Call(self.registration.cases[case_id], arm, rep) for rep in range(arm.reps))

    def find(self, case_id: str, model: str, prompt: str, rep: int) -> tuple[int, Call]:
        """Returns the slot and the planned call. Raises ValueError if there is none."""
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
        # The slots of a fixed arm, or those of an adaptive one rung by rung; and of a practice, by wording.
        self._slots: dict[ArmKey, list[list[int]]] = {}
        self._practice: dict[ArmKey, dict[object, list[int]]] = {}
        self._wordings: dict[int, object] = {}  # by slot
        for slot, call in enumerate(self.calls()):
            case, source = call.case, sources[call.case.source]
            levels = source.ladder.levels if source.ladder and source.adaptive else ()
            if levels:
                on_a_rung = case.practice or source.level(case) in levels
                require(on_a_rung, f"case {case.id} is on no rung of its ladder")
                whole = call.arm.reps == 1 and call.arm.cases is None
                require(
                    whole, f"{source.name} is adaptive, so its cases cannot be picked, limited or repeated"
                )
                require(not case.unscored, f"{source.name} has no answers, so it cannot be adaptive")
                scorer = {"code": "Python", "graded": "grades"}.get(case.targets[0].kind)
                require(not scorer, f"{source.name} is scored by {scorer}, so it cannot be adaptive")
                self._wordings[slot] = case.wording
            key = call.model, source.name, call.prompt
            rungs = self._slots.setdefault(key, [[] for _ in levels or [0]])
            if case.practice:
                self._practice.setdefault(key, {}).setdefault(case.wording, []).append(slot)
            else:
                rungs[levels.index(source.level(case)) if levels else 0].append(slot)
        # A readout is put no question, so it has none to follow.
        self._readouts = {arm.model.name for arm in arms if arm.model.answer == ENCODER}
        self.most = 0
        for key, rungs in self._slots.items():
            ladder, pool = sources[key[1]].ladder or Ladder(()), sum(map(len, rungs))
            practice = self._practice.get(key, {}).values()
            # Stops a practice from being left out, or from counting as cases of the ladder.
            right, misses = ladder.practice or (0, 0)
            enough = min(map(len, practice), default=-1) >= right + misses - 1
            require(enough and bool(practice) == bool(right), f"{key[1]} has not the practice that it states")
            require(
                isinstance(self, Practised) or not right, f"{key[1]} has a practice, and the plan has none"
            )
            wordings = 0 if key[0] in self._readouts else len(practice)
            self.most += min(pool, ladder.calls or pool) + wordings * (right + misses - 1)
            rounds = misses + bool(ladder.of) - (-ladder.calls // ladder.round_size) if ladder.calls else 1
            self.most_rounds = max(self.most_rounds, rounds)

    def rounds(self, outcome_of: Outcomes) -> Iterator[Sequence[int]]:
        arms = [self._walk(*key, outcome_of) for key in self._slots]
        while True:
            yield [slot for arm in arms for slot in next(arm, ())]

    def _walk(self, model: str, source: str, prompt: str, outcome_of: Outcomes) -> Iterator[Sequence[int]]:
        ladder, pool = self.registration.sources[source].ladder, self._slots[model, source, prompt]
        if not (ladder and ladder.calls):
            yield pool[0]
            return
        if ladder.practice and model not in self._readouts:
            followed = yield from _practise(
                self._practice[model, source, prompt], *ladder.practice, outcome_of
            )
            pool = [[slot for slot in rung if self._wordings[slot] in followed] for rung in pool]
            if not any(pool):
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


class Practised(Adaptive):
    """As `Adaptive`, but a ladder may begin with a practice, and may go on past a call that was given up."""

    name = "adaptive/2"


def _practise(
    by_wording: dict[object, list[int]], right: int, misses: int, outcome_of: Outcomes
) -> Generator[Sequence[int], None, set[object]]:
    """Yields the rounds of a practice, and returns the wordings that were followed.

    A round asks each wording that is still undecided for as many right answers as it lacks.
    """
    asked, correct = Counter[object](), Counter[object]()
    while slots := [
        (wording, slot)
        for wording, practice in by_wording.items()
        if asked[wording] - correct[wording] < misses
        for slot in practice[asked[wording] :][: right - correct[wording]]
    ]:
        yield [slot for _, slot in slots]
        while any(outcome_of(slot) is None for _, slot in slots):
            yield ()
        asked.update(wording for wording, _ in slots)
        correct.update(wording for wording, slot in slots if outcome_of(slot))
    return {wording for wording in by_wording if correct[wording] == right}


SCHEDULES = {schedule.name: schedule for schedule in (Fixed, Adaptive, Practised)}


class Plan(NamedTuple):
    models: tuple[Model, ...]
    schedule: Fixed
    stored: Json  # as format 2 holds it, with the registration's digest and the seed of the order of sending
