"""Observers that take a shortcut stay at chance on the probes that have no ladder.

Observers of scenes read the shapes themselves, so that they can afford hundreds of cases.
`test_truth_in_scenes` shows that the pixels agree with those shapes.
"""

import re
from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest

from eyechart.probes.kit.scene import COLOURS, FORMS, SIZE
from eyechart.probes.ocr import ALPHABET
from eyechart.probes.registry import load_probe
from eyechart.probes.temporal_order import PROCESSES
from tests.support.probes import check_shortcuts, darkness


@cache
def cases(name, seed=0):
    return list(load_probe(name).generate(360, seed))


def counts(feature, levels):
    """How many shapes have each colour, or each form, that the question names."""

    def view(sample):
        named = re.findall(rf"\b({'|'.join(levels)})", sample.question)
        return tuple(sum(getattr(shape, feature) == name for shape in sample.image.shapes) for name in named)

    return view


def extent(sample):
    return np.ptp([(shape.x, shape.y) for shape in sample.image.shapes], axis=0)


colours, forms = counts("colour", COLOURS), counts("form", FORMS)
# What an observer sees if it never joins a colour to a form.
VIEWS = {
    "colour": colours,
    "form": forms,
    "colour and form, apart": lambda sample: (colours(sample), forms(sample)),
    "number": lambda sample: len(sample.image.shapes),
    "ink": lambda sample: round(sum(shape.radius**2 for shape in sample.image.shapes) / 500),
    "size": lambda sample: max(shape.radius for shape in sample.image.shapes),
    "outline": lambda sample: extent(sample).argmax(),
    "position": lambda sample: tuple(
        np.mean([shape[3:] for shape in sample.image.shapes], axis=0) > SIZE / 2
    ),
}


def at_chance(marks, chances):
    chances = np.broadcast_to(chances, len(marks))
    return abs(sum(marks) - chances.sum()) <= 3 * np.sqrt((chances * (1 - chances)).sum())


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "name", ["color", "color_binding", "spatial", "presence", "negation", "counterfactual"]
)
def test_no_partial_view_of_a_scene_gives_the_answer(name, view):
    """Learn the commonest answer to each view on one seed, and give it on another."""

    def key(sample):
        return VIEWS[view](sample), *map(sample.factors.get, ("negated", "change", "asks"))

    learnt = defaultdict(Counter)
    for sample in cases(name):
        learnt[key(sample)][sample.answer] += 1
    met = [sample for sample in cases(name, 1) if key(sample) in learnt]
    marks = [learnt[key(sample)].most_common(1)[0][0] == sample.answer for sample in met]
    assert len(met) > 200 and at_chance(marks, 1 / (len(met[0].options) or 2))


@pytest.mark.parametrize("choose", [min, max])
@pytest.mark.parametrize("distractors", [2, 4, 5, 6, 8])
def test_the_bound_feature_has_neither_the_most_ink_nor_the_least(distractors, choose):
    marks, chances = [], []
    for sample in load_probe("color_binding", levels=[distractors]).generate(120, 0):
        seen = Counter(shape[sample.factors["asks"] == "shape"] for shape in sample.image.shapes)
        marks.append(choose(sorted(seen), key=seen.get) == sample.answer)
        chances.append(1 / len(seen))
    assert at_chance(marks, chances)


def test_the_objects_of_a_counterfactual_are_no_larger_than_the_rest():
    asked, rest = [], []
    for sample in cases("counterfactual")[::2]:
        for shape in sample.image.shapes:
            named = shape.colour in sample.question or shape.form in sample.question
            (asked if named else rest).append(shape.radius)
    assert set(asked) == set(rest)
    assert np.mean(asked) == pytest.approx(np.mean(rest), rel=0.05)


def test_unaltered_patterns_are_a_control_off_the_curve():
    made = cases("altered_pattern")[:35]
    controls = [sample for sample in made if sample.factors["direction"] == "unaltered"]
    familiar = {"chessboard": 8, "sudoku": 9, "flag": 13, "stop sign": 8, "guitar": 6}
    assert {sample.factors["thing"]: sample.answer for sample in controls} == familiar
    assert [sample for sample in made if sample.answer == familiar[sample.factors["thing"]]] == controls
    assert not any(sample.lures or "change" in sample.factors for sample in controls)


def test_the_frame_with_more_ink_is_as_often_the_later():
    gains = []
    for sample in load_probe("temporal_order", levels=[0.9]).generate(2 * len(PROCESSES), 0):
        left, right = (frame.sum() for frame in np.split(darkness(sample.image()), 2, axis=1))
        gain = (right - left) * (1 if sample.answer == "left" else -1) / left
        gains.append(np.sign(gain) if abs(gain) > 0.01 else 0)
    assert sum(gains) == 0


@pytest.mark.parametrize(("name", "first", "possible"), [("clock", r"\d+", 12), ("ocr", ".", len(ALPHABET))])
def test_a_glance_gives_neither_the_hour_nor_the_first_letter(monkeypatch, name, first, possible):
    monkeypatch.setattr("tests.support.probes.chance", lambda _: 1 / possible)
    check_shortcuts(name, lambda sample: re.match(first, sample.answer)[0])


def test_neither_sharpness_nor_colour_gives_the_circle_in_front():
    fronts = defaultdict(Counter)
    for sample in load_probe("occlusion").generate(120, 0):
        fronts[tuple(sample.factors[key] for key in ("crisp_side", "colour_crisp", "colour_blurred"))][
            sample.answer
        ] += 1
    assert all(seen == {"left": 1, "right": 1} for seen in fronts.values())
