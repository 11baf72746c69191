"""Takes the replies that earlier studies hold, so that no call is paid for twice.

A reply is taken for one call, which asks the same of the same model under the same settings. Only the cap may
differ, if the reply ended by itself within the new one. It keeps its first origin and its first checks, and
the journal says how many of the replies that were there to take are not in this study.
"""

from __future__ import annotations

import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

from eyechart.core.files import MANIFEST, Json, decode, digest
from eyechart.core.protocols import at, objects, text_at
from eyechart.core.records import EMPTY, Call, Model, Registration
from eyechart.core.verify import Study, answered
from eyechart.errors import InputError
from eyechart.hub.pins import Location
from eyechart.run.folder import LOCK, locked
from eyechart.run.function import how_to_state, is_stated
from eyechart.run.models import leaves
from eyechart.run.providers import CAP_KEYS, cap_of
from eyechart.run.state import State, is_cut_off
from eyechart.store.layouts import verify_folder
from eyechart.store.writing import as_json, asked_record, encode
from eyechart.text import printable

log = logging.getLogger(__name__)
_TAKEN = ("response", "response_sha256", "timing", "batch")


class _Asked(NamedTuple):
    """Holds a call, with what it is matched by."""

    call: Call
    question: str  # its key without the model's settings
    settings: str  # a digest of those, without the cap
    checks: str  # a digest of what its reply is checked by; of a held reply, what it was first checked by


class _Held(NamedTuple):
    asked: _Asked
    stored: bytes  # the part of its record that is taken
    mark: Hashable  # tells this reply from another to the same call


class _Source(NamedTuple):
    study: Study
    held: list[_Held]  # its replies of the run's models
    pairs: dict[int, _Held]  # by the slot of the call that each would answer

    @property
    def name(self) -> str:
        return self.study.id or f"journal of {self.study.registration.pin}"

    @property
    def run(self) -> str:
        """Returns an id that a journal shares with the study that it becomes, wherever they lie."""
        began = text_at(self.study.contents.run, "starts", 0, "started_at")
        return digest([self.study.plan.stored, began]) if began else self.name


class Reuse:
    """Verifies studies or journals, and offers their replies. Of two for one call, the earlier counts."""

    def __init__(
        self, locations: Sequence[Location], state: State, reply_record: Callable[[int], Json]
    ) -> None:
        """Raises InputError if the run would pay for what its user meant to reuse."""
        # They are kept by wire name, since a label is no part of what was asked.
        self._planned: dict[str, list[Model]] = {}
        for model in state.plan.models:
            self._planned.setdefault(model.wire_name, []).append(model)
        self._other_revision = False  # whether a source holds a function that is stated to be another one
        self._sources = list(map(self._read, locations))
        names = {_wire_name(held) for source in self._sources for held in source.held}
        describe = _describing(state.plan.schedule.registration)
        wanted = {
            slot: describe(call)
            for slot, call in enumerate(state.plan.schedule.calls())
            if call.arm.model.wire_name in names
        }
        self._offers: dict[int, tuple[_Asked, _Held, _Source]] = {}  # by slot, those not taken yet
        self._marks: dict[int, Hashable] = {}  # by slot, of the reply that this study has
        for source in self._sources:
            source.pairs.update(_pairs(wanted, source.held))
            for slot, held in source.pairs.items():
                if state.has_reply(slot):
                    self._marks[slot] = _mark(reply_record(slot))
                elif slot not in self._offers and _stands(held, wanted[slot].call):
                    self._offers[slot] = wanted[slot], held, source
        self._refuse_paying(state, wanted)
        paired = {slot for source in self._sources for slot in source.pairs}
        if unfit := len(paired - self._offers.keys() - self._marks.keys()):
            log.info("Replies that do not stand under this run's cap, and are asked again: %s", f"{unfit:,}")

    def take(self, state: State, write: Callable[[str, Json], object]) -> bytes:
        """Write the replies to the calls that are due, until they make no more due. Returns the due slots."""
        while True:
            due = state.due_slots()
            offers = {slot: self._offers.pop(slot) for slot in list(self._offers) if due[slot]}
            taken = {
                slot: offer
                for slot, offer in offers.items()
                if not (state.is_settled(slot) or slot in state.awaited)
            }
            self._marks.update((slot, held.mark) for slot, (_, held, _) in taken.items())
            for source in self._sources:  # before its replies, so that none is ever there without this line
                self._account_for(source, state, write, needed=bool(taken or self._offers))
            for asked, held, source in taken.values():
                write("call", _record(asked, held, source))
            if not taken:
                return due

    def _account_for(
        self, source: _Source, state: State, write: Callable[[str, Json], object], *, needed: bool
    ) -> None:
        unused = Counter(map(_wire_name, source.held))
        unused.subtract(
            _wire_name(held) for slot, held in source.pairs.items() if self._marks.get(slot) == held.mark
        )
        left_out = [{"of": source.name, "model": name, "replies": count} for name, count in (+unused).items()]
        earlier = [
            {"by": source.name, **entry}
            for entry in objects(source.study.contents.run.get("unused"))
            if entry.get("model") in list(self._planned)
        ]
        folder = str(source.study.registration.folder.resolve())
        line = {"run": source.run, "folder": folder, "needed": needed, "unused": [*left_out, *earlier]}
        if state.reused.get(source.run) != line:
            write("reuse", line)

    def _read(self, location: Location) -> _Source:
        folder, records = location.folder, []

        def hold(call: Call, record: Json) -> Call:
            if call.reply is not None and call.arm.model.wire_name in self._planned:
                stored = encode({name: record[name] for name in _TAKEN if name in record})
                # An earlier release kept only the fact that the checks had changed.
                first_checks = text_at(record, "first_checks") or ("unknown" if call.rechecked else "")
                records.append((call, first_checks, stored, _mark(record)))
            return call

        may_be_recording = (folder / LOCK).exists() and not (folder / MANIFEST).exists()
        with locked(folder, "wait for it to end before you reuse it") if may_be_recording else nullcontext():
            study = verify_folder(folder, location.pins, keep=hold)
        if study.registration.imported:
            raise InputError(f"{folder} is an import, which holds no requests to match")
        wanted_models = {model.name for model in study.plan.models if model.wire_name in self._planned}
        for facts in study.contents.run["batches"].values() if study.contents.stage == "journal" else ():
            if facts["model"] in wanted_models and facts["state"] in ("submitting", "running"):
                raise InputError(
                    f"{folder} has a batch of {facts['model']} open, whose calls would be paid for twice: "
                    "first collect it there with --resume, or end it with --cancel"
                )
        held, describe = [], _describing(study.registration)
        for call, first_checks, stored, mark in records:
            if all(
                _is_another_function(call.arm.model, new) for new in self._planned[call.arm.model.wire_name]
            ):
                self._other_revision = True
            else:
                asked = describe(call)
                held.append(_Held(asked._replace(checks=first_checks or asked.checks), stored, mark))
        return _Source(study, held, {})

    def _refuse_paying(self, state: State, wanted: dict[int, _Asked]) -> None:
        models: dict[str, dict[str, Model]] = defaultdict(dict)  # by question and settings
        for asked in (reply.asked for source in self._sources for reply in source.held):
            models[asked.question][asked.settings] = asked.call.arm.model
        overlap = {slot: asked for slot, asked in wanted.items() if asked.question in models}
        if not (overlap or self._other_revision or state.replies):
            raise InputError(
                "nothing can be reused: no reply there is to one of this run's models, with the same images "
                "and prompt. To ask everything anew, give --no-reuse, or in Python reuse=[]"
            )
        # A model that is listed with several settings needs to have been asked with only one of them.
        matched = {asked.question for asked in overlap.values() if asked.settings in models[asked.question]}
        for slot, (call, question, _, _) in overlap.items():
            if question not in matched and not state.is_settled(slot):
                raise _other_settings(next(iter(models[question].values())), call.arm.model)


def _describing(registration: Registration) -> Callable[[Call], _Asked]:
    settings: dict[int, str] = {}
    checks: dict[tuple[str, str | None], str] = {}

    def describe(call: Call) -> _Asked:
        case, model = call.case, call.arm.model
        if id(model) not in settings:
            settings[id(model)] = digest(_uncapped(model))
        if (key := (case.id, model.coordinates)) not in checks:
            targets = [target._replace(lures=EMPTY) for target in case.targets]
            code = registration.sources[case.source].code
            checks[key] = digest(as_json([targets, code, model.coordinates]))[:16]
        question = call._replace(arm=call.arm._replace(model=model._replace(settings={}))).key
        return _Asked(call, question, settings[id(model)], checks[key])

    return describe


