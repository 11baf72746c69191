"""Prices what is due, for a dry run. It needs no key, and leaves nothing."""

from __future__ import annotations

import logging
import tempfile
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from eyechart.core.files import MANIFEST
from eyechart.core.records import Call, Registration
from eyechart.core.schedules import ArmKey, Plan
from eyechart.errors import InputError
from eyechart.run.folder import read_journal
from eyechart.run.models import ModelSpec
from eyechart.run.plan import make_plan
from eyechart.run.providers import cap_of
from eyechart.run.record import Job, next_start
from eyechart.run.reuse import Reuse
from eyechart.run.state import State
from eyechart.run.tokens import LONGEST_REPLY, billed_as, input_tokens
from eyechart.settings import PERSON
from eyechart.store.layouts import stored_registration
from eyechart.summary.costs import cost
from eyechart.text import printable

log = logging.getLogger(__name__)

# These are rules of thumb.
REPLY_TOKENS = 50
REASONING_TOKENS = 1500


class Estimate(NamedTuple):
    model: str
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None  # None without a price
    cost_at_cap: float | None  # if every reply ran to its cap
    batched: bool = False  # whether the costs are at the batch price


def dry_run(job: Job, stored: Registration | None = None) -> tuple[Plan, list[Estimate]]:
    """Returns the plan and its price. `stored` is the job's registration, if it exists already."""
    folder, intent, place = job
    if place:
        with tempfile.TemporaryDirectory() as scratch:
            plan = make_plan(stored or place(Path(scratch)), intent, resolve=bool(intent.reuse))
        state, models, limit = State(plan), intent.models, intent.controls.get("budget")
        reuse = Reuse(intent.reuse, state, lambda slot: {}) if intent.reuse else None
    elif folder and (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds a finished study, so resuming would send nothing")
    else:
        assert folder
        journal = read_journal(stored_registration(folder))
        start = next_start(journal, intent)
        state, models, reuse, limit = journal.state, start.models, start.reuse, start.options.budget
    if reuse:  # into the state alone, where any place but 0 marks a reply
        reuse.take(state, lambda kind, entry: state.apply(kind, entry, 1))
    estimates = estimate(state, models)
    for row in estimates:
        if limit is not None and row.cost_at_cap and (most := row.cost_at_cap / row.calls) > limit:
            note = (
                f"note: a call to {row.model} could cost {most:.3g}, so the budget of {limit:g} admits none"
            )
            log.warning("%s; give a lower --max-tokens", printable(note))
    return state.plan, estimates


def estimate(state: State, models: Mapping[str, ModelSpec]) -> list[Estimate]:
    """Prices each model. An unfinished ladder counts as the most calls that it has left, at their mean."""
    schedule = state.plan.schedule
    planned = {arm.model.name for arm in schedule.arms}  # `--why` adds answers that a model may not have
    totals = {name: Counter[str]() for name in models if name in planned}
    most: dict[str, int] = {}  # by adaptive source, the calls of one model and prompt
    for arm in schedule.arms:
        if schedule.registration.sources[arm.source].adaptive and arm.source not in most:
            most[arm.source] = type(schedule)(schedule.registration, [arm]).most
    for (name, source, _), left in _left(state, models).items():
        calls = left["calls"]
        if source in most:
            calls = min(calls, most[source] - left["asked"]) if left["due"] or not left["asked"] else 0
        totals[name].update({key: count * calls // (left["calls"] or 1) for key, count in left.items()})
    estimates = []
    for name, total in totals.items():
        spec = models[name]
        total = Counter(calls=total["calls"]) if spec.provider == PERSON else total
        # Only a hosted model is priced, since what a function will send is not known.
        price, batched = spec.settings.get("price") if spec.hosted else None, spec.batched
        likely, at_cap = (
            cost(price, total["billed"], total[key], batched=batched) for key in ("output", "cap")
        )
        estimates.append(
            Estimate(name, total["calls"], total["input"], total["output"], likely, at_cap, batched)
        )
    return estimates


def _left(state: State, models: Mapping[str, ModelSpec]) -> dict[ArmKey, Counter[str]]:
    """Counts, for each arm, the calls that may still be sent, their tokens, and those asked or due."""
    schedule, due = state.plan.schedule, state.due_slots()
    by_arm: dict[ArmKey, Counter[str]] = defaultdict(Counter)
    for case_id, (first, arms) in schedule.cases.items():
        for offset, arm in arms.values():
            call = Call(schedule.registration.cases[case_id], arm)
            slots = [
                slot
                for slot in range(first + offset, first + offset + arm.reps)
                if not state.is_settled(slot)
            ]
            calls = sum(not state.awaited.get(slot) for slot in slots)  # an open batch has the others
            usual = REASONING_TOKENS if arm.prompt.reasoning else REPLY_TOKENS
            cap = cap_of(arm.model.settings) or models[call.model].settings.get("max_tokens", LONGEST_REPLY)
            tokens_in = calls and input_tokens(call)
            by_arm[call.model, arm.source, call.prompt].update(
                calls=calls,
                asked=arm.reps - calls,
                due=sum(due[slot] for slot in slots),
                input=calls * tokens_in,
                billed=round(calls * billed_as(arm.model, tokens_in)),
                output=calls * min(usual, cap),
                cap=calls * cap,
            )
    return by_arm
