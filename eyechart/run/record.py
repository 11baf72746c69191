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
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.core.files import MANIFEST, Json, decode
from eyechart.core.records import Call, Registration
from eyechart.core.verify import names_of
from eyechart.errors import IncompleteError, InputError
from eyechart.run import local
from eyechart.run.budget import Budget, require_prices
from eyechart.run.folder import (
    RUNS,
    claimed,
    locked,
    read_journal,
    refuse_inside_a_study,
    refuse_overwriting,
    timestamp,
    verify_journal,
)
from eyechart.run.models import ModelSpec, by_planned_name, capped, default_cap, is_cut_off
from eyechart.run.plan import EVERYTHING, Selection, batch_rounds, check_plan, first_reps, make_plan
from eyechart.run.resume import (
    lacks_its_url,
    last_options,
    require_named_again,
    require_unchanged,
    stored_entry,
)
from eyechart.run.reuse import Reuse
from eyechart.settings import check_values
from eyechart.store.journal import JOURNAL, Journal, begin_journal
from eyechart.store.layouts import stored_registration, verify_folder
from eyechart.store.writing import seal
from eyechart.text import counted, printable
from eyechart.version import VERSION

log = logging.getLogger(__name__)
_COLLECT = "collect its batches with --resume --batch, or end them with --cancel"


class Options(NamedTuple):
    """What one start of a run is asked to do."""

    models: Sequence[ModelSpec]
    selection: Selection = EVERYTHING
    concurrency: int | None = None
    budget: float | None = None
    filed: Json | None = None  # the study file's budget, prices and `batch`, to tell later which were edited
    ray: str | None = None
    preregistration: Json | None = None  # where the registration was published
    reuse: Reuse | None = None  # the studies whose calls are taken in place of asking again
    cancel: bool = False  # whether to end the batches that are running, and ask nothing


class UnfinishedError(IncompleteError):
    """A run that stopped short, with what decides how to go on. Its journal stays in `folder`."""

    folder: Path
    interrupted = False
    over_budget = False
    never_replied: Sequence[str] = ()  # the models that were asked, and have only failed
    replied = False  # whether the journal holds any reply
    batches = False  # whether any are left at their provider
    lacks_url = False  # whether a base URL held a secret, and so has to be given again
    named_again: Sequence[str] = ()  # flags and their values, which resuming does not take from the journal
    several_keys = False  # whether its models name different keys, which only a study file can say again
    capped = False  # whether a default cap cut a reply off, so that resuming as it is cannot finish the run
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
    else:
        refuse_inside_a_study(RUNS)
    check_ready(options)
    replied: set[str] = set()
    with claimed(folder) as folder:
        registration = place(folder)
        log.info("%s", printable(f"Recording {registration.name} into {folder}"))
        try:
            with _signals_interrupt(), locked(folder):
                refuse_overwriting(folder, resume=resume)  # again, since no other process can now write
                stopped = _record(registration, options, resume, replied)
        except (IncompleteError, KeyboardInterrupt, OSError) as error:
            if not (folder / JOURNAL).exists():
                raise
            stopped = UnfinishedError("the run is incomplete", [str(error) or "interrupted"])
            stopped.interrupted = isinstance(error, KeyboardInterrupt)
        if stopped and any(spec.batched for spec in options.models):
            running = _left_running(read_journal(registration))
            stopped.problems, stopped.batches = [*stopped.problems, *running], bool(running)
    if stopped is None:
        return folder
    stopped.folder, stopped.replied = folder, bool(replied)
    stopped.lacks_url = any(lacks_its_url(stored_entry(spec)) for spec in options.models)
    variables = {spec.settings.get("api_key_env") for spec in options.models if spec.hosted}
    stopped.several_keys = len(variables) > 1
    again = {"--api-key-env": variables.pop() if len(variables) == 1 else None, "--ray": options.ray}
    stopped.named_again = [word for flag, value in again.items() if value for word in (flag, value)]
    raise stopped


