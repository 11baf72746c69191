"""The plan: which calls a run makes, fixed before the first of them.

Plan order is by case as registered, then by arm, then by rep. A call's slot is its place in that order.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from eyechart.evidence.encoding import INTEGER, LIST, OBJECT, TEXT, Shape
from eyechart.evidence.layout import MAX_CALLS
from eyechart.evidence.registration import Registration
from eyechart.protocols import find_protocol
from eyechart.protocols.base import Json, Protocol

_PLAN = Shape({"registration": TEXT, "arms": LIST})
_ARM = Shape(
    {
        "model": TEXT,
        "probe": TEXT,
        "prompt": TEXT,
        "protocol": TEXT,
        "settings": OBJECT,
        "cases": TEXT + LIST,
        "reps": INTEGER,
    }
)


class Arm(NamedTuple):
    """One model, asked one probe's cases with one prompt."""

    model: str
    probe: str
    prompt: str
    protocol: Protocol
    settings: Json
    reps: int


class Plan:
    """A plan as stored (`data`), laid over its registration. Raises ValueError if the two do not fit."""

    def __init__(self, registration: Registration, data: Json) -> None:
        self.registration = registration
        self.data = _PLAN.check(data)
        self.arms = [_arm(registration, entry) for entry in data["arms"]]
        self.size = 0
        self._cases: dict[str, tuple[int, dict[tuple[str, str], tuple[int, Arm]]]] = {}
        # Most cases have the same arms, so they share one table of offsets.
        tables: dict[tuple[int, ...], tuple[dict[tuple[str, str], tuple[int, Arm]], int]] = {}
        for case_id, places in _arms_by_case(registration, data["arms"]):
            if places not in tables:
                tables[places] = _offsets(case_id, [self.arms[place] for place in places])
            offsets, calls = tables[places]
            self._cases[case_id] = self.size, offsets
            self.size += calls
        if self.size > MAX_CALLS:
            raise ValueError(f"{self.size:,} calls are past the limit of {MAX_CALLS:,}")

    @property
    def cases(self) -> int:
        """How many of the registered cases it asks."""
        return len(self._cases)

    def slots(self) -> Iterator[tuple[Json, Arm, int]]:
        """The case, arm and rep of every planned call, in plan order."""
        for case_id, (_, offsets) in self._cases.items():
            case = self.registration.cases[case_id]
            for _, arm in offsets.values():
                for rep in range(arm.reps):
                    yield case, arm, rep

    def find(self, call: Json) -> tuple[int, Arm] | None:
        """The slot and arm of a recorded call, or None if it was not planned."""
        try:
            start, offsets = self._cases[call["case"]]
            offset, arm = offsets[call["model"], call["prompt"]]
        except KeyError:
            return None
        return (start + offset + call["rep"], arm) if 0 <= call["rep"] < arm.reps else None


def _arm(registration: Registration, entry: Json) -> Arm:
    _ARM.check(entry)
    probe, prompt = entry["probe"], entry["prompt"]
    if probe not in registration.header["probes"] or prompt not in registration.prompts(probe):
        raise ValueError(f"the prompt {prompt} of probe {probe} is not registered")
    if entry["reps"] < 1:
        raise ValueError("an arm has no reps")
    try:
        protocol = find_protocol(entry["protocol"])
    except KeyError:
        raise ValueError(f"the protocol {entry['protocol']} is not known to this release") from None
    return Arm(entry["model"], probe, prompt, protocol, entry["settings"], entry["reps"])


def _arms_by_case(registration: Registration, entries: list[Json]) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Each planned case, with the places of its arms in the plan."""
    by_probe: dict[str, list[int]] = {}
    by_id: dict[str, list[int]] = {}
    for place, entry in enumerate(entries):
        if entry["cases"] == "all":
            by_probe.setdefault(entry["probe"], []).append(place)
            continue
        for case_id in entry["cases"]:
            if registration.cases.get(str(case_id), {}).get("probe") != entry["probe"]:
                raise ValueError(f"case {case_id} is planned, and not registered for probe {entry['probe']}")
            by_id.setdefault(str(case_id), []).append(place)
    for case_id, case in registration.cases.items():
        places = by_probe.get(case["probe"], []) + by_id.get(case_id, [])
        if places:
            yield case_id, tuple(sorted(places))


def _offsets(case_id: str, arms: list[Arm]) -> tuple[dict[tuple[str, str], tuple[int, Arm]], int]:
    offsets = {}
    calls = 0
    for arm in arms:
        if (arm.model, arm.prompt) in offsets:
            raise ValueError(f"case {case_id} is planned twice for {arm.model} with the prompt {arm.prompt}")
        offsets[arm.model, arm.prompt] = calls, arm
        calls += arm.reps
    return offsets, calls
