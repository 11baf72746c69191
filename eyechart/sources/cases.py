"""What every source of cases shares: its result, a case's id, the cut at a limit, and the check of a case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from eyechart.probes.base import Prompt
from eyechart.protocols.base import Json
from eyechart.registration.patterns import pattern_problem
from eyechart.scoring.checks import check_problem

T = TypeVar("T")
LONGEST_QUESTION = 100_000


class Part(NamedTuple):
    """One source, opened. The slow work waits for `cases`, which takes the name to register them under."""

    name: str
    prompts: Mapping[str, Prompt]  # the first is the default
    facts: Json  # its entry in the header's `probes`, less the prompts
    cases: Callable[[str], list[Json]]


def case_id(probe: str, number: int) -> str:
    return f"{probe}-{number:04}"


def first(limit: int | None, items: Iterable[T], pair_of: Callable[[T], object]) -> Iterator[T]:
    """The first `limit` items, where a pair counts as one and stays whole wherever its halves lie."""
    taken = 0
    waiting: set[object] = set()
    for item in items:
        pair = pair_of(item)
        if pair in waiting:
            waiting.remove(pair)
            yield item
        elif taken != limit:
            taken += 1
            if pair is not None:
                waiting.add(pair)
            yield item
        if taken == limit and not waiting:
            return


def case_problem(case: Json) -> str | None:
    question = case["question"]
    if not isinstance(question, str) or not question.strip():
        return "it has no question"
    if len(question) > LONGEST_QUESTION:
        return f"its question is past the limit of {LONGEST_QUESTION:,} characters"
    if problem := check_problem(case):
        return problem
    for check in case.get("checks", ()):
        if problem := pattern_problem(check["pattern"]):
            return f"pattern {check['pattern'][:80]}: {problem}"
    return None


def broken_pairs(pairs: Iterable[str | None]) -> dict[str, int]:
    """Given each case's pair, those that do not have two halves, with how many they have."""
    return {pair: halves for pair, halves in Counter(pairs).items() if pair is not None and halves != 2}
