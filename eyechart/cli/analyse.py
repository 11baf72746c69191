"""`eyechart analyse`: the findings in plain words, then the tables that they come from."""

from __future__ import annotations

import argparse
import json
import textwrap
from collections.abc import Iterator

from eyechart.analysis.analyse import analyse
from eyechart.analysis.export import analysis_json
from eyechart.analysis.results import Analysis, Table
from eyechart.analysis.sections import sections
from eyechart.cli.options import add_code, add_studies, open_scores
from eyechart.cli.scorecard import heading
from eyechart.scoring.tally import Score
from eyechart.text import counted, printable, table

WIDTH = 110


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--brief", action="store_true", help="print the findings without the tables")
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    analysis = analyse(open_scores(args))
    if args.json:
        print(json.dumps(analysis_json(analysis), allow_nan=False))
    else:
        print("\n".join(_summary(analysis)))
        for section in () if args.brief else sections(analysis):
            print_table(section)
    return 0 if analysis.complete else 3


def print_table(section: Table) -> None:
    print(f"\n{printable(section.title)}\n{table(section.header, section.rows, section.left)}")
    if section.note:
        print(wrapped("  ", section.note))


def study_heading(score: Score) -> Iterator[str]:
    missing = score.everything.outcomes["error"]
    incomplete = [f"incomplete: {missing:,} of {score.everything.planned:,} calls have no reply"]
    return heading(score.study, score.caveats() + incomplete * bool(missing))


def _summary(analysis: Analysis) -> Iterator[str]:
    for score in analysis.scores:
        yield from study_heading(score)
    yield f"\nFindings (corrected for {counted(analysis.tests, 'test')}; repeats and pairs allowed for)"
    for number, finding in enumerate(analysis.findings, 1):
        yield wrapped(f"{number:3}. ", f"{finding.text} [{finding.standing}]")
    if not analysis.findings:
        yield "  None. That does not show that there is no effect: see the width of the intervals."
    if analysis.observations:
        yield "\nObservations (descriptive, not tested)"
        yield from (wrapped("  - ", text) for text in analysis.observations)


def wrapped(bullet: str, text: str) -> str:
    indent = " " * len(bullet)
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )
