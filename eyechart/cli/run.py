"""`eyechart run`: register, ask the models, record every call, seal and score."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from eyechart.cli import complain, progress
from eyechart.cli.options import add_code, add_manifest, add_output, positive
from eyechart.cli.register import add_what_to_ask
from eyechart.cli.run_models import add_models
from eyechart.evidence.layout import MANIFEST
from eyechart.evidence.verify import verify

if TYPE_CHECKING:
    from eyechart.probes.base import Probe
    from eyechart.recording.sitting import UnfinishedError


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

    from eyechart.cli.run_inputs import named_folder, names_nothing, order_from
    from eyechart.recording.run import carry_out, seal_as_it_is

    folder = named_folder(args)
    # To resume a finished study is to score it, which needs no key.
    if folder and (args.seal or (args.resume and names_nothing(args) and (folder / MANIFEST).exists())):
        seal_as_it_is(folder)
        return _score(args, folder, [])
    order, scorers = order_from(args)
    folder, stopped = carry_out(order, folder, resume=args.resume)
    if stopped is None:
        return _score(args, folder, scorers)
    return _stopped_short(args, folder, scorers, stopped)


def _score(args: Namespace, folder: Path, scorers: list[Probe]) -> int:
    from eyechart.cli.score import print_score
    from eyechart.scoring.tally import score

    # The scorer knows a probe by the name of its class alone, and a file by its digest.
    namesakes = len({type(probe).__name__ for probe in scorers}) < len(scorers)
    return print_score(score(verify(folder), [*args.code, *(_files(scorers) if namesakes else scorers)]))


def _files(probes: list[Probe]) -> list[Path]:
    import inspect

    return list(dict.fromkeys(Path(inspect.getfile(type(probe))) for probe in probes))


def _stopped_short(args: Namespace, folder: Path, scorers: list[Probe], stopped: UnfinishedError) -> int:
    """Show what was had, why there is no more, and the commands that go on."""
    import shlex

    from eyechart.recording.journal import read_begun
    from eyechart.recording.resuming import lacks_its_url, last_options

    run = "python3 run.py" if args.launcher else "eyechart run"
    here = shlex.quote(str(folder))
    code = "".join(f" --code {shlex.quote(str(file))}" for file in (*args.code, *_files(scorers)))
    begun = read_begun(folder)
    replied = begun is not None and begun.replied
    resume = f"{run} --resume -o {here}{code}"
    if begun and any(map(lacks_its_url, last_options(begun)["models"])):
        resume += " --base-url URL"
    if stopped.over_budget:
        resume += " --budget MORE"
    try:
        if replied and not stopped.interrupted:
            _score(args, folder, scorers)
    finally:
        complain(stopped)
        if stopped.never_replied and replied:
            failed = ", ".join(stopped.never_replied)
            progress(f"No reply came from {failed}. Resuming cannot change a model's name, URL or settings.")
            progress(f"If one is wrong, keep the other replies with: {run} --seal -o {here}{code}")
            progress(
                f"and ask the right model, in a run of its own, with: {run} --inputs {here}{code} --model M"
            )
        elif stopped.never_replied:
            progress(
                "No reply came. If a model's name, URL or settings are wrong, give the corrected command."
            )
        progress(f"To go on: {resume}")
    return stopped.status
