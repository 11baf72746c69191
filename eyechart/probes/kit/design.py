"""Factorial designs in an order that is balanced wherever it is cut short."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import combinations_with_replacement
from operator import itemgetter
from random import Random
from string import ascii_uppercase
from typing import Any

Cell = dict[str, Any]
Levels = Sequence[Any] | Callable[[Cell], Sequence[Any]]
_Choices = tuple[tuple[str, Any], ...]
_TRIES = 5


def crossed(n: int, rng: Random, /, **factors: Levels) -> Iterator[Cell]:
    """Yields `n` cells of the full crossing of `factors`. Give the answer first and the difficulty second.

    In every prefix, the counts of the first factor's levels differ by at most one; so do those of the
    first two factors' combinations, and so on to whole cells. Ties go to the levels that have been used
    least, alone and beside each other (minimisation, as in clinical trials), which keeps later factors
    apart from earlier ones long before the crossing is complete.

    A factor whose levels depend on earlier factors is given as a function of the cell so far.
    """
    used: Counter[_Choices] = Counter()
    together: Counter[_Choices] = Counter()

    def candidate() -> tuple[int, _Choices]:
        chosen: _Choices = ()
        total = 0
        for name, levels in factors.items():
            ranked = []
            for level in levels(dict(chosen)) if callable(levels) else levels:
                choice = (name, level)
                crowding = together[choice, choice] + sum(together[other, choice] for other in chosen)
                ranked.append((used[(*chosen, choice)], crowding, rng.random(), choice))
            _, crowding, _, choice = min(ranked)
            chosen, total = (*chosen, choice), total + crowding
        return total, chosen

    for _ in range(n):
        _, chosen = min((candidate() for _ in range(_TRIES)), key=itemgetter(0))
        used.update(chosen[:end] for end in range(1, len(chosen) + 1))
        together.update(combinations_with_replacement(chosen, 2))
        yield dict(chosen)


def laddered(
    n: int, rng: Random, wordings: Sequence[str], /, **factors: Levels
) -> Iterator[tuple[Cell, str]]:
    """Yields `crossed` cells for a ladder, each with one of `wordings`, which `wording` calls A, B and C.

    Give the answer first and the difficulty second, both as lists. The rungs take turns, and each rung's own
    cases are balanced over every factor wherever they are cut short, since an adaptive run asks only some.
    """
    (answer, answers), (difficulty, rungs), *others = factors.items()
    assert not callable(answers) and not callable(rungs)
    answers, rungs = rng.sample(answers, len(answers)), rng.sample(rungs, len(rungs))
    questions = dict(zip(ascii_uppercase, wordings))
    used: Counter[tuple[Any, str, Any]] = Counter()

    def least_used(name: str, levels: Levels, cell: Cell) -> list[Any]:
        possible = levels(cell) if callable(levels) else levels
        counts = [used[cell[difficulty], name, level] for level in possible]
        return [level for level, count in zip(possible, counts) if count == min(counts)]

    # Answers and rungs both go round. The answers skip one whenever the two would start to repeat together.
    period, place = math.lcm(len(answers), len(rungs)), 0
    design: dict[str, Levels] = {
        answer: lambda _: [answers[(place + place // period) % len(answers)]],
        difficulty: lambda _: [rungs[place % len(rungs)]],
        **{name: partial(least_used, name, levels) for name, levels in [*others, ("wording", [*questions])]},
    }
    for cell in crossed(n, rng, **design):
        used.update((cell[difficulty], *choice) for choice in cell.items())
        place += 1
        yield cell, questions[cell["wording"]]


def without(cell: Cell, *names: str) -> Cell:
    """Returns a cell less the factors that were crossed only to balance them, and are not worth recording."""
    return {name: level for name, level in cell.items() if name not in names}


def arranged(rng: Random, options: Sequence[str], answer: str, place: int) -> tuple[str, ...]:
    """Returns the options in a random order, with `answer` at `place`."""
    others = rng.sample([option for option in options if option != answer], len(options) - 1)
    return (*others[:place], answer, *others[place:])


def listed(options: Iterable[object]) -> str:
    """Returns the options as a question lists them, as in "red, green or blue"."""
    *others, last = map(str, options)
    return f"{', '.join(others)} or {last}"


def offered(rng: Random, options: Sequence[object]) -> str:
    """Lists the options in a random order, so that a habit of taking the first or the last gains nothing."""
    return listed(rng.sample(options, len(options)))


def yes_no(truth: bool) -> str:
    return "yes" if truth else "no"
