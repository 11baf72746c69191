"""Layer 2 for calls: each against its digests, its registered case and the plan. No I/O."""

from __future__ import annotations

from collections import Counter
from sys import intern
from typing import NamedTuple

from eyechart.evidence.encoding import INTEGER, NULL, OBJECT, TEXT, Shape, digest, sha256
from eyechart.evidence.plan import Arm, Plan
from eyechart.evidence.registration import image_digest
from eyechart.protocols.base import Json, Reply

RECORD = Shape(
    {
        "case": TEXT,
        "model": TEXT,
        "prompt": TEXT,
        "rep": INTEGER,
        "request": OBJECT + NULL,
        "request_sha256": TEXT,
        "response": OBJECT + NULL,
        "response_sha256": TEXT,
    }
)


class Call(NamedTuple):
    """What scoring needs of a planned call. The whole record stays on disk."""

    case: Json
    arm: Arm
    rep: int
    reply: str | None  # None if no reply was had
    ending: str | None


class Usage:
    """What one model's replies say of themselves."""

    def __init__(self) -> None:
        self.input_tokens = 0
        self.output_tokens = 0
        self.served: Counter[str] = Counter()

    def add(self, reply: Reply) -> None:
        self.input_tokens += reply.input_tokens
        self.output_tokens += reply.output_tokens
        if reply.served:
            self.served[reply.served] += 1


def reply_of(arm: Arm, record: Json) -> Reply | None:
    """The reply comes out of the hashed response: there is no second copy to edit."""
    return None if record["response"] is None else arm.protocol.read_reply(record["response"])


class Ledger:
    """Ticks recorded calls off against a plan. In a journal they come in any order, and may be retried."""

    def __init__(self, plan: Plan, problems: list[str], *, sealed: bool) -> None:
        self.usage = {arm.model: Usage() for arm in plan.arms}
        self._plan = plan
        self._problems = problems
        self._sealed = sealed
        self._imported = "imported" in plan.registration.header
        self._calls: list[Call | None] = [None] * plan.size
        self._last_slot = -1

    def enter(self, record: Json, line: bytes = b"") -> tuple[int, Reply | None] | None:
        """Returns the call's slot and reply, unless it is not in the plan."""
        for part in ("request", "response"):
            stated = record[part + "_sha256"]
            if stated != _digest_in(line, part) and stated != (actual := digest(record[part])):
                self._fault(record, f"the {part} changed: {part}_sha256 is {stated}, it hashes to {actual}")
        found = self._plan.find(record)
        if found is None:
            self._fault(record, "not in the plan")
            return None
        slot, arm = found
        earlier = self._calls[slot]
        if earlier and (self._sealed or earlier.reply is not None):
            self._fault(record, "repeated: recorded more than once")
        elif self._sealed and slot < self._last_slot:
            self._fault(record, "out of plan order")
        self._last_slot = slot
        case = self._plan.registration.cases[record["case"]]
        reply = reply_of(arm, record)
        # An import has no requests, and a call that was never sent needs none.
        if record["request"] is not None or (reply and not self._imported):
            self._check_request(record, case, arm)
        if reply:
            self.usage[arm.model].add(reply)
            self._calls[slot] = Call(case, arm, record["rep"], intern(reply.text), reply.ending)
        else:
            self._calls[slot] = Call(case, arm, record["rep"], None, None)
        return slot, reply

    def close(self) -> list[Call]:
        """Every planned call, in plan order."""
        calls = []
        for call, (case, arm, rep) in zip(self._calls, self._plan.slots()):
            if call is None and self._sealed:
                key = {"case": case["id"], "model": arm.model, "prompt": arm.prompt, "rep": rep}
                self._fault(key, "missing: planned, and not recorded")
            calls.append(call or Call(case, arm, rep, None, None))
        return calls

    def _check_request(self, record: Json, case: Json, arm: Arm) -> None:
        # Stops a reply to an easier question, or to another picture, from standing in for this one.
        try:
            asked = arm.protocol.read_request(record["request"], arm.model)
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            self._fault(record, f"the request is not one {arm.protocol.name} question to this model: {error}")
            return
        if asked.prompt != self._plan.registration.prompt(case, arm.prompt):
            self._fault(record, "the request's prompt is not the registered one")
        if asked.image != image_digest(case):
            self._fault(
                record, f"the request's image is {asked.image}, not the registered {image_digest(case)}"
            )

    def _fault(self, call: Json, problem: str) -> None:
        name = f"call {call['case']} ({call['model']}, prompt {call['prompt']}, rep {call['rep']})"
        self._problems.append(f"{name}: {problem}")


_BOUNDS = {
    part: (b',"%s":' % part.encode(), b',"%s_sha256":' % part.encode()) for part in ("request", "response")
}


def _digest_in(line: bytes, part: str) -> str:
    """A shortcut: eyechart writes each part in the form that is hashed, so it need not be encoded again."""
    before, after = _BOUNDS[part]
    end = line.rfind(after)
    return sha256(line[line.find(before) + len(before) : end])
