"""Recording a study: plan, journal every call, and seal once each has its reply.

`run`, `judge` and the Python interface all come in through `carry_out`.
"""

from __future__ import annotations

import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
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
from eyechart.recording.folder import claimed, refuse_overwriting
from eyechart.recording.journal import Journal, begin, read_begun, timestamp
from eyechart.recording.lock import locked
from eyechart.recording.models import Model
from eyechart.recording.money import Purse, check_budget
from eyechart.recording.order import Options, Order
from eyechart.recording.planning import WHOLE, Part, Subject, check_limits, make_plan, subjects_for
from eyechart.recording.resuming import last_options, require_same_plan, stored_options
from eyechart.recording.scheduler import routes_for, sit
from eyechart.recording.sitting import Sitting, UnfinishedError
from eyechart.text import printable
from eyechart.version import VERSION


def carry_out(order: Order, folder: Path | None, *, resume: bool) -> tuple[Path, UnfinishedError | None]:
    """Place the registration and record it, into `folder` or else a new one.

    Returns the folder, and why the run stopped short if it did. What is refused before it begins is raised.
    """
    if folder:
        refuse_overwriting(folder, resume=resume)
    check_ready(order.options)
    with claimed(folder) as folder:
        registration = order.place(folder)
        print(printable(f"Recording {registration.name} into {folder}"), file=sys.stderr)
        try:
            with _sigterm_interrupts():
                record(registration, resume=resume, **order.options._asdict())
        except UnfinishedError as error:
            return folder, error.with_traceback(None)  # which would keep the whole plan in memory
        except (IncompleteError, KeyboardInterrupt, OSError) as error:
            if not (folder / JOURNAL).exists():
                raise
            stopped = UnfinishedError("the run is incomplete", [str(error) or "interrupted"])
            stopped.interrupted = isinstance(error, KeyboardInterrupt)
            return folder, stopped
    return folder, None


def check_ready(options: Options) -> None:
    """Refuse a missing key or price, which needs no registration and so need not wait for one."""
    subjects = subjects_for(options.models)
    routes_for(subjects, options.concurrency)
    check_budget(subjects, options.budget)


def record(
    registration: Registration,
    models: Sequence[Model],
    *,
    resume: bool = False,
    part: Part = WHOLE,
    concurrency: int | None = None,
    budget: float | None = None,
    ray: str | None = None,
    preregistration: Json | None = None,
) -> str:
    """Ask the models, record into the registration's folder, seal, and return the study id.

    Raises UnfinishedError if a planned call is left without a reply; the journal then stays, to resume.
    """
    folder, subjects = registration.folder, subjects_for(models)
    options = Options(models, part, concurrency, budget, ray, preregistration)
    routes = routes_for(subjects, concurrency)
    with locked(folder):
        refuse_overwriting(folder, resume=resume)
        if (folder / MANIFEST).exists():
            stored = verify(folder).plan.data
            require_same_plan(stored, _plan(registration, subjects, options, stored).data)
            return _finished(folder)
        begun = read_begun(folder)
        if begun and resume and budget is None:  # a budget that is left out is not lifted
            options = options._replace(budget=last_options(begun)["budget"])
        purse = Purse(registration, subjects, options.budget)
        plan = _plan(registration, subjects, options, begun.plan if begun and resume else None)
        facts = {**_facts(subjects), "options": stored_options(options)}
        if begun and resume:
            require_same_plan(begun.plan, plan.data)
        elif not begun or begun.plan != plan.data:  # a journal without a reply holds nothing to lose
            begin(folder, plan.data, facts)
            begun = None
        journal = Journal(plan, purse.pay)
        with closing(journal), closing(Sitting(plan, journal, purse)) as sitting:
            if begun:
                journal.add_sitting(facts)
            sit(sitting, subjects, routes, ray)
        if journal.missing:
            raise sitting.unfinished()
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


@contextmanager
def _sigterm_interrupts() -> Iterator[None]:
    """A job scheduler's warning counts as Ctrl-C, unless the program has its own use for it."""
    in_main_thread = threading.current_thread() is threading.main_thread()
    if not in_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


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
