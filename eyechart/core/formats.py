"""Parsing stored JSON into records. Format 1 is converted to format 2 first. Bad shapes raise ValueError."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from sys import intern
from typing import Any

from .adaptive import CHECK_EVERY
from .files import Json, digest, get, require
from .kinds import KINDS
from .protocols import PROTOCOLS
from .reader import INTERPRETERS
from .records import (
    ANSWERS,
    ASIDE,
    COORDINATES,
    DEGRADATIONS,
    EMPTY,
    ENCODER,
    GRADES,
    LIKELIEST,
    SAID,
    UNSCORED,
    Arm,
    Case,
    Derived,
    Example,
    Image,
    Ladder,
    Model,
    Part,
    Prompt,
    Protocol,
    Registration,
    Source,
    Target,
    Training,
)
from .schedules import MAX_ADAPTIVE_CALLS, MAX_RUNGS, SCHEDULES, Aside, Plan

FORMAT = 2
TRANSFORMS = ("blind", "circular", *DEGRADATIONS, *ASIDE)
LABEL, READOUT = "label", "ridge/1"
ANSWER_RULES = {LIKELIEST: "likeliest/1", ENCODER: "encoder/1"}  # what a study with that answer requires
_KNOWN = (
    *INTERPRETERS,
    *KINDS,
    *PROTOCOLS,
    *SCHEDULES,
    *TRANSFORMS,
    *ANSWER_RULES.values(),
    LABEL,
    GRADES,
    UNSCORED,
)
_IMPORTS_1 = {  # format 1 had a protocol for each layout of imported row
    "vlm-perception-result/1": {"reply": "raw_response", "reasoning": "reasoning_trace", "error": "error"},
    "vlm-perception-judgment/1": {"reply": "judgment", "error": "error"},
}


def format_of(header: object) -> int:
    """Stops a file of a later release from being read without something that changes its meaning."""
    number: int = get(header, "format", int)
    require(number in (1, FORMAT), f"format {number} is not known to this release; upgrade eyechart")
    for name in get(header, "requires", list, ()):
        require(name in _KNOWN, f"it requires {name}, which is not known to this release; upgrade eyechart")
    return number


def read_header(header: Json) -> Registration:
    """Returns the registration without its cases."""
    sources = get(header, "probes" if format_of(header) == 1 else "sources", dict)
    return Registration(
        get(header, "name", str),
        {name: _source(name, entry, sources) for name, entry in sources.items()},
        {},
        get(header, "rules", dict),
        get(header, "seed", int, 0),
        get(header, "reps", int),
        get(header, "hypotheses", list, ()),
        get(header, "parent", str, None),
        get(header, "imported", dict, None),
    )


def _source(name: str, entry: Json, sources: Json) -> Source:
    prompts = {id_: _prompt(id_, prompt) for id_, prompt in get(entry, "prompts", dict).items()}
    design, code, dataset, probe = (
        get(entry, key, dict, EMPTY) for key in ("design", "code", "dataset", "probe")
    )
    difficulty, harder = get(entry, "difficulty", str, None), get(entry, "harder", str, "higher")
    ladder = _ladder(entry["ladder"], sources) if "ladder" in entry else None
    drawn = get(entry, "drawn", dict, EMPTY)
    return Source(name, prompts, difficulty, harder, design, code, dataset, ladder, probe, drawn)


def _ladder(entry: Json, sources: Json) -> Ladder:
    levels, guess = get(entry, "levels", list), get(entry, "guess", list, [0, 1])
    of = get(entry, "of", str, None)
    calls, round_size = get(entry, "calls", int, None), get(entry, "round_size", int, 16)
    numbers = all(type(level) in (int, float) for level in levels)
    require(
        numbers and 2 <= len(set(levels)) == len(levels) <= MAX_RUNGS,
        f"a ladder needs 2 to {MAX_RUNGS} different numbers",
    )
    require(
        list(map(type, guess)) == [int, int] and 0 <= guess[0] < guess[1] <= 10**6,
        "a ladder's guess is no fraction under 1",
    )
    require(of is None or of in sources, f"a ladder is of the source {of}, which is not registered")
    within = calls is None or (0 < calls <= MAX_ADAPTIVE_CALLS and round_size >= CHECK_EVERY)
    require(
        within,
        f"an adaptive ladder takes 1 to {MAX_ADAPTIVE_CALLS:,} calls, in rounds of {CHECK_EVERY} or more",
    )
    if (practice := get(entry, "practice", list, None)) is not None:
        usable = list(map(type, practice)) == [int, int] and min(practice) > 0
        require(calls and usable, "a practice needs an adaptive ladder, and two whole numbers above 0")
    unit = get(entry, "unit", str, "")
    return Ladder(levels, unit, (guess[0], guess[1]), of, calls, round_size, practice and tuple(practice))


def _coordinates(entry: Json) -> str | None:
    name: str | None = get(entry, "coordinates", str, None)
    require(name in (None, *COORDINATES), f"unknown coordinates '{name}'")
    return name


def _factors(entry: Json) -> Json:
    factors = {intern(name): level for name, level in get(entry, "factors", dict, {}).items()}
    require(
        all(isinstance(x, (str, int, float)) for x in factors.values()), "a factor is a list or an object"
    )
    return factors


def _prompt(id_: str, entry: Json) -> Prompt:
    examples = tuple(
        Example(_parts(example), get(example, "answer", str)) for example in get(entry, "examples", list, ())
    )
    system, schema = get(entry, "system", str, "") or None, get(entry, "schema", dict, None) or None
    return Prompt(
        get(entry, "template", str), get(entry, "reasoning", bool, False), system, examples, schema, id_
    )


def _parts(entry: Json) -> tuple[Part, ...]:
    return tuple(part if isinstance(part, str) else _image(part) for part in get(entry, "parts", list))


def _image(entry: Json) -> Image:
    name, size = get(entry, "name", str), get(entry, "size", list, None)
    named = re.fullmatch(r"[0-9a-f]{64}\.(?:png|jpg)", name)
    require(named, f"its image {name} is not named by a digest, so its path could leave the study")
    require(size is None or list(map(type, size)) == [int, int], "an image's size is not two whole numbers")
    facts = get(entry, "changes", list, ()), get(entry, "original", str, None), get(entry, "file", str, None)
    return Image(name, size and tuple(size), *facts)


def read_case(entry: Json, format_: int) -> Case:
    entry = _lifted_case(entry) if format_ == 1 else entry
    factors = _factors(entry)
    derived = get(entry, "derived", dict, None)
    if derived is not None:
        level = get(derived, "level", (int, float), None)
        derived = Derived(get(derived, "of", str), get(derived, "transform", str), level)
        require(derived.transform in TRANSFORMS, f"unknown transform '{derived.transform}'")
    targets = tuple(map(_target, get(entry, "targets", list)))
    cluster, pair, system = (get(entry, key, str, None) for key in ("cluster", "pair", "system"))
    id_, source, credit = get(entry, "id", str), get(entry, "source", str), get(entry, "credit", dict, EMPTY)
    parts, practice = _parts(entry), get(entry, "practice", bool, False)
    return Case(
        id_, intern(source), parts, targets, factors, cluster, derived, pair, system, credit, practice
    )


def _target(entry: Json) -> Target:
    kind, options = intern(get(entry, "kind", str)), tuple(get(entry, "options", list, ()))
    checks, lures = get(entry, "checks", list, ()), get(entry, "lures", dict, EMPTY)
    field, accepted = get(entry, "field", str, None), get(entry, "accepted", list, ())
    answer, tolerance = entry.get("answer"), entry.get("tolerance")
    coordinates, unscored = _coordinates(entry), get(entry, UNSCORED, bool, False)
    return Target(kind, answer, options, tolerance, checks, lures, field, accepted, coordinates, unscored)


def _lifted_case(old: Json) -> Json:
    image = {
        "name": get(old, "image", str, None),
        "size": old.get("size"),
        "changes": old.get("image_changes"),
    }
    return {
        **{key: old.get(key) for key in ("id", "factors", "pair", "credit")},
        "source": old.get("probe"),
        "parts": [*[image] * (image["name"] is not None), get(old, "question", str)],
        "targets": [
            {key: old.get(key) for key in ("kind", "answer", "options", "tolerance", "checks", "lures")}
        ],
        "derived": {"of": old.get("of", ""), "transform": "blind"} if "control" in old else None,
    }


def read_plan(
    registration: Registration,
    stored: Json,
    format_: int = FORMAT,
    protocols: Mapping[str, Protocol] = PROTOCOLS,
) -> Plan:
    stored = _lifted_plan(stored) if format_ == 1 else stored
    models = tuple(_model(entry, protocols) for entry in get(stored, "models", list))
    # Stops the calls of two models, or two kinds of answer, from being counted under one label.
    alike = len({(m.name, m.wire_name, m.answer) for m in models}) == len({m.name for m in models})
    require(alike, "two of its models have one label")
    schedule, arms, aside = get(stored, "schedule", dict), [], Aside(registration)
    for arm in get(schedule, "arms", list):
        source, cases = _named(registration.sources, arm, "source"), get(arm, "cases", list, None)
        require(all(isinstance(id_, str) for id_ in cases or ()), "an arm's cases are not ids")
        model, prompt = _named(dict(enumerate(models)), arm, "model"), _named(source.prompts, arm, "prompt")
        training = training_of(registration, aside(source.name, *ASIDE)) if model.answer == ENCODER else None
        named = arm.get("training") == (training and training.stated)
        require(named, f"the training that it names for {source.name} is not the registered one")
        arms.append(Arm(model, source.name, prompt, get(arm, "reps", int), cases, training))
    return Plan(models, _named(SCHEDULES, schedule, "name")(registration, arms), stored)


def _model(entry: Json, protocols: Mapping[str, Protocol]) -> Model:
    name, label = get(entry, "name", str), get(entry, LABEL, str, None)
    require((answer := get(entry, "answer", str, SAID)) in ANSWERS, f"unknown answer '{answer}'")
    protocol, settings = _named(protocols, entry, "protocol"), get(entry, "settings", dict)
    labelled = name if label else None
    return Model(label or name, protocol, settings, _coordinates(entry), _factors(entry), labelled, answer)


def training_of(registration: Registration, cases: Sequence[Case]) -> Training:
    """The seed is None for the rows of a table."""
    source = registration.sources.get(cases[0].source) if cases else None
    seed = source and source.drawn.get("seed")
    examples = digest([[case.shown, case.answer] for case in cases])
    return Training(cases, {"readout": READOUT, "seed": seed, "cases": len(cases), "sha256": examples})


def _named(known: Mapping[Any, Any], entry: Json, key: str) -> Any:
    name = get(entry, key, (str, int))
    require(name in known, f"the {key} {name} is not known to this release or its registration")
    return known[name]


def _lifted_plan(old: Json) -> Json:
    models: list[Json] = []
    arms = []
    for arm in get(old, "arms", list):
        model = {
            "name": get(arm, "model", str),
            "protocol": arm.get("protocol"),
            "settings": arm.get("settings"),
        }
        if columns := _IMPORTS_1.get(get(arm, "protocol", str)):
            model.update(protocol="import/1", settings=columns)
        models += [] if model in models else [model]
        cases = {} if arm.get("cases") == "all" else {"cases": get(arm, "cases", list)}
        asked = {"source": arm.get("probe"), "prompt": arm.get("prompt"), "reps": arm.get("reps"), **cases}
        arms.append({"model": models.index(model), **asked})
    unchanged = {key: old.get(key) for key in ("registration", "seed")}
    return {**unchanged, "models": models, "schedule": {"name": "fixed/1", "arms": arms}}
