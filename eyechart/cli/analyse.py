"""`eyechart analyse`: the findings in plain words, then the tables that they come from."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator

from eyechart.analysis.analyse import analyse
from eyechart.analysis.export import analysis_json
from eyechart.analysis.results import Analysis
from eyechart.analysis.sections import sections
from eyechart.analysis.wording import NO_FINDINGS, OBSERVATIONS_NOTE, findings_note
from eyechart.cli.options import add_code, add_studies
from eyechart.cli.presenting import open_for_analysis, print_table, study_heading, wrapped


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print one JSON object")
    form.add_argument("--brief", action="store_true", help="print the findings without the tables")
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    analysis = analyse(open_for_analysis(args))
    if args.json:
        print(json.dumps(analysis_json(analysis), allow_nan=False))
    else:
        print("\n".join(_summary(analysis)))
        if not args.brief:
            for section in sections(analysis):
                print_table(section)
    return 0 if analysis.complete else 3


def _summary(analysis: Analysis) -> Iterator[str]:
    for score in analysis.scores:
        yield from study_heading(score)
    yield f"\nFindings ({findings_note(analysis)})"
    for number, finding in enumerate(analysis.findings, 1):
        yield wrapped(f"{number:3}. ", f"{finding.text} [{finding.standing}]")
    if not analysis.findings:
        yield wrapped("  ", NO_FINDINGS)
    if analysis.observations:
        yield f"\nObservations ({OBSERVATIONS_NOTE})"
        yield from (wrapped("  - ", text) for text in analysis.observations)
