"""Photographs, long replies, reuse and a large exam: `python -m benchmarks.workloads [NAME...]`."""

from __future__ import annotations

import argparse
import gzip
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import write_photos
from benchmarks.hosted import CONCURRENCY, PEERS, peer_python, recording, rescored
from benchmarks.measure import COLUMNS, EYECHART, ROOT, Timing, scratch, timed
from benchmarks.scale import write_table
from benchmarks.server import serving
from eyechart.text import table

Rows = Iterator[tuple[str, Timing]]
PUBLISHED = ROOT.parent / "shared/data/real-replies/published.jsonl.gz"  # other people's, and not shipped
# Ten observers that read each case's level from the registration, and so go on for the whole of each ladder.
EXAM = """
import sys, eyechart
from benchmarks.exam import Observers
observers = Observers(sys.argv[1])
eyechart.run(inputs=sys.argv[1], models=[observers.observer(number)[0] for number in range(10)])
"""


def write_rows(path: Path, rows: Iterator[dict[str, object]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
    return path


def photos(folder: Path, options: argparse.Namespace) -> Rows:
    """The same calls from both sides. Needs about 6 MB of disk for each photograph."""
    count, study = options.photos, folder / "study"
    yield (
        f"register {count:,}",
        timed(*EYECHART, "register", "--cases", write_photos(folder, count), "-o", study),
    )
    rows = ({"image": str(folder / f"{number}.jpg"), "question": "How many?"} for number in range(count))
    cases = write_rows(folder / "cases.jsonl", rows)
    os.sync()  # or the side that goes first would wait for the registration's files to be written
    with serving(0.2) as url:
        yield (
            "bare requests sends them",
            timed(sys.executable, PEERS / "bare_requests.py", cases, url, CONCURRENCY),
        )
        yield "record, seal, verify and score them", timed(*recording(url), "--inputs", study)


def blurred(folder: Path, options: argparse.Namespace) -> Rows:
    count, study = options.blurred, folder / "study"
    asked = ["--cases", write_photos(folder, count), "--degrade", "blur", "--adaptive"]
    yield f"register {count:,}, with an adaptive blur", timed(*EYECHART, "register", *asked, "-o", study)
    with serving(0.2) as url:
        yield "record them and the ladder", timed(*recording(url), "--inputs", study)


def replies(folder: Path, options: argparse.Namespace) -> Rows:
    """Every case has a question of its own, so that no reading comes from the cache."""
    with gzip.open(PUBLISHED, "rt", encoding="utf-8") as file:
        long = [
            r["reply"]
            for r in map(json.loads, file)
            if r["kind"] == "letter" and 500 <= len(r["reply"]) <= 2000
        ]
    (folder / "replies.json").write_text(json.dumps(long), encoding="utf-8")
    write_table(folder, 1)
    case = {
        "image": str(folder / "images/0.png"),
        "options": [f"option {n}" for n in range(10)],
        "answer": "A",
    }

    def cases(count: int) -> Path:
        return write_rows(
            folder / f"{count}.jsonl", ({**case, "question": f"Which is {n}?"} for n in range(count))
        )

    python, few = peer_python("inspect"), options.calls // options.fraction
    with serving(replies=folder / "replies.json") as url:
        timed(*recording(url), "--cases", cases(options.calls), "-o", folder / "study")
        timed(python, PEERS / "inspect_task.py", cases(few), url, CONCURRENCY, folder / "log")
    mean = sum(map(len, long)) // len(long)
    yield f"score {options.calls:,} of {mean:,} characters", timed(*EYECHART, "score", folder / "study")
    yield f"inspect score {few:,} of them", rescored(python, folder / "log")


def reuse(folder: Path, options: argparse.Namespace) -> Rows:
    cases = options.calls // 10
    asked = ["--cases", write_table(folder, cases + 1), "--reps", 10]
    with serving() as url:
        timed(*recording(url), *asked, "--limit", cases, "-o", folder / "old")
        yield f"verify {options.calls:,} calls", timed(*EYECHART, "verify", folder / "old")
        again = ["--reuse", folder / "old", "-o", folder / "new"]
        yield "reuse them, add ten, and score", timed(*recording(url), *asked, *again)


def exam(folder: Path, options: argparse.Namespace) -> Rows:
    yield "register", timed(*EYECHART, "exam", "--model", "gpt-5.4", "--dry-run")
    timed(sys.executable, "-c", EXAM, folder / "exam")
    calls = (folder / "exam/calls.json").read_bytes().count(b"\n") - 2
    yield f"verify and replay ten models, {calls:,} calls", timed(*EYECHART, "verify", folder / "exam")
    yield "score, with 140 thresholds", timed(*EYECHART, "score", folder / "exam")


PARTS = {part.__name__: part for part in (photos, blurred, replies, reuse, exam)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="NAME", help=", ".join(PARTS))
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--blurred", type=int, default=5000)
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--fraction", type=int, default=10, help="Inspect AI scores one reply in so many")
    options = parser.parse_args()
    for name in options.parts or [name for name in PARTS if name != "replies" or PUBLISHED.exists()]:
        with scratch() as folder:
            rows = [[work, *timing.cells()] for work, timing in PARTS[name](folder, options)]
        print(table([name, *COLUMNS], rows), flush=True)


if __name__ == "__main__":
    main()
