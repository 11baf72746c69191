"""Factorial designs in an order that is balanced wherever it is cut short."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from random import Random
from typing import Any

Cell = dict[str, Any]
_Choice = tuple[str, Any]


def crossed(n: int, rng: Random, **factors: Sequence[Any]) -> Iterator[Cell]:
    """`n` cells of the full crossing of `factors`. Give the answer first and the difficulty second.

    In every prefix, the counts of the first factor's levels differ by at most one; so do those of the
    first two factors' combinations, and so on to whole cells. Ties go to the level that has been used
    least, alone and beside each level already chosen (minimisation, as in clinical trials), which keeps
    later factors apart from earlier ones long before the crossing is complete.
    """
    used: Counter[tuple[_Choice, ...]] = Counter()
    together: Counter[tuple[_Choice, _Choice]] = Counter()

    def crowding(chosen: tuple[_Choice, ...], choice: _Choice) -> tuple[int, int, float]:
        # Squares make one lopsided pairing count for more than several slight ones.
        beside = sum(together[other, choice] ** 2 for other in chosen)
        return used[(*chosen, choice)], beside + together[choice, choice] ** 2, rng.random()

    for _ in range(n):
        chosen: tuple[_Choice, ...] = ()
        for name, levels in factors.items():
            choice = min(((name, level) for level in levels), key=lambda choice: crowding(chosen, choice))
            chosen = (*chosen, choice)
            used[chosen] += 1
            together.update((other, choice) for other in chosen)
        yield dict(chosen)


def without(cell: Cell, *names: str) -> Cell:
    """The factors worth recording: a cell less those that were crossed only to balance them."""
    return {name: level for name, level in cell.items() if name not in names}


def yes_no(truth: bool) -> str:
    return "yes" if truth else "no"
