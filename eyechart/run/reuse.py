"""Taking the calls that earlier studies hold, so that none is paid for twice. A call is known by its key."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.core.files import Json, decode
from eyechart.core.records import EMPTY, Call, Case, Model, Registration, Response
from eyechart.core.schedules import Adaptive, Plan
from eyechart.core.verify import Study, answered, outcomes_of
from eyechart.errors import InputError
from eyechart.hub.pins import Location
from eyechart.run.models import ModelSpec, by_planned_name, is_cut_off
from eyechart.run.providers import CAP_KEYS, cap_of
from eyechart.store.layouts import verify_folder
from eyechart.store.writing import as_json, asked_record, encode, plan_of
from eyechart.text import printable

log = logging.getLogger(__name__)
# By a protocol's version, the caps on a reply's length that eyechart sends when it is given none.
_DEFAULT_CAPS = {"1": (None, 256, 2048, 8192, 16384), "2": (None, 8192, 16384)}
_TAKEN = ("response", "response_sha256", "timing", "batch")


class Held(NamedTuple):
    call: Call  # as its study has it
    stored: bytes  # the rest of its record: the response with its digest, the timing and the batch
    study: int  # its place among the reused studies


class Reuse:
    """The replies of some studies or journals, which it verifies. Of two with one key, the earlier counts."""

    def __init__(self, locations: Iterable[Location]) -> None:
        self._studies: list[Study] = []
        self._held: dict[str, Held] = {}  # by key
        self._twins: dict[tuple[str, str], Held] = {}  # by key and case, of further cases that ask the same
        # Of the models that a cap stopped: by the key without that cap, the cap and the key with it.
        self._under_a_cap: dict[str, tuple[int, str]] = {}
        for location in locations:
            study = verify_folder(location.folder, location.pins, keep=self._hold)
            if study.registration.imported:
                raise InputError(f"{location.folder} is an import, which holds no requests to match")
            self._studies.append(study)
            if study.id is None:
                self._note_caps(study.calls)

    @property
    def folders(self) -> list[str]:
        return [str(study.registration.folder.resolve()) for study in self._studies]

    def _hold(self, call: Call, record: Json) -> Call:
        if call.reply is not None:
            stored = encode({name: record[name] for name in _TAKEN if name in record})
            # The verifier has compared the record's key with the call's. Format 1 has none.
            held, key = Held(call, stored, len(self._studies)), record.get("key") or call.key
            if self._held.setdefault(key, held).call.case.id != call.case.id:
                self._twins.setdefault((key, call.case.id), held)
        return call

    def _note_caps(self, calls: Sequence[Call]) -> None:
        stopped = {call.model for call in calls if is_cut_off(call.response)}
        for call in calls:
            if call.model in stopped and call.reply is not None and not is_cut_off(call.response):
                self._under_a_cap[_uncapped_key(call)] = cap_of(call.arm.model.settings) or 0, call.key

    def holds(self, call: Call) -> bool:
        return self._find(call, call.key) is not None

    def take(self, call: Call, registration: Registration) -> tuple[bytes, Response] | None:
        """The call's encoded record and what its response says, if a reply to it is held."""
        if not (found := self._find(call, key := call.key)):
            return None
        held, response, note = found
        study = self._studies[held.study]
        facts: Json = {"origin": (study.id or f"journal of {study.registration.pin}") + note}
        if _rechecked(call, registration, held.call, study.registration):
            facts["rechecked"] = True
        # The three objects are joined as they are, since parsing the response again would take the longest.
        members = encode(asked_record(call, key))[:-1], held.stored[1:-1], encode(facts)[1:]
        return b",".join(members), response

    def _find(self, call: Call, key: str) -> tuple[Held, Response, str] | None:
        """With a note on how it was asked, if that was under a smaller cap.

        A run that a cap stopped is begun again with a larger one, and a reply that ended by itself stands.
        """
        note = ""
        if key not in self._held and self._under_a_cap:
            cap, capped_key = self._under_a_cap.get(_uncapped_key(call), (0, key))
            if 0 < cap < (cap_of(call.arm.model.settings) or 0):
                key, note = capped_key, f", where they ended by themselves under a cap of {cap:,} tokens"
        if not (held := self._twins.get((key, call.case.id)) or self._held.get(key)):
            return None
        response = held.call.response
        # A newer protocol may tell a failure from what an older one took for a reply.
        if held.call.arm.model.protocol.name != call.arm.model.protocol.name:
            response = answered(call, decode(held.stored)).response
        return None if response.reply is None else (held, response, note)

    def most_sent(self, plan: Plan) -> dict[tuple[str, str, str], int]:
        """By model, adaptive source and prompt, the most calls that are left after the held rounds."""
        schedule, registration = plan.schedule, plan.schedule.registration
        calls = list(schedule.calls()) if isinstance(schedule, Adaptive) else []

        def reply_in(slot: int) -> Call | None:
            found = self._find(calls[slot], calls[slot].key)
            return calls[slot]._replace(response=found[1]) if found else None

        outcome_of = outcomes_of(reply_in, registration.rules)
        rounds, taken, waiting = schedule.rounds(outcome_of), Counter[tuple[str, str, str]](), set()
        while calls and (slots := next(rounds)):
            for slot in slots:
                arm = calls[slot].model, calls[slot].case.source, calls[slot].prompt
                if outcome_of(slot) is None:
                    waiting.add(arm)
                else:
                    taken[arm] += 1
        return {
            arm: ladder.calls - count if arm in waiting else 0
            for arm, count in taken.items()
            if (ladder := registration.sources[arm[1]].ladder) and ladder.calls
        }

    def adopted(self, plan: Plan, models: Sequence[ModelSpec]) -> Plan:
        """A model that was asked under other defaults is asked under those again, or no key would match.

        The first release had other defaults, and giving a price brings a default cap.
        """
        specs, registration, arms = by_planned_name(models), plan.schedule.registration, plan.schedule.arms
        self.refuse_open_batches({model.name for model in plan.models})
        for model in plan.models:
            olds = [old for study in self._studies for old in study.plan.models if old.name == model.name]
            if model.settings in (old.settings for old in olds):
                continue
            alike = (old for old in olds if _differs_by_defaults(old, model, specs[model.name].settings))
            if old := next(alike, None):
                kept = model._replace(settings=old.settings)
                tried = [arm._replace(model=kept) if arm.model is model else arm for arm in arms]
                own = (
                    call for call in plan_of(registration, tried).schedule.calls() if call.arm.model == kept
                )
                # Without `store`, the provider would keep the images of any new call.
                stores = {"store" in each.settings.get("fields", ()) for each in (old, model)}
                if len(stores) == 1 or all(map(self.holds, own)):
                    log.info("%s", printable(f"{model.name} keeps the settings of the study that is reused"))
                    arms = tried
        return plan if arms is plan.schedule.arms else plan_of(registration, arms)

    def refuse_open_batches(self, models: Container[str], but: Path | None = None) -> None:
        """`but` is the folder of a run that is resumed, which collects its own."""
        for study in self._studies:
            if study.contents.stage != "journal" or (but and but.samefile(study.registration.folder)):
                continue
            for facts in study.contents.run["batches"].values():
                if facts["model"] in models and facts["state"] in ("submitting", "running"):
                    raise InputError(
                        f"{study.registration.folder} has a batch of {facts['model']} open, whose calls "
                        "would be paid for twice: first collect it there with --resume, or end it with "
                        "--cancel"
                    )


