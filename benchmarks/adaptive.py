"""Adaptive against fixed designs, on simulated observers: `python -m benchmarks.adaptive [RUNS]`.

Every run is registered, recorded, sealed, verified and scored as a user's is. Each observer has a threshold,
slope, shape and lapse rate drawn at random, and takes the adaptive run and fixed runs of two sizes. The
calls of an adaptive run include its practice.
"""

import contextlib
import io
import math
import random
import statistics
import sys
import tempfile
from pathlib import Path

import eyechart
from tests.support.observers import RUNGS, Told, drawn_at_random, observer

FIXED = (10 * RUNGS, 30 * RUNGS)


def measure(options, number, follows="ABC", **design):
    eye = drawn_at_random(random.Random(f"observer/{options}/{number}"))
    model, truth = observer(**eye, options=options, seed=number, follows=follows), eye["threshold"]
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        study = eyechart.run(
            probes=[Told(options, "ABC")], models=[model], output=Path(folder, "s"), seed=number, **design
        )
        (found,) = study.score.thresholds
    calls = len(study.verified.calls)
    if found.reach is None:
        return calls, None, False
    low, high = found.interval
    ends = {"easiest": 0, "hardest": RUNGS - 1}
    covered = (low is None or low <= truth) and (high is None or truth <= high)
    return calls, ends.get(found.beyond, found.threshold) - truth, covered


def summary(results):
    calls, errors, covered = zip(*results)
    known = [error for error in errors if error is not None]
    return statistics.mean(calls), math.hypot(*known) / math.sqrt(len(known)), statistics.mean(covered)


def main(runs):
    print("guess  calls  error  coverage  fixed: error and coverage  calls for the same error  ratio")
    for options in (0, 4, 2):
        calls, error, coverage = summary(measure(options, number, adaptive=True) for number in range(runs))
        fixed = [summary(measure(options, number, n=n) for number in range(runs)) for n in FIXED]
        (few, worse, _), (many, better, _) = fixed
        # The error of a fixed design falls as a power of its calls.
        needed = few * (many / few) ** (math.log(worse / error) / math.log(worse / better))
        listed = ", ".join(f"{n:.0f} calls {e:.2f} {c:.1%}" for n, e, c in fixed)
        guess = 1 / options if options else 0
        print(
            f"{guess:5.2f}  {calls:5.0f}  {error:5.2f}  {coverage:8.1%}  {listed}",
            f" {needed:.0f}  {needed / calls:.2f}",
        )
    print("\nfollowing one wording of three\nguess  calls  error  coverage  within a rung")
    for options in (0, 4):
        results = [measure(options, number, "ABC"[number % 3], adaptive=True) for number in range(runs)]
        calls, error, coverage = summary(results)
        near = statistics.mean(error is not None and abs(error) <= 1 for _, error, _ in results)
        print(
            f"{1 / options if options else 0:5.2f}  {calls:5.0f}  {error:5.2f}  {coverage:8.1%}  {near:13.1%}"
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 200)
