"""The tests, against scipy and statsmodels where they reduce to a textbook method."""

import math
from random import Random

import pytest
from scipy import stats
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests

from eyechart.analysis.factorial import odds_ratio
from eyechart.analysis.inference import StratifiedCounts, above, difference, holm, mean_interval, sign_test


def two_level_p(first, second, reps=1):
    """Each level is (hits, cases)."""
    cells = StratifiedCounts(
        {
            ((level, case), None, level): (reps * (case < hits), reps)
            for level, (hits, cases) in enumerate((first, second))
            for case in range(cases)
        }
    )
    return cells.trend(cells.level).p


def test_single_calls_get_the_exact_binomial_test():
    counts = [(1, 1)] * 30 + [(0, 1)] * 10
    assert above(counts, 0.5) == pytest.approx(stats.binomtest(30, 40, alternative="greater").pvalue)


def test_single_pairs_get_mcnemars_exact_test():
    assert sign_test([1] * 12 + [-1] * 3 + [0] * 20) == pytest.approx(mcnemar([[9, 12], [3, 11]]).pvalue)


def test_identical_repeats_add_no_evidence():
    assert above([(5, 5)] * 30 + [(0, 5)] * 10, 0.5) == pytest.approx(
        above([(1, 1)] * 30 + [(0, 1)] * 10, 0.5)
    )
    assert sign_test([5] * 12 + [-5] * 3) == pytest.approx(sign_test([1] * 12 + [-1] * 3))
    assert two_level_p((18, 20), (6, 20), reps=5) == pytest.approx(two_level_p((18, 20), (6, 20)))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((18, 20), (6, 20)),
        ((12, 20), (9, 20)),
        ((0, 8), (32, 32)),
        ((3, 5), (1, 95)),
        ((150, 200), (100, 200)),
    ],
)
def test_the_factor_test_is_never_much_bolder_than_fishers(first, second):
    exact = stats.fisher_exact([[hits, cases - hits] for hits, cases in (first, second)]).pvalue
    assert 0.9 * exact <= two_level_p(first, second) <= exact**0.6


def test_holm_is_that_of_statsmodels_and_weights_shift_it():
    ps = [0.01, 0.2, 0.003, 0.011, 1.0, 0.04]
    assert holm(ps) == pytest.approx(multipletests(ps, method="holm")[1])
    assert holm([0.01, 0.01], [4, 1]) == pytest.approx([0.0125, 0.0125])


def test_a_difference_interval_has_width_when_no_call_differs():
    low, high = mean_interval([(0, 1)] * 40)
    assert low == -high < -0.05


@pytest.mark.parametrize(
    "table",
    [[[30, 10], [12, 28]], [[20, 0], [0, 20]], [[0, 9], [4, 5]], [[1, 1], [1, 200]], [[9, 4], [2, 5]]],
)
def test_the_odds_ratio_is_scipys(table):
    expected = stats.contingency.odds_ratio(table)
    ratio, interval = odds_ratio(table)
    assert [ratio, *interval] == pytest.approx(
        [expected.statistic, *expected.confidence_interval()], rel=1e-5
    )


def test_the_odds_ratio_of_large_cells_is_close_to_the_exact_one():
    table = [[520, 501], [510, 700]]
    exact = stats.contingency.odds_ratio(table)
    ratio, interval = odds_ratio(table)
    assert [ratio, *interval] == pytest.approx([exact.statistic, *exact.confidence_interval()], rel=0.005)


def test_there_is_no_odds_ratio_when_every_call_is_right():
    assert odds_ratio([[5, 0], [7, 0]]) == (None, (0, math.inf))


def test_the_interval_leaves_out_zero_exactly_when_the_test_finds_a_difference():
    rng, found = Random(0), set()
    for _ in range(120):
        sizes = rng.choices(rng.choice([[1], [2], [1, 3, 16]]), k=rng.choice([6, 12, 40]))
        clusters = [
            (sum(rng.choices((1, 0, -1), (3, 6, 1), k=size)) / rng.choice((1, 3)), size) for size in sizes
        ]
        (low, high), p = mean_interval(clusters), sign_test([total for total, _ in clusters])
        assert low <= sum(total for total, _ in clusters) / sum(sizes) <= high
        assert (low > 0 or high < 0) == (p < 0.05)
        found.add(p < 0.05)
    assert found == {True, False}


def test_cases_that_either_side_ties_together_are_one_cluster():
    apart = {case: (str(case), 1.0, {}) for case in range(16)}
    together = dict.fromkeys(range(16), ("photo", 0.0, {}))
    assert difference(apart, together).p == difference(together, apart).p == 1
