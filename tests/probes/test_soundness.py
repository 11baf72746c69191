"""Every built-in probe is a sound experiment: balanced wherever it is cut, and unanswerable blind."""

import pickle
from collections import Counter, defaultdict
from functools import cache
from itertools import combinations

import pytest

from eyechart.probes.drawing import encode_png
from eyechart.probes.registry import BUILT_IN, load_probe

every_probe = pytest.mark.parametrize("name", BUILT_IN)
# A region is not a reply; test_puzzle_ladders tries constant points instead.
with_plain_answers = pytest.mark.parametrize("name", [name for name in BUILT_IN if name != "pointing"])
# The share that a guess gets right, where the answers are not a list of options.
CHANCE = {
    "counting": 1 / 14,
    "altered_pattern": 1 / 7,
    "text_read": 1 / 40,
    "intersections": 1 / 5,
    "ocr": 0,
    "clock": 0,
    "gauge": 0.05,
}


@cache
def samples(name, n=None, seed=0):
    probe = load_probe(name)
    return list(probe.generate(n or probe.default_n, seed))


def units(name, n=None, seed=0):
    """One sample for each case or pair."""
    return samples(name, n, seed)[:: 1 + load_probe(name).paired]


def spread(values, levels):
    counts = Counter(values)
    return max(counts.values()) - min(counts[level] for level in levels)


def chance(name):
    return CHANCE[name] if name in CHANCE else 1 / (len(samples(name)[0].options) or 2)


def is_right(sample, guess):
    if isinstance(guess, str):
        return guess.lower() == sample.answer.lower()
    return abs(guess - sample.answer) <= float(sample.tolerance or 0)


@every_probe
def test_the_same_seed_gives_the_same_cases_whatever_n(name):
    def facts(seed, n):
        made = list(load_probe(name).generate(n, seed))[:2]
        return [(s.question, s.answer, s.factors, encode_png(s.image())) for s in made]

    assert facts(1, 2) == facts(1, 7) != facts(2, 2)


@every_probe
def test_samples_are_well_formed(name):
    probe = load_probe(name)
    assert len(units(name)) == probe.default_n
    assert {sample.factors.get(probe.difficulty) for sample in samples(name)} - {None} == set(probe.levels)
    for sample in samples(name):
        assert (sample.answer in sample.options) == (probe.kind == "choice")
        assert not any(is_right(sample, lure) for lures in sample.lures.values() for lure in lures)
    assert pickle.loads(pickle.dumps(samples(name)[0])).image().size


@pytest.mark.parametrize(
    "name", sorted(set(BUILT_IN) - {"ocr", "clock", "gauge", "altered_pattern", "intersections"})
)
def test_every_prefix_is_balanced_over_answers(name):
    answers = [str(sample.answer).lower() for sample in samples(name)]
    step = 1 + load_probe(name).paired
    assert max(spread(answers[:end], set(answers)) for end in range(step, len(answers), step)) <= 1


@every_probe
def test_no_factor_is_confounded_with_another_at_forty_cases(name):
    # Unaltered controls have no difficulty.
    cells = [unit.factors for unit in units(name, 40) if load_probe(name).difficulty in unit.factors]
    # A ladder balances each rung first, which leaves less freedom.
    most = 3 if load_probe(name).ladder else 2
    counts = {factor: Counter(cell[factor] for cell in cells) for factor in cells[0]}
    for one, other in combinations(counts, 2):
        joint = Counter((cell[one], cell[other]) for cell in cells)
        for a, count_a in counts[one].items():
            for b, count_b in counts[other].items():
                assert abs(joint[a, b] - count_a * count_b / len(cells)) <= most, (one, a, other, b)


@with_plain_answers
def test_no_constant_answer_beats_chance(name):
    cases = samples(name)
    best = max(sum(is_right(case, guess) for case in cases) for guess in {case.answer for case in cases})
    assert best / len(cases) <= chance(name) + 0.04


@with_plain_answers
def test_the_question_alone_does_not_beat_chance(name):
    """Learn the commonest answer to each question on one seed, and give it on another."""
    learnt = defaultdict(Counter)
    for sample in samples(name):
        learnt[sample.question][sample.answer] += 1
    seen = [sample for sample in samples(name, seed=1) if sample.question in learnt]
    right = sum(is_right(sample, learnt[sample.question].most_common(1)[0][0]) for sample in seen)
    guess = max(chance(name), 0.01)
    assert right / len(seen) <= guess + 3 * (guess * (1 - guess) / len(seen)) ** 0.5


@pytest.mark.parametrize(
    ("name", "least"),
    {
        "counting": 24, "color_binding": 18, "spatial": 16, "size_compare": 8, "text_read": 12,
        "temporal_order": 10, "presence": 14, "negation": 9,
    }.items(),
)  # fmt: skip
def test_there_are_enough_configurations(name, least):
    assert len({tuple(sample.factors.values()) for sample in units(name)}) >= least


@pytest.mark.parametrize("name", ["negation", "counterfactual"])
def test_halves_of_a_pair_are_adjacent_with_opposite_answers(name):
    firsts, seconds = samples(name)[::2], samples(name)[1::2]
    assert len({first.pair for first in firsts}) == len(firsts)
    for first, second in zip(firsts, seconds):
        assert first.pair == second.pair
        assert {first.answer, second.answer} == {"yes", "no"}
        assert (first.image == second.image) == (name == "negation")
        assert (first.question == second.question) == (name == "counterfactual")


@every_probe
def test_both_ends_of_the_allowed_difficulty_can_be_drawn(name):
    ends = load_probe(name).level_range
    probe = load_probe(name, levels=ends)
    by_level = {sample.factors.get(probe.difficulty): sample for sample in probe.generate(24, 0)}
    assert set(by_level) - {None} == set(ends)
    assert all(sample.image().size for sample in by_level.values())
