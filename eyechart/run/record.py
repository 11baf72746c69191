"""Recording a study: plan, journal every call, and seal once each has its reply.

`run`, `judge` and the Python interface all come in through `record`. Importing this needs only the standard
library.
"""

from __future__ import annotations

import logging
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.core.files import MANIFEST, Json
from eyechart.core.records import Call, Registration
from eyechart.core.verify import verify
from eyechart.errors import IncompleteError, InputError
from eyechart.run import local
from eyechart.run.budget import Budget, require_prices
from eyechart.run.folder import (
    claimed,
    locked,
    read_journal,
    refuse_overwriting,
    timestamp,
    verify_journal,
)
from eyechart.run.models import ModelSpec, by_planned_name
from eyechart.run.plan import EVERYTHING, Selection, check_plan, first_reps, make_plan
from eyechart.run.resume import lacks_its_url, last_options, require_unchanged, stored_entry, stored_options
from eyechart.settings import check_values
from eyechart.store.journal import JOURNAL, Journal, begin_journal
from eyechart.store.layouts import stored_registration
from eyechart.store.writing import seal
from eyechart.text import counted, printable
from eyechart.version import VERSION

__all__ = [
    "Options",
    "UnfinishedError",
    "check_ready",
    "lacks_its_url",
    "record",
    "refuse_overwriting",
    "seal_run",
    "stored_options",
]

log = logging.getLogger(__name__)


class Options(NamedTuple):
    """What one start of a run is asked to do."""

    models: Sequence[ModelSpec]
    selection: Selection = EVERYTHING
    concurrency: int | None = None
    budget: float | None = None
    ray: str | None = None
    preregistration: Json | None = None  # where the registration was published
    reuse: Any = None  # the studies whose calls are taken in place of asking again


class UnfinishedError(IncompleteError):
    """A run that stopped short, with what decides how to go on. Its journal stays in `folder`."""

    folder: Path
    interrupted = False
    over_budget = False
    never_replied: Sequence[str] = ()  # the models that were asked, and have only failed
    replied = False  # whether the journal holds any reply
    lacks_url = False  # whether a base URL held a secret, and so has to be given again
    code: Sequence[object] = ()  # the probes, or their files, that score its calls in Python
    done: Sequence[Path] = ()  # of several runs in a row, the folders of those before it, and its own


def record(
    place: Callable[[Path], Registration], options: Options, folder: Path | None, *, resume: bool = False
) -> Path:
    """Record and seal a study in `folder`, or else in a new one under runs/, and return the folder.

    `place` puts the registration in a folder, unless it is there already. Raises UnfinishedError if a planned
    call is left without a reply, for whatever reason.
    """
    if folder:
        refuse_overwriting(folder, resume=resume)
    check_ready(options)
    replied: set[str] = set()
    with claimed(folder) as folder:
        registration = place(folder)
        log.info("%s", printable(f"Recording {registration.name} into {folder}"))
        try:
            with _sigterm_interrupts(), locked(folder):
                refuse_overwriting(folder, resume=resume)  # again, since no other process can now write
                stopped = _record(registration, options, resume, replied)
        except (IncompleteError, KeyboardInterrupt, OSError) as error:
            if not (folder / JOURNAL).exists():
                raise
            stopped = UnfinishedError("the run is incomplete", [str(error) or "interrupted"])
            stopped.interrupted = isinstance(error, KeyboardInterrupt)
        del registration  # which the error's traceback would keep in memory while the journal is scored
    if stopped is None:
        return folder
    stopped.folder, stopped.replied = folder, bool(replied)
    stopped.lacks_url = any(lacks_its_url(stored_entry(spec)) for spec in options.models)
    raise stopped


def check_ready(options: Options) -> None:
    """Refuse a missing key or price, which needs no registration and so need not wait for one."""
    check_values({"concurrency": options.concurrency, "budget": options.budget})
    for spec in by_planned_name(options.models).values():
        if spec.hosted:
            spec.server().key()
    if options.budget is not None:
        require_prices(options.models)


