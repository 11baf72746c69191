"""Precision and recall by item, for the lists in JSON answers and for answers of several boxes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from eyechart.core.fields import items_of
from eyechart.core.files import Json
from eyechart.core.kinds import Boxes
from eyechart.core.records import Scored


def field_name(path: str) -> str:
    """A list's entries share a name, such as `items.*.price`."""
    return ".".join("*" if step.isdigit() else step for step in path.split("."))


def field_in_words(path: str) -> str:
    """What `items.#` and `items.*.price` stand for. Any other path is a field's name."""
    if path.rpartition(".")[2] == "#":
        return f"length of {path[:-2].replace('.*', '') or 'the list'}"
    steps = path.split(".")
    if "*" not in steps:
        return f"field {path}"
    at = steps.index("*")
    inner = ".".join(step for step in steps[at:] if step != "*")
    return f"{inner} of " * bool(inner) + f"each item in {'.'.join(steps[:at]) or 'the list'}"


def item_figures(scored: Iterable[Scored]) -> dict[str, Json]:
    """By the name of each list, its items that were `right`, `given` and `expected`, and the two shares."""
    totals: dict[str, list[int]] = {}
    for each in scored:
        for name, *counts in () if each.call.response.marked or each.call.case.unscored else _counts(each):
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
            missed = {each.field for each, own in zip(targets, scored.marks) if own.outcome != "correct"}
            items = items_of(target, targets).values()
            right = sum(missed.isdisjoint(each.field for each in item) for item in items)
            given = mark.read or 0
            yield field_name(field[:-2]) or "the list", min(right, given), given, target.answer
