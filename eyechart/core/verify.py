"""Verifying a study. Every decision to trust its bytes is made here, in the order of the format's page.

What cannot be true is refused. What is possible, and changes what a figure means, becomes a caveat.
"""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, Literal, NamedTuple

from .files import CALLS, INPUTS, MANIFEST, MAX_PROBLEMS, Files, Json, Pins, digest, get, require, sha256
from .formats import format_of, read_case, read_header, read_plan
from .kinds import KINDS
from .likeliest import Habits, answers_by_habit, habit_key, with_logprobs
from .protocols import IMPORT, at, objects, text_at, tokens
from .reader import check_keys, check_rules
from .records import ASIDE, ENCODER, HABIT, LIKELIEST, SAID, Call, Case, Image, Registration, Response
from .schedules import Adaptive, Fixed, Outcomes, Plan, Practised
from .score import reader_of, score

UNPINNED = "unpinned: checked only against itself"
# The settings whose value is one word from a provider's own list.
_ONE_WORD = re.compile(
    "(reasoning_)?effort|summary|type|display|verbosity|service_tier|thinkingLevel|mediaResolution"
    "|cache_implementation|mode"
)
_DATED = r"([-:](\d{4}-\d\d-\d\d|\d{8}|\d{3,4}|latest))?"

Keep = Callable[[Call, Json], Call]  # from a checked call and its record, what is to stay in memory


class Contents(NamedTuple):
    """What a layout's files hold, parsed and not yet trusted."""

    stage: Literal["registration", "journal", "sealed"]
    registration: Registration
    plan: Plan
    records: Callable[[Files], Iterator[Json]]  # the calls, in plan order
    roots: tuple[str, ...]  # the files whose pins cover all the others
    run: Json  # the facts of the run; `starts` has one entry for its start and one for each resumption
    preregistration: Json | None = None


class Study(NamedTuple):
    """A study whose evidence holds. Only `verify` makes one."""

    contents: Contents
    id: str | None  # the sha256 of manifest.json, once sealed
    pinned: bool
    calls: list[Call]  # every planned call, in plan order
    caveats: list[str]  # what must be said wherever one of its figures is shown
    digests: dict[str, str]

    @property
    def registration(self) -> Registration:
        return self.contents.registration

    @property
    def plan(self) -> Plan:
        return self.contents.plan

    def images(self) -> list[Image]:
        """Returns the images that its folder must hold."""
        return _needed_images(self.contents, self.calls)


def read_sealed(files: Files, manifest: Json | None = None) -> Contents:
    manifest = files.document(MANIFEST) if manifest is None else manifest
    format_, stored, run = format_of(manifest), get(manifest, "plan", dict), get(manifest, "run", dict)
    # Stops an edit of the registration or the calls. An edit of the manifest as well changes the study's id.
    files.expected += [
        (name, get(get(manifest, "files", dict), name, str), MANIFEST) for name in (INPUTS, CALLS)
    ]
    registration = read_registration(files)

    def records(files: Files) -> Iterator[Json]:
        lines = files.listing(CALLS, "calls")
        # Stops settings that were rewritten after the calls were made.
        same = get(next(lines), "plan_sha256", str) == digest(stored)
        require(same, f"the plan in {MANIFEST} is not the one that {CALLS} was recorded under")
        return lines

    run = {**run, "starts": get(run, "sittings" if format_ == 1 else "starts", list, [])}
    plan, claim = read_plan(registration, stored, format_), get(manifest, "preregistration", dict, None)
    return Contents("sealed", registration, plan, records, (MANIFEST,), run, claim)


def read_registration(files: Files) -> Registration:
    lines = files.listing(INPUTS, "cases")
    header = next(lines)
    registration, format_ = read_header(header), format_of(header)
    cases: dict[str, Case] = {}
    for entry in lines:
        try:
            case = read_case(entry, format_)
            # Stops a second case from taking the place of the one that a reader of the file meets first.
            require(cases.setdefault(case.id, case) is case, "duplicate id")
        except ValueError as error:
            files.refuse(f"case {at(entry, 'id')}: {error}")
    return registration._replace(cases=cases, folder=files.folder, pin=files.digests[INPUTS])


