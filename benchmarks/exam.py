"""The whole exam, taken by simulated observers: `python -m benchmarks.exam [OBSERVERS]`.

An observer follows every wording, and has on each ladder a threshold, slope, shape and lapse rate drawn as in
`benchmarks.adaptive`. It is shown the real pictures, and knows a case by its pixels and its question.
"""

import contextlib
import io
import math
import random
import statistics
import sys
import tempfile
from pathlib import Path

from PIL import Image

import eyechart
from eyechart.core.kinds import axes_of
from eyechart.probes.registry import EXAM, EXAM_CALLS
from tests.support.observers import chance_of_seeing, drawn_at_random


def seen(image, prompt):
    margins = [max(side - 512, 0) // 2 for side in image.size]
    window = image.crop([*margins, *(side - margin for side, margin in zip(image.size, margins))])
    return hash((image.size, window.convert("RGB").tobytes(), prompt))


def truth(case):
    target = case.targets[0]
    if target.kind != "point":
        return str(target.answer)
    swapped, scale = axes_of(target.coordinates)
    point = [
        (target.answer[at] + target.answer[at + 2]) / 2 * (scale or case.images[0].size)[at] for at in (0, 1)
    ]
    return "({:.4f}, {:.4f})".format(*point[:: -1 if swapped else 1])


class Observers:
    def __init__(self, folder, seed=0):
        self.folder = folder
        study = eyechart.register(probes=list(EXAM), adaptive=True, n=EXAM_CALLS, seed=seed, output=folder)
        self.registration = made = study.verified.registration
        self.cases = {}
        for case in made.cases.values():
            prompt = made.sources[case.source].prompts["default"].conversation(case).text
            self.cases[seen(Image.open(made.folder / made.image_file(case.images[0])), prompt)] = case

    def observer(self, number):
        """Returns a function of an image and a prompt, and its true threshold on each ladder, in rungs."""
        sources = self.registration.sources
        eyes = {
            name: drawn_at_random(random.Random(f"{number}/{name}"), len(source.ladder.levels))
            for name, source in sources.items()
        }
        chances = {name: chance_of_seeing(**eye) for name, eye in eyes.items()}

        def observe(image, prompt):
            if not (case := self.cases.get(seen(image, prompt))):  # one that `--why` has set aside
                return "E"
            source, rng = sources[case.source], random.Random(f"{number}/{case.id}")
            rung = -99 if case.practice else source.ladder.levels.index(source.level(case))
            sees = rng.random() < chances[case.source](rung)
            return truth(case) if sees else rng.choice(case.targets[0].options or ["-1"])

        return observe, {name: eye["threshold"] for name, eye in eyes.items()}


def main(count):
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
        observers = Observers(Path(folder, "exam"))
        functions, truths = zip(*map(observers.observer, range(count)))
        models = [eyechart.load_model(observe, name=f"observer-{n}") for n, observe in enumerate(functions)]
        score = eyechart.run(inputs=observers.folder, models=models).score
    calls = [tally.planned for tally in score.models.values()]
    errors, covered = [], []
    for found in score.thresholds:
        true = truths[list(score.models).index(found.model)][found.source]
        low, middle, high = found.rungs(found.ladder) or (math.nan,) * 3
        covered.append(low <= true <= high)
        errors += [] if math.isnan(middle) else [middle - true]
    print(f"calls of an observer: mean {statistics.mean(calls):.0f}, from {min(calls)} to {max(calls)}")
    print(f"error {math.hypot(*errors) / math.sqrt(len(errors)):.2f} rungs")
    print(f"{len(errors)} of {len(covered)} ladders were measured")
    print(f"intervals that cover the truth: {statistics.mean(covered):.1%}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 20)
