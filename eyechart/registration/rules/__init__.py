"""Today's reading rules, as the plain JSON that a registration holds. Standard library only."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from eyechart.registration.rules.steps import fold, mark, read
from eyechart.scoring.rulebook import INTERPRETER, KINDS


def current_rules(kinds: Iterable[str] | None = None) -> dict[str, Any]:
    options = [fold(), fold("options"), mark("options", "\ue000", r"\b", r"\b")]
    steps = {
        "count": [read(r"\b([0-9]+)\b")],
        "number": [read(r"(-?[0-9]+(?:\.[0-9]+)?)")],
        "time": [read(r"([0-9]+:[0-9]+)")],
        "yes_no": [fold(), read(r"\b(yes|no)\b")],
        "choice": [*options, read("([\ue000-\uefff])")],
        "letter": [read(r"\b([A-Z])\b")],
        "text": [read(r"(\S(?:.*\S)?)")],
        "vqa": [read(r"(\S(?:.*\S)?)")],
        "regex": [read(r"(\S(?:.*\S)?)", "first")],
        "labels": [
            *options,
            {"op": "replace", "pattern": r"\W{0,4}?(?<=[ :])(?:yes|true)", "with": "+"},
            {"op": "replace", "pattern": r'"?: ?(?:no|false)', "with": "-"},
            read("(?s)(.+)"),
        ],
    }
    steps["labels"][3]["pattern"] = r'"?: ?(?:yes|true)'
    extra: dict[str, Any] = {
        "text": {"ignore_case": True, "characters": {}, "trim": " ."},
        "vqa": {"marks": ",?!", "words": {}, "threshold": 0.9},
    }
    wanted = [kind for kind in KINDS if kinds is None or kind in (kinds := list(kinds))]
    return {
        "interpreter": INTERPRETER,
        "kinds": {k: {"read": [k], **extra.get(k, {})} for k in wanted},
        "steps": {k: steps[k] for k in wanted},
    }