def _pairs(wanted: dict[int, _Asked], held: list[_Held]) -> dict[int, _Held]:
    """Where several cases ask the same, as blind controls do, a reply goes to the one most like its own."""
    likenesses: list[Callable[[_Asked], Hashable]] = [
        lambda asked: (asked.call.case.id, asked.call.prompt, asked.checks),
        lambda asked: asked.checks,
        lambda asked: (asked.call.case.id, asked.call.prompt),
        lambda asked: None,
    ]
    pairs: dict[int, _Held] = {}
    for likeness in likenesses:
        free: dict[Hashable, deque[_Held]] = defaultdict(deque)
        for reply in held:
            free[reply.asked.question, reply.asked.settings, likeness(reply.asked)].append(reply)
        for slot, asked in wanted.items() if held else ():
            if slot not in pairs and (alike := free.get((asked.question, asked.settings, likeness(asked)))):
                pairs[slot] = alike.popleft()
        held = [reply for alike in free.values() for reply in alike]
    return pairs


def _stands(held: _Held, call: Call) -> bool:
    """Returns whether the reply is one under the call's protocol, and within its cap."""
    old, new = held.asked.call.arm.model, call.arm.model
    old_cap, cap = cap_of(old.settings), cap_of(new.settings)
    if (old_cap, old.protocol.name) == (cap, new.protocol.name):
        return True
    # A newer protocol may tell a failure from what an older one took for a reply.
    response = answered(call, decode(held.stored)).response
    if response.reply is None or old_cap == cap or is_cut_off(response):
        return response.reply is not None and old_cap == cap
    # Without a count, no tokenizer makes more than a token of a byte.
    used = response.output_tokens or len(f"{response.reply}{response.reasoning}".encode(errors="replace"))
    return cap is None or min(used, old_cap or used) <= cap


def _record(asked: _Asked, held: _Held, source: _Source) -> Json:
    call, old = asked.call, held.asked.call
    origin, old_cap = old.origin or source.name, cap_of(old.arm.model.settings)
    if old_cap != cap_of(call.arm.model.settings) and ", where" not in origin:
        under = f"under a cap of {old_cap:,} tokens" if old_cap else "without a cap"
        origin += f", where they ended by themselves {under}"
    history: Json = {"origin": origin, "first_checks": held.asked.checks}
    if asked.checks != held.asked.checks:
        history["rechecked"] = True
    return {**asked_record(call), **decode(held.stored), **history}


def _wire_name(held: _Held) -> str:
    return held.asked.call.arm.model.wire_name


def _mark(record: Json) -> Hashable:
    return text_at(record, "response_sha256"), text_at(record, "timing", "requested_at")


def _is_another_function(old: Model, new: Model) -> bool:
    """Returns whether their author has stated that they differ, by giving each a revision of its own."""
    revisions = old.settings.get("revision"), new.settings.get("revision")
    return (
        new.wire_name.startswith("python:")
        and all(map(is_stated, revisions))
        and revisions[0] != revisions[1]
    )


def _other_settings(old: Model, new: Model) -> InputError:
    if new.wire_name.startswith("python:") and (revision := old.settings.get("revision")):
        return InputError(f"{new.name}: {how_to_state(revision)}; if it has, leave out reuse")
    before, after = _uncapped(old), _uncapped(new)
    changes = [
        f"{key} was {_shown(before, key)}, and is {_shown(after, key)}"
        for key in sorted({*before, *after})
        if before.get(key) != after.get(key)
    ]
    return InputError(
        f"the replies of {new.name} were given under other settings, so they would be paid for again. "
        "Give those settings, or to ask anew, --no-reuse, or in Python reuse=[]",
        changes[:10],
    )


def _shown(settings: Json, key: str) -> str:
    return printable(encode(at(settings, key)).decode(), 200)


def _uncapped(model: Model) -> Json:
    return {".".join(path): value for path, value in leaves(model.settings) if path[-1] not in CAP_KEYS}
