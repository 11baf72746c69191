"""Records a study.

    run = register, begin, go        resume = go

`begin` is the only place that plans. `go` asks what the state says is due, less what is reused, and seals the
study once nothing is. These hold over any sequence of starts, kills, cancellations and reuse:

1. The live state equals the state that is read back.
2. No control changes a call's key.
3. `go` never registers or plans.
4. No call is paid for twice, but for one whose reply was lost in flight.
5. What the server bills never passes the budget.
"""

from __future__ import annotations

import logging
import platform
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from eyechart.core.files import MANIFEST, Json
from eyechart.core.records import Registration
from eyechart.errors import IncompleteError, InputError
from eyechart.run.backend import Backend
from eyechart.run.backends import backends_for
from eyechart.run.ending import Ending, left_running, unfinished
from eyechart.run.folder import (
    RUNS,
    claimed,
    holds_a_run,
    locked,
    read_journal,
    refuse_inside_a_study,
    refuse_overwriting,
    timestamp,
    verified_journal,
)
from eyechart.run.hosted import Batch
from eyechart.run.intent import Intent, digest_of
from eyechart.run.models import ModelSpec
from eyechart.run.options import Options, stored_entry
from eyechart.run.plan import make_plan
from eyechart.run.resume import (
    batched_models,
    continued_models,
    continued_options,
    require_secrets_named,
    require_unchanged,
    reused_studies,
)
from eyechart.run.reuse import Reuse
from eyechart.run.state import State
from eyechart.store.journal import JOURNAL, Journal, begin_journal
from eyechart.store.layouts import stored_registration, verify_folder
from eyechart.store.writing import seal
from eyechart.text import printable
from eyechart.version import VERSION

log = logging.getLogger(__name__)
_COLLECT = "collect its batches with --resume --batch, or end them with --cancel"


class Job(NamedTuple):
    folder: Path | None  # None for a new one under runs/
    intent: Intent
    # Puts the registration in a folder, unless it is there already. None if the run has begun.
    place: Callable[[Path], Registration] | None = None


class Start(NamedTuple):
    """Holds what one start of a run goes on with."""

    models: dict[str, ModelSpec]
    options: Options
    backends: Sequence[Backend]
    reuse: Reuse | None = None


def record(jobs: Sequence[Job]) -> list[Ending]:
    """Begin every job that is new, and then go on with each in turn, until one stops short."""
    for job in jobs:
        if job.place:  # what needs no registration is refused without waiting for one
            if job.folder:
                refuse_overwriting(job.folder)
            else:
                refuse_inside_a_study(RUNS)
            _require_ready(backends_for(job.intent.models), job.intent.controls.get("budget"))
    endings: list[Ending] = []
    with ExitStack() as stack, _signals_interrupt():
        begun = []
        for folder, intent, place in jobs:
            if place or folder is None:
                folder = stack.enter_context(claimed(folder))
            stack.enter_context(locked(folder))
            registration = None
            if place:
                refuse_overwriting(folder)  # again, since no other process can now write
                begin(folder, registration := place(folder), intent)
            begun.append((folder, intent, registration))
        for folder, intent, registration in begun:
            endings.append(go(folder, intent, registration))
            if endings[-1].message:
                break
    return endings


def begin(folder: Path, registration: Registration, intent: Intent) -> None:
    """Plan the run, refuse whatever a model cannot take, and write a journal. It needs the folder's lock."""
    plan, controls = make_plan(registration._replace(folder=folder), intent), intent.controls
    planned = {model.name for model in plan.models}
    options = Options(
        [stored_entry(spec) for name, spec in intent.models.items() if name in planned],
        {"inputs": digest_of(registration.pin), **intent.digests},
        controls.get("budget"),
        controls.get("concurrency"),
        controls.get("ray"),
        [str(location.folder.resolve()) for location in intent.reuse],
        intent.preregistration,
    )
    begin_journal(plan, options.as_json())


def go(folder: Path, intent: Intent, registration: Registration | None = None) -> Ending:
    """Go on with the run that was begun in the folder. It needs the folder's lock.

    `registration` is the folder's own, where the caller has just written it and so need not read it again.
    """
    if (folder / MANIFEST).exists():
        study = verify_folder(folder)
        fixed = digests if isinstance(digests := study.contents.run.get("fixed"), dict) else None
        names = [model.name for model in study.plan.models]
        require_unchanged(study.plan, fixed, intent, backends_for(intent.models_among(names)), names)
        (folder / JOURNAL).unlink(missing_ok=True)
        return Ending(folder)
    journal = read_journal(registration) if registration else verified_journal(stored_registration(folder))
    return _ask(journal, next_start(journal, intent))


