"""The peak memory of importing a table of replies, and of the whole command, which also scores it.

python -m benchmarks.logs.memory ROWS MODELS
"""

from __future__ import annotations

import json
import sys

from benchmarks.measure import scratch, timed

IMPORT = "import sys, pathlib, eyechart.sources.logs as l; l.import_study(*map(pathlib.Path, sys.argv[1:]))"


def main(rows: int, models: int) -> None:
    with scratch() as folder:
        table = folder / "replies.jsonl"
        with table.open("w", encoding="utf-8") as file:
            for number in range(rows):
                case = number // models
                row = {
                    "id": f"q{case}",
                    "model": f"model-{number % models}",
                    "question": f"How many of the objects on shelf {case} are red? Answer with a number.",
                    "answer": case % 9,
                    "shelf_kind": f"kind-{case % 5}",
                    "reply": f"I looked at picture {number} with care. " * 5 + str(number % 9),
                    "correct": case % 9 == number % 9,
                }
                print(json.dumps(row), file=file)
        commands = {
            "writing the study": ["-c", IMPORT, table, folder / "a"],
            "eyechart import": ["-m", "eyechart", "import", table, "-o", folder / "b"],
        }
        for name, words in commands.items():
            timing = timed(sys.executable, *words)
            print(f"{name}: {timing.megabytes:.0f} MB, {timing.cpu:.0f} s of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
