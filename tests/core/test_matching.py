from itertools import permutations

from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.core.matching import best_assignment

GAINS = st.integers(0, 5).flatmap(
    lambda width: st.lists(st.lists(st.integers(0, 9), min_size=width, max_size=width), max_size=5)
)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(GAINS)
def test_no_assignment_gains_more(gains):
    pairs, width = best_assignment(gains), len(gains[0]) if gains else 0
    padded = [row + [0] * len(gains) for row in gains]
    every = permutations(range(max(width, len(gains))), len(gains))
    best = max(sum(row[column] for row, column in zip(padded, columns)) for columns in every)
    assert sum(gains[row][column] for row, column in pairs.items()) == best
    assert len(set(pairs.values())) == len(pairs) == min(width, len(gains))
