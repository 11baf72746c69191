"""The parts of a registration's header that a study chooses: its prompts and its hypotheses."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from eyechart.errors import InputError
from eyechart.protocols.base import Json
from eyechart.registration.cases import Part
from eyechart.registration.spec import Source, StudySpec
from eyechart.text import unknown

_NOT_FACTORS = ("model", "prompt", "chance")  # what else a hypothesis can be about


def choose_prompts(spec: StudySpec, parts: Mapping[str, tuple[Source, Part]]) -> dict[str, Json]:
    """By source, the prompts to register. Each takes those of the study's that it has, and needs one."""
    chosen, known = {}, {"default": None}
    for name, (source, part) in parts.items():
        offered = {**part.prompts, **spec.wordings, **source.wordings}
        known.update(dict.fromkeys(offered))
        default = "default" if "default" in offered else next(iter(offered))
        wanted = [default if id_ == "default" else id_ for id_ in source.prompts or spec.prompts or [default]]
        missing = [id_ for id_ in wanted if id_ not in offered]
        if missing and (source.prompts or missing == wanted):
            raise InputError(f"{name}: {unknown('prompt', missing[0], offered)}")
        chosen[name] = {
            id_: {"template": prompt.template, "reasoning": prompt.reasoning}
            for id_, prompt in offered.items()
            if id_ in wanted
        }
    for id_ in spec.prompts:
        if id_ not in known:
            raise InputError(unknown("prompt", id_, known))
    return chosen


def prompt_problems(prompts: Mapping[str, Json], cases: Mapping[str, Sequence[Json]]) -> list[str]:
    """A prompt may leave out `{question}` only where every case asks the same."""
    return [
        f"{name}: the prompt {id_} has no {{question}}, so the cases' questions would not be sent"
        for name, own in prompts.items()
        for id_, prompt in own.items()
        if "{question}" not in prompt["template"] and len({case["question"] for case in cases[name]}) > 1
    ]


def hypothesis_problems(hypotheses: Iterable[Json], cases: Mapping[str, Sequence[Json]]) -> list[str]:
    problems = []
    for number, hypothesis in enumerate(hypotheses, 1):
        probe, factor = hypothesis.get("probe", ""), hypothesis.get("factor", "")
        if probe not in cases:
            problems.append(f"hypothesis {number}: {unknown('probe', probe, cases)}")
            continue
        factors = [*dict.fromkeys(name for case in cases[probe] for name in case["factors"]), *_NOT_FACTORS]
        if factor not in factors:
            problems.append(f"hypothesis {number}, on {probe}: {unknown('factor', factor, factors)}")
    return problems
