"""Constructors for the steps of `reader/1`.

Every repeat in a pattern is bounded or anchored, so that reading takes time linear in the reply.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Step = dict[str, Any]


def _step(op: str, keys: Mapping[str, Any], source: str, out: str | None = None) -> Step:
    return {
        "op": op,
        **keys,
        **({} if source == "reply" else {"in": source}),
        **({"out": out} if out else {}),
    }


def replace(pattern: str, template: str, source: str = "reply", out: str | None = None) -> Step:
    return _step("replace", {"pattern": pattern, "with": template}, source, out)


def lookup(pattern: str, table: Mapping[str, str], source: str = "reply", out: str | None = None) -> Step:
    return _step("lookup", {"pattern": pattern, "table": dict(table)}, source, out)


def fold(source: str = "reply", out: str | None = None) -> Step:
    return _step("fold", {}, source, out)


def mark(
    phrases: str, first: str, before: str = "", after: str = "", source: str = "reply", out: str | None = None
) -> Step:
    return _step("mark", {"phrases": phrases, "first": first, "before": before, "after": after}, source, out)


def when(pattern: str, *then: Step, source: str = "reply", otherwise: list[Step] | None = None) -> Step:
    branches = {"then": list(then), **({"else": otherwise} if otherwise else {})}
    return _step("if", {"pattern": pattern, **branches}, source)


def read(pattern: str, take: str = "only", value: str = r"\1", source: str = "reply") -> Step:
    return _step("read", {"pattern": pattern, "value": value, "take": take}, source)


def stop() -> Step:
    return {"op": "stop"}


def when_cut_off(*then: Step, otherwise: list[Step] | None = None) -> Step:
    return when("yes", *then, source="cut_off", otherwise=otherwise)


def words(listed: str) -> str:
    """A pattern for any one of the words, as a whole word. An underscore stands for a space."""
    return r"\b(?:" + "|".join(listed.split()).replace("_", " ") + r")\b"


def drop(pattern: str) -> Step:
    return replace(pattern, "")


def keep_first(pattern: str, source: str, out: str) -> Step:
    """Set `out` to group 1 of the pattern's first match, or to nothing."""
    return replace(rf"(?s)\A(?:.*?(?:{pattern}))?.*", r"\1", source, out)
