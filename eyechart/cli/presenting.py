"""What `analyse`, `compare`, `plot` and `report` share: the studies that they take, and how they print."""

from __future__ import annotations

import argparse
import json
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

from eyechart.analysis.judging.frequencies import is_judgment
from eyechart.analysis.results import Table
from eyechart.cli.scorecard import heading
from eyechart.cli.studies import open_scores
from eyechart.errors import InputError
from eyechart.evidence.layout import CALLS, INPUTS, JOURNAL, MANIFEST
from eyechart.protocols.base import Json
from eyechart.scoring.export import study_json
from eyechart.scoring.tally import Score
from eyechart.text import printable, table

WIDTH = 110


def open_for_analysis(args: argparse.Namespace) -> list[Score]:
    """A judgment is refused: there, `correct` means only that the judge gave every label."""
    scores = open_scores(args)
    for score in scores:
        if is_judgment(score):
            raise InputError(
                f"{score.study.name} is a judgment, which has no accuracy; use analyse-judgments"
            )
    return scores


def keep_out_of_evidence(path: Path) -> None:
    """Beside a study's files is fine. Among them, or in the place of one still to be written, is not."""
    resolved = path.resolve()
    own = (Path(INPUTS).parent.name, CALLS, JOURNAL, MANIFEST)
    for part in (resolved, *resolved.parents):
        if part.name.lower() in own and (part.parent / INPUTS).is_file():
            raise InputError(
                f"{path} is among a study's own files, which never change; give -o another place"
            )


def study_heading(score: Score) -> Iterator[str]:
    notes, calls = score.caveats(), score.everything
    if not score.complete:
        notes.append(f"incomplete: {calls.outcomes['error']:,} of {calls.planned:,} calls have no reply")
    return heading(score.study, notes)


def wrapped(bullet: str, text: str) -> str:
    indent = " " * len(bullet)
    return textwrap.fill(
        printable(text), WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def print_table(section: Table) -> None:
    print(f"\n{printable(section.title)}\n{table(section.header, section.rows, section.left)}")
    if section.note:
        print(wrapped("  ", section.note))


def print_written(scores: list[Score], files: list[Path], facts: Json, *, as_json: bool) -> int:
    """Text has the paths alone on standard output. Returns the exit status."""
    if as_json:
        print(json.dumps({"files": list(map(str, files)), **facts, "studies": list(map(study_json, scores))}))
    else:
        for score in scores:
            print("\n".join(study_heading(score)), file=sys.stderr)
        print("\n".join(printable(str(file)) for file in files))
    return 0 if all(score.complete for score in scores) else 3
