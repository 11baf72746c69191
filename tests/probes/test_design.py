from collections import Counter
from itertools import product
from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.probes.kit.design import crossed


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(1, 70), st.integers(0, 99))
def test_leading_factors_are_balanced_at_any_n(sizes, n, seed):
    factors = {f"factor {place}": range(size) for place, size in enumerate(sizes)}
    cells = [tuple(cell.values()) for cell in crossed(n, Random(seed), **factors)]
    for depth in range(1, len(sizes) + 1):
        seen = Counter(cell[:depth] for cell in cells)
        counts = [seen[levels] for levels in product(*map(range, sizes[:depth]))]
        assert max(counts) - min(counts) <= 1


def test_levels_may_depend_on_earlier_factors():
    cells = crossed(6, Random(0), one="abc", other=lambda cell: [c for c in "abc" if c != cell["one"]])
    assert sorted(cell["one"] + cell["other"] for cell in cells) == ["ab", "ac", "ba", "bc", "ca", "cb"]
