import pytest
from scipy.stats import binom, binomtest

from eyechart.core.records import Case, Derived, Image
from eyechart.summary.intervals import clusters, effective_size, interval


def singles(correct, planned):
    return [(1, 1)] * correct + [(0, 1)] * (planned - correct)


@pytest.mark.parametrize(("correct", "planned"), [(0, 30), (1, 30), (10, 12), (12, 12), (250, 500)])
def test_independent_calls_get_scipys_corrected_wilson_interval(correct, planned):
    expected = binomtest(correct, planned).proportion_ci(method="wilsoncc")
    assert interval(singles(correct, planned)) == pytest.approx(tuple(expected), abs=1e-5)


def test_exact_coverage_holds_near_the_ends():
    intervals = [interval(singles(correct, 30)) for correct in range(31)]
    for truth in (0.002, 0.005, 0.0058, 0.01, 0.02, 0.05, 0.5, 0.98, 0.994):
        covered = [correct for correct, (low, high) in enumerate(intervals) if low <= truth <= high]
        assert binom.pmf(covered, 30, truth).sum() >= 0.94


def test_repeats_that_always_agree_add_nothing():
    assert interval([(10, 10)] * 7 + [(0, 10)] * 5) == interval(singles(7, 12))


def test_repeats_that_vary_add_something():
    assert 40 < effective_size([(1, 3), (2, 3)] * 20) <= 120


def test_images_and_pairs_tie_cases_at_any_remove():
    def case(name, source, image, **more):
        return Case(name, source, (Image(image),), (), **more)

    found = clusters(
        [
            case("a", "p", "1", pair="x"),
            case("b", "p", "2", pair="x"),
            case("c", "p", "2", cluster="shop"),
            case("e", "q", "4", cluster="shop"),
            case("d", "q", "3", pair="x"),
            case("a-blind", "p", "grey", derived=Derived("a", "blind")),
            case("d-blind", "q", "grey", derived=Derived("d", "blind")),
        ]
    )
    assert (
        found["a"]
        == found["b"]
        == found["c"]
        == found["e"]
        == found["a-blind"]
        != found["d"]
        == found["d-blind"]
    )
