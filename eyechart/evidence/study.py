"""A study whose evidence holds. Only `verify` makes one, and the scorer takes nothing else."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from eyechart.evidence.calls import Call, Usage, reply_of
from eyechart.evidence.plan import Plan
from eyechart.evidence.registration import Registration
from eyechart.protocols.base import Json, Reply


class Record(NamedTuple):
    slot: int  # its place in `Study.calls`
    stored: Json
    reply: Reply | None


class Study(NamedTuple):
    name: str
    stage: Literal["registration", "journal", "sealed"]
    id: str | None  # the sha256 of manifest.json, once sealed
    pinned: bool
    manifest: Json  # empty until sealed
    plan: Plan
    calls: list[Call]  # every planned call, in plan order
    usage: dict[str, Usage]  # by model
    reopen: Callable[[], Iterator[Json]]

    @property
    def registration(self) -> Registration:
        return self.plan.registration

    @property
    def folder(self) -> Path:
        return self.registration.folder

    def records(self) -> Iterator[Record]:
        """The whole records, read from disk again. Raises EvidenceError at the end if they have changed."""
        for stored in self.reopen():
            if found := self.plan.find(stored):
                yield Record(found[0], stored, reply_of(found[1], stored))

    def caveats(self) -> list[str]:
        """What must be said wherever a figure from this study is shown."""
        header = self.registration.header
        notes = []
        if self.stage == "journal":
            notes.append("a journal: the run is not sealed, and has no id")
        if not self.pinned:
            notes.append("unpinned: checked only against itself")
        if "imported" in header:
            notes.append("imported, and not pre-registered")
        elif self.plan.arms:
            notes += self._departures()
        for model, usage in self.usage.items():
            if len(usage.served) > 1:
                served = ", ".join(f"{name} ({calls:,})" for name, calls in usage.served.items())
                notes.append(f"the served model changed during the run of {model}: {served}")
        return notes

    def _departures(self) -> Iterator[str]:
        registration, arms = self.registration, self.plan.arms
        if self.plan.cases < len(registration.cases):
            yield f"{self.plan.cases:,} of {len(registration.cases):,} registered cases"
        asked = {(arm.probe, arm.prompt) for arm in arms}
        registered = {(probe, prompt) for probe, _ in asked for prompt in registration.prompts(probe)}
        if asked != registered:
            yield f"{len(asked)} of {len(registered)} registered prompts"
        for reps in sorted({arm.reps for arm in arms} - {registration.header["reps"]}):
            yield f"reps: {reps} planned, {registration.header['reps']} registered"