def seal_run(folder: Path) -> None:
    """Close a run for good, with an error for each call that has no reply. A sealed one stays as it is."""
    if not (folder / JOURNAL).exists() and not (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds no run to seal")
    with locked(folder):
        if (folder / MANIFEST).exists():
            verify(folder)
            (folder / JOURNAL).unlink(missing_ok=True)
            return
        journal = read_journal(stored_registration(folder))
        verify_journal(journal)
        _seal(journal)


def _record(
    registration: Registration, options: Options, resume: bool, replied: set[str]
) -> UnfinishedError | None:
    """For the holder of the lock. It adds each model that has a reply to `replied`."""
    from eyechart.run.dispatch import Dispatcher

    folder, specs = registration.folder, by_planned_name(options.models)
    if (folder / MANIFEST).exists():
        require_unchanged(verify(folder).plan, registration, specs, options.selection, options.ray)
        (folder / JOURNAL).unlink(missing_ok=True)
        return None
    budget = Budget(specs)

    def count(attempt: Call) -> None:
        budget.pay(attempt)
        if attempt.reply is not None:
            replied.add(attempt.model)

    if resume and (folder / JOURNAL).exists():
        journal = read_journal(registration, count)
        options = _resumed(journal, specs, options)
    else:  # a journal without a reply holds nothing to lose, and any other has been refused
        _begin(registration, specs, options)
        journal = read_journal(registration)
    budget.limit = options.budget
    with closing(journal):
        journal.open(_start(options))
        dispatcher = Dispatcher(journal, budget, replied, options.reuse)
        dispatcher.ask(specs, options.concurrency, options.ray)
    if not journal.missing:
        journal.starts[-1].update(_environment(options))  # only now are the workers of a Ray cluster known
        _seal(journal)
        return None
    left = f"{journal.missing:,} of {counted(len(list(journal.due())), 'call')} without a reply"
    stopped = UnfinishedError(f"the run is incomplete: {left}", dispatcher.problems())
    stopped.over_budget, stopped.never_replied = budget.reached, dispatcher.never_replied()
    return stopped


def _begin(registration: Registration, specs: Mapping[str, ModelSpec], options: Options) -> None:
    """Make the plan, refuse whatever a model cannot take, and write the plan to a new journal."""
    weights = {name: spec.loaded or spec.bare_name for name, spec in specs.items() if spec.provider == "hf"}
    resolved = {
        name: local.resolve(each, specs[name].settings, options.ray) for name, each in weights.items()
    }
    plan = make_plan(registration, options.models, options.selection, resolved)
    if options.reuse:
        from eyechart.run.reuse import adopted

        plan = adopted(plan, options)
    check_plan(plan, options.models)
    for name, each in weights.items():
        local.check(
            each, resolved[name], (call.conversation for call in first_reps(plan) if call.model == name)
        )
    begin_journal(plan)


def _resumed(journal: Journal, specs: Mapping[str, ModelSpec], options: Options) -> Options:
    """Refuse a changed run or a damaged journal. Returns the options to go on with."""
    earlier = last_options(journal) or {}
    entries = earlier.get("models", ())
    require_unchanged(journal.plan, journal.registration, specs, options.selection, options.ray, entries)
    verify_journal(journal)
    check_plan(journal.plan, [spec for spec in options.models if not spec.hosted])
    if options.budget is None:  # a budget that is left out is not lifted
        options = options._replace(budget=earlier.get("budget"))
        check_ready(options)
    return options


def _start(options: Options) -> Json:
    """The facts of this start, for the journal."""
    stored = {**options._asdict(), "selection": options.selection._asdict()}
    del stored["reuse"]
    published = {"preregistration": options.preregistration} if options.preregistration else {}
    return {
        "started_at": timestamp(time.time()),
        **_environment(options),
        **published,
        "options": {**stored, "models": list(map(stored_entry, options.models))},
    }


def _environment(options: Options) -> Json:
    import requests

    facts: Json = {
        "eyechart": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "requests": requests.__version__,
    }
    if any(spec.provider == "hf" for spec in options.models):
        facts["local"] = local.environment()
    return facts


def _seal(journal: Journal) -> None:
    """The journal goes only once the manifest is in place."""
    folder, now = journal.registration.folder, timestamp(time.time())
    entries = (last_options(journal) or {}).get("models", ())
    prices = {entry["name"]: entry["price"] for entry in entries if "price" in entry}
    run = {
        "started_at": journal.starts[0].get("started_at") if journal.starts else now,
        "sealed_at": now,
        # The options can name a path, and whatever of them shaped a call is in the plan.
        "starts": [
            {key: value for key, value in start.items() if key != "options"} for start in journal.starts
        ],
        **({"prices": prices} if prices else {}),
    }
    seal(folder, journal.plan, journal.calls(), run, preregistration=journal.contents().preregistration)
    (folder / JOURNAL).unlink()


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
