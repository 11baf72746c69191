"""An order: what is to be asked of whom, before it has a folder. Standard library only, for `run --show`."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from eyechart.evidence.plan import Plan
from eyechart.evidence.registration import Registration
from eyechart.protocols.base import Json
from eyechart.recording.models import Model
from eyechart.recording.money import Estimate, estimate
from eyechart.recording.planning import WHOLE, Part, check_limits, make_plan, subjects_for


class Options(NamedTuple):
    """What a sitting is asked to do."""

    models: Sequence[Model]
    part: Part = WHOLE
    concurrency: int | None = None
    budget: float | None = None
    ray: str | None = None
    preregistration: Json | None = None  # where the registration was published


class Order(NamedTuple):
    options: Options
    place: Callable[[Path], Registration]  # puts the registration in a folder, unless it is there already
    stored: Registration | None = None  # where it can be read now, if anywhere


@contextmanager
def borrowed(order: Order) -> Iterator[Registration]:
    """The registration, for a command that leaves nothing on disk."""
    if order.stored:
        yield order.stored
    else:
        with tempfile.TemporaryDirectory() as scratch:
            yield order.place(Path(scratch))


def rehearse(order: Order) -> tuple[Plan, list[Estimate]]:
    """The plan and what it would cost. Needs no key, and sends and writes nothing."""
    subjects = subjects_for(order.options.models)
    with borrowed(order) as registration:
        plan = make_plan(registration, subjects, order.options.part)
        check_limits(plan, subjects)
    return plan, estimate(plan, subjects)
