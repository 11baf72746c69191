"""Folds the lines of a journal into how far its run has come. It does no I/O.

The same code takes a line as it is written and as it is read back, so the two cannot disagree.

    start      a process begins to ask, with its options
    sent       an attempt at a single call is about to leave
    call       an attempt has ended, or a reply was taken from another study
    batch      a batch has reached its next state
    given_up   these calls are never asked again, and their ladder goes on
    reuse      how many replies of a reused study are not in this one
    stop       the process has ended in good order

A call has at most one reply, and no attempt follows it. A line that breaks a rule raises ValueError.
"""

from __future__ import annotations

import re
import threading
from array import array
from bisect import bisect_right
from collections import Counter
from functools import cached_property

from eyechart.core.files import Json, get, require
from eyechart.core.records import LIKELIEST, Call
from eyechart.core.schedules import Adaptive, ArmKey, Plan, Practised
from eyechart.core.verify import answered, names_of, outcomes_of

_BATCH_STATES = ("intended", "submitting", "running", "ended", "closed")


class Progress:
    def __init__(self, plan: Plan, options: Json | None = None) -> None:
        self.plan = plan
        self.last_options = options  # of the last start, or else those that the run was begun with
        self.starts: list[Json] = []
        self.replies: Counter[str] = Counter()  # by model
        self.reply_places = array("Q", [0]) * plan.schedule.size  # by slot; no reply is at 0, on line 1
        self.failed: dict[int, list[int]] = {}  # by slot, where its attempts without a reply are
        self.given_up: set[int] = set()
        # By slot, the attempts that have not ended: the name of the batch, or None for a single call.
        self.awaited: dict[int, str | None] = {}
        self.sent_at: dict[int, float] = {}  # by slot, when each of those single calls was sent
        self.batches: dict[str, Json] = {}  # by name, the facts so far of each that is not closed
        self.reused: dict[str, Json] = {}  # the last `reuse` line of each reused run
        self.ladder_rounds: dict[ArmKey, list[int]] = {}  # the last of each ladder that may give a call up
        self._unscored: dict[int, Call] = {}  # whose outcome an adaptive schedule has yet to ask for
        self._due, self._advancing = bytearray(plan.schedule.size), threading.Lock()
        self._rounds = plan.schedule.rounds(outcomes_of(self._to_score, plan.schedule))

    def _to_score(self, slot: int) -> Call | None:
        """A call is kept only if a habit may have to look at it again."""
        call = self._unscored.get(slot)
        return call if call and call.arm.model.answer == LIKELIEST else self._unscored.pop(slot, None)

    def apply(self, kind: str, entry: Json, place: int) -> None:
        """Take the next line. `place` is where it starts in the journal."""
        require(isinstance(entry, dict), "it holds no JSON object")
        if kind == "call":
            slot, call = self.plan.schedule.find(*names_of(entry))
            self._ended(slot, answered(call, entry), entry, place)
        elif kind == "sent":
            self._await(slot := self._slots([entry.get("slot")])[0], None)
            self.sent_at[slot] = _time(entry)
        elif kind == "batch":
            self._note_batch(entry)
        elif kind == "given_up":
            self._give_up(self._slots(get(entry, "slots", list)))
        elif kind == "reuse":
            get(entry, "unused", list)
            self.reused[get(entry, "run", str)] = entry
        elif kind == "start":
            self.starts.append(entry)
            self.last_options = get(entry, "options", dict, {})
        else:
            require(kind == "stop", "it is not known to this release; upgrade eyechart")

    def has_reply(self, slot: int) -> bool:
        return self.reply_places[slot] > 0

    def is_settled(self, slot: int) -> bool:
        """Returns whether the call is never to be asked again."""
        return self.has_reply(slot) or slot in self.given_up

    def due_slots(self) -> bytes:
        """Returns, for each slot, whether the schedule asks for it, given the replies so far."""
        schedule = self.plan.schedule
        with self._advancing:
            while slots := next(self._rounds, ()):  # they end only if Ctrl-C has come in their midst
                for slot in slots:
                    self._due[slot] = True
                rounds: dict[ArmKey, list[int]] = {}
                for slot in slots if isinstance(schedule, Practised) else ():
                    call = self.call_in(slot)
                    if schedule.registration.sources[call.case.source].adaptive:
                        rounds.setdefault((call.model, call.case.source, call.prompt), []).append(slot)
                self.ladder_rounds = {**self.ladder_rounds, **rounds}
            return bytes(self._due)

    @property
    def missing(self) -> int:
        """Returns how many of the calls that are due are not settled."""
        return self.due_slots().count(1) - sum(self.replies.values()) - len(self.given_up)

    @property
    def unused(self) -> list[Json]:
        """Lists, for the manifest, the replies that this study or a reused one left out or asked again."""
        entries = [entry for line in self.reused.values() for entry in line["unused"]]
        return [entry for place, entry in enumerate(entries) if entry not in entries[:place]]

    def call_in(self, slot: int) -> Call:
        schedule, (ids, firsts) = self.plan.schedule, self._first_slots
        case_id = ids[bisect_right(firsts, slot) - 1]
        first, arms = schedule.cases[case_id]
        offset, arm = next((start, arm) for start, arm in arms.values() if slot - first < start + arm.reps)
        return Call(schedule.registration.cases[case_id], arm, slot - first - offset)

    @cached_property
    def _first_slots(self) -> tuple[list[str], list[int]]:
        cases = self.plan.schedule.cases
        return list(cases), [first for first, _ in cases.values()]

    def _slots(self, values: list[object]) -> list[int]:
        slots = [slot for slot in values if type(slot) is int and 0 <= slot < self.plan.schedule.size]
        require(slots and len(slots) == len(values), "its calls are not planned")
        return slots

    def _await(self, slot: int, batch: str | None) -> None:
        self.awaited[slot] = batch

    def _release(self, slot: int) -> None:
        self.awaited.pop(slot, None)
        self.sent_at.pop(slot, None)

    def _ended(self, slot: int, call: Call, record: Json, place: int) -> None:
        # Stops a poor reply from being asked for again.
        require(not self.is_settled(slot), f"case {call.case.id} is repeated after it had a reply")
        self._release(slot)
        if call.reply is None:
            self.failed.setdefault(slot, []).append(place)
            return
        self.reply_places[slot] = place
        self.replies[call.model] += 1
        if isinstance(self.plan.schedule, Adaptive):
            self._unscored[slot] = call._replace(response=call.response._replace(reasoning=""))

    def _give_up(self, slots: list[int]) -> None:
        for slot in slots:
            require(
                slot in self.failed and not self.is_settled(slot), "it gives up a call that has not failed"
            )
            self.given_up.add(slot)
            self._unscored[slot] = self.call_in(slot)._replace(given_up=True)

    def _note_batch(self, facts: Json) -> None:
        name, state = get(facts, "name", str), get(facts, "state", str)
        require(re.fullmatch("eyechart-[0-9a-f]{24}", name) and state in _BATCH_STATES, "it is not a batch")
        if name not in self.batches:
            slots = self._slots(get(facts, "slots", list))
            of_its_model = all(self.call_in(slot).model == facts.get("model") for slot in slots)
            require(of_its_model, "its model is not planned")
            _time(facts)
            for slot in slots:
                self._await(slot, name)
        if needed := {"submitting": "reference", "running": "id"}.get(state):
            get(facts, needed, str)
        get(facts, "files", list, ())
        batch = self.batches.setdefault(name, dict(facts))
        batch.update({key: facts[key] for key in ("state", "reference", "id", "files") if key in facts})
        for slot in batch["slots"] if state in ("ended", "closed") else ():
            if self.awaited.get(slot) == name:  # a later batch may have it by now
                self._release(slot)
        if state == "closed":
            del self.batches[name]


def _time(entry: Json) -> float:
    seconds: float = get(entry, "at", (int, float))
    require(0 <= seconds < 1e11, "its time is no time")
    return seconds