def verify(
    folder: Path,
    pins: Pins = (),
    read: Callable[[Files], Contents] = read_sealed,
    keep: Keep = lambda call, record: call,
) -> Study:
    """Raises EvidenceError, with the problems, unless the study holds. `read` parses its layout."""
    pins = list(pins)
    files = Files(folder, pins)  # The pins stop an edit that also recomputes every digest inside the study.
    try:
        contents = read(files)
        _check_registration(files, contents.registration)
        _check_images(files, contents.registration, known := _needed_images(contents, []))
        _check_plan(files, contents)
        _check_aside(contents.plan.schedule)
        calls = _checked_calls(files, contents, keep)
        if any(source.adaptive or source.drawn for source in contents.registration.sources.values()):
            names = {image.name for image in known}
            asked = (image for image in _needed_images(contents, calls) if image.name not in names)
            _check_images(files, contents.registration, asked)
    except (ValueError, RecursionError) as error:
        files.refuse(str(error))
    files.require_sound()
    pinned = contents.stage != "journal" and set(contents.roots) <= dict(pins).keys()
    study_id = files.digests[MANIFEST].removeprefix("sha256:") if contents.stage == "sealed" else None
    return Study(contents, study_id, pinned, calls, list(_caveats(contents, pinned, calls)), files.digests)


def _check_registration(files: Files, registration: Registration) -> None:
    # Stops rules that this release would read otherwise than their author's did.
    try:
        check_rules(registration.rules)
        for kind, entry in registration.rules["kinds"].items():
            require(kind in KINDS, f"unknown kind '{kind}'")
            check_keys(entry, {"read": list, **KINDS[kind].settings}, {})
    except ValueError as error:
        raise ValueError(f"the reading rules cannot be used: {error}") from None
    for case in registration.cases.values():
        try:
            require(case.source in registration.sources, f"its source {case.source} is not registered")
            # Stops cases that ask nothing of sight from counting in an accuracy.
            adaptive = registration.sources[case.source].adaptive
            require(adaptive or not case.practice, "it is practice, and its source is not adaptive")
            # Stops a case that any reply would pass, or that none could.
            fields = {target.field for target in case.targets if target.field and target.kind != "code"}
            whole = len(case.targets) == 1 and not case.targets[0].field
            require(
                whole or 0 < len(fields) == len(case.targets), "it needs one target, or one for each field"
            )
            for target in case.targets:
                read = target.kind in (*registration.rules["kinds"], "code", "json", "graded")
                require(read, f"no rule reads its kind, {target.kind}")
                KINDS[target.kind].validate(target)
        except ValueError as error:
            files.refuse(f"case {case.id}: has no usable check: {error}")


def _needed_images(contents: Contents, calls: list[Call]) -> list[Image]:
    """Of a pool, and of what a probe drew to set aside, a sealed study needs only the asked images."""
    registration = contents.registration
    pools = {name for name, source in registration.sources.items() if source.adaptive or source.drawn}
    asked = {call.case.id for call in calls if call.case.source in pools}
    spare = pools if contents.stage == "sealed" else ()
    return registration.images(
        c for c in registration.cases.values() if c.source not in spare or c.id in asked
    )


def _check_images(files: Files, registration: Registration, images: Iterable[Image]) -> None:
    for image in images:
        try:
            # Stops a picture from being swapped for another: a request names it by its digest alone.
            actual = sha256(files.whole(name := registration.image_file(image)))
            require(actual == image.digest, f"{name}: changed: it hashes to {actual}")
        except ValueError as error:
            users = (case.id for case in registration.cases.values() if image in case.parts)
            named = len(files.problems) < MAX_PROBLEMS and next(users, None)
            files.refuse(f"case {named}: image {error}" if named else f"image {error}")


def _check_plan(files: Files, contents: Contents) -> None:
    # Stops expected answers or rules that were changed once the replies had been seen.
    if (named := contents.plan.stored.get("registration")) != contents.registration.pin:
        files.refuse(f"the plan is for {named}, and {INPUTS} is {contents.registration.pin}")
    # Stops a study that holds because it claims nothing.
    require(contents.plan.schedule.size or contents.stage == "registration", "the plan has no calls")
    # Stops replies that have no request from passing as a recorded run.
    imports = any(model.protocol is IMPORT for model in contents.plan.models)
    require(not imports or contents.registration.imported, "the plan imports replies, and is not marked so")


