"""Each lettered case again in every other rotation of its options, so that a lucky position cannot pass."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, TypeVar

from eyechart.core.kinds import LETTERS
from eyechart.core.records import Case, Derived, Image, Part
from eyechart.errors import InputError
from eyechart.sources.cases import IMAGE_MARK
from eyechart.text import counted, printable

log = logging.getLogger(__name__)
T = TypeVar("T")
# "All of the above" and "Both A and B" would mean something else in another place.
_BY_PLACE = re.compile(
    r"(?i:\b(?:all|none|both|neither|any) of the (?:options |answers )?above\b)"
    r"|^(?i:both |neither |either |only )?\(?[A-J]\)?(?:(?:,|,? (?:and|or|nor|&)) \(?[A-J]\)?)+\.?$"
)


def rotations(cases: Iterable[Case]) -> list[Case]:
    """Rotation k begins with the option that stood at place k, from 0. Raises InputError.

    A case is passed over where its options are only the labels in its image, or refer to each other.
    """
    made: list[Case] = []
    problems, fixed = [], []
    for case in cases:
        target = case.targets[0]
        if target.kind != "letter" or target.field or case.derived:
            continue
        labels = [option.strip("(). ").upper() for option in target.options]
        if labels == list(LETTERS[: len(labels)]) or any(map(_BY_PLACE.search, target.options)):
            fixed.append(case.id)
            continue
        try:
            made += _rotations(case)
        except ValueError as error:
            problems.append(f"{case.id}: {error}")
    if problems:
        raise InputError(f"--circular cannot rotate {counted(len(problems), 'case')}", problems)
    if fixed:
        log.warning(
            "--circular: %s not rotated, since the options are letters or refer to each other: %s",
            counted(len(fixed), "case"),
            printable(", ".join(fixed), 200),
        )
    return made


def _rotations(case: Case) -> Iterator[Case]:
    target, items = case.targets[0], [item for part in case.parts for item in _items(part)]
    spans = _option_spans("".join(item if isinstance(item, str) else "\0" for item in items), target.options)
    for turn in range(1, len(spans)):
        moved = dict(zip(_turned(LETTERS[: len(spans)], turn), LETTERS))
        rotated = items[: spans[0][0]]
        following = [*(start for start, _ in spans[1:]), len(items)]
        for (start, end), (_, own_end), next_start in zip(_turned(spans, turn), spans, following):
            rotated += items[start:end] + items[own_end:next_start]
        changed = target._replace(
            answer=moved[target.answer],
            options=tuple(_turned(target.options, turn)),
            accepted=tuple(moved[letter] for letter in target.accepted),
            lures={name: [moved.get(each, each) for each in lures] for name, lures in target.lures.items()},
        )
        yield case._replace(
            id=f"{case.id}-circular-{turn}",
            parts=_joined(rotated),
            targets=(changed,),
            derived=Derived(case.id, "circular", turn),
            pair=None,
        )


def _option_spans(text: str, options: Sequence[str]) -> list[tuple[int, int]]:
    """Where each option stands after its letter. In `text`, a NUL stands for an image."""
    found = []
    for letter, option in zip(LETTERS, options):
        wording = "\0".join(map(re.escape, IMAGE_MARK.split(option)[::2]))
        pattern = rf"(?<![^\s(\0])(?i:{letter})[.):]\s*({wording})(?=[.,;?]?(?:\s|$))"
        found.append([match.span(1) for match in re.finditer(pattern, text)])
    spans = [own[-1] for own in found if own]
    if len(spans) < len(options) or any(one[1] > other[0] for one, other in zip(spans, spans[1:])):
        raise ValueError("its question does not list each option after its letter, so none can be moved")
    stem = text[: spans[0][0]].casefold()
    marked = (
        rf"(?<!\w){letter}\s?[.):=-]\s*{re.escape(option[:20].casefold())}"
        for letter, option in zip(LETTERS.lower(), options)
    )
    if all(re.search(pattern, stem) for pattern in marked):
        raise ValueError("its question's own text holds the options too; leave them out of the question")
    return spans


def _turned(items: Sequence[T], turn: int) -> list[T]:
    return [*items[turn:], *items[:turn]]


def _items(part: Part) -> Sequence[Any]:
    return [part] if isinstance(part, Image) else part


def _joined(items: Iterable[Part]) -> tuple[Part, ...]:
    runs = groupby(items, lambda item: isinstance(item, str))
    return tuple(part for is_text, run in runs for part in (["".join(map(str, run))] if is_text else run))