def _left_running(journal: Journal) -> list[str]:
    """A line for each batch that its provider may still be working on, or hold a file of."""
    states = {"running": "is left running", "submitting": "may be running"}
    return [
        f"{facts['model']}: the batch {facts.get('id', name)}, of {counted(len(facts['slots']), 'call')}, "
        + states.get(facts["state"], "may have left a file at its provider")
        for name, facts in journal.batches.items()
    ]


def check_ready(options: Options) -> None:
    """Refuse a missing key or price, which needs no registration and so need not wait for one."""
    check_values({"concurrency": options.concurrency, "budget": options.budget})
    for spec in by_planned_name(options.models).values():
        if spec.hosted:
            spec.server().headers()
    if options.budget is not None:
        require_prices(options.models)


def seal_run(folder: Path) -> None:
    """Close a run for good, with an error for each call that has no reply. A sealed one stays as it is."""
    if not (folder / JOURNAL).exists() and not (folder / MANIFEST).exists():
        raise InputError(f"{folder} holds no run to seal")
    with locked(folder):
        if (folder / MANIFEST).exists():
            verify_folder(folder)
            (folder / JOURNAL).unlink(missing_ok=True)
            return
        cut_off: dict[tuple[str, bool], Call] = {}
        journal = read_journal(stored_registration(folder), partial(_note_cut_off, cut_off))
        verify_journal(journal)
        if journal.batches:
            raise InputError(f"the run cannot be sealed yet: {_COLLECT}", _left_running(journal))
        entries = (last_options(journal) or {}).get("models", ())
        given = {ModelSpec(entry["name"]).planned_name: entry for entry in entries}
        for call in cut_off.values():
            if cap := default_cap(call.arm.model, given.get(call.model, {})):
                raise InputError(f"the run cannot be sealed: {call.model}: {capped(cap)}")
        _seal(journal)


def _note_cut_off(cut_off: dict[tuple[str, bool], Call], attempt: Call) -> None:
    """Keep one reply for each planned model."""
    if is_cut_off(attempt.response):
        cut_off[attempt.model, attempt.arm.prompt.reasoning] = attempt


def _record(
    registration: Registration, options: Options, resume: bool, replied: set[str]
) -> UnfinishedError | None:
    """For the holder of the lock. It adds each model that has a reply to `replied`."""
    from eyechart.run.dispatch import Dispatcher

    folder, specs = registration.folder, by_planned_name(options.models)
    if (folder / MANIFEST).exists():
        require_unchanged(verify_folder(folder).plan, registration, specs, options.selection, options.ray)
        (folder / JOURNAL).unlink(missing_ok=True)
        return None
    budget = Budget(specs)
    cut_off: dict[tuple[str, bool], Call] = {}

    def count(attempt: Call) -> None:
        _note_cut_off(cut_off, attempt)
        if attempt.reply is not None:
            budget.pay(attempt)
            replied.add(attempt.model)

    if resume and (folder / JOURNAL).exists():
        journal = read_journal(registration, count)
        options = _resumed(journal, specs, options)
        for stored in map(decode, journal.calls()) if journal.failed and budget.prices else ():
            budget.pay_failures(journal.plan.schedule.find(*names_of(stored))[1], stored)
    else:  # a journal without a reply holds nothing to lose, and any other has been refused
        _begin(registration, specs, options)
        journal = read_journal(registration)
    budget.limit = options.budget
    for name in (name for name, spec in specs.items() if spec.batched and not options.cancel):
        log.info("%s", printable(f"{name} is asked {batch_rounds(journal.plan)}"))
    with closing(journal):
        journal.open(_start(options))
        dispatcher = Dispatcher(journal, specs, budget, replied, options.reuse)
        try:
            for call in cut_off.values():
                dispatcher.note_cut_off(call, call.response)
            dispatcher.ask(options.concurrency, options.ray, cancel=options.cancel)
        finally:
            if budget.prices:
                log.info("%s", budget.statement())
    missing = journal.missing
    if not (missing or dispatcher.capped or journal.batches):
        journal.starts[-1].update(_environment(options))  # only now are the workers of a Ray cluster known
        _seal(journal)
        return None
    left = f": {missing:,} of {counted(missing + journal.replies, 'call')} without a reply" if missing else ""
    stopped = UnfinishedError(f"the run is incomplete{left}", dispatcher.problems())
    stopped.over_budget, stopped.never_replied = budget.reached, dispatcher.never_replied()
    stopped.capped = dispatcher.capped
    return stopped


