"""Taking the calls that earlier studies hold, so that none is paid for twice. A call is known by its key."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.core.files import Json, decode, digest
from eyechart.core.records import Call, Model, Registration
from eyechart.core.schedules import Adaptive, Plan
from eyechart.core.verify import Study, answered, outcomes_of
from eyechart.errors import InputError
from eyechart.run.folder import read_journal
from eyechart.run.models import ModelSpec, by_planned_name, is_cut_off
from eyechart.run.providers import CAP_KEYS, cap_of
from eyechart.store.journal import Journal
from eyechart.store.layouts import stored_calls
from eyechart.store.writing import as_json, call_record, encode, plan_of
from eyechart.text import printable

log = logging.getLogger(__name__)
# By a protocol's version, the caps on a reply's length that eyechart sends when it is given none.
_DEFAULT_CAPS = {"1": (None, 256, 2048, 8192, 16384), "2": (None, 8192, 16384)}


class Held(NamedTuple):
    origin: str
    case: str
    checks: str | None  # the digest of what its reply was checked by; None if that was changed already
    stored: bytes  # its response and timing


class Reuse:
    """The replies of some verified studies or journals. Of two with one key, the earlier named counts."""

    def __init__(self, studies: Sequence[Study]) -> None:
        self.folders = [str(study.registration.folder.resolve()) for study in studies]
        self._models = [model for study in studies for model in study.plan.models]
        self._held: dict[str, dict[str, Held]] = {}  # by key and case, since two cases can ask the same
        # Of the models that a cap stopped: by the key without that cap, the cap and the key with it.
        self._under_a_cap: dict[str, tuple[int, str]] = {}
        self._in_batches: dict[str, Path] = {}  # by model, a run whose batch may be making its calls
        for study in studies:
            stopped = () if study.id else {call.model for call in study.calls if is_cut_off(call)}
            registration = study.registration
            if registration.imported:
                raise InputError(f"{registration.folder} is an import, which holds no requests to match")
            batches = read_journal(registration).batches if study.contents.stage == "journal" else {}
            running = (facts for facts in batches.values() if facts["state"] in ("submitting", "running"))
            self._in_batches |= {facts["model"]: registration.folder for facts in running}
            origin = study.id or f"journal of {registration.pin}"
            for call, record in stored_calls(study):
                if call.reply is not None:
                    stored = encode(
                        {key: record[key] for key in ("response", "timing", "batch") if key in record}
                    )
                    checks = None if call.rechecked else _checks(call, registration)
                    held = Held(origin, call.case.id, checks, stored)
                    self._held.setdefault(call.key, {}).setdefault(call.case.id, held)
                    if call.model in stopped and not is_cut_off(call):
                        self._under_a_cap[_uncapped_key(call)] = (
                            cap_of(call.arm.model.settings) or 0,
                            call.key,
                        )

    def holds(self, call: Call) -> bool:
        return self._find(call) is not None

    def most_sent(self, plan: Plan) -> dict[tuple[str, str, str], int]:
        """By model, adaptive source and prompt, the most calls that are left after the held rounds."""
        schedule, registration = plan.schedule, plan.schedule.registration
        calls = list(schedule.calls()) if isinstance(schedule, Adaptive) else []

        def reply_in(slot: int) -> Call | None:
            held = self._find(calls[slot])
            call = held and answered(calls[slot], decode(held.stored))
            return call if call and call.reply is not None else None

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

    def _find(self, call: Call) -> Held | None:
        """A run that a cap stopped is begun again with a larger one. A reply that ended by itself stands."""
        key, note = call.key, ""
        if key not in self._held and self._under_a_cap:
            cap, capped_key = self._under_a_cap.get(_uncapped_key(call), (0, key))
            if 0 < cap < (cap_of(call.arm.model.settings) or 0):
                key, note = capped_key, f", where they ended by themselves under a cap of {cap:,} tokens"
        if not (cases := self._held.get(key)):
            return None
        held = cases.get(call.case.id) or next(iter(cases.values()))
        return held._replace(origin=held.origin + note)

    def fill(self, journal: Journal, models: Container[str]) -> bool:
        """Record each call of these models that is due and held. True if there was any."""
        filled = False
        for slot, call in journal.due():
            if call.model in models and (held := self._find(call)):
                changed: Json = {"rechecked": True} if _rechecked(call, held, journal.registration) else {}
                record = call_record(call, **decode(held.stored), origin=held.origin, **changed)
                # A newer protocol may tell a failure from what an older one took for a reply.
                if answered(call, record).reply is not None:
                    journal.add(slot, record, replied=True)
                    filled = True
        return filled

    def adopted(self, plan: Plan, models: Sequence[ModelSpec]) -> Plan:
        """A model that was asked under other defaults is asked under those again, or no key would match.

        The first release had other defaults, and giving a price brings a default cap.
        """
        specs, registration, arms = by_planned_name(models), plan.schedule.registration, plan.schedule.arms
        for model in plan.models:
            if folder := self._in_batches.get(model.name):
                raise InputError(
                    f"{folder} has a batch of {model.name} open, whose calls would be paid for twice: "
                    "first collect it there with --resume, or end it with --cancel"
                )
            alike = (
                old for old in self._models if _differs_by_defaults(old, model, specs[model.name].settings)
            )
            if model.settings in (old.settings for old in self._models if old.name == model.name):
                continue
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


def _uncapped_key(call: Call) -> str:
    model = call.arm.model
    rest = {"/".join(path): value for path, value in _leaves(model.settings) if path[-1] not in CAP_KEYS}
    return call._replace(arm=call.arm._replace(model=model._replace(settings=rest))).key


def _rechecked(call: Call, held: Held, registration: Registration) -> bool:
    """A new case may ask what another did, as blind controls do. If that one stands, nothing was changed."""
    other = registration.cases.get(held.case, call.case)
    alike = (call._replace(case=case) for case in (call.case, other) if case.parts == call.case.parts)
    return all(held.checks != _checks(each, registration) for each in alike)


def _checks(call: Call, registration: Registration) -> str:
    targets = [target._replace(lures={}) for target in call.case.targets]
    code = registration.sources[call.case.source].code
    return digest(as_json([targets, code, call.arm.model.coordinates]))


def _differs_by_defaults(old: Model, new: Model, given: Mapping[str, Any]) -> bool:
    api, _, version = old.protocol.name.partition("/")
    if old.name != new.name or not new.protocol.name.startswith(api) or "<lambda>" in old.name:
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
