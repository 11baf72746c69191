"""The peak memory of importing a table of replies, and of the whole command, which also scores it.

python -m benchmarks.logs.memory ROWS MODELS
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

IMPORT = "import sys, pathlib, eyechart.sources.logs as l; l.import_study(*map(pathlib.Path, sys.argv[1:]))"


def main(rows: int, models: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "replies.jsonl")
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
            "writing the study": ["-c", IMPORT, table, Path(folder, "a")],
            "eyechart import": ["-m", "eyechart", "import", table, "-o", Path(folder, "b")],
        }
        for name, words in commands.items():
            process = subprocess.Popen([sys.executable, *words], stdout=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            print(f"{name}: status {status}, {usage.ru_maxrss >> 10} MB, {usage.ru_utime:.0f} s of CPU")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