def _check_aside(schedule: Fixed) -> None:
    cases, arms = schedule.registration.cases.values(), [a for a in schedule.arms if a.model.answer != SAID]
    if not arms:
        return
    by_source: dict[str, list[Case]] = {}
    for case in cases:
        by_source.setdefault(case.source, []).append(case)
    for arm in arms:
        scored, name = by_source.get(arm.source, []), arm.model.name
        require(all(case.choices for case in scored), f"{name} chooses an option, and {arm.source} has none")
        aside = schedule.aside(arm.source, *ASIDE)
        # Stops a habit or a readout from being fitted to the very cases that it is scored on.
        apart = {case.shown for case in aside}.isdisjoint(case.shown for case in scored)
        require(
            apart and all(case.choices for case in aside), f"{arm.source} scores a case that is set aside"
        )
        require(aside or arm.model.answer != ENCODER, f"{name} has no training for {arm.source}")
        answers: dict[Hashable, Counter[str]] = {}
        habit = schedule.aside(arm.source, HABIT) if arm.model.answer == LIKELIEST else ()
        needed = answers_by_habit([*scored, *habit])
        for case in habit:
            # Stops a habit from being taken from some of its cases, chosen by their replies.
            planned = (name, arm.prompt.id) in schedule.cases.get(case.id, (0, {}))[1]
            require(planned, f"{name} is not asked the case {case.id}, which its habit needs")
            key = habit_key(case)
            answers.setdefault(key, Counter(dict.fromkeys(needed[key], 0)))[case.answer] += 1
        # Stops the habit from telling which answers are common.
        balanced = all(len(set(counts.values())) == 1 for counts in answers.values())
        require(balanced, f"the habit cases of {arm.source} do not have each answer equally often")


def _decided(schedule: Fixed, places: Iterable[int], calls: list[Call]) -> list[Call]:
    """Returns the calls with each habit taken off. A call whose habit is not known yet has no answer."""
    if all(arm.model.answer != LIKELIEST for arm in schedule.arms):
        return calls
    habits = Habits(schedule, {s: call for s, call in zip(places, calls) if call.reply is not None}.get)
    return [habits.decided(call) or call._replace(response=Response()) for call in calls]


def _checked_calls(files: Files, contents: Contents, keep: Keep) -> list[Call]:
    schedule, calls, slots, last = contents.plan.schedule, [], bytearray(contents.plan.schedule.size), -1
    places = array("Q")  # the slot of each of the calls
    for record in contents.records(files):
        try:
            # Stops a call that was added, or given again with a better reply.
            slot, call = schedule.find(*names_of(record))
            require(not slots[slot], "repeated: recorded more than once")
            slots[slot], before, last = True, last, slot
            require(slot > before, "out of plan order")
            call = answered(call, record)
            _check_call(call, record)
            # Stops a call that has no reply from passing as a finished one where no ladder waited for it.
            on_ladder = (
                isinstance(schedule, Practised) and schedule.registration.sources[call.case.source].adaptive
            )
            require(not call.given_up or (on_ladder and call.reply is None), "it cannot have been given up")
            calls.append(keep(call, record))
            places.append(slot)
        except ValueError as error:
            label = _label(*(at(record, key) for key in ("case", "model", "prompt", "rep")))
            files.refuse(f"{label}: {error}")
    due = b"\1" * len(slots)
    if isinstance(schedule, Adaptive):
        due = _replayed(files, schedule, zip(places, calls))
    # Stops a miss from being dropped, and a case of a pool from being picked by anything but the rule.
    if differing := sum(map(int.__ne__, due, slots)):
        odd = ((call, wanted) for call, wanted, has in zip(schedule.calls(), due, slots) if wanted != has)
        for place, (call, wanted) in enumerate(islice(odd, 10), 1):
            problem = (
                "missing: planned, and not recorded" if wanted else "the adaptive rule did not choose it"
            )
            label = _label(call.case.id, call.model, call.prompt, call.rep)
            files.refuse(f"{label}: {problem}", differing - 9 if place == 10 else 1)
    return _decided(schedule, places, calls)


