"""Making the plan: every model, asked the chosen cases of each probe with the chosen prompts."""

from __future__ import annotations

import logging
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from eyechart.errors import InputError
from eyechart.evidence.encoding import decode, encode
from eyechart.evidence.plan import Arm, Plan
from eyechart.evidence.registration import Registration, image_digest
from eyechart.protocols.base import Json
from eyechart.protocols.local import PROTOCOL as LOCAL
from eyechart.recording import local
from eyechart.recording.endpoint import Endpoint, Server, endpoint_for
from eyechart.recording.models import Model, is_count
from eyechart.text import counted, unknown

log = logging.getLogger(__name__)


class Part(NamedTuple):
    """Which part of a registration to ask. None is all of it, as registered."""

    cases: Sequence[str] | None = None
    prompts: Sequence[str] | None = None
    limit: int | None = None
    reps: int | None = None


WHOLE = Part()


class Subject:
    """A model made ready to be asked: its name in the plan, and its request for any case."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.server = Server(model) if model.hosted else None
        self.name = model.name
        if model.provider == "hf" and os.path.isdir(model.bare_name):
            self.name = f"hf:{Path(model.bare_name).resolve().name}"  # a path says too much about its owner
        self.resolved: Json = {}
        self.endpoints: dict[bool, Endpoint] = {}  # by whether the prompt turns reasoning on

    def resolve(self, earlier: Json | None, ray: str | None) -> None:
        """Fix a local model's settings. A resumed run keeps its commit, though the Hub may have moved on."""
        if self.model.provider == "hf":
            kept = {"revision": earlier["revision"]} if earlier and "revision" in earlier else {}
            self.resolved = local.resolve(self.model.bare_name, {**kept, **self.model.settings}, ray)

    def terms(self, reasoning: bool) -> Json:
        """The protocol and settings of an arm."""
        if self.server is None:
            return {"protocol": LOCAL.name, "settings": self.resolved}
        if reasoning not in self.endpoints:
            self.endpoints[reasoning] = endpoint_for(self.model, self.server, reasoning)
            if reasoning and self.model.provider == "sie" and "reasoning_fields" not in self.model.settings:
                log.warning(
                    "%s has no switch for reasoning, so a prompt that turns it on is sent as it is", self.name
                )
        return {
            "protocol": self.endpoints[reasoning].protocol.name,
            "settings": self.endpoints[reasoning].settings,
        }

    def request(self, registration: Registration, case: Json, arm: Arm) -> Json:
        prompt, reasoning = registration.prompt(case, arm.prompt), reasons(registration, arm)
        if self.server is None:
            return LOCAL.request(self.name, prompt, image_digest(case), reasoning)
        return self.endpoints[reasoning].request(prompt, case["image"])


def reasons(registration: Registration, arm: Arm) -> bool:
    return bool(registration.prompts(arm.probe)[arm.prompt].get("reasoning"))


def subjects_for(models: Sequence[Model]) -> dict[str, Subject]:
    subjects: dict[str, Subject] = {}
    for subject in map(Subject, models):
        if subject.name in subjects:
            raise InputError(f"{subject.name} is given twice; to compare two settings of it, make two runs")
        subjects[subject.name] = subject
    if not subjects:
        raise InputError("no model: name one with --model")
    return subjects


def make_plan(registration: Registration, subjects: dict[str, Subject], part: Part) -> Plan:
    if "imported" in registration.header:
        raise InputError(f"{registration.name} is an import: it has no images to ask about")
    for what, number in (("limit", part.limit), ("reps", part.reps)):
        if number is not None and not is_count(number):
            raise InputError(f"{what} must be a whole number above 0")
    known = [prompt for probe in registration.header["probes"] for prompt in registration.prompts(probe)]
    for prompt in part.prompts or ():
        if prompt not in known:
            raise InputError(unknown("prompt", prompt, dict.fromkeys(known)))
    chosen = _chosen_cases(registration, part)
    arms = [
        {
            "model": name,
            "probe": probe,
            "prompt": prompt,
            **subject.terms(bool(wording.get("reasoning"))),
            "cases": cases,
            "reps": part.reps or registration.header["reps"],
        }
        for name, subject in subjects.items()
        for probe, cases in chosen.items()
        for prompt, wording in sorted(registration.prompts(probe).items())
        if not part.prompts or prompt in part.prompts
    ]
    if not arms:
        raise InputError("nothing to ask: none of the chosen cases has one of the chosen prompts")
    data = {"registration": registration.pin, "seed": registration.header.get("seed", 0), "arms": arms}
    try:
        return Plan(registration, decode(encode(data)))  # as a later sitting will read it
    except ValueError as error:
        raise InputError(str(error)) from None


def _chosen_cases(registration: Registration, part: Part) -> dict[str, str | list[str]]:
    """By probe, "all" or a list of ids. A pair stays whole, and a control follows its case."""
    cases = registration.cases

    def unit(case: Json) -> tuple[str, str, str]:
        case = cases.get(case.get("of", ""), case)
        return (
            (case["probe"], "pair", case["pair"]) if "pair" in case else (case["probe"], "case", case["id"])
        )

    for case_id in part.cases or ():
        if case_id not in cases:
            raise InputError(unknown("case", case_id, cases))
    named = {unit(cases[case_id]) for case_id in part.cases or ()}
    taken: dict[str, set[tuple[str, str, str]]] = {}
    chosen: dict[str, list[str]] = {}
    for case_id, case in cases.items():
        own, units = unit(case), taken.setdefault(case["probe"], set())
        if own in units or ((not named or own in named) and len(units) != part.limit):
            units.add(own)
            chosen.setdefault(case["probe"], []).append(case_id)
    registered = Counter(case["probe"] for case in cases.values())
    return {probe: "all" if len(ids) == registered[probe] else ids for probe, ids in chosen.items()}


def check_limits(plan: Plan, subjects: dict[str, Subject]) -> None:
    """Report every image that a provider would reject, before the first call."""
    registration, problems = plan.registration, {}
    sizes: dict[str, int] = {}
    for case, arm, rep in plan.slots():
        endpoint = subjects[arm.model].endpoints.get(reasons(registration, arm))
        if rep or not case["image"] or not endpoint or not endpoint.limits_known:
            continue
        if case["image"] not in sizes:
            sizes[case["image"]] = registration.image_path(case["image"]).stat().st_size
        size, side = sizes[case["image"]], max(case.get("size") or [0])
        most_bytes, most_side = endpoint.protocol.max_image_bytes, endpoint.protocol.max_image_side
        if most_bytes and size > most_bytes:
            problems[case["id"], arm.model] = (
                f"{size / 2**20:.1f} MB, and {arm.model} takes {most_bytes / 2**20:g} MB"
            )
        elif most_side and side > most_side:
            problems[case["id"], arm.model] = f"{side:,} px on a side, and {arm.model} takes {most_side:,}"
    if problems:
        raise InputError(
            f"{counted(len(problems), 'image')} past a provider's limit, so nothing was sent",
            [f"case {case_id}: its image is {problem}" for (case_id, _), problem in problems.items()],
        )
