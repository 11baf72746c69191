"""`eyechart report`: findings, figures and calls as one HTML file, or every call as CSV."""

from __future__ import annotations

import argparse
from pathlib import Path

from eyechart.analysis.analyse import analyse
from eyechart.analysis.report.naming import without_paths
from eyechart.cli.options import add_code, add_output, add_studies
from eyechart.cli.presenting import keep_out_of_evidence, open_for_analysis, print_written
from eyechart.cli.studies import open_scores
from eyechart.errors import InputError, require_extra
from eyechart.evidence.writing import write_atomically
from eyechart.scoring.tally import Score


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    add_output(parser, "FILE", "NAME.html for the page, or NAME.csv for every call as a spreadsheet")
    parser.add_argument("--json", action="store_true", help="print what was written as a JSON object")
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    path: Path = args.output
    suffix = path.suffix.lower()
    if suffix not in (".html", ".htm", ".csv") or path.is_dir():
        raise InputError(f"{path}: give -o a file whose name ends in .html or .csv")
    keep_out_of_evidence(path)
    if suffix == ".csv":
        scores = open_scores(args)
        shown = _write_csv(scores, path)
    else:
        require_extra("report", "jinja2", "matplotlib", "scipy", "statsmodels")
        scores = open_for_analysis(args)
        shown = _write_page(scores, path)
    calls = {"calls": sum(score.everything.planned for score in scores), "calls_shown": shown}
    return print_written(scores, [path], calls, as_json=args.json)


def _write_page(scores: list[Score], path: Path) -> int:
    from eyechart.analysis.report.gallery import build_gallery
    from eyechart.analysis.report.page import render_page

    analysis = analyse(without_paths(scores))
    gallery = build_gallery(analysis.scores)
    write_atomically(path, [render_page(analysis, gallery)])
    return gallery.shown


def _write_csv(scores: list[Score], path: Path) -> int:
    from eyechart.analysis.report.spreadsheet import csv_chunks

    write_atomically(path, csv_chunks(without_paths(scores)))
    return sum(score.everything.planned for score in scores)
