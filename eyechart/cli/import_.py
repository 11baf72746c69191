"""`eyechart import`: turn vlm-perception's results or judgments into a study."""

from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from eyechart.cli import progress
from eyechart.cli.options import add_output
from eyechart.cli.score import print_score
from eyechart.cli.scorecard import heading
from eyechart.evidence.verify import verify
from eyechart.scoring.tally import score
from eyechart.text import counted, printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="results or judgments, as CSV or JSON Lines")
    add_output(parser, "DIR", "the folder of the new study")


def main(args: argparse.Namespace) -> int:
    from eyechart.recording.importing.study import disagreements, import_study

    import_study(args.file, args.output)
    result = score(verify(args.output))
    if "judgment" not in result.study.registration.header["probes"]:
        if differing := disagreements(result):
            progress(
                f"note: the file's 'correct' column disagrees with its reply in {counted(differing, 'row')}"
            )
        return print_score(result)
    print("\n".join(heading(result.study, result.caveats())))
    print(f"{result.headline.correct:,} of {counted(result.headline.planned, 'trace')} model-labelled")
    print(printable(f"count the labels with: eyechart analyse-judgments {shlex.quote(str(args.output))}"))
    return 0 if result.complete else 3
