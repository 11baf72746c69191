"""Chooses what a model is asked under `likeliest` and `encoder`.

It uses only the standard library, for `run --show`.
"""

from __future__ import annotations

import logging
from collections.abc import Sequence

from eyechart.core.formats import training_of
from eyechart.core.likeliest import habit_key
from eyechart.core.records import ASIDE, ENCODER, HABIT, LIKELIEST, SAID, Arm, Case, Registration
from eyechart.core.schedules import Aside
from eyechart.errors import InputError
from eyechart.run.backends import backends_for
from eyechart.run.models import ModelSpec
from eyechart.text import counted, printable, source_text

log = logging.getLogger(__name__)
TRAINING_CASES = 70  # of each source, beside those of the habit


def may_give_its_answer(spec: ModelSpec) -> bool:
    """Returns whether the model can give its answer, as far as is known without a local model's files."""
    name = spec.planned_name
    return spec.answer == SAID or not backends_for({name: spec})[0].inability(name, resolve=False)


def choosing_arms(
    registration: Registration, spec: ModelSpec, arms: Sequence[Arm], inability: str | None
) -> list[Arm]:
    """Returns the arms that can have the model's answer, each with its training or the arm of its habit.

    What is left out is logged. Raises InputError if that is everything, unless `why` added the model.
    """
    aside, by_source = Aside(registration), dict[str, list[Case]]()
    for case in registration.cases.values():
        by_source.setdefault(case.source, []).append(case)
    chosen: dict[tuple[str, str], Arm] = {}
    left_out: dict[str, dict[str, None]] = {}  # by cause, the sources
    for arm in () if inability else arms:
        if cause := _obstacle(arm, by_source[arm.source], aside(arm.source, *ASIDE)):
            left_out.setdefault(cause, {})[source_text(arm.source)] = None
            continue
        if spec.answer == ENCODER:
            arm = arm._replace(training=training_of(registration, aside(arm.source, *ASIDE)))
        elif habit := aside(arm.source, HABIT):
            chosen[habit[0].source, arm.prompt.id] = Arm(arm.model, habit[0].source, arm.prompt)
        chosen[arm.source, arm.prompt.id] = arm
    for source in dict.fromkeys(source for source, _ in chosen) if spec.answer == LIKELIEST else ():
        _note_missing_habits(by_source[source], aside(source, HABIT))
    causes = [f" for {', '.join(sources)}: {cause}" for cause, sources in left_out.items()]
    name = spec.planned_name.removesuffix(f" ({spec.answer})")
    lines = [f"{name} cannot give the answer {spec.answer}{cause}" for cause in causes or [f": {inability}"]]
    if not (chosen or spec.optional):
        raise InputError(lines[0], lines[1:])
    for line in lines if causes or inability else ():
        log.warning("note: %s", printable(line))
    return list(chosen.values())


def _note_missing_habits(cases: Sequence[Case], habit: Sequence[Case]) -> None:
    known = set(map(habit_key, habit))
    if lacking := [case for case in cases if not case.aside and habit_key(case) not in known]:
        count, source = counted(len(lacking), "case"), printable(source_text(lacking[0].source))
        cause = "That needs rows with the same options: two answers or more, and three rows of each"
        log.warning("note: `likeliest` takes no habit off %s in %s. %s", count, source, cause)


def _obstacle(arm: Arm, cases: Sequence[Case], aside: Sequence[Case]) -> str | None:
    if without := [case.id for case in cases if not case.choices]:
        which = f", and the case {without[0]} has none" if len(without) < len(cases) else ""
        return f"it needs cases with options{which}"
    if arm.model.answer != ENCODER:
        thinks = arm.prompt.reasoning or arm.prompt.schema
        return f"under the prompt {arm.prompt.id}, a reply does not begin with its answer" if thinks else None
    if not all(case.images for case in (*cases, *aside)):
        return "it needs cases with images"
    # What a letter stands for is in the question, which a readout is not given.
    if (
        len({case.targets[0].options if case.targets[0].kind == "letter" else case.choices for case in cases})
        > 1
    ):
        return "it needs the same options in every case"
    if len({case.answer for case in aside}) < 2:
        return (
            "too few cases are set aside to train on; a table needs more rows, and a registration --training"
        )
    return None
