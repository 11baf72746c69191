"""Verifying and scoring 100,000 calls, beside a plain script that loads the files whole."""

from __future__ import annotations

import argparse
import sys

from benchmarks.hosted import recording
from benchmarks.measure import COLUMNS, EYECHART, median, scratch, timed
from benchmarks.scale import write_table
from benchmarks.server import serving
from eyechart.text import table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    calls = parser.parse_args().calls
    rows = []
    for reps in (10, 1):
        with scratch() as folder, serving() as url:
            study = folder / "study"
            timed(*recording(url), "--cases", write_table(folder, calls // reps), "--reps", reps, "-o", study)
            sides = {
                "eyechart": median(3, *EYECHART, "score", study),
                "plain script": median(3, sys.executable, "-m", "benchmarks.peers.plain_score", study),
            }
        rows += [[f"{calls // reps:,} x {reps}", name, *timing.cells()] for name, timing in sides.items()]
    print(table(["cases x reps", "tool", *COLUMNS], rows, left=2))


if __name__ == "__main__":
    main()
