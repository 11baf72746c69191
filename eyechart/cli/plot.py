"""`eyechart plot`: figures for a paper."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from eyechart.analysis.analyse import analyse
from eyechart.analysis.judging.frequencies import is_judgment
from eyechart.analysis.report.naming import without_paths
from eyechart.analysis.results import Analysis
from eyechart.cli.analyse import study_heading
from eyechart.cli.options import add_code, add_output, add_studies, open_scores
from eyechart.errors import InputError, require_extra
from eyechart.evidence.layout import CALLS, INPUTS, JOURNAL, MANIFEST
from eyechart.evidence.writing import write_atomically
from eyechart.protocols.base import Json
from eyechart.scoring.tally import Score
from eyechart.text import printable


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
    scores = open_scores(args)

    from eyechart.analysis.figures.draw import draw_figures

    analysis = analyse_to_show(scores)
    files = []
    for form in dict.fromkeys(args.format or ["pdf"]):
        for plate in draw_figures(analysis, form):
            files.append(args.output / f"{plate.name}.{form}")
            write_atomically(files[-1], [plate.data])
    return print_written(scores, files, {}, as_json=args.json)


def analyse_to_show(scores: list[Score]) -> Analysis:
    for score in filter(is_judgment, scores):
        raise InputError(f"{score.study.name} is a judgment, which has no accuracy; use analyse-judgments")
    return analyse(without_paths(scores))


def keep_out_of_evidence(path: Path) -> None:
    """Beside a study's files is fine. Among them, or in the place of one still to be written, is not."""
    resolved = path.resolve()
    own = (Path(INPUTS).parent.name, CALLS, JOURNAL, MANIFEST)
    for part in (resolved, *resolved.parents):
        if part.name.lower() in own and (part.parent / INPUTS).is_file():
            raise InputError(
                f"{path} is among a study's own files, which never change; give -o another place"
            )


def print_written(scores: list[Score], files: list[Path], facts: Json, *, as_json: bool) -> int:
    """Text has the paths alone on standard output. Returns the exit status."""
    if as_json:
        studies = [
            {
                "study": score.study.name,
                "id": score.study.id,
                "complete": score.complete,
                "caveats": score.caveats(),
            }
            for score in scores
        ]
        print(json.dumps({"files": list(map(str, files)), **facts, "studies": studies}))
    else:
        for score in scores:
            print("\n".join(study_heading(score)), file=sys.stderr)
        print("\n".join(printable(str(file)) for file in files))
    return 0 if all(score.complete for score in scores) else 3
