"""A probe as training data with a verifier."""

import pytest
from PIL import Image

import eyechart
from eyechart.errors import InputError
from eyechart.probes.registry import BUILT_IN


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"pointing"}))
def test_a_sample_is_drawn_at_its_level_and_its_own_answer_is_correct(name):
    probe = eyechart.load_probe(name)
    sample = probe.sample(probe.levels[-1], 3)
    assert isinstance(sample.image, Image.Image) and sample.factors[probe.difficulty] == probe.levels[-1]
    assert eyechart.check(sample, f"Answer: {sample.answer}") == "correct"
    assert eyechart.check(sample, "") == "unreadable"


def test_a_seed_gives_one_case_and_other_seeds_every_answer():
    probe = eyechart.load_probe("letter_noise")
    assert probe.sample(1, 5) == probe.sample(1, 5)
    samples = [probe.sample(1, seed) for seed in range(60)]
    assert {sample.answer for sample in samples} == set(samples[0].options)
    assert {eyechart.check(sample, "K") for sample in samples if sample.answer != "K"} == {"wrong"}


def test_a_point_is_checked_in_the_coordinates_that_its_question_asks_for():
    probe = eyechart.load_probe("pointing").on_ladder()
    sample = next(each for seed in range(99) if (each := probe.sample(6, seed)).coordinates == "pixels")
    x, y = (edge * sample.image.width + 3 for edge in sample.answer[:2])
    assert [eyechart.check(sample, f"({x * by}, {y * by})") for by in (1, 2)] == ["correct", "wrong"]


def test_what_cannot_be_sampled_or_checked_is_refused():
    probe = eyechart.load_probe("letter_size")
    for call in (
        lambda: probe.sample(9999, 0),
        lambda: probe.sample("big", 0),
        lambda: eyechart.check(probe.sample(), None),
        lambda: eyechart.check(next(probe.generate(1, 0)), "E"),
    ):
        with pytest.raises(InputError):
            call()
