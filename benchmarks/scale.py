"""Recording, resuming, scoring and exporting 5,000 and 50,000 calls, which are ten reps of each case."""

from __future__ import annotations

import argparse
import csv
import json
from pathlib import Path

from PIL import Image

from benchmarks.hosted import recording
from benchmarks.measure import COLUMNS, EYECHART, scratch, timed
from benchmarks.server import serving
from eyechart.text import table

PRICE = {"input": 0, "output": 1e6 / 6}  # makes each of the server's replies cost 1


def write_table(folder: Path, cases: int) -> Path:
    """A case table in which every row has a tiny image of its own."""
    (folder / "images").mkdir(parents=True)
    with (folder / "cases.csv").open("w", encoding="utf-8", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "question", "answer", "kind", "shelf"])
        for number in range(cases):
            Image.new("RGB", (8, 8), tuple(number.to_bytes(3, "big"))).save(folder / f"images/{number}.png")
            question = f"How many boxes of type {number % 97} are on the shelf? Answer with a number."
            rows.writerow([f"images/{number}.png", question, number % 11, "count", number % 7])
    return folder / "cases.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, nargs="+", default=[5000, 50_000])
    rows = []
    for calls in parser.parse_args().calls:
        with scratch() as folder, serving() as url:
            write_table(folder, calls // 10)
            spec = {
                "cases": "cases.csv",
                "reps": 10,
                "models": [{"name": "openai:stand-in", "price": PRICE, "max_tokens": 6}],
            }
            (folder / "study.yaml").write_text(json.dumps(spec), encoding="utf-8")
            study = folder / "study"
            # The budget stops the run half way.
            start = ["-c", folder / "study.yaml", "-o", study, "--budget", calls // 2]
            timings = {
                "register and record half": timed(*recording(url), *start, status=3),
                "resume and seal": timed(*EYECHART, "run", "--resume", "-o", study, "--budget", 2 * calls),
                "score": timed(*EYECHART, "score", study),
                "export CSV": timed(*EYECHART, "report", study, "-o", folder / "calls.csv"),
            }
        rows += [[f"{calls:,}", step, *timing.cells()] for step, timing in timings.items()]
    print(table(["calls", "step", *COLUMNS], rows, left=2))


if __name__ == "__main__":
    main()
