"""Finds which calls of two sides ask the same thing, and how the conditions of those calls differ."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.analysis.frames import kind_of
from eyechart.core.files import Json, digest, sha256
from eyechart.core.records import Call, Case, Image, Part, Prompt, Scored
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.wording import expected
from eyechart.threads import on_all_cores

Key = Callable[[Call], Hashable]
Offered = tuple[Score, Tally]  # a side's study, and its calls
# These can differ between two cases that are paired.
_CASE_FACTS: dict[str, Callable[[Case], object]] = {
    "kind": kind_of,
    "options": lambda case: case.targets[0].options or None,
    "tolerance": lambda case: case.targets[0].tolerance,
    "system prompt": lambda case: case.system,
    "image size": lambda case: [image.size for image in case.images if image.size] or None,
}


class Change(NamedTuple):
    what: str
    a: str | None  # None if this side has no such setting
    b: str | None


def pairing(a: Offered, b: Offered) -> Callable[[Call], tuple[int, Hashable]]:
    """Returns a function that gives calls of the two sides one value if they are to be compared.

    The first part of the value is the same for calls that ask the same case.
    """
    numbers, condition = _case_numbers(a, b), condition_key(a[1], b[1])
    return lambda call: (numbers.get(id(call.case), -id(call.case)), condition(call))


def condition_key(a: Tally, b: Tally) -> Key:
    """A model on both sides is held against itself, and the others against each other. So are prompts."""
    models = set.intersection(*({call.model for call, _, _ in tally} for tally in (a, b)))
    asked = [{(call.case.source, call.prompt) for call, _, _ in tally} for tally in (a, b)]
    several = any(len(side) > len({source for source, _ in side}) for side in asked)
    prompts = set.intersection(*({prompt for _, prompt in side} for side in asked)) if several else set()
    return lambda call: (call.model in models and call.model, call.prompt in prompts and call.prompt)


def disagreements(a: Tally, b: Tally, key: Key) -> Iterator[tuple[Scored, Scored]]:
    """Yields the calls that were read differently. The nth call on a case is paired with the other's nth."""
    waiting: dict[Hashable, list[Scored]] = {}
    for scored in reversed(b.scored):
        waiting.setdefault(key(scored.call), []).append(scored)
    for scored in a:
        if others := waiting.get(key(scored.call)):
            other = others.pop()
            if (scored.outcome, scored.read) != (other.outcome, other.read):
                yield scored, other


def _case_numbers(a: Offered, b: Offered) -> dict[int, int]:
    """Numbers the paired cases by their `id()`, since one case id can name different cases in two studies."""
    numbers: dict[int, int] = {}

    def unpaired() -> list[list[Case]]:
        return [[case for case in tally.cases if id(case) not in numbers] for _, tally in (a, b)]

    def pair(key: Callable[[Case], Hashable], *, unique: bool = False, pictured: bool = True) -> None:
        """Pairs the cases that are left. Without `pictured`, two that both have images are never paired."""
        by_key: dict[Hashable, tuple[list[Case], list[Case]]] = {}
        for side, cases in enumerate(unpaired() if pictured else (a[1].cases, b[1].cases)):
            for case in cases:
                by_key.setdefault(key(case), ([], []))[side].append(case)
        for in_a, in_b in by_key.values():
            both = in_a + in_b
            if not (in_a and in_b) or (unique and len(both) > 2) or any(id(c) in numbers for c in both):
                continue
            if pictured or not all(case.images for case in both):
                numbers.update(dict.fromkeys(map(id, both), len(numbers)))

    pair(lambda case: _content(case, lambda image: image.name))
    # Releases differ in how they store one picture: with or without its metadata, and in a PNG's compression.
    pair(lambda case: _content(case, lambda image: image.original or image.digest), unique=True)
    asked = set.intersection(*({_question(case) for case in cases if case.images} for cases in unpaired()))
    paths = {
        image.name: score.study.registration.folder / score.study.registration.image_file(image)
        for (score, _), cases in zip((a, b), unpaired())
        for case in cases
        if _question(case) in asked
        for image in case.images
    }
    pixels = dict(zip(paths, on_all_cores(_pixel_digest, paths.values())))
    pair(lambda case: _content(case, lambda image: pixels.get(image.name) or image.name))
    if any(score.study.registration.imported for score, _ in (a, b)):
        # The question goes before the id, since ids that number the rows match by accident once rows move.
        for key in _question, lambda case: (case.id, _question(case)[1]):
            pair(key, unique=True, pictured=False)
    return numbers


