"""The rule of the adaptive schedules: which rungs of a ladder to ask next, given the outcomes so far.

It weighs a grid of curves by how well each explains the outcomes, and asks where an answer would most lower
the variance of the threshold. All of it is in integers, so every replay makes the same choices.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache
from itertools import accumulate
from math import gcd
from operator import mul

ONE = 4096  # a chance of 1
RATIOS = (Fraction(5, 4), Fraction(3, 2), Fraction(2), Fraction(4))  # of the odds, for each half rung
LAPSES = (Fraction(1, 32), Fraction(1, 8))  # the share of easy cases that are missed
CURVES = len(RATIOS) * len(LAPSES)
BEYOND = 4  # half rungs that the grid of thresholds reaches past each end of the ladder
CHECK_EVERY = 8  # one case in so many walks the whole ladder, so that a curve that rises again is seen
NARROW = 2  # half rungs between the ends of an interval that is narrow enough to stop


@lru_cache(maxsize=64)
def _chances(rungs: int, guess: Fraction, ceiling: Fraction) -> list[list[int]]:
    """Returns, for each rung, the chance of a correct answer under each threshold and then each curve."""

    def chance(odds: Fraction, lapse: Fraction) -> int:
        value = guess + (ceiling - guess) * (1 - lapse) * odds / (odds + 1 - 2 * lapse)
        return min(max(value.numerator * ONE // value.denominator, ONE // 64), ONE - 1)

    reach = 2 * (rungs - 1) + BEYOND
    by_distance = [chance(r**d, lapse) for d in range(-reach, reach + 1) for r in RATIOS for lapse in LAPSES]
    starts = (CURVES * 2 * (rungs - 1 - rung) for rung in range(rungs))
    return [by_distance[start : start + CURVES * (reach + BEYOND + 1)] for start in starts]


class Belief:
    """What the outcomes on one ladder say of its threshold. `left` is how many cases each rung still has."""

    def __init__(self, left: Sequence[int], guess: Fraction, ceiling: Fraction) -> None:
        self.left, self.asked, self.checks = list(left), 0, 0
        self.chances = _chances(len(left), guess, max(ceiling, guess + (1 - guess) / 8))
        self.exact = [1] * len(self.chances[0])
        self.weights = self.exact

    def learn(self, outcomes: Sequence[tuple[int, bool]]) -> None:
        """Takes in outcomes, each of which is a rung and whether the answer there was correct."""
        for (rung, correct), times in Counter(outcomes).items():
            self.exact = [
                w * (p if correct else ONE - p) ** times for w, p in zip(self.exact, self.chances[rung])
            ]
        shift = max(max(self.exact).bit_length() - 32, 0)
        self.weights = [weight >> shift for weight in self.exact]

    def settled(self) -> bool:
        """Returns whether the central 95% of the threshold's weight is narrow, or wholly off one end."""
        sums = list(accumulate(self.weights))[CURVES - 1 :: CURVES]
        low, high = (sum(40 * below < share * sums[-1] for below in sums) - BEYOND for share in (1, 39))
        return high - low <= NARROW or high <= 0 or low >= 2 * (len(self.left) - 1)

    def choose(self, size: int) -> list[int]:
        """Returns the rungs of the next round. There are fewer than `size` only if the cases have run out."""
        rungs, size = len(self.left), min(size, sum(self.left))
        if not self.asked:
            chosen = [self._take((2 * place + 1) * rungs // (2 * size)) for place in range(size)]
        else:
            stride = next(s for s in range(rungs * 3 // 8, rungs + 2) if gcd(s, rungs) == 1)
            checks = range(self.checks, self.checks + size // CHECK_EVERY)
            chosen = self._most_telling(size - len(checks)) + [self._take(k * stride % rungs) for k in checks]
            self.checks = checks.stop
        self.asked += size
        return chosen

    def _take(self, wanted: int) -> int:
        """Takes a case from the nearest rung that has one left. Of two rungs, it takes the easier."""
        rung = min((r for r, left in enumerate(self.left) if left), key=lambda r: abs(r - wanted))
        self.left[rung] -= 1
        return rung

    def _most_telling(self, size: int) -> list[int]:
        """Each case goes where it most lowers the variance, given those chosen before it in this round."""
        total, halves = sum(self.weights), [place // CURVES for place in range(len(self.weights))]
        weighted = [list(map(mul, self.weights, chances)) for chances in self.chances]
        means, centre = list(map(sum, weighted)), sum(map(mul, self.weights, halves))
        rungs = range(len(means))

        @cache
        def covariance(a: int, b: int) -> int:
            return total * sum(map(mul, weighted[a], self.chances[b])) - means[a] * means[b]

        # Each is total² times a moment: the covariance with the threshold, and the variance of one outcome.
        gain = [total * sum(map(mul, weighted[a], halves)) - centre * means[a] for a in rungs]
        spread = [means[a] * (total * ONE - means[a]) for a in rungs]
        chosen: list[tuple[int, list[int], int]] = []
        for _ in range(size):
            open_rungs = (a for a in rungs if self.left[a])
            # A tie goes to the easier rung.
            k = self._take(max(open_rungs, key=lambda a: gain[a] ** 2 // spread[a]))
            column = [covariance(a, k) - sum(c[a] * c[k] // d for _, c, d in chosen) for a in rungs]
            chosen.append((k, column, spread[k]))
            gain = [gain[a] - column[a] * gain[k] // spread[k] for a in rungs]
            spread = [spread[a] - column[a] ** 2 // spread[k] for a in rungs]
        return [rung for rung, _, _ in chosen]
