"""Checks that every ladder must pass: its pixels hold the answer on every rung, and no shortcut gives it.

They look at four cases a rung. Set PER_RUNG=32 to look at a whole pool.
"""

import io
import os
from collections import Counter, defaultdict
from functools import lru_cache

import numpy as np
from PIL import Image

from eyechart.probes.drawing import encode_png
from eyechart.probes.registry import load_probe

PER_RUNG = int(os.environ.get("PER_RUNG", "4"))
_NEIGHBOURS = 5


@lru_cache(maxsize=2)
def pool(name, per_rung=PER_RUNG):
    """Each case of an adaptive run's pool as (rung, sample, the picture decoded from its PNG)."""
    probe = load_probe(name).on_ladder()
    return [
        (sample.factors[probe.difficulty], sample, Image.open(io.BytesIO(encode_png(sample.image()))))
        for sample in probe.generate(per_rung * len(probe.levels), 5)
    ]


def pixels(picture):
    """Rows of RGB pixels."""
    return np.asarray(picture.convert("RGB")).astype(np.int16)


def darkness(picture):
    """Rows of numbers, from 0 for white to 1 for black."""
    return 1 - np.asarray(picture.convert("L"), np.float32) / 255


def is_right(sample, guess):
    if sample.tolerance:
        return abs(guess - sample.answer) <= float(sample.tolerance)
    return str(guess) == str(sample.answer)


def chance(name):
    return float(load_probe(name).on_ladder().guess or 1 / len(pool(name)[0][1].options))


def check_solver(name, solve, right=is_right, per_rung=PER_RUNG):
    """`solve(picture, question)` gets 95% on every rung."""
    marks = defaultdict(list)
    for rung, sample, picture in pool(name) if per_rung == PER_RUNG else pool(name, per_rung):
        marks[rung].append(bool(right(sample, solve(picture, sample.question))))
    print(name, {rung: f"{sum(each)}/{len(each)}" for rung, each in sorted(marks.items())})
    failed = [rung for rung, each in marks.items() if np.mean(each) < 0.95]
    assert not failed, f"the solver gets under 95% on {failed}"


def check_guesser(name, guess, right=is_right):
    """`guess(picture, question)`, which answers by a fixed shortcut, does no better than chance."""
    marks = [right(sample, guess(picture, sample.question)) for _, sample, picture in pool(name)]
    _check_chance(name, {guess.__name__: marks})


def glance(picture):
    """What can be measured without looking at any detail."""
    small = pixels(picture.convert("RGB").reduce(max(picture.size) // 96))
    ink = np.abs(small - small[0, 0]).sum(axis=-1) + 1e-9
    rows, columns = ink.sum(axis=1), ink.sum(axis=0)
    return {
        "ink": [ink.mean()],
        "size": [np.ptp(np.flatnonzero(line >= line.max() / 20)) / len(line) for line in (rows, columns)],
        "position": [np.average(np.linspace(0, 1, len(line)), weights=line) for line in (rows, columns)],
        "colour": small.mean(axis=(0, 1)) - small.mean(),
    }


def check_shortcuts(name, label=lambda sample: sample.answer, allowed=(), guess=None, **measures):
    """Observers that learn from one measure alone do no better than chance.

    They use the question, each measure of `glance` but those `allowed`, and each of `measures`, a function of
    the picture that gives numbers. Each says the commonest `label` of the other cases that measure most
    alike, after the measures of each rung are brought to one scale. `guess` is the chance of a label, if it
    is not that of an answer.
    """
    rungs, samples, pictures = zip(*pool(name))
    labels = [label(sample) for sample in samples]
    seen = [glance(picture) | {key: use(picture) for key, use in measures.items()} for picture in pictures]
    questions = np.array([sample.question for sample in samples])
    distances = {"question": (questions[:, None] != questions).astype(float)}
    for key in seen[0].keys() - set(allowed):
        values = np.array([np.ravel(each[key]) for each in seen], float)
        for rung in set(rungs):
            own = np.equal(rungs, rung)
            values[own] = (values[own] - values[own].mean(axis=0)) / (values[own].std(axis=0) + 1e-6)
        distances[key] = np.linalg.norm(values[:, None] - values, axis=-1)
    marks = {}
    for key, apart in distances.items():
        apart += np.random.default_rng(0).random(apart.shape) * 1e-6 + np.diag([np.inf] * len(apart))
        votes = [Counter(labels[at] for at in row[:_NEIGHBOURS]) for row in apart.argsort(axis=1)]
        marks[key] = [vote.most_common(1)[0][0] == truth for vote, truth in zip(votes, labels)]
    _check_chance(name, marks, guess)


def _check_chance(name, marks, guess=None):
    guess, scores = (
        guess or chance(name),
        {key: round(float(np.mean(each)), 2) for key, each in sorted(marks.items())},
    )
    print(name, f"chance {guess:.2f}", scores)
    most = guess + 3 * (guess * (1 - guess) / len(pool(name))) ** 0.5
    above = {key: score for key, score in scores.items() if score > most}
    assert not above, f"shortcuts that beat chance: {above}"
