"""`eyechart run`: register, ask the models, record every call, seal and score."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from eyechart.cli import complain
from eyechart.cli.options import add_code, add_manifest, add_output, positive, progress
from eyechart.cli.register import add_what_to_ask
from eyechart.cli.run_models import add_models
from eyechart.errors import IncompleteError, InputError
from eyechart.evidence.layout import JOURNAL, MANIFEST
from eyechart.evidence.verify import verify

if TYPE_CHECKING:
    from eyechart.cli.run_inputs import Order


def add_arguments(parser: ArgumentParser) -> None:
    add_what_to_ask(parser)
    add_models(parser)
    add_output(parser, "DIR", "the study's folder (default: a new one under runs/)", required=False)
    add = parser.add_argument
    add("--inputs", metavar="STUDY", help="ask what this registration or study asks")
    add("--case", action="append", metavar="ID", help="ask only this case, with its pair; repeatable")
    add("--concurrency", type=positive, metavar="N", help="calls at once to each provider (default: 10)")
    add("--budget", type=float, metavar="AMOUNT", help="stop when the run has cost this much")
    add("--ray", nargs="?", const="auto", metavar="ADDRESS", help="spread local models over a Ray cluster")
    add("--resume", action="store_true", help="send the planned calls that have no reply")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--dry-run", action="store_true", help="send nothing: print the calls, tokens and cost")
    instead("--show", metavar="CASE", help="send nothing: print a case's recorded request")
    instead("--seal", action="store_true", help="send nothing: close an unfinished run with its errors")
    add_manifest(parser)
    add_code(parser)


def main(args: Namespace) -> int:
    if args.show is not None:
        from eyechart.cli.show import show

        return show(args)
    if args.dry_run:
        from eyechart.cli.dry_run import dry_run

        return dry_run(args)

    from eyechart.cli.run_inputs import named_folder

    folder = named_folder(args)
    if args.seal and folder:
        from eyechart.recording.run import seal_as_it_is

        seal_as_it_is(folder)
        return _score(folder, args.code)
    folder, code, stopped = _record(args, folder)
    if stopped is None:
        return _score(folder, code)
    return _stopped_short(args, folder, code, stopped)


def _record(args: Namespace, folder: Path | None) -> tuple[Path, list[Path], IncompleteError | None]:
    """The folder, the code to score it with, and why the run stopped short if it did."""
    from eyechart.cli.run_inputs import asking_flags, claimed, order_from
    from eyechart.recording.journal import read_begun
    from eyechart.recording.resuming import refuse_overwriting
    from eyechart.recording.run import check_ready, seal_as_it_is

    begun = read_begun(folder) if folder else None
    if folder:
        refuse_overwriting(folder, begun, resume=args.resume)
        if args.resume and not (args.inputs or args.model or asking_flags(args)):
            if (folder / MANIFEST).exists():
                seal_as_it_is(folder)
                return folder, args.code, None
            if not begun:
                raise InputError(f"{folder} holds no run to resume; give the command that started it again")
    order = order_from(args, begun)
    check_ready(order.options)
    with claimed(folder) as folder:
        return folder, [*args.code, *order.code], _sit(order, folder, resume=args.resume)


def _sit(order: Order, folder: Path, *, resume: bool) -> IncompleteError | None:
    import signal

    from eyechart.recording.run import record_with

    registration = order.place(folder)
    progress(f"Recording {registration.name} into {folder}")
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's warning is a Ctrl-C
    try:
        record_with(registration, order.options, resume=resume)
    except IncompleteError as error:
        return IncompleteError(
            error.message, error.problems
        )  # its traceback would keep the whole plan in memory
    except (KeyboardInterrupt, OSError) as error:
        if not (folder / JOURNAL).exists():
            raise
        return IncompleteError("the run is incomplete", [str(error) or "interrupted"])
    finally:
        signal.signal(signal.SIGTERM, usual)
    return None


def _score(folder: Path, code: list[Path]) -> int:
    from eyechart.cli.score import print_score
    from eyechart.scoring.tally import score

    return print_score(score(verify(folder), code))


def _stopped_short(args: Namespace, folder: Path, code: list[Path], stopped: IncompleteError) -> int:
    """Show what was had, why there is no more, and the command that goes on."""
    import shlex

    from eyechart.recording.journal import read_begun
    from eyechart.recording.resuming import lacks_its_url, last_options

    words = ["python3", "run.py"] if args.launcher else ["eyechart", "run"]
    words += ["--resume", "-o", str(folder), *(word for file in code for word in ("--code", str(file)))]
    begun = read_begun(folder)
    if begun and any(map(lacks_its_url, last_options(begun)["models"])):
        words += ["--base-url", "URL"]
    if any(problem.startswith("the budget") for problem in stopped.problems):
        words += ["--budget", "MORE"]
    try:
        if begun and begun.replied and stopped.problems != ["interrupted"]:
            _score(folder, code)
    finally:
        complain(stopped)
        progress(f"To go on: {shlex.join(words)}")
    return stopped.status
