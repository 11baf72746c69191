"""`eyechart analyse`, `compare`, `plot` and `report`."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from eyechart import api
from eyechart.analysis.agreement import Agreement
from eyechart.analysis.analyse import analysis_json
from eyechart.analysis.compare import DEFAULT_MARGIN, comparison_json
from eyechart.analysis.output import FORMATS, write_report
from eyechart.analysis.printout import analysis_text, comparison_text, short_analysis_text
from eyechart.cli.common import (
    add_output,
    add_scoring,
    add_studies,
    open_studies,
    share,
)
from eyechart.cli.terminal import complain
from eyechart.core.files import Json
from eyechart.summary.results import study_row
from eyechart.summary.score import Score
from eyechart.summary.scorecard import heading
from eyechart.summary.wording import notes
from eyechart.text import printable

GATE_FAILED = 4  # the exit status


def analyse_flags(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    for flag, metavar in (("probe", "NAME"), ("model", "M")):
        about = f"print everything about this {flag} alone; repeatable"
        parser.add_argument(f"--{flag}", action="append", default=[], metavar=metavar, help=about)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument(
        "--brief", action="store_true", help="print every finding and observation, but no table"
    )
    form.add_argument("--all", action="store_true", help="print every finding, observation and table")
    add_scoring(parser)


def analyse_command(args: argparse.Namespace) -> int:
    analysis = api.analyse(*open_studies(args), probes=args.probe, models=args.model)
    if args.json:
        print(json.dumps(analysis_json(analysis), allow_nan=False))
    elif args.probe or args.model or args.brief or args.all:
        print(analysis_text(analysis, tables=not args.brief))
    else:
        print(short_analysis_text(analysis))
    return _status(analysis.scores)


def compare_flags(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    for flag, metavar in (("model", "M"), ("prompt", "ID")):
        about = f"keep only this {flag}; given twice, the first is side A's and the second side B's"
        parser.add_argument(f"--{flag}", action="append", default=[], metavar=metavar, help=about)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, with every call that differs"
    )
    parser.add_argument(
        "--fail-if-worse",
        nargs="?",
        type=share,
        const=DEFAULT_MARGIN,
        metavar="MARGIN",
        help=f"exit with status 4 unless B is shown to be at most MARGIN below A (default: {DEFAULT_MARGIN})",
    )
    add_scoring(parser)


def compare_command(args: argparse.Namespace) -> int:
    result = api.compare(
        *open_studies(args), models=args.model, prompts=args.prompt, fail_if_worse=args.fail_if_worse
    )
    if isinstance(result, Agreement):
        print(json.dumps(result.row) if args.json else result)
        return _status([result.a.score, result.b.score])
    if args.json:
        print(json.dumps(comparison_json(result), allow_nan=False))
    else:
        print(comparison_text(result))
    return (GATE_FAILED if result.checks and not result.gate else 0) if result.complete else 3


def plot_flags(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    add_output(parser, "DIR", "the folder to write the figures in")
    parser.add_argument(
        "--format", choices=FORMATS, type=str.lower, action="append", help="repeatable (default: pdf)"
    )
    parser.add_argument("--json", action="store_true", help="print what was written as a JSON object")
    add_scoring(parser)


def plot_command(args: argparse.Namespace) -> int:
    studies = open_studies(args)
    files = api.plot(*studies, output=args.output, formats=args.format or ())
    return _print_written([study.score for study in studies], files, {}, as_json=args.json)


def report_flags(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    add_output(
        parser, "FILE", "NAME.html for the page, NAME.csv for every call, NAME.tex or NAME.md for a table"
    )
    parser.add_argument("--json", action="store_true", help="print what was written as a JSON object")
    add_scoring(parser)


def report_command(args: argparse.Namespace) -> int:
    scores = [study.score for study in open_studies(args)]
    shown = write_report(scores, args.output)
    calls = {"calls": sum(len(score.scored) for score in scores), "calls_shown": shown}
    return _print_written(scores, [args.output], calls, as_json=args.json)


def _print_written(scores: Sequence[Score], files: Sequence[Path], facts: Json, *, as_json: bool) -> int:
    """Returns the exit status. Without JSON, only the paths go to standard output."""
    if as_json:
        print(json.dumps({"files": list(map(str, files)), **facts, "studies": list(map(study_row, scores))}))
    else:
        for score in scores:  # a failure to score is reported below
            caveats = score.caveats if score.failure else notes(score)
            print(*heading(score.name, score.study, caveats), sep="\n", file=sys.stderr)
        print("\n".join(printable(str(file)) for file in files))
    failures = [complain(score.failure) for score in scores if score.failure]
    return failures[0] if failures else _status(scores)


def _status(scores: Sequence[Score]) -> int:
    return 0 if all(score.finished for score in scores) else 3
