"""Precision and recall by item, for the lists in JSON answers and for answers of several boxes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from eyechart.core.fields import items_of
from eyechart.core.files import Json
from eyechart.core.kinds import Boxes
from eyechart.core.records import Scored


def field_name(path: str) -> str:
    """Returns the name that a list's entries share, such as `items.*.price`."""
    return ".".join("*" if step.isdigit() else step for step in path.split("."))


def field_in_words(path: str) -> str:
    """Returns what `items.#` and `items.*.price` stand for. Any other path is a field's name."""
    if path.rpartition(".")[2] == "#":
        return f"length of {path[:-2].replace('.*', '') or 'the list'}"
    steps = path.split(".")
    if "*" not in steps:
        return f"field {path}"
    star = steps.index("*")
    inner = ".".join(step for step in steps[star:] if step != "*")
    return f"{inner} of " * bool(inner) + f"each item in {'.'.join(steps[:star]) or 'the list'}"


def item_figures(scored: Iterable[Scored]) -> dict[str, Json]:
    """Returns, by list, how many items were `right`, `given` and `expected`, and the precision and recall."""
    totals: dict[str, list[int]] = {}
    for reply in scored:
        for name, *counts in () if reply.call.response.marked or reply.call.case.unscored else _counts(reply):
            totals[name] = [sum(pair) for pair in zip(totals.get(name, (0, 0, 0)), counts)]
    return {
        name: {
            "right": right,
            "given": given,
            "expected": expected,
            "precision": right / given if given else None,
            "recall": right / expected if expected else None,
        }
        for name, (right, given, expected) in totals.items()
    }


def _counts(scored: Scored) -> Iterator[tuple[str, int, int, int]]:
    """An item is right if all its fields are. A reply that was not read gives no item."""
    targets = scored.call.case.targets
    for target, mark in zip(targets, scored.marks):
        field = target.field or ""
        if target.kind == "boxes":
            read = mark.read or []
            yield field_name(field) or "boxes", Boxes().paired(target, read), len(read), len(target.answer)
        elif field.rpartition(".")[2] == "#" and target.kind in ("items", "count"):
            outcomes = (mark.outcome for mark in scored.marks)
            missed = {part.field for part, outcome in zip(targets, outcomes) if outcome != "correct"}
            items = items_of(target, targets).values()
            right = sum(missed.isdisjoint(part.field for part in item) for item in items)
            given = mark.read or 0
            yield field_name(field[:-2]) or "the list", min(right, given), given, target.answer