def _content(case: Case, name: Callable[[Image], str]) -> str:
    factors = None if case.images else dict(case.factors)  # without an image, they say what was shown
    answers = [(target.field, target.checks or target.answer) for target in case.targets]
    return json.dumps([_plain(case.parts, name), factors, answers], sort_keys=True)


def _question(case: Case) -> tuple[str, str]:
    """Returns the question and its answer, in a form that does not depend on the tool that wrote them."""
    return " ".join(case.question.split()), expected(case).casefold()


def _plain(parts: Sequence[Part], name: Callable[[Image], str] = lambda image: image.name) -> list[object]:
    return [part if isinstance(part, str) else {"image": name(part)} for part in parts]


def _pixel_digest(path: Path) -> str | None:
    import PIL.Image

    try:
        with PIL.Image.open(path, formats=("PNG", "JPEG")) as image:
            return f"{image.size} {sha256(image.convert('RGBA').tobytes())}"
    except (OSError, SyntaxError, ValueError, PIL.Image.DecompressionBombError):
        return None


def changes(a: Offered, b: Offered, key: Key) -> Iterator[Change]:
    """Yields what differed between the sides, other than the replies and what an import does not record."""

    def differ(*facts: object) -> bool:
        known = (
            f is not None or not score.study.registration.imported for f, (score, _) in zip(facts, (a, b))
        )
        return facts[0] != facts[1] and all(known)

    first, second = _conditions(*a), _conditions(*b)
    for what in {**first, **second}:
        if differ(first.get(what), second.get(what)):
            yield Change(what, first.get(what), second.get(what))
    cases_b = {key(call): call.case for call, _, _ in b[1]}
    pairs = {
        call.case.id: (call.case, cases_b[key(call)]) for call, _, _ in a[1] if key(call) in cases_b
    }.values()
    for name, fact in _CASE_FACTS.items():
        if unlike := [(fact(x), fact(y)) for x, y in pairs if differ(fact(x), fact(y))]:
            examples = (None if value is None else _text(value) for value in unlike[0])
            yield Change(f"{name} of {len(unlike):,} of the cases, such as", *examples)


def _conditions(score: Score, tally: Tally) -> dict[str, str]:
    facts: list[tuple[str, Any]] = [("run", score.study.contents.run.get("starts"))]
    for kind in sorted({target.kind for case in tally.cases for target in case.targets}):
        rules = {**tally.rules, "kinds": tally.rules["kinds"].get(kind)}  # without those of the other kinds
        facts.append((f"reading rules for {kind}", digest(rules)[:12]))
    for arm in {(call.model, call.case.source, call.prompt): call.arm for call, _, _ in tally}.values():
        model, code = arm.model, score.study.registration.sources[arm.source].code
        facts += [("model", model.name), ("protocol", model.protocol.name)]
        if not score.study.registration.imported:  # an import's settings only name the keys of its rows
            facts.append(("settings", model.settings))
        facts += [("served model", served) for served in score.models[model.name].usage.served]
        facts += [("prompt", _prompt_facts(arm.prompt)), ("reps", arm.reps), ("code", dict(code))]
    values: dict[str, set[str]] = {}
    for name, fact in facts:
        for what, value in _flat(name, fact):
            values.setdefault(what, set()).add(_text(value))
    values.pop("run.started_at", None)  # no two runs share it
    return {what: " | ".join(sorted(texts)) for what, texts in values.items()}


def _prompt_facts(prompt: Prompt) -> Json:
    examples = digest([[_plain(example.parts), example.answer] for example in prompt.examples])
    return {
        "template": prompt.template,
        "reasoning": prompt.reasoning,
        "system": prompt.system,
        "examples": f"{len(prompt.examples)} ({examples[:12]})" if prompt.examples else None,
        "schema": prompt.schema and _text(prompt.schema),
    }


def _flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _flat(f"{name}.{key}", inner)
    elif isinstance(value, list) and all(isinstance(inner, dict) for inner in value):
        for inner in value:
            yield from _flat(name, inner)
    elif value is not None:
        yield name, value


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
