"""Answers about plain shapes, worked out again from the pixels and the question alone."""

import re
from collections import namedtuple

import numpy as np
import pytest
from scipy import ndimage

from eyechart.probes.kit.scene import COLOURS
from eyechart.probes.registry import load_probe

Seen = namedtuple("Seen", "colour form area x y")
# The share of its bounding box that each form fills.
FILL = {"square": 1, "circle": 0.785, "triangle": 0.52, "star": 0.39}


def see(sample):
    pixels = np.asarray(sample.image()).astype(np.int16)
    difference = sum(np.abs(pixels[..., channel] - pixels[0, 0, channel]) for channel in range(3))
    labels, _ = ndimage.label(difference > 0, np.ones((3, 3)))
    seen = []
    for rows, columns in ndimage.find_objects(labels):
        patch = difference[rows, columns]
        cover = patch / patch.max()
        solid = tuple(pixels[rows, columns][np.unravel_index(patch.argmax(), patch.shape)])
        colour = next(name for name, rgb in COLOURS.items() if rgb == solid)
        fill = cover.sum() / (cover.max(axis=0).sum() * cover.max(axis=1).sum())
        form = min(FILL, key=lambda form: abs(FILL[form] - fill))
        seen.append(Seen(colour, form, cover.sum(), columns.start + columns.stop, rows.start + rows.stop))
    return seen


def named(sample):
    """For each "colour form" in the question, the shapes that it fits."""
    seen = see(sample)
    names = re.findall(rf"({'|'.join(COLOURS)}) ({'|'.join(FILL)})", sample.question)
    return [[shape for shape in seen if shape[:2] == name] for name in names]


def cases(name, n=40):
    return list(load_probe(name).generate(n, 5))


def test_counting():
    for sample in cases("counting", 56):
        assert len(named(sample)[0]) == sample.answer
        assert len(see(sample)) == sample.answer + sample.factors["clutter"]


def test_color():
    for sample in cases("color"):
        assert [shape.colour for shape in see(sample)] == [sample.answer]


def test_color_binding():
    for sample in cases("color_binding"):
        words = set(re.findall(r"\w+", sample.question))
        (target,) = (shape for shape in see(sample) if words & {shape.colour, shape.form})
        assert sample.answer == (target.colour if "color" in words else target.form)


def test_spatial():
    for sample in cases("spatial"):
        (subject,), (landmark,) = named(sample)
        direction = tuple(round((a - b) / 100) for a, b in zip(subject[3:], landmark[3:]))
        relations = {(0, -1): "above", (0, 1): "below", (-1, 0): "left", (1, 0): "right"}
        assert relations[tuple(np.sign(direction))] == sample.answer


def test_size_compare():
    for sample in cases("size_compare"):
        smaller, larger = sorted(see(sample), key=lambda shape: shape.area)
        assert larger.colour == sample.answer
        assert (larger.area / smaller.area) ** 0.5 == pytest.approx(sample.factors["ratio"], rel=0.02)


def test_presence():
    for sample in cases("presence"):
        assert len(named(sample)[0]) == (sample.answer == "yes")
        assert len(see(sample)) == sample.factors["objects"]


def test_negation():
    for sample in cases("negation", 18):
        negated = re.search(r"\b(no|not|none|nowhere|false|without|absent|lack|free)\b", sample.question)
        assert (bool(named(sample)[0]) != bool(negated)) == (sample.answer == "yes")


def holds(sample):
    question, found = sample.question, named(sample)
    if exactly := re.search(r"exactly (\d)", question):
        return len(found[0]) == int(exactly[1])
    if len(found) == 2:
        (one,), (other,) = found
        return one.area > other.area if "larger" in question else (one.x < other.x) == ("left" in question)
    if found:
        return bool(found[0])
    words = re.findall(r"\w+", question)
    (subject,) = (shape for shape in see(sample) if words[2] in shape[:2])
    return words[-1] in subject[:2]


def test_counterfactual():
    for sample in cases("counterfactual", 24):
        assert holds(sample) == (sample.answer == "yes")


def test_a_counterfactual_pair_differs_only_in_the_shapes_asked_about():
    made = cases("counterfactual", 24)
    for first, second in zip(made[::2], made[1::2]):
        changed = set(see(first)) ^ set(see(second))
        assert 1 <= len(changed) <= 4
