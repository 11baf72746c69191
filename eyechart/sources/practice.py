"""Chooses the practice that an adaptive ladder begins with."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, cycle, islice, zip_longest
from typing import Any

from eyechart.core.records import Case
from eyechart.errors import InputError
from eyechart.probes.base import Probe, Sample
from eyechart.sources.ladders import guess_of, practice_rule

_OTHER_SEED = 0x5EED5EED  # flips bits of the study's seed, so that no case of the ladder is practised
_OVERSAMPLING = 4  # samples that are made for each one that is kept, so that answers can differ


def practice_samples(probe: Probe, pool: Sequence[Case], seed: int) -> list[Sample]:
    """Returns as many samples of each wording as a practice can ask. They are on no level and in no pair."""
    difficulty = probe.difficulty or ""
    levels: list[Any] = [
        level for case in pool if type(level := case.factors.get(difficulty)) in (int, float)
    ]
    if not levels:  # such a pool is refused when its ladder is made
        return []
    wordings = list(dict.fromkeys(case.wording for case in pool))
    needed = sum(practice_rule(guess_of(pool, probe.guess))) - 1
    n, seed = _OVERSAMPLING * needed * len(wordings), seed ^ _OTHER_SEED
    drawn = list(islice(probe.practice(n, seed), 2 * n))
    if not drawn:
        easiest = min(levels) if probe.harder == "higher" else max(levels)
        n = n if probe.levels else n * len(set(levels))
        samples = islice((probe.at_levels([easiest]) if probe.levels else probe).generate(n, seed), 2 * n)
        drawn = [sample for sample in samples if sample.factors.get(difficulty) == easiest]
    chosen: list[Sample] = []
    for wording in wordings:
        in_turn = _answers_in_turn(sample for sample in drawn if sample.factors.get("wording") == wording)
        if not in_turn:
            which = "" if wording is None else f" in the wording {wording}"
            raise InputError(
                f"probe {probe.name} gives no sample to practise on{which}; give it a practice()"
            )
        chosen += islice(cycle(in_turn), needed)
    return [
        replace(sample, pair=None, factors={k: v for k, v in sample.factors.items() if k != difficulty})
        for sample in chosen
    ]


def _answers_in_turn(samples: Iterable[Sample]) -> list[Sample]:
    """Orders samples so that an answer recurs only after all the others, and no fixed answer can pass."""
    by_answer: dict[Any, list[Sample]] = {}
    for sample in samples:
        by_answer.setdefault(repr(sample.answer), []).append(sample)
    return [sample for sample in chain(*zip_longest(*by_answer.values())) if sample is not None]
