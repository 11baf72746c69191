"""A function's concurrency, and the advice on the cheapest choice: `python -m benchmarks.choices [RUNS]`.

Each simulated study has 100 cases and four choices, which err independently and cost 1, 2, 3 and 4.
"""

import asyncio
import contextlib
import io
import random
import sys
import tempfile
import time
from pathlib import Path

import eyechart
from eyechart.analysis.standings import cheapest
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from tests.support.recording import counting, record


def plain(image, prompt):
    time.sleep(0.25)
    return 1


async def waiting(image, prompt):
    await asyncio.sleep(0.25)
    return 1


def seconds(function):
    with tempfile.TemporaryDirectory() as folder:
        registration, began = counting(Path(folder), 200), time.perf_counter()
        record(registration, [function], concurrency=20)
        return time.perf_counter() - began


def choice(place, accuracy, rng):
    def model(image, prompt):
        return eyechart.Reply(
            (int(prompt.rpartition("#")[2]) + (rng.random() > accuracy)) % 10, cost=place + 1
        )

    return eyechart.load_model(model, name=str(place))


def advised(accuracies, seed):
    """Whether the cheapest was named, and whether the named one is within its bound of the true best."""
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as folder:
        models = [choice(place, accuracy, rng) for place, accuracy in enumerate(accuracies)]
        study = record(counting(Path(folder), 100, images=100), models)
        found = cheapest(Results([Score(study)]).choices[0])
    place = int(found["choice"])
    return place == 0, max(accuracies) - accuracies[place] <= found["worse_by"]


def main(runs=100):
    for function in plain, waiting:
        print(f"200 calls of 0.25 s at concurrency 20, {function.__name__}: {seconds(function):.2f} s")
    for accuracies in (0.85, 0.85, 0.85, 0.85), (0.8, 0.85, 0.88, 0.9), (0.65, 0.8, 0.9, 0.9):
        named, held = map(sum, zip(*(advised(accuracies, seed) for seed in range(runs))))
        print(f"{accuracies}: of {runs} runs, {named} name the cheapest, and the bound holds in {held}")


if __name__ == "__main__":
    with contextlib.redirect_stderr(io.StringIO()):
        main(*map(int, sys.argv[1:]))
