"""From the flags of `run` to what is asked of whom: a new registration, a stored one, or the journal's."""

from __future__ import annotations

import shutil
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from eyechart.cli.options import find_target, open_target
from eyechart.cli.register import add_what_to_ask, spec_from
from eyechart.cli.run_models import models_from
from eyechart.errors import InputError
from eyechart.evidence.layout import INPUTS, JOURNAL, MANIFEST
from eyechart.evidence.registration import Registration
from eyechart.evidence.writing import copy_registration
from eyechart.protocols.base import Json
from eyechart.recording.journal import Begun
from eyechart.recording.lock import locked
from eyechart.recording.planning import Part
from eyechart.recording.resuming import Options, last_options, stored_registration

RUNS = Path("runs")
_NARROWING = {"limit", "prompt", "reps"}  # flags that can also plan a part of a stored registration


class Order(NamedTuple):
    options: Options
    place: Callable[[Path], Registration]  # puts the registration in a folder, unless it is there already
    stored: Registration | None = None  # where it can be read now, if anywhere
    code: tuple[Path, ...] = ()  # the probe files that this very command runs


def asking_flags(args: Namespace) -> set[str]:
    """Which of the flags that say what to ask were given."""
    parser = ArgumentParser()
    add_what_to_ask(parser)
    return {key for key in vars(parser.parse_args([])) if getattr(args, key) is not None}


def order_from(args: Namespace, begun: Begun | None = None) -> Order:
    flags = asking_flags(args)
    if args.inputs:
        if flags - _NARROWING:
            flag = min(flags - _NARROWING).replace("_", "-")
            raise InputError(f"--inputs is a registration, which --{flag} cannot change")
        return _from_study(args, begun)
    if args.resume and not flags and begun:
        return _from_journal(args, begun)
    return _from_spec(args)


def _from_spec(args: Namespace) -> Order:
    from eyechart.registration.register import register
    from eyechart.registration.spec import ProbeSource
    from eyechart.registration.study_file import QUICKSTART

    spec = spec_from(args, default=QUICKSTART)
    budget = spec.budget if args.budget is None else args.budget
    models = models_from(args, spec.models)
    options = Options(models, Part(args.case), args.concurrency or spec.concurrency, budget, args.ray, None)
    code = [
        (source.base or Path()) / source.probe.rpartition(":")[0]
        for source in spec.sources
        if isinstance(source, ProbeSource) and isinstance(source.probe, str) and ".py:" in source.probe
    ]
    return Order(options, lambda folder: register(spec, folder), code=tuple(code))


def _from_study(args: Namespace, begun: Begun | None) -> Order:
    models = models_from(
        args, last_options(begun)["models"] if args.resume and begun and not args.model else ()
    )
    target = find_target(args, args.inputs)
    study = open_target(args, target)
    source, published = study.registration, target.source if study.stage == "registration" else None
    part = Part(args.case, args.prompt, args.limit, args.reps)

    def place(folder: Path) -> Registration:
        if not (folder / INPUTS).exists():
            return copy_registration(source, folder)
        there = source if folder.resolve() == source.folder.resolve() else stored_registration(folder)
        if (there.header, there.cases) != (source.header, source.cases):
            raise InputError(f"{folder} holds a different registration; give -o a new folder")
        return there

    return Order(Options(models, part, args.concurrency, args.budget, args.ray, published), place, source)


def _from_journal(args: Namespace, begun: Begun) -> Order:
    stored: Json = last_options(begun)
    part = Part(**stored["part"])
    options = Options(
        models_from(args, stored["models"]),
        part._replace(cases=args.case or part.cases),
        args.concurrency or stored["concurrency"],
        stored["budget"] if args.budget is None else args.budget,
        args.ray or stored["ray"],
        stored["preregistration"],
    )
    registration = stored_registration(args.output)
    return Order(options, lambda folder: registration, registration)


@contextmanager
def borrowed(order: Order) -> Iterator[Registration]:
    """The registration, for a command that leaves nothing on disk."""
    if order.stored:
        yield order.stored
    else:
        with tempfile.TemporaryDirectory() as scratch:
            yield order.place(Path(scratch))


def named_folder(args: Namespace) -> Path | None:
    """Where to record, unless a fresh folder is wanted. A registration's own folder takes its first run."""
    if args.output:
        return Path(args.output)
    if (
        args.inputs
        and Path(args.inputs, INPUTS).exists()
        and (args.resume or not Path(args.inputs, MANIFEST).exists())
    ):
        return Path(args.inputs)
    if args.resume or args.seal:
        raise InputError(f"{'--seal' if args.seal else '--resume'} needs the run's folder: -o DIR")
    return None


@contextmanager
def claimed(folder: Path | None) -> Iterator[Path]:
    """The folder to record into. If the run is refused before it begins, what was made for it goes."""
    made = [path for path in ((folder, *folder.parents) if folder else (RUNS,)) if not path.exists()]
    if folder is None:
        folder = _fresh_folder()
        made.insert(0, folder)
    elif folder.is_file():
        raise InputError(f"{folder} is a file; give -o a folder")
    inputs = (folder / INPUTS).parent
    had_inputs = inputs.exists()
    try:
        yield folder
    except (InputError, OSError):
        with suppress(InputError, OSError), locked(folder):
            if not (had_inputs or (folder / JOURNAL).exists() or (folder / MANIFEST).exists()):
                shutil.rmtree(inputs)
        with suppress(OSError):
            for path in filter(Path.exists, made):
                path.rmdir()
        raise


def _fresh_folder() -> Path:
    now = time.strftime("%Y-%m-%d-%H%M%S")
    for number in count(1):
        folder = RUNS / (now if number == 1 else f"{now}-{number}")
        if not folder.exists():
            break
    folder.mkdir(parents=True)
    return folder
