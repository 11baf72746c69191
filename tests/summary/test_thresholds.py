import random
from statistics import NormalDist

import pytest

from eyechart.summary.thresholds import fit_curve, threshold_text
from tests.support.studies import make_score

LEVELS = (1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 15, 20)


def threshold(folder, accuracy, levels=LEVELS, each=20, harder="higher", **registered):
    """`accuracy(level)` is met as nearly as whole cases allow."""
    cases = [
        {
            "kind": "count",
            "answer": 1000 * level + at,
            "question": str(1000 * level + at if at < round(each * accuracy(level)) else 999_999),
            "image": None,
            "factors": {"x": level},
        }
        for level in levels
        for at in range(each)
    ]
    probes = {"toy": {"difficulty": "x", "harder": harder}}
    (found,) = make_score(
        folder, cases, lambda case, *_: case.question, probes=probes, **registered
    ).thresholds
    return found


def noisy_counter(count):
    """The chance that a count with 12% noise rounds to the truth. It is one half at 6.18."""
    return 2 * NormalDist().cdf(0.5 / (0.12 * count)) - 1


def test_a_noisy_counter_s_threshold_is_covered():
    rng, covered = random.Random(0), 0
    for _ in range(30):
        fit = fit_curve([(sum(rng.random() < noisy_counter(x) for _ in range(17)), 17) for x in LEVELS], 0, 1)
        covered += fit.low <= 5.18 <= fit.high
    assert covered >= 27


def test_the_interval_is_in_the_probe_s_unit_whichever_way_is_harder(tmp_path):
    assert threshold(tmp_path / "a", noisy_counter, each=60).threshold == pytest.approx(6.18, abs=0.4)
    found = threshold(tmp_path / "b", lambda level: level > 5, harder="lower")
    assert found.interval == (5, 6) and threshold_text(found).endswith("(5 to 6)")


@pytest.mark.parametrize("accuracy", [lambda x: x > 6, lambda x: x < 4 or x > 8, lambda x: x % 2])
def test_a_curve_that_does_not_fit_gives_no_threshold(tmp_path, accuracy):
    found = threshold(tmp_path, accuracy)
    assert (found.fits, found.threshold, found.interval, found.beyond) == (False, None, None, None)


@pytest.mark.parametrize(
    ("share", "beyond"), [(0, "easiest"), (0.1, "easiest"), (0.9, "hardest"), (1, "hardest")]
)
def test_a_flat_curve_is_off_the_ladder(tmp_path, share, beyond):
    found = threshold(tmp_path, lambda _: share)
    assert (found.beyond, found.threshold, found.interval) == (beyond, None, (None, None))


def test_repeats_of_a_case_do_not_narrow_the_interval(tmp_path):
    once, often = (threshold(tmp_path / str(n), noisy_counter, each=6, reps=n).interval for n in (1, 12))
    assert often[1] - often[0] >= 0.75 * (once[1] - once[0])


def test_many_levels_are_put_into_bins(tmp_path):
    found = threshold(tmp_path, lambda level: level < 130, levels=range(200), each=1)
    assert len(found.levels) == 20 and found.interval[0] <= 130 <= found.interval[1]


def test_a_few_calls_give_no_threshold(tmp_path):
    found = threshold(tmp_path, lambda level: level == 2, levels=(1, 2, 3), each=1)
    assert threshold_text(found, short=True).startswith(("too few", "probably"))
