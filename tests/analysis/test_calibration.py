"""Runs small, seeded versions of the simulations in benchmarks/calibration.py."""

import pytest

from benchmarks import calibration


@pytest.mark.parametrize("clustering", calibration.CLUSTERINGS)
@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
def test_accuracy_intervals_cover(clustering, share):
    assert calibration.accuracy_coverage(clustering, 30, share, 400) >= 0.93


@pytest.mark.parametrize("clustering", ["single calls", "pairs, correlation 0.5", "3 repeats, identical"])
def test_difference_intervals_cover_and_the_test_keeps_its_level(clustering):
    assert calibration.difference_coverage(clustering, 30, 0.97, 0.8, 300)[0] >= 0.93
    assert calibration.difference_coverage(clustering, 30, 0.5, 0.5, 300)[1] <= 0.05


def test_threshold_intervals_cover():
    with_interval, covered = calibration.threshold_coverage("counting, gentle, 5% lapses", 120, 3, 100)
    assert with_interval == 1
    assert covered >= 0.93


@pytest.mark.slow
def test_guessing_seldom_draws_a_finding():
    probes = ["counting", "negation", "spatial"]
    assert calibration.false_finding_rate([calibration.guess] * 2, probes, 40, 60, reps=2) <= 0.05


@pytest.mark.parametrize("planted", calibration.PLANTED)
def test_what_is_planted_is_found(planted):
    assert calibration.power(planted, 120, 3)[1] == 1


def test_balanced_intervals_cover():
    assert calibration.balanced_coverage(23, 0.7, 0.995, 150) >= 0.93


def test_an_unchanged_model_mostly_passes_at_the_size_that_it_is_told():
    as_it_is, *as_told = calibration.advice_passes(0.1, 80, 60)
    assert as_it_is < 0.3 < 0.7 <= min(as_told)
