"""`run`: register, ask the models, record every call, seal and score; or show what that would do."""

from __future__ import annotations

import json
import shlex
import sys
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eyechart import api
from eyechart.cli.common import (
    add_code,
    add_config,
    add_manifest,
    add_output,
    estimate_table,
    pins_path,
    print_score,
)
from eyechart.cli.terminal import complain, progress
from eyechart.core.files import Json
from eyechart.errors import IncompleteError, InputError
from eyechart.settings import add_flags, from_flags
from eyechart.summary.intervals import smallest_differences
from eyechart.text import counted, money, printable, table

if TYPE_CHECKING:
    from eyechart.run.ending import Ending

# An adaptive run chooses its own cases, and asks each once.
_NOT_ADAPTIVE = ("reps", "control", "circular", "case")


def run_flags(parser: ArgumentParser, hidden: Collection[str] = ()) -> None:
    add_config(parser)
    for group in ("ask", "model", "run"):
        add_flags(parser, group, hidden=hidden)
    add_output(parser, "DIR", "the study's folder (default: a new one under runs/)", required=False)
    add = parser.add_argument
    add("--inputs", metavar="STUDY", help="ask what this registration or study asks")
    about = SUPPRESS if "case" in hidden else "ask only this case, with its pair; repeatable"
    add("--case", action="append", metavar="ID", help=about)
    add("--ray", nargs="?", const="auto", metavar="ADDRESS", help="spread local models over a Ray cluster")
    add("--resume", action="store_true", help="send the planned calls that have no reply")
    add("--no-batch", dest="batch", action="store_const", const=False, help="go back to single calls")
    add("--no-reuse", dest="reuse", action="store_const", const=[], help="take no calls from other studies")
    instead = parser.add_mutually_exclusive_group().add_argument
    instead("--dry-run", action="store_true", help="send nothing: print the calls, tokens and cost")
    instead("--show", metavar="CASE", help="send nothing: print a case's recorded request")
    instead("--seal", action="store_true", help="send nothing: close an unfinished run with its errors")
    instead("--cancel", action="store_true", help="end a run's batches, and keep the replies that they have")
    add_manifest(parser)
    add_code(parser)


def run_command(args: Namespace) -> int:
    settings = {**from_flags(args, "ask", "model", "run"), "inputs": args.inputs, "manifest": pins_path(args)}
    settings["exam"] = args.command == "exam"
    if args.show is not None:
        return _show(args, settings)
    if args.seal:
        if not (args.output or args.inputs):
            raise InputError("--seal needs the run's folder: -o DIR")
        return print_score(api.seal(args.output or args.inputs, code=args.code).score)
    if args.cancel and not (args.output or args.inputs):
        raise InputError("--cancel needs the run's folder: -o DIR")
    settings.update(output=args.output, resume=args.resume, case=args.case, ray=args.ray)
    if args.dry_run:
        return _dry_run(args, settings)
    if args.cancel:
        ending = api.start_cancel(args.output or args.inputs, args.config, **from_flags(args, "model"))
        code = args.code
    else:
        ending, code = api.start_run(args.config, code=args.code, **settings)
    if ending.message:
        return _stopped_short(args, ending, code)
    return print_score(api.own_study(ending.folder, code).score)


def exam_flags(parser: ArgumentParser) -> None:
    run_flags(parser, hidden=_NOT_ADAPTIVE)


exam_command = run_command


def _stopped_short(args: Namespace, ending: Ending, code: Sequence[Any]) -> int:
    """Shows the results so far, why the run stopped, and the commands that go on with it."""
    run, arguments = "python3 run.py" if args.launcher else "eyechart run", ["-o", str(ending.folder)]
    files = dict.fromkeys(
        copy if isinstance(copy, Path) else sys.modules[type(copy).__module__].__file__
        for copy in code
        if isinstance(copy, Path) or hasattr(copy, "score")
    )
    arguments += [word for file in files for word in ("--code", str(file))]
    try:
        if ending.scorable:
            print_score(api.open(ending.folder, code=code).score)
    finally:
        status = complain(IncompleteError(ending.message, ending.problems))
        if ending.to_resume is not None:
            if ending.has_functions:
                flags = [("-c", args.config), *(("--model", name) for name in args.models or ())]
                flags.append(("--revision", args.revision))
                arguments += [str(word) for flag in flags if flag[1] for word in flag]
            progress(f"To go on: {run} --resume {shlex.join([*arguments, *ending.to_resume])}")
        if ending.to_cancel is not None:
            progress(
                f"To cancel its batches instead: {run} --cancel {shlex.join([*arguments, *ending.to_cancel])}"
            )
    return status


def _dry_run(args: Namespace, settings: Json) -> int:
    from eyechart.run.hosted import batch_rounds

    plan, estimates = api.estimate(args.config, **settings)
    schedule = plan.schedule
    sent = sum(estimate.calls for estimate in estimates)
    at_most = "at most " * (schedule.most < schedule.size)
    size = f"{at_most * bool(sent)}{counted(sent, 'call')} on {counted(len(schedule.cases), 'case')}"
    taken = "the others" if at_most else f"{schedule.most - sent:,} more"
    where = "were asked already, or are reused" if args.resume else "are taken from the reused studies"
    size += f"; {taken} {where}" * (sent < schedule.most)
    print(printable(f"{schedule.registration.name}: {size}"))
    print(f"\n{estimate_table(estimates)}\n\nTokens are estimates.")
    for estimate in (estimate for estimate in estimates if estimate.batched):
        print(printable(f"{estimate.model} is asked {batch_rounds(plan)}."))
    hosted = {model.name for model in plan.models if "url" in model.settings}
    without_cost = (estimate.model for estimate in estimates if estimate.cost is None)
    if unpriced := [model for model in without_cost if model in hosted]:
        print(printable(f"No price for {', '.join(unpriced)}: give --price, or price in the study file."))
    elif hosted:
        print(f"Estimated cost: {money(sum(estimate.cost or 0 for estimate in estimates))}")
    rows = [
        (name, f"{cases:,}", f"{100 * gap:.0f} points") for name, cases, gap in smallest_differences(plan)
    ]
    if rows:
        print("\nThe smallest difference this plan can detect between two models or prompts, at 80% power:")
        print(table(["Probe", "Cases", "Difference"], rows))
    print("\nNothing was sent or written.")
    return 0


def _show(args: Namespace, settings: Json) -> int:
    if not (args.inputs or args.config or args.probes or args.cases or args.datasets):
        settings["inputs"] = args.output
    for about, request in api.show(args.show, args.config, **settings).items():
        progress(about)
        # Accents stay readable, and whatever could steer a terminal is escaped.
        text = json.dumps(request, indent=2, ensure_ascii=False)
        print(
            "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)
        )
    return 0
