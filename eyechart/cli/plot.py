"""`eyechart plot`: figures for a paper."""

from __future__ import annotations

import argparse

from eyechart.analysis.analyse import analyse
from eyechart.analysis.report.naming import without_paths
from eyechart.cli.options import add_code, add_output, add_studies
from eyechart.cli.presenting import keep_out_of_evidence, open_for_analysis, print_written
from eyechart.errors import InputError, require_extra
from eyechart.evidence.writing import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    add_output(parser, "DIR", "the folder to write the figures in")
    parser.add_argument(
        "--format",
        choices=("pdf", "png", "svg"),
        type=str.lower,
        action="append",
        help="repeatable (default: pdf)",
    )
    parser.add_argument("--json", action="store_true", help="print what was written as a JSON object")
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    require_extra("report", "matplotlib", "scipy", "statsmodels")
    if args.output.exists() and not args.output.is_dir():
        raise InputError(f"{args.output} is a file; give -o a folder")
    keep_out_of_evidence(args.output)
    scores = open_for_analysis(args)

    from eyechart.analysis.figures.draw import draw_figures

    analysis = analyse(without_paths(scores))
    files = []
    for form in dict.fromkeys(args.format or ["pdf"]):
        for plate in draw_figures(analysis, form):
            files.append(args.output / f"{plate.name}.{form}")
            write_atomically(files[-1], [plate.data])
    return print_written(scores, files, {}, as_json=args.json)
