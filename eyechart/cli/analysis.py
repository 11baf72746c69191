"""`eyechart analyse`, `compare`, `plot` and `report`."""

from __future__ import annotations

import argparse
import json
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from eyechart import api
from eyechart.analysis.analyse import analysis_json
from eyechart.analysis.compare import comparison_json
from eyechart.analysis.gate import DEFAULT_MARGIN, FAILED
from eyechart.analysis.output import FORMATS, write_report
from eyechart.analysis.overview import VERDICTS, Overview, overviews
from eyechart.analysis.sections import sections
from eyechart.analysis.wording import NO_FINDINGS, OBSERVATIONS_NOTE, Table, notes
from eyechart.cli.common import (
    add_code,
    add_output,
    add_studies,
    named_studies,
    open_studies,
    share,
    study_options,
)
from eyechart.cli.terminal import complain
from eyechart.core.files import Json
from eyechart.summary.export import study_json
from eyechart.summary.score import Score
from eyechart.summary.scorecard import heading
from eyechart.text import counted, printable, table

WIDTH = 110
FIRST_FINDINGS, FIRST_CARDS = 8, 4  # that `analyse` prints unless it is asked for more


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
    add_code(parser)


def analyse_command(args: argparse.Namespace) -> int:
    analysis = api.analyse(*open_studies(args), probes=args.probe, models=args.model)
    if args.json:
        print(json.dumps(analysis_json(analysis), allow_nan=False))
        return _status(analysis.scores)
    short = not (args.probe or args.model or args.brief or args.all)
    found = list(overviews(analysis))
    for overview in found:
        print(_wrapped("", f"{overview.score.name}: " * (len(found) > 1) + overview.answer))
        _print_sections([overview.table])
        print(f"\n{_headings([overview.score])}", end="\n" if overview is found[-1] else "\n\n")
    hypotheses = sum(finding.confirmatory for finding in analysis.findings)
    findings = analysis.findings[: hypotheses + FIRST_FINDINGS if short else None]
    print(f"\nFindings ({analysis.findings_note})")
    for number, finding in enumerate(findings, 1):
        text = finding.text
        if short and not finding.confirmatory and len(finding.also) > 2:
            text = (
                f"{text[: text.index(finding.lead)]}{finding.lead} Also in {len(finding.also)} other groups."
            )
        print(_wrapped(f"{number:3}. ", f"{text} [{finding.standing}]"))
    if not findings:
        print(_wrapped("  ", NO_FINDINGS))
    if short:
        for overview in found:
            _print_cards(overview, f" in {overview.score.name}" * (len(found) > 1))
        more = len(analysis.findings) - len(findings)
        rest = f"{counted(more, 'more finding')} and " * bool(more)
        print(f"\nFor {rest}the tables, add --probe NAME, --model NAME or --all.")
    elif analysis.observations:
        print(f"\nObservations ({OBSERVATIONS_NOTE})")
        print("\n".join(_wrapped("  - ", text) for text in analysis.observations))
    if not (short or args.brief):
        _print_sections(sections(analysis))
    return _status(analysis.scores)


def _print_cards(overview: Overview, study: str) -> None:
    for model in overview.models[:FIRST_CARDS]:
        print(f"\n{printable(model.name + study)}")
        for verdict, sights in model.card.items():
            named = (
                f"{each.task} {each.figure.partition(' (')[0]}"
                if verdict in ("reliable", "partial", "threshold")
                else f"{each.task} (probably)"
                if each.figure.startswith("probably")
                else each.task
                for each in sights
            )
            print(_wrapped("  ", f"{VERDICTS[verdict]}: {', '.join(named)}"))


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
    add_code(parser)


def compare_command(args: argparse.Namespace) -> int:
    result = api.compare(
        *open_studies(args), models=args.model, prompts=args.prompt, fail_if_worse=args.fail_if_worse
    )
    if args.json:
        print(json.dumps(comparison_json(result), allow_nan=False))
    else:
        print(_headings(result.scores), end="\n\n")
        print("\n".join(map(_wrapped, ("A: ", "B: "), result.sides)))
        _print_sections([result.verdict, *result.sections()])
    return _status(result.scores) or (FAILED if result.passed is False else 0)


def plot_flags(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    add_output(parser, "DIR", "the folder to write the figures in")
    parser.add_argument(
        "--format", choices=FORMATS, type=str.lower, action="append", help="repeatable (default: pdf)"
    )
    parser.add_argument("--json", action="store_true", help="print what was written as a JSON object")
    add_code(parser)


def plot_command(args: argparse.Namespace) -> int:
    studies = open_studies(args)
    files = api.plot(*studies, output=args.output, formats=args.format or ["pdf"])
    return _print_written([study.score for study in studies], files, {}, as_json=args.json)


def report_flags(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    add_output(
        parser, "FILE", "NAME.html for the page, NAME.csv for every call, NAME.tex or NAME.md for a table"
    )
    parser.add_argument("--json", action="store_true", help="print what was written as a JSON object")
    add_code(parser)


def report_command(args: argparse.Namespace) -> int:
    scores = api.report_scores(named_studies(args), args.output, **study_options(args))
    shown = write_report(scores, args.output)
    calls = {"calls": sum(len(score.scored) for score in scores), "calls_shown": shown}
    return _print_written(scores, [args.output], calls, as_json=args.json)


def _print_written(scores: Sequence[Score], files: Sequence[Path], facts: Json, *, as_json: bool) -> int:
    """Text has the paths alone on standard output. Returns the exit status."""
    if as_json:
        print(json.dumps({"files": list(map(str, files)), **facts, "studies": list(map(study_json, scores))}))
    else:
        print(_headings(scores), file=sys.stderr)
        print("\n".join(printable(str(file)) for file in files))
    failures = [complain(score.failure) for score in scores if score.failure]
    return failures[0] if failures else _status(scores)


def _status(scores: Sequence[Score]) -> int:
    return 0 if all(score.complete for score in scores) else 3


def _headings(scores: Sequence[Score]) -> str:
    said = ((score, score.caveats if score.failure else notes(score)) for score in scores)
    return "\n".join(line for score, caveats in said for line in heading(score.name, score.study, caveats))


def _print_sections(parts: Iterable[Table | str]) -> None:
    for part in parts:
        if isinstance(part, str):
            print(f"\n{_wrapped('', part)}")
            continue
        print(f"\n{printable(part.title)}\n{table(part.header, part.rows, part.left)}")
        if part.note:
            print(_wrapped("  ", part.note))


def _wrapped(bullet: str, text: str) -> str:
    indent = " " * len(bullet)
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )
