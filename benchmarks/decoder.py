"""eyechart's greedy loop beside transformers' `generate`, in one engine: `python -m benchmarks.decoder`.

Both sides have the same batches and the same cache of tiles. Each time is of a whole run of SmolVLM-256M in
this process, after one run that loads the libraries.
"""

import contextlib
import io
import time
from unittest import mock

import eyechart
from benchmarks.local_models import PROMPTS, SMOLVLM
from benchmarks.measure import scratch
from eyechart.run.local import decoding
from eyechart.text import table

WORKS = {
    "one question for each picture, tiling off": {"probes": ["letter_size"], "n": 24, "tiling": False},
    "five prompts for each picture, tiling off": {
        "probes": ["occlusion"],
        "n": 12,
        "prompts": PROMPTS,
        "tiling": False,
    },
    "five prompts for each picture, 17 tiles": {"probes": ["occlusion"], "n": 3, "prompts": PROMPTS},
}


def run(work):
    with scratch() as folder, contextlib.redirect_stderr(io.StringIO()):
        start = time.perf_counter()
        study = eyechart.run(model=SMOLVLM, max_tokens=32, output=folder / "study", **work)
        return time.perf_counter() - start, [call.reply for call in study.verified.calls]


def main():
    run({"probes": ["letter_size"], "n": 1, "tiling": False})
    rows = []
    for name, work in WORKS.items():
        ours, replies = run(work)
        with mock.patch.object(decoding, "suits_greedy", return_value=False):
            theirs, their_replies = run(work)
        same = sum(map(str.__eq__, replies, their_replies))
        rows.append([name, len(replies), f"{ours:.1f}", f"{theirs:.1f}", f"{theirs / ours:.2f}", same])
    print(table(["work", "calls", "greedy loop s", "generate s", "gain", "same reply"], rows))


if __name__ == "__main__":
    main()
