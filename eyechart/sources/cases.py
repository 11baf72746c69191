"""Holds what all sources share: placing images in a question, cutting at a limit, and checking a case."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

from eyechart.core.kinds import KINDS, PLACE_KINDS
from eyechart.core.records import Case, Image, Part, Source, Target
from eyechart.sources.aside import Parts
from eyechart.sources.patterns import pattern_problem
from eyechart.text import counted, unknown

T = TypeVar("T")
LONGEST_QUESTION = 100_000
DEEPEST_ANSWER = 16
IMAGE_MARK = re.compile(r"<\s?image[\s_]?([0-9]{1,4})\s?>", re.IGNORECASE)


class OpenSource(NamedTuple):
    """A source whose cases are not made yet, since that is slow."""

    source: Source  # with every prompt that it offers, as its author wrote them; the first is the default
    cases: Callable[[str], list[Case]]  # takes the name to register them under
    size: int  # the cases that it is known to give, or 1
    unit: str = ""  # of its difficulty
    guess: Fraction | None = None  # the accuracy of guessing, where the options do not show it
    # Draws cases to set aside, given its own and how many are to train on. Without it, rows are held out.
    draw_aside: Callable[[list[Case], int], Parts] | None = None


def case_id(source: str, number: int) -> str:
    return f"{source}-{number:04}"


def parts_of(images: Sequence[Image | list[Image]], question: object) -> tuple[Part, ...]:
    """Returns a question's parts, with each image at its `<image N>` or else in front. Raises ValueError.

    A list of a document's pages counts as one image.
    """
    pieces = IMAGE_MARK.split(question) if isinstance(question, str) else []
    if not "".join(pieces[::2]).strip():
        raise ValueError("it has no question")
    if sum(map(len, pieces)) > LONGEST_QUESTION:
        raise ValueError(f"its question is past the limit of {LONGEST_QUESTION:,} characters")
    placed = set(map(int, pieces[1::2]))
    for number in sorted(placed):
        if not 1 <= number <= len(images):
            has = f"it has {counted(len(images), 'image')}" if number else "images are numbered from 1"
            raise ValueError(f"its question says <image {number}>, and {has}")
    front = [image for number, image in enumerate(images, 1) if number not in placed]
    rest = [images[int(piece) - 1] if index % 2 else piece for index, piece in enumerate(pieces) if piece]
    return tuple(part for item in (*front, *rest) for part in (item if isinstance(item, list) else [item]))


def targets_of(
    answer: object, kind_of: Callable[[str, Any], Target], order: str | None = None
) -> tuple[Target, ...]:
    """Returns a target for each field of an object or list, and for each list's length. Raises ValueError.

    `kind_of` is given a field's path and its value, unless that is null, empty, true or false. Without an
    `order`, a list of objects or boxes matches in any order, and any other list in its own.
    """

    def fields(value: Any, prefix: str, depth: int) -> Iterator[Target]:
        if depth > DEEPEST_ANSWER:
            raise ValueError(f"its answer is nested past the limit of {DEEPEST_ANSWER} levels")
        if isinstance(value, Mapping):
            yield from entries(value, prefix, depth)
            return
        inner = list(entries(value, prefix, depth))
        of_places = all(target.kind in PLACE_KINDS for target in inner)
        of_things = of_places or any(isinstance(item, Mapping) for item in value)
        in_any_order = value and (order == "any" if order else of_things)
        yield Target("items" if in_any_order else "count", len(value), field=f"{prefix}#")
        yield from inner

    def entries(value: Any, prefix: str, depth: int) -> Iterator[Target]:
        for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
            path = f"{prefix}{key}"
            if isinstance(item, (Mapping, list, tuple)):
                yield from fields(item, f"{path}.", depth + 1)
            elif item is None or item == "" or isinstance(item, bool):
                yield Target("json", None if item == "" else item, field=path)
            else:
                yield kind_of(path, item)._replace(field=path)

    targets = tuple(fields(answer, "", 1)) if isinstance(answer, (Mapping, list, tuple)) else ()
    if not targets or len({target.field for target in targets} - {""}) < len(targets):
        raise ValueError(
            "the answer of a json case must be a list, or an object whose fields have different names"
        )
    return targets


def with_images(case: Case, replacement: Callable[[Image], Image]) -> Case:
    return case._replace(parts=tuple(p if isinstance(p, str) else replacement(p) for p in case.parts))


def first(limit: int | None, items: Iterable[T], pair_of: Callable[[T], object]) -> Iterator[T]:
    """Yields the first `limit` items. A pair counts as one, and stays whole wherever its halves lie."""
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


def checked(case: Case) -> Case:
    """Returns the case if it can be sent and a reply to it checked, and otherwise raises ValueError."""
    if len(case.system or "") > LONGEST_QUESTION:
        raise ValueError(f"its system prompt is past the limit of {LONGEST_QUESTION:,} characters")
    for target in case.targets:
        if target.kind not in KINDS:
            raise ValueError(unknown("kind", target.kind, KINDS))
        KINDS[target.kind].validate(target)
        for check in target.checks:
            if problem := pattern_problem(check["pattern"]):
                raise ValueError(f"pattern {check['pattern'][:80]}: {problem}")
    return case


def broken_pairs(pairs: Iterable[str | None]) -> dict[str, int]:
    """Takes each case's pair, and returns the number of halves of each pair that does not have two."""
    return {pair: halves for pair, halves in Counter(pairs).items() if pair is not None and halves != 2}