def _replayed(files: Files, schedule: Adaptive, recorded: Iterable[tuple[int, Call]]) -> bytes:
    """Returns, for each slot, whether the rule asks for it, given the recorded replies."""
    files.require_sound()  # only checked rules and cases are scored
    replies = {slot: call for slot, call in recorded if call.reply is not None or call.given_up}
    due = bytearray(schedule.size)
    rounds = schedule.rounds(outcomes_of(replies.get, schedule))
    while slots := next(rounds):
        for slot in slots:
            due[slot] = True
    return bytes(due)


def outcomes_of(reply_in: Callable[[int], Call | None], schedule: Fixed) -> Outcomes:
    """Scores a slot when the schedule first asks. `reply_in` gives a call with a reply, or one given up."""
    known, habits = dict[int, bool](), Habits(schedule, reply_in)
    read = reader_of(rules := schedule.registration.rules)

    def outcome_of(slot: int) -> bool | None:
        if slot not in known and (call := reply_in(slot)) and (call := habits.decided(call)):
            known[slot] = score([call], rules, read=read)[0].outcome == "correct"
        return known.get(slot)

    return outcome_of


def names_of(record: Json) -> tuple[str, str, str, int]:
    return (
        get(record, "case", str),
        get(record, "model", str),
        get(record, "prompt", str),
        get(record, "rep", int),
    )


def answered(call: Call, record: Json) -> Call:
    """The reply comes out of the recorded response, so there is no second copy to edit."""
    model, stored = call.arm.model, get(record, "response", dict, {})
    response = model.protocol.read(stored, model.settings)
    if model.answer == LIKELIEST:
        response = with_logprobs(response, stored, call.case.choices)
    duration = get(get(record, "timing", dict, {}), "duration_ms", (int, float), None)
    origin, batch = get(record, "origin", str, None), get(record, "batch", str, None)
    marks = "rechecked" in record, get(record, "given_up", bool, False)
    return Call(call.case, call.arm, call.rep, response, duration, origin, batch, *marks)


def _check_call(call: Call, record: Json) -> None:
    # These digests name the call that a careless edit touched. Only format 1 has one of the request.
    for part in ("request", "response") if "request_sha256" in record else ("response",):
        stated, actual = record.get(f"{part}_sha256"), digest(record.get(part))
        require(stated == actual, f"the {part} changed: {part}_sha256 is {stated}, it hashes to {actual}")
    # Stops a reply to another question, picture, model, server or setting from standing in for this one.
    recorded, planned = record.get("request"), call.request
    if recorded != planned and not (recorded is None and call.reply is None):
        raise ValueError(
            f"the request is not the planned one: it differs in {_difference(recorded, planned)}"
        )
    # Stops a call from being taken for another when a later study reuses it.
    require("key" not in record or record["key"] == call.key, "its key is not that of its request")


def _difference(recorded: Any, planned: Any, path: str = "request") -> str:
    if isinstance(recorded, list) and isinstance(planned, list):
        recorded, planned = dict(enumerate(recorded)), dict(enumerate(planned))
    if isinstance(recorded, dict) and isinstance(planned, dict):
        for key in {**planned, **recorded}:
            if recorded.get(key, ...) != planned.get(key, ...):
                return _difference(recorded.get(key), planned.get(key), f"{path}.{key}")
    return path


def _label(case: object, model: object, prompt: object, rep: object) -> str:
    return f"call {case} ({model}, prompt {prompt}, rep {rep})"


