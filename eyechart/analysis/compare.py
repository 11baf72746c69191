"""Two models or runs on the same cases. Cases are paired by what they ask, never by their ids."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from eyechart.analysis.conditions import Change, changes
from eyechart.errors import InputError, require_extra
from eyechart.evidence.calls import Call
from eyechart.protocols.base import Json
from eyechart.scoring.marks import Mark
from eyechart.scoring.tally import Score, Tally
from eyechart.text import unknown

if TYPE_CHECKING:
    from eyechart.analysis.paired import Difference

_Key = Callable[[Call], Hashable]


class Side(NamedTuple):
    """A study, or its calls to one model or with one prompt."""

    score: Score
    model: str | None = None
    prompt: str | None = None


class Part(NamedTuple):
    """The paired calls of one probe, or of all."""

    probe: str | None
    a: Tally
    b: Tally
    difference: Difference | None  # None if a call has no reply
    adjusted_p: float | None = None  # across the probes


class Disagreement(NamedTuple):
    a: tuple[Call, Mark]
    b: tuple[Call, Mark]


@dataclass(frozen=True)
class Comparison:
    a: Side
    b: Side
    overall: Part
    probes: tuple[Part, ...]
    unpaired: tuple[int, int]  # the calls of each side that the other has no match for
    disagreements: tuple[Disagreement, ...]  # those with different outcomes first
    changes: tuple[Change, ...]

    @property
    def complete(self) -> bool:
        return self.a.score.complete and self.b.score.complete


def compare(a: Side, b: Side) -> Comparison:
    require_extra("report", "scipy")
    from eyechart.analysis.inference import holm

    a, b = _resolved(a), _resolved(b)
    offered = _calls(a), _calls(b)
    key = _pairing(*offered)
    shared = set(map(key, offered[0].calls)) & set(map(key, offered[1].calls))
    if not shared:
        raise InputError(
            "the two sides have no case in common: the same image, question and answer, "
            "with the same model and prompt where a side has several; choose with --model or --prompt"
        )
    first, second = (tally.by(lambda call: key(call) in shared)[True] for tally in offered)
    probe_of = {key(call): call.arm.probe for call in first.calls}
    others = second.by(lambda call: probe_of[key(call)])
    probes = [
        _part(probe, tally, others[probe], key)
        for probe, tally in first.by(lambda call: probe_of[key(call)]).items()
    ]
    adjusted = holm([part.difference.p if part.difference else 1.0 for part in probes])
    return Comparison(
        a,
        b,
        _part(None, first, second, key),
        tuple(part._replace(adjusted_p=p if part.difference else None) for part, p in zip(probes, adjusted)),
        (offered[0].planned - first.planned, offered[1].planned - second.planned),
        tuple(
            sorted(
                _disagreements(first, second, key), key=lambda pair: pair.a[1].outcome == pair.b[1].outcome
            )
        ),
        tuple(changes((a.score, first), (b.score, second), key)),
    )


def _resolved(side: Side) -> Side:
    """With the model's whole name, which may have been given without its provider or owner."""
    models = list(dict.fromkeys(model for model, _, _ in side.score.groups))
    model = side.model
    if model is not None and model not in models:
        fitting = [name for name in models if name.endswith((f":{model}", f"/{model}"))]
        if len(fitting) != 1:
            raise InputError(f"{side.score.study.name}: {unknown('model', model, fitting or models)}")
        model = fitting[0]
    prompts = dict.fromkeys(prompt for name, _, prompt in side.score.groups if model in (None, name))
    if side.prompt is not None and side.prompt not in prompts:
        raise InputError(f"{side.score.study.name}: {unknown('prompt', side.prompt, prompts)}")
    return side._replace(model=model)


def _calls(side: Side) -> Tally:
    return side.score.headline.by(
        lambda call: side.model in (None, call.arm.model) and side.prompt in (None, call.arm.prompt)
    )[True]


def _pairing(a: Tally, b: Tally) -> _Key:
    """A side with several models is paired model for model, and likewise with prompts."""
    by_model = any(len({call.arm.model for call in tally.calls}) > 1 for tally in (a, b))
    by_prompt = any(
        len(asked := {call.arm[1:3] for call in tally.calls}) > len({probe for probe, _ in asked})
        for tally in (a, b)
    )
    numbers: dict[str, int] = {}
    # By the case's identity, since one id can name different cases in the two studies.
    content = {id(case): numbers.setdefault(_content(case), len(numbers)) for case in (*a.cases, *b.cases)}
    return lambda call: (content[id(call.case)], by_model and call.arm.model, by_prompt and call.arm.prompt)


def _content(case: Json) -> str:
    shown = case["image"] or case["factors"]  # an import has no images, and its factors say what was shown
    expected = case.get("checks") or case.get("answer")
    return json.dumps([shown, case["question"], expected], sort_keys=True)


def _part(probe: str | None, a: Tally, b: Tally, key: _Key) -> Part:
    from eyechart.analysis.paired import by_case, difference

    return Part(
        probe, a, b, difference(by_case(a, key), by_case(b, key)) if a.complete and b.complete else None
    )


def _disagreements(a: Tally, b: Tally, key: _Key) -> Iterator[Disagreement]:
    """Calls that were read differently. The nth call on a case is held against the other side's nth."""
    waiting: dict[Hashable, list[tuple[Call, Mark]]] = {}
    for call, mark in zip(reversed(b.calls), reversed(b.marks)):
        waiting.setdefault(key(call), []).append((call, mark))
    for call, mark in a:
        if others := waiting[key(call)]:
            other = others.pop()
            if (mark.outcome, mark.read) != (other[1].outcome, other[1].read):
                yield Disagreement((call, mark), other)