def _begin(registration: Registration, specs: Mapping[str, ModelSpec], options: Options) -> None:
    """Make the plan, refuse whatever a model cannot take, and write the plan to a new journal."""
    weights = {name: spec.loaded or spec.bare_name for name, spec in specs.items() if spec.provider == "hf"}
    if weights:  # what can be refused without importing torch is refused first
        make_plan(registration, [specs[name] for name in weights], options.selection)
    resolved = {
        name: local.resolve(each, specs[name].settings, options.ray) for name, each in weights.items()
    }
    plan = make_plan(registration, options.models, options.selection, resolved)
    if options.reuse:
        plan = options.reuse.adopted(plan, options.models)
    check_plan(plan, options.models)
    for name, each in weights.items():
        local.check(
            each, resolved[name], (call.conversation for call in first_reps(plan) if call.model == name)
        )
    begin_journal(plan)


def require_resumable(journal: Journal, registration: Registration, options: Options) -> None:
    """Refuse a changed run, and the reuse of a journal whose batch holds the same calls."""
    specs, entries = by_planned_name(options.models), (last_options(journal) or {}).get("models", ())
    require_unchanged(journal.plan, registration, specs, options.selection, options.ray, entries)
    if options.reuse and not options.cancel:
        options.reuse.refuse_open_batches(specs, but=journal.registration.folder)


def _resumed(journal: Journal, specs: Mapping[str, ModelSpec], options: Options) -> Options:
    """Refuse a changed run or a damaged journal. Returns the options to go on with."""
    earlier = last_options(journal) or {}
    require_resumable(journal, journal.registration, options)
    require_named_again(earlier, specs, options.ray)
    verify_journal(journal)
    if any(not specs[facts["model"]].batched for facts in journal.batches.values()):
        raise InputError(f"single calls would be paid for twice: first {_COLLECT}", _left_running(journal))
    if options.cancel and not journal.batches:
        raise InputError(f"{journal.registration.folder} has no batch to cancel")
    check_plan(journal.plan, [spec for spec in options.models if not spec.hosted])
    if options.budget is None:  # a budget that is left out is not lifted
        options = options._replace(budget=earlier.get("budget"))
        check_ready(options)
    return options


def _start(options: Options) -> Json:
    """The facts of this start, for the journal."""
    stored = {**options._asdict(), "selection": options.selection._asdict()}
    stored["reuse"] = options.reuse.folders if options.reuse else []
    del stored["cancel"]
    published = {"preregistration": options.preregistration} if options.preregistration else {}
    return {
        "started_at": timestamp(time.time()),
        **_environment(options),
        **published,
        "options": {**stored, "models": list(map(stored_entry, by_planned_name(options.models).values()))},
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
def _signals_interrupt() -> Iterator[None]:
    """SIGTERM and SIGHUP count as Ctrl-C, unless the program, or `nohup`, has its own use for them."""

    def hang_up(number: int, _frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)  # a closing terminal sends it twice, and means it once
        raise KeyboardInterrupt

    handlers: dict[str, Any] = {"SIGTERM": signal.default_int_handler, "SIGHUP": hang_up}
    if threading.current_thread() is not threading.main_thread():  # no other thread can have a handler
        handlers = {}
    with ExitStack() as restore:
        for name, handler in handlers.items():
            if (number := getattr(signal, name, None)) and signal.getsignal(number) == signal.SIG_DFL:
                restore.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, handler)
        yield
