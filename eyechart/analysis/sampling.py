"""A fair order in which to take calls when not all can be taken. It is the same on every machine."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from eyechart.core.files import digest

T = TypeVar("T")


def shuffled_place(name: object) -> str:
    """A sort key that shuffles. Groups sorted by it start with the same cases, so they can be compared."""
    return digest(name)


def in_turns(items: Iterable[tuple[Sequence[Hashable], T]]) -> Iterator[T]:
    """Each item comes with its groups, widest first. Groups take turns, and so do the groups within each."""
    groups: dict[Hashable, list[tuple[Sequence[Hashable], T]]] = {}
    for path, item in items:
        if path:
            groups.setdefault(path[0], []).append((path[1:], item))
        else:
            yield item
    waiting = [in_turns(members) for members in groups.values()]
    while waiting:
        turn, waiting = waiting, []
        for group in turn:
            for item in group:
                yield item
                waiting.append(group)
                break
