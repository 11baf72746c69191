"""Holds the one state of a run: its progress, its bill and the options that it was last started with.

It is a fold of the journal's lines, by the same code live and on replay, and it does no I/O.
"""

from __future__ import annotations

from collections.abc import Mapping

from eyechart.core.files import Json
from eyechart.core.records import Call, Model, Response
from eyechart.core.schedules import Plan
from eyechart.run.budget import Bill
from eyechart.run.options import Options, read_options
from eyechart.run.providers import cap_in, cap_of
from eyechart.store.progress import Progress


class State(Progress):
    def __init__(self, plan: Plan, options: Json | None = None) -> None:
        super().__init__(plan, options)
        self.bill = Bill()
        self.cut_off: dict[tuple[str, bool], Model] = {}  # the planned models that have a reply cut off

    def options(self) -> Options:
        """Returns the last start's options. Raises EvidenceError if the journal does not hold them whole."""
        # An earlier release could be killed between writing its plan and its first start.
        unstarted = self.last_options is None and not (self.replies or self.failed)
        return Options() if unstarted else read_options(self.last_options)

    def capped(self, settings: Mapping[str, Json]) -> dict[str, str]:
        """Returns why each model must stop whose reply a default cap cut off. `settings` are its user's."""
        reasons = {}
        for model in list(self.cut_off.values()):
            entry = settings.get(model.name, {})
            chosen = any(map(cap_in, (entry, entry.get("fields", {}), entry.get("reasoning_fields", {}))))
            if (cap := cap_of(model.settings)) and not chosen:
                reasons[model.name] = (
                    f"a reply was cut off at the default cap of {cap:,} tokens, which must not decide a "
                    "score. Start a new run with a larger --max-tokens and --reuse of this one, or resume "
                    f"with --max-tokens {cap} to accept the cap"
                )
        return reasons

    def _await(self, slot: int, batch: str | None) -> None:
        self._release(slot)
        super()._await(slot, batch)
        self.bill.expect(slot, self.call_in(slot)._replace(batch=batch))

    def _release(self, slot: int) -> None:
        super()._release(slot)
        self.bill.release(slot)

    def _ended(self, slot: int, call: Call, record: Json, place: int) -> None:
        worst = self.bill.awaited.get(slot)
        super()._ended(slot, call, record, place)
        self.bill.count(call, record, worst)
        if is_cut_off(call.response):
            self.cut_off[call.model, call.arm.prompt.reasoning] = call.arm.model


def is_cut_off(response: Response) -> bool:
    return response.reply is not None and response.ending == "length"
