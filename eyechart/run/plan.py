"""Making the plan, and refusing what a model cannot take. Standard library only, for `run --show`."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import COORDINATES, EMPTY, Arm, Call, Case, Image, Model, Registration, by_digest
from eyechart.core.schedules import Plan
from eyechart.errors import InputError
from eyechart.run.fingerprint import fingerprint
from eyechart.run.function import Function
from eyechart.run.models import ModelSpec, by_planned_name
from eyechart.run.providers import ImageLimits
from eyechart.settings import check_values
from eyechart.store.writing import plan_of
from eyechart.text import counted, unknown

log = logging.getLogger(__name__)


class Selection(NamedTuple):
    """Which part of a registration to ask. None is all of it, as registered."""

    cases: Sequence[str] | None = None
    prompts: Sequence[str] | None = None
    limit: int | None = None
    reps: int | None = None


EVERYTHING = Selection()


def make_plan(
    registration: Registration,
    models: Sequence[ModelSpec],
    selection: Selection = EVERYTHING,
    resolved: Mapping[str, Json] = EMPTY,
) -> Plan:
    """Every model, asked the selected cases with the selected prompts. Needs no key, network or weights.

    `resolved` holds the settings of local models by name; a plan that is only shown can do without them.
    """

    @cache
    def planned(name: str, reasoning: bool) -> Model:
        spec = specs[name]
        if reasoning and spec.provider == "sie" and "reasoning_fields" not in spec.settings:
            log.warning("%s has no switch for reasoning, so a prompt that turns it on is sent as it is", name)
        return planned_model(spec, reasoning, resolved.get(name, {}), text_only)

    specs = by_planned_name(models)
    text_only = not all(case.images for case in registration.cases.values())
    arms = selected_arms(registration, list(specs), selection, planned)
    try:
        plan = plan_of(registration, arms)
    except ValueError as error:
        raise InputError(str(error)) from None
    for call in first_reps(plan):
        if specs[call.model].hosted:
            _check_request(call)
        places = [target for target in call.case.targets if target.kind in PLACE_KINDS]
        if not (call.arm.model.coordinates or all(target.coordinates for target in places)):
            cause = "nothing says how it writes a box or a point; give --coordinates"
            raise _refusal(call, f"{cause} ({', '.join(COORDINATES)})")
    return plan


def planned_model(spec: ModelSpec, reasoning: bool, resolved: Json, text_only: bool) -> Model:
    if spec.function is not None:
        resolved = {"revision": spec.settings.get("revision") or fingerprint(spec.function)}
    local = Model(spec.planned_name, PROTOCOLS["local/2"], resolved)
    model = spec.server().planned(reasoning, text_only) if spec.hosted else local
    return model._replace(coordinates=spec.settings.get("coordinates"))


def selected_arms(
    registration: Registration,
    names: Sequence[str],
    selection: Selection,
    planned: Callable[[str, bool], Model],
) -> list[Arm]:
    """`planned` gives the model of a name, for a prompt that does or does not turn reasoning on."""
    if registration.imported:
        raise InputError(f"{registration.name} is an import: it has no images to ask about")
    check_values({"limit": selection.limit, "reps": selection.reps})
    known = dict.fromkeys(prompt for source in registration.sources.values() for prompt in source.prompts)
    for prompt_id in selection.prompts or ():
        if prompt_id not in known:
            raise InputError(unknown("prompt", prompt_id, known))
    chosen = _selected_cases(registration, selection)
    arms = [
        Arm(planned(name, prompt.reasoning), source, prompt, selection.reps or registration.reps, cases)
        for name in names
        for source, cases in chosen.items()
        for prompt_id, prompt in sorted(registration.sources[source].prompts.items())
        if not selection.prompts or prompt_id in selection.prompts
    ]
    if not arms:
        raise InputError("nothing to ask: none of the chosen cases has one of the chosen prompts")
    return arms


def _selected_cases(registration: Registration, selection: Selection) -> dict[str, list[str] | None]:
    """By source, a list of ids, or None for all. A pair stays whole, and a derived case follows its own."""
    cases = registration.cases
    registered = Counter(case.source for case in cases.values())
    if not selection.cases and selection.limit is None:
        return dict.fromkeys(registered)

    def unit(case: Case) -> tuple[str, str, str]:
        case = cases.get(case.derived.of, case) if case.derived else case
        return (case.source, "case", case.id) if case.pair is None else (case.source, "pair", case.pair)

    for case_id in selection.cases or ():
        if case_id not in cases:
            raise InputError(unknown("case", case_id, cases))
    named = {unit(cases[case_id]) for case_id in selection.cases or ()}
    taken: dict[str, set[tuple[str, str, str]]] = {}
    chosen: dict[str, list[str]] = {}
    for case in cases.values():
        own, units = unit(case), taken.setdefault(case.source, set())
        if own in units or ((not named or own in named) and len(units) != selection.limit):
            units.add(own)
            chosen.setdefault(case.source, []).append(case.id)
    return {source: None if len(ids) == registered[source] else ids for source, ids in chosen.items()}


def first_reps(plan: Plan) -> Iterator[Call]:
    """One call for each case and arm: its other reps have the same request."""
    cases = plan.schedule.registration.cases
    for case_id, (_, arms) in plan.schedule.cases.items():
        yield from (Call(cases[case_id], arm) for _, arm in arms.values())


def batch_rounds(plan: Plan) -> str:
    """What to expect of a model that is asked in batches."""
    sources = plan.schedule.registration.sources
    ladders = (sources[arm.source].ladder for arm in plan.schedule.arms)
    # Degraded copies begin a round after their clean cases.
    most = max(
        -(-each.calls // each.round_size) + bool(each.of) if each and each.calls else 1 for each in ladders
    )
    rounds = "1 round, which" if most == 1 else f"up to {most:,} rounds, one after another, each of which"
    return f"in batches, at half the price, in {rounds} can take a day; a budget adds rounds"


def _check_request(call: Call) -> None:
    """The protocol must carry the conversation, and write nothing where the user's fields have a value."""
    model = call.arm.model
    without_fields = model._replace(settings={**model.settings, "fields": {}})
    try:
        request = model.protocol.request(without_fields, call.conversation, by_digest)
    except ValueError as error:
        raise _refusal(call, str(error)) from None
    fields, written = model.settings["fields"], request["body"] if request else {}
    for key in sorted(fields.keys() & written.keys()):
        both = isinstance(fields[key], dict) and isinstance(written[key], dict)
        for name in [f"{key}.{inner}" for inner in written[key] if inner in fields[key]] if both else [key]:
            raise InputError(
                f"{model.name}: the field '{name}' cannot be used: eyechart writes it for this study; "
                "put a system prompt in a prompt's `system`, and other text in its template"
            )


