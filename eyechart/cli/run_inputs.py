"""From the flags of `run` to an order: on a new registration, a stored one, or the journal's."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from eyechart.cli.register import add_what_to_ask, spec_from
from eyechart.cli.run_models import models_from
from eyechart.cli.studies import find_target, open_target
from eyechart.errors import InputError
from eyechart.evidence.layout import INPUTS, MANIFEST
from eyechart.protocols.base import Json
from eyechart.recording.journal import read_begun
from eyechart.recording.order import Options, Order
from eyechart.recording.planning import Part
from eyechart.recording.resuming import last_options, place_copy, stored_registration

if TYPE_CHECKING:
    from eyechart.probes.base import Probe

_NARROWING = {"limit", "prompt", "reps"}  # flags that can also plan a part of a stored registration


def asking_flags(args: Namespace) -> set[str]:
    """Which of the flags that say what to ask were given."""
    parser = ArgumentParser()
    add_what_to_ask(parser)
    return {key for key in vars(parser.parse_args([])) if getattr(args, key) is not None}


def names_nothing(args: Namespace) -> bool:
    """Whether the command leaves both the cases and the models to a journal or to the quick start."""
    return not (args.inputs or args.model or asking_flags(args))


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


def order_from(args: Namespace) -> tuple[Order, list[Probe]]:
    """The order, and the probes that this very command names and that score in Python."""
    folder, flags = named_folder(args), asking_flags(args)
    begun = read_begun(folder) if folder and args.resume else None
    earlier = last_options(begun) if begun else {}
    if args.inputs:
        if flags - _NARROWING:
            flag = min(flags - _NARROWING).replace("_", "-")
            raise InputError(f"--inputs is a registration, which --{flag} cannot change")
        return _from_study(args, earlier), []
    if folder and begun and not flags:
        return _from_journal(args, folder, earlier), []
    if args.resume and names_nothing(args):
        raise InputError(f"{folder} holds no run to resume; give the command that started it again")
    return _from_spec(args, earlier)


def _from_spec(args: Namespace, earlier: Json) -> tuple[Order, list[Probe]]:
    from dataclasses import replace

    from eyechart.probes.registry import find_probe
    from eyechart.registration.register import register
    from eyechart.registration.spec import ProbeSource
    from eyechart.registration.study_file import QUICKSTART

    spec = spec_from(args, default=QUICKSTART)
    options = Options(
        models_from(args, spec.models or earlier.get("models", ())),
        Part(args.case),
        args.concurrency or spec.concurrency or earlier.get("concurrency"),
        spec.budget if args.budget is None else args.budget,
        args.ray,
    )
    sources, scorers = [], []
    for source in spec.sources:
        if isinstance(source, ProbeSource) and isinstance(source.probe, str):
            probe = find_probe(source.probe, source.base, **source.options)
            source = replace(source, probe=probe)
            if hasattr(probe, "score"):
                scorers.append(probe)
        sources.append(source)
    return Order(options, partial(register, replace(spec, sources=tuple(sources)))), scorers


def _from_study(args: Namespace, earlier: Json) -> Order:
    models = models_from(args, earlier.get("models", ()))
    target = find_target(args, args.inputs)
    study = open_target(args, target)
    options = Options(
        models,
        Part(args.case, args.prompt, args.limit, args.reps),
        args.concurrency or earlier.get("concurrency"),
        args.budget,
        args.ray,
        target.source if study.stage == "registration" else None,
    )
    return Order(options, partial(place_copy, study.registration), study.registration)


def _from_journal(args: Namespace, folder: Path, earlier: Json) -> Order:
    part = Part(**earlier["part"])
    options = Options(
        models_from(args, earlier["models"]),
        part._replace(cases=args.case or part.cases),
        args.concurrency or earlier["concurrency"],
        args.budget,
        args.ray or earlier["ray"],
        earlier["preregistration"],
    )
    registration = stored_registration(folder)
    return Order(options, lambda _: registration, registration)