def _caveats(contents: Contents, pinned: bool, calls: list[Call]) -> Iterator[str]:
    if contents.stage == "journal":
        yield "a journal: the run is not sealed, and has no id"
    if not pinned:
        yield UNPINNED
    if contents.registration.imported:
        yield "imported, and not pre-registered"
    if any(call.response.marked for call in calls):
        yield "the outcomes are its source's own marks; score --reread gives eyechart's reading"
    # An invented date of registration: nothing in a study can show it.
    if contents.preregistration is not None:
        yield preregistration_claim(contents.preregistration)
    # Wrong replies cut from the end of a journal, and then asked again.
    if (resumed := len(contents.run.get("starts", ())) - 1) > 0:
        yield f"the run was resumed {'once' if resumed == 1 else f'{resumed:,} times'}"
    # Replies that were chosen with knowledge of what they say.
    for origin, count in Counter(call.origin for call in calls if call.origin).items():
        yield f"{count:,} of the calls were taken from the study {origin}"
    yield from _unused(contents.run)
    if batched := sum(call.batch is not None for call in calls):
        yield f"{batched:,} of the calls were sent in batches, and so have no latency"
    if ids := list(dict.fromkeys(call.case.id for call in calls if call.rechecked)):
        listed = ", ".join(ids[:20]) + f" and {len(ids) - 20:,} more" * (len(ids) > 20)
        when = "after their replies were seen"
        yield f"the answers or checks of these cases were set or changed {when}: {listed}"
    yield from _coverage(contents)
    # A hint, a list of allowed answers or a system prompt that is sent as a setting.
    for name, fields in dict.fromkeys((m.name, _unregistered(m.settings)) for m in contents.plan.models):
        if fields:
            yield f"{name} was sent text that the registration lacks, in: {fields}"
    yield from dict.fromkeys(_other_models(calls))
    yield from _labels_and_habits(contents.plan)
    yield from _adaptive(contents, calls) if calls else ()


def _unused(run: Json) -> Iterator[str]:
    """Guards against wrong replies that were dropped, or asked again until they were right."""
    counts: Counter[tuple[bool, str]] = Counter()
    for entry in objects(run.get("unused")):
        counts["by" in entry, text_at(entry, "model")] += tokens(entry, "replies")
    for (earlier, model), count in sorted(counts.items()):
        who = "the studies that this one reuses" if earlier else "this study"
        yield (
            f"{who} left out or asked again {count:,} of the earlier replies of {model}, which was chosen "
            "after the replies were seen"
        )


def _adaptive(contents: Contents, calls: list[Call]) -> Iterator[str]:
    """Guards against reading failed calls as poor sight, and an adaptive run's counts as an accuracy."""
    for model, count in Counter(call.model for call in calls if call.given_up).items():
        yield f"{model}: {count:,} of its calls kept failing, and each counts as a miss on its ladder"
    aside = {case.source for case in contents.registration.cases.values() if case.aside}
    sources = {name: source for name, source in contents.registration.sources.items() if name not in aside}
    if pools := [source for source in sources.values() if source.adaptive]:
        names = sorted({"the degraded copies" if s.ladder and s.ladder.of else s.name for s in pools})
        where = f" in {', '.join(names)}" if len(pools) < len(sources) else ""
        so = "so only the thresholds there can be compared, not accuracy"
        yield f"levels were chosen adaptively{where}, {so}"


def _labels_and_habits(plan: Plan) -> Iterator[str]:
    """Guards against a label that passes one model or answer for another, and a habit that was left on."""
    for name, wire, answer in dict.fromkeys((m.name, m.wire_name, m.answer) for m in plan.models):
        suffix = f" ({answer})" * (answer != SAID)
        if not re.fullmatch(rf"{re.escape(wire)}( \((default|\w+=[^()]*)\))?{re.escape(suffix)}", name):
            yield f"{name} is the label of {wire}{suffix}"
    sources, lacking = {a.source for a in plan.schedule.arms if a.model.answer == LIKELIEST}, Counter[str]()
    known = {source: set(map(habit_key, plan.schedule.aside(source, HABIT))) for source in sources}
    for case in plan.schedule.registration.cases.values() if sources else ():
        if case.source in sources and not case.aside and habit_key(case) not in known[case.source]:
            lacking[case.source] += 1
    for source, count in lacking.items():
        yield f"`likeliest` takes no habit off {count:,} cases in {source}: too few have their options"