def next_start(journal: Journal[State], intent: Intent) -> Start:
    """Raises InputError if the intent has changed what is fixed, or would have a call paid for twice."""
    state, stored = journal.state, journal.state.options()
    if not (models := continued_models(stored, intent)):
        raise InputError(f"{JOURNAL} does not name its models; give the command that started it again")
    options = continued_options(stored, intent, models)
    backends = backends_for(models, options.concurrency, options.ray)
    require_unchanged(state.plan, stored.fixed, intent, backends, state.replies)
    if any(not models[facts["model"]].batched for facts in state.batches.values()):
        raise InputError(f"single calls would be paid for twice: first {_COLLECT}", left_running(state))
    locations = reused_studies(state, intent)
    options = options._replace(reuse=[str(location.folder.resolve()) for location in locations])
    reuse = Reuse(locations, state, journal.reply_record) if locations else None
    return Start(models, options, backends, reuse)


def cancel(folder: Path, intent: Intent) -> Ending:
    """End the run's batches, keep the replies that they have, and ask nothing."""
    no_batch = InputError(f"{folder} has no batch to cancel")
    if not (folder / JOURNAL).exists():
        raise no_batch
    with _signals_interrupt(), locked(folder):
        journal = verified_journal(stored_registration(folder))
        if not journal.state.batches:
            raise no_batch
        models, options = batched_models(journal.state, intent), journal.state.options()
        backends = [Batch(name, spec, cancel=True) for name, spec in models.items()]
        for backend in backends:
            for model in journal.state.plan.models:
                if model.name in backend.models and (change := backend.change(model, replied=True)):
                    raise InputError(f"{model.name}: {change}")
        return _ask(journal, Start(models, options, backends))


def seal_run(folder: Path) -> None:
    """Close a run for good, with an error for each call that has no reply. A sealed one stays as it is."""
    if not holds_a_run(folder):
        raise InputError(f"{folder} holds no run to seal")
    with locked(folder):
        if (folder / MANIFEST).exists():
            verify_folder(folder)
            (folder / JOURNAL).unlink(missing_ok=True)
            return
        journal = verified_journal(stored_registration(folder))
        state = journal.state
        if state.batches:
            raise InputError(f"the run cannot be sealed yet: {_COLLECT}", left_running(state))
        for model, reason in state.capped(state.options().entries).items():
            raise InputError(f"the run cannot be sealed: {model}: {reason}")
        _seal(journal, {})


def _require_ready(backends: Sequence[Backend], budget: float | None) -> None:
    for backend in backends:
        backend.require_ready(budgeted=budget is not None)


def _ask(journal: Journal[State], start: Start) -> Ending:
    """Make one start, and seal the study if nothing is then left to do."""
    from eyechart.run.dispatch import Run

    models, options, backends, reuse = start
    require_secrets_named(journal.state.options(), models)
    _require_ready(backends, options.budget)
    log.info("%s", printable(f"Recording {journal.registration.name} into {journal.registration.folder}"))
    claim = {"preregistration": options.preregistration} if options.preregistration else {}
    facts = {"started_at": timestamp(time.time()), **_environment(backends), **claim}
    run = None
    try:
        with closing(journal):
            journal.open({**facts, "options": options.as_json()})
            run = Run(journal, reuse)
            run.ask(backends)
        state = journal.state
        if state.missing or state.batches or state.capped(options.entries):
            return unfinished(state, run, None)
        _seal(journal, _environment(backends))  # only now are the workers of a Ray cluster known
    except (IncompleteError, KeyboardInterrupt, OSError) as error:
        return unfinished(journal.state, run, error)
    finally:
        if run and (options.prices or run.budget.spent):
            log.info("%s", run.budget.statement())
    return Ending(journal.registration.folder)


def _environment(backends: Sequence[Backend]) -> Json:
    import PIL
    import requests

    return {
        "eyechart": VERSION,
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "requests": requests.__version__,
        "pillow": PIL.__version__,
        **{key: value for backend in backends for key, value in backend.environment().items()},
    }


def _seal(journal: Journal[State], environment: Json) -> None:
    """Seal the study, and only then delete the journal. `environment` is that of the last start."""
    state, folder, now = journal.state, journal.registration.folder, timestamp(time.time())
    # The options can name a path, and whatever of them shaped a call is in the plan.
    starts = [{key: value for key, value in start.items() if key != "options"} for start in state.starts]
    if starts:
        starts[-1].update(environment)
    optional = {"prices": state.options().prices, "unused": state.unused}
    run = {
        "started_at": starts[0].get("started_at") if starts else now,
        "sealed_at": now,
        "starts": starts,
        "fixed": state.options().fixed,
        **{key: value for key, value in optional.items() if value},
    }
    seal(folder, state.plan, journal.calls(), run, preregistration=journal.contents().preregistration)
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