def _refusal(call: Call, cause: str) -> InputError:
    return InputError(
        f"{call.model} cannot be asked case {call.case.id} with the prompt {call.prompt}: {cause}"
    )


def check_plan(plan: Plan, models: Sequence[ModelSpec]) -> None:
    """Refuse a conversation that a function cannot take, and list the images that a provider would reject."""
    registration, specs = plan.schedule.registration, by_planned_name(models) if models else {}
    servers = [spec.server() for spec in specs.values() if spec.hosted]
    limits = {server.name: server.provider.limits for server in servers if not server.compatible}
    functions = {name: Function(spec.function) for name, spec in specs.items() if spec.function is not None}
    problems: dict[tuple[str, str], str] = {}

    @cache
    def file_size(name: str) -> int:
        return (registration.folder / registration.image_file(Image(name))).stat().st_size

    for call in first_reps(plan) if limits or functions else ():
        if call.model in functions and (cause := functions[call.model].objection(call.conversation)):
            raise _refusal(call, cause)
        if call.model in limits:
            images = call.conversation.images
            sizes = [file_size(image.name) for image in images]
            if excess := _excess(images, sizes, limits[call.model]):
                problems[call.case.id, call.model] = f"{excess[0]}, and {call.model} takes {excess[1]}"
    if problems:
        listed = [f"case {case_id}: {problem}" for (case_id, _), problem in problems.items()]
        raise InputError(
            f"{counted(len(problems), 'image')} past a provider's limit, so nothing was sent", listed
        )


def _excess(images: list[Image], sizes: list[int], limits: ImageLimits) -> tuple[str, str] | None:
    """What is too much in one request, and the limit."""
    which = "its image is" if len(images) == 1 else "one of its images is"
    side = max((max(image.size or (0,)) for image in images), default=0)
    most_side = min(limits.side, limits.side_among_many) if len(images) > limits.many else limits.side
    if len(images) > limits.images:
        return f"it has {len(images):,} images", f"{limits.images:,}"
    if max(sizes, default=0) > limits.image_bytes:
        return f"{which} {max(sizes) / 2**20:.1f} MB", f"{limits.image_bytes / 2**20:g} MB"
    if sum(sizes) > limits.request_bytes:
        together = which if len(images) == 1 else "its images together are"
        return f"{together} {sum(sizes) / 2**20:.1f} MB", f"{limits.request_bytes / 2**20:g} MB"
    return (f"{which} {side:,} px on a side", f"{most_side:,}") if side > most_side else None