def _other_models(calls: list[Call]) -> Iterator[str]:
    """Guards against another model under this name. A server may add a date or revision, or put __ for /."""
    served: dict[tuple[str, str], list[tuple[str, int]]] = {}  # by label too, since each may be a revision
    counts = Counter(
        (c.model, c.arm.model.wire_name, c.response.served) for c in calls if c.reply is not None
    )
    for (label, model, said), count in counts.most_common():
        served.setdefault((label, model), []).extend([(said, count)] if said else [])
    for (label, model), names in served.items():
        stem = re.escape(model.partition(":")[2].removeprefix("models/").removesuffix("-latest"))
        same = re.compile(rf"(models/)?{stem.replace('/', '(/|__)')}{_DATED}(@.*)?", re.IGNORECASE)
        if len(names) > 1:
            listed = ", ".join(f"{said} ({count:,})" for said, count in names[:10])
            yield f"the served model changed during the run of {label}: {listed}"
        elif names and not same.fullmatch(names[0][0]):
            yield f"{model} was answered by a server that calls its model {names[0][0]}"


def preregistration_claim(source: Json) -> str:
    address = f"hf://datasets/{source.get('dataset')}@{source.get('revision')}/{source.get('path', '')}"
    return f"its author claims, unchecked, that the registration was published before the run at {address}"


def _coverage(contents: Contents) -> Iterator[str]:
    """Guards against misses left out of a plan. Each model counts alone, unless all were asked the same."""
    registration, schedule = contents.registration, contents.plan.schedule
    asked: dict[str, dict[tuple[str, str], set[str] | None]] = {}  # by model, source and prompt; None is all
    cases = [case for case in registration.cases.values() if not case.aside]
    sizes, without_options = Counter(c.source for c in cases), {c.source for c in cases if not c.choices}
    choosing = {arm.model.name for arm in schedule.arms if arm.model.answer != SAID}
    for arm in (arm for arm in schedule.arms if arm.source in sizes):
        cells, cell = asked.setdefault(arm.model.name, {}), (arm.source, arm.prompt.id)
        earlier = cells.get(cell, set())
        cells[cell] = None if arm.cases is None or earlier is None else earlier | set(arm.cases)
    alike = all(cells == next(iter(asked.values())) for cells in asked.values())
    for model, cells in islice(asked.items(), 1 if alike else None):
        whose, taken = "" if alike else f"{model}: ", Counter[str]()
        for source in dict.fromkeys(source for source, _ in cells):
            lists = {prompt: ids for (name, prompt), ids in cells.items() if name == source}
            whole = None in lists.values()
            taken[source] = (
                sizes[source] if whole else len({id_ for ids in lists.values() for id_ in ids or ()})
            )
            for prompt, ids in lists.items():
                if ids is not None and len(ids) < taken[source]:
                    of = f" of {source}" if len(registration.sources) > 1 else ""
                    yield f"{whose}{len(ids):,} of {sizes[source]:,} cases{of} with prompt {prompt}"
        askable = len(cases) - sum(sizes[source] for source in without_options if model in choosing)
        if (planned := sum(taken.values())) < askable:
            yield f"{whose}{planned:,} of {len(cases):,} registered cases"
        prompts = sum(len(registration.sources[source].prompts) for source in taken)
        if len(cells) < prompts and not registration.imported:
            yield f"{whose}{len(cells)} of {prompts} registered prompts"
    if not registration.imported:
        for reps in sorted({arm.reps for arm in schedule.arms if arm.source in sizes} - {registration.reps}):
            yield f"reps: {reps} planned, {registration.reps} registered"


def _unregistered(settings: Json) -> str:
    """Names the fields that hold more than numbers, flags and a provider's own words."""

    def plain(key: str, value: object) -> bool:
        if isinstance(value, dict):
            return all(re.fullmatch(r"[A-Za-z]\w{0,39}", name) and plain(name, value[name]) for name in value)
        word = isinstance(value, str) and _ONE_WORD.fullmatch(key) and re.fullmatch(r"\w{1,32}", value)
        return bool(word) or not isinstance(value, (str, list))

    groups = (group for key in ("fields", "generation") if isinstance(group := settings.get(key), dict))
    return ", ".join(key for group in groups for key, value in group.items() if not plain(key, {key: value}))