def _uncapped_key(call: Call) -> str:
    model = call.arm.model
    rest = {"/".join(path): value for path, value in _leaves(model.settings) if path[-1] not in CAP_KEYS}
    return call._replace(arm=call.arm._replace(model=model._replace(settings=rest))).key


def _rechecked(call: Call, registration: Registration, old: Call, old_registration: Registration) -> bool:
    """A new case may ask what another did, as blind controls do. If that one stands, nothing was changed."""
    if old.rechecked:
        return True
    before = _checks(old.case, old.arm.model, old_registration)
    other = registration.cases.get(old.case.id, call.case)
    for case in (call.case, other) if other.parts == call.case.parts else (call.case,):
        now = _checks(case, call.arm.model, registration)
        if now == before or as_json(now) == as_json(before):  # format 1 may have an empty list for nothing
            return False
    return True


def _checks(case: Case, model: Model, registration: Registration) -> object:
    """What a reply is checked by."""
    targets = [target._replace(lures=EMPTY) if target.lures else target for target in case.targets]
    return targets, registration.sources[case.source].code, model.coordinates


def _differs_by_defaults(old: Model, new: Model, given: Mapping[str, Any]) -> bool:
    api, _, version = old.protocol.name.partition("/")
    if not new.protocol.name.startswith(api) or "<lambda>" in old.name:
        return False
    before, after = dict(_leaves(old.settings)), dict(_leaves(new.settings))

    def by_default(path: tuple[str, ...]) -> bool:
        was, now = before.get(path), after.get(path)
        if path[-1] in CAP_KEYS and "max_tokens" not in given:
            return was in _DEFAULT_CAPS[version]
        if version != "1":
            return False
        if path == ("url",):
            return bool(was == str(now).replace("/v1beta/", "/v1/"))
        # The first release recorded less of a model that runs here, and could not ask for `store`.
        return path not in before and (
            path == ("fields", "store") or (api == "local" and not given.keys() & {*path})
        )

    return all(by_default(path) for path in {*before, *after} if before.get(path) != after.get(path))


def _leaves(settings: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in settings.items():
        yield from _leaves(value, (*path, key)) if isinstance(value, dict) else [((*path, key), value)]
