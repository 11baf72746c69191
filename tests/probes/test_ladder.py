"""What an adaptive run needs of a probe."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.probes.base import Probe
from eyechart.probes.kit.design import laddered
from eyechart.probes.registry import EXAM, load_probe


class Mine(Probe):
    name, difficulty, harder = "mine", "size", "lower"
    levels = (2, 8, 4)


class Laddered(Mine):
    ladder = (16, 8, 4, 2, 1)


@dataclass(frozen=True)
class Frozen(Laddered):
    colour: str = "red"


def test_the_rungs_are_the_levels_given_or_the_ladder_or_the_levels():
    assert Laddered(levels=[3, 9]).on_ladder().levels == (9, 3)
    assert Laddered().on_ladder().levels == Frozen().on_ladder().levels == (16, 8, 4, 2, 1)
    probe = Mine()
    assert (probe.on_ladder().levels, probe.levels) == ((8, 4, 2), (2, 8, 4))


@pytest.mark.parametrize("name", ["counting", "size_compare", "ocr", "gauge"])
def test_a_probe_with_a_ladder_of_its_own_keeps_the_levels_given(name):
    probe = load_probe(name, levels=[5, 7]).on_ladder()
    assert probe.name == name
    assert {sample.factors[probe.difficulty] for sample in probe.generate(20, 0)} == {5, 7}


@settings(max_examples=30)
@given(st.integers(1, 6), st.integers(1, 16), st.integers(0, 99))
def test_every_prefix_of_a_rung_is_balanced(answers, rungs, seed):
    sizes = {"answer": answers, "side": 2, "wording": 3}
    seen, overall = defaultdict(Counter), Counter()
    for cell, wording in laddered(
        9 * rungs, Random(seed), "abc", answer=range(answers), rung=range(rungs), side=range(2)
    ):
        assert wording == cell["wording"].lower()
        overall[cell["answer"]] += 1
        assert max(overall.values()) == -(-overall.total() // answers)
        for factor, size in sizes.items():
            counts = seen[cell["rung"], factor]
            counts[cell[factor]] += 1
            assert max(counts.values()) == -(-counts.total() // size)
    assert {counts.total() for counts in seen.values()} == {9}


@pytest.mark.parametrize("name", EXAM)
def test_each_ladder_of_the_exam_is_whole(name):
    probe = load_probe(name).on_ladder()
    assert 12 <= len(probe.levels) <= 16 and probe.unit
    assert all((easier < harder) == (probe.harder == "higher") for easier, harder in pairwise(probe.levels))
    wordings = "ABCDE" if name == "pointing" else "ABC"
    samples = list(probe.generate(len(wordings) * len(probe.levels), 0))
    cells = {(sample.factors[probe.difficulty], sample.factors["wording"]) for sample in samples}
    assert cells == {(rung, wording) for rung in probe.levels for wording in wordings}
    assert probe.guess is not None or all(sample.options for sample in samples)


@pytest.mark.parametrize("name", [name for name in EXAM if name != "letter_canvas"])
def test_a_ladder_has_one_canvas_that_every_provider_takes_whole(name):
    probe = load_probe(name).on_ladder()
    (size,) = {sample.image().size for sample in probe.generate(len(probe.levels), 0)}
    assert max(size) <= 512


@pytest.mark.parametrize(
    "name", ["acuity", "contrast", "size_compare", "path_tracing", "difference", "maze", "rotation", "chart"]
)
def test_listed_options_come_in_a_random_order(name):
    places = Counter()
    for sample in load_probe(name).on_ladder().generate(240, 0):
        found = re.findall(rf"\b({'|'.join(sample.options)})\b", sample.question)[-len(sample.options) :]
        if len(set(found)) == len(sample.options):
            places[sample.answer, found.index(sample.answer)] += 1
    assert len(places) == len(sample.options) ** 2
