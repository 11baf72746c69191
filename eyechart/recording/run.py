"""Recording a study: plan, journal every call, and seal once each has its reply."""

from __future__ import annotations

import platform
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import requests

from eyechart.errors import IncompleteError, InputError
from eyechart.evidence import writing
from eyechart.evidence.encoding import sha256
from eyechart.evidence.layout import JOURNAL, MANIFEST
from eyechart.evidence.plan import Plan
from eyechart.evidence.registration import Registration
from eyechart.evidence.verify import verify
from eyechart.protocols.base import Json
from eyechart.recording import local
from eyechart.recording.journal import Journal, begin, read_begun, timestamp
from eyechart.recording.lock import locked
from eyechart.recording.models import Model
from eyechart.recording.money import Purse, check_budget
from eyechart.recording.planning import Part, Subject, check_limits, make_plan, subjects_for
from eyechart.recording.resuming import Options, refuse_overwriting, require_same_plan
from eyechart.recording.scheduler import routes_for, sit
from eyechart.recording.sitting import Sitting
from eyechart.text import counted
from eyechart.version import VERSION


def record(
    registration: Registration,
    models: Sequence[Model],
    *,
    resume: bool = False,
    concurrency: int | None = None,
    budget: float | None = None,
    cases: Sequence[str] | None = None,
    prompts: Sequence[str] | None = None,
    limit: int | None = None,
    reps: int | None = None,
    ray: str | None = None,
    preregistration: Json | None = None,
) -> str:
    """Ask the models, record into the registration's folder, seal, and return the study id.

    Raises IncompleteError if a planned call is left without a reply; the journal then stays, to resume.
    `cases`, `prompts`, `limit` and `reps` plan a part of the registration.
    """
    options = Options(models, Part(cases, prompts, limit, reps), concurrency, budget, ray, preregistration)
    return record_with(registration, options, resume=resume)


def check_ready(options: Options) -> None:
    """Refuse a missing key or price, which needs no registration and so need not wait for one."""
    subjects = subjects_for(options.models)
    routes_for(subjects, options.concurrency)
    check_budget(subjects, options.budget)


def record_with(registration: Registration, options: Options, *, resume: bool) -> str:
    folder, subjects = registration.folder, subjects_for(options.models)
    routes = routes_for(subjects, options.concurrency)
    purse = Purse(registration, subjects, options.budget)
    with locked(folder):
        begun = read_begun(folder)
        refuse_overwriting(folder, begun, resume=resume)
        if (folder / MANIFEST).exists():
            stored = verify(folder).plan.data
            require_same_plan(stored, _plan(registration, subjects, options, stored).data)
            return _finished(folder)
        plan = _plan(registration, subjects, options, begun.plan if begun and resume else None)
        facts = {**_facts(subjects), "options": options.stored()}
        if begun and resume:
            require_same_plan(begun.plan, plan.data)
        elif not begun or begun.plan != plan.data:  # a journal without a reply holds nothing to lose
            begin(folder, plan.data, facts)
            begun = None
        journal = Journal(plan, purse.pay)
        with closing(journal), closing(Sitting(plan, journal, purse)) as sitting:
            if begun:
                journal.add_sitting(facts)
            sit(sitting, subjects, routes, options.ray)
        if journal.missing:
            left = f"{journal.missing:,} of {counted(plan.size, 'call')} without a reply"
            raise IncompleteError(f"the run is incomplete: {left}", sitting.problems())
        # Taken again, since only now are the workers of a Ray cluster known.
        facts = {**facts, **_facts(subjects), "started_at": facts["started_at"]}
        return _seal(plan, journal, [*(begun.sittings if begun else []), facts])


def seal_as_it_is(folder: Path) -> str:
    """Close a run for good, with an error for each call that has no reply. Returns the study id."""
    if not (folder / JOURNAL).exists() and not (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds no run to seal")
    with locked(folder):
        begun, plan = read_begun(folder), verify(folder).plan
        if begun is None or (folder / MANIFEST).exists():
            return _finished(folder)
        journal = Journal(plan, lambda call, reply: None)
        journal.close()
        return _seal(plan, journal, begun.sittings)


def _plan(
    registration: Registration, subjects: dict[str, Subject], options: Options, earlier: Json | None
) -> Plan:
    settings = {arm["model"]: arm["settings"] for arm in earlier["arms"]} if earlier else {}
    for name, subject in subjects.items():
        subject.resolve(settings.get(name), options.ray)
    plan = make_plan(registration, subjects, options.part)
    check_limits(plan, subjects)
    return plan


def _facts(subjects: dict[str, Subject]) -> Json:
    facts: Json = {
        "started_at": timestamp(time.time()),
        "eyechart": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "requests": requests.__version__,
    }
    if any(subject.model.provider == "hf" for subject in subjects.values()):
        facts["local"] = local.environment()
    return facts


def _seal(plan: Plan, journal: Journal, sittings: list[Json]) -> str:
    run = {
        "started_at": sittings[0]["started_at"],
        "sealed_at": timestamp(time.time()),
        "served": journal.served,
        # The options can name a path, and whatever of them shaped a call is in the plan.
        "sittings": [
            {key: value for key, value in sitting.items() if key != "options"} for sitting in sittings
        ],
    }
    # It counts only if it was published before the first call.
    published = sittings[0]["options"]["preregistration"]
    rest = {"preregistration": published} if published else {}
    writing.seal(plan.registration.folder, plan.data, journal.calls(), run, **rest)
    return _finished(plan.registration.folder)


def _finished(folder: Path) -> str:
    """The journal goes only now that the manifest is in place."""
    study_id = sha256((folder / MANIFEST).read_bytes())
    (folder / JOURNAL).unlink(missing_ok=True)
    return study_id
