"""The shape of reading rules. Rules come with the evidence, so they are trusted only once checked here."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from eyechart.errors import EvidenceError
from eyechart.text import printable

INTERPRETER = "reader/1"
MOST_STEPS = 2000
DEEPEST = 8

# The type of value that each kind reads.
KINDS = {
    "count": "integer",
    "number": "number",
    "time": "time",
    "yes_no": "yes_no",
    "choice": "option",
    "letter": "letter",
    "text": "text",
    "vqa": "text",
    "regex": "text",
    "labels": "labels",
}

# The keys of each operation. One that ends in "?" may be left out.
OPERATIONS: dict[str, dict[str, Any]] = {
    "replace": {"pattern": str, "with": str, "in?": str, "out?": str},
    "lookup": {"pattern": str, "table": dict, "in?": str, "out?": str},
    "fold": {"in?": str, "out?": str},
    "mark": {"phrases": str, "first": str, "before": str, "after": str, "in?": str, "out?": str},
    "if": {"pattern": str, "then": list, "else?": list, "in?": str},
    "read": {"pattern": str, "value": str, "take": str, "in?": str},
    "stop": {},
}
# What the check of a kind takes from the rules, beside the `read` that all kinds have.
SETTINGS: dict[str, dict[str, Any]] = {
    "text": {"ignore_case": bool, "characters": dict, "trim": str},
    "vqa": {"marks": str, "words": dict, "threshold": (int, float)},
}


def check_rules(rules: Any) -> None:
    """Raise EvidenceError unless the rules are well formed. A pattern is compiled only when it is reached."""
    _check_interpreter(rules)
    for name, steps in rules["steps"].items():
        _require(isinstance(steps, list), f"'{name}' is not a list of steps")
    sizes = {name: sum(1 for _ in _checked(steps, name, 0)) for name, steps in rules["steps"].items()}
    for kind in rules["kinds"]:
        names = settings_of(rules, kind)["read"]
        for name in names:
            _require(isinstance(name, str) and name in sizes, f"'{kind}' names steps that are not there")
        _require(sum(sizes[name] for name in names) <= MOST_STEPS, f"'{kind}' has over {MOST_STEPS} steps")


def settings_of(rules: Any, kind: str) -> Mapping[str, Any]:
    """The checked entry of one kind."""
    _check_interpreter(rules)
    _require(kind in KINDS, f"unknown kind '{kind}'")
    _require(kind in rules["kinds"], f"there are none for the kind '{kind}'")
    settings: Mapping[str, Any] = rules["kinds"][kind]
    _check_keys(settings, {"read": list, **SETTINGS.get(kind, {})}, f"the kind '{kind}'")
    return settings


def _check_interpreter(rules: Any) -> None:
    _require(isinstance(rules, dict), "they are not a JSON object")
    name = rules.get("interpreter")
    _require(isinstance(name, str), "they name no interpreter")
    _require(name == INTERPRETER, f"unknown interpreter '{name}'; this eyechart has only {INTERPRETER}")
    for key in ("kinds", "steps"):
        _require(isinstance(rules.get(key), dict), f"'{key}' is not a JSON object")


def _checked(steps: list[Any], name: str, depth: int) -> Iterator[Mapping[str, Any]]:
    _require(depth <= DEEPEST, f"'{name}' nests more than {DEEPEST} deep")
    for step in steps:
        op = step.get("op") if isinstance(step, dict) else None
        _require(isinstance(op, str), f"a step of '{name}' names no operation")
        _require(op in OPERATIONS, f"unknown operation '{op}' in '{name}'")
        where = f"a '{op}' step of '{name}'"
        _check_keys(step, {"op": str, **OPERATIONS[step["op"]]}, where)
        _require(step.get("take", "only") in ("first", "last", "only"), f"{where} has an unknown 'take'")
        _require(len(step.get("first", " ")) == 1, f"{where} needs one character as 'first'")
        yield step
        if op == "if":
            yield from _checked(step["then"] + step.get("else", []), name, depth + 1)


def _check_keys(entry: Any, shape: Mapping[str, Any], where: str) -> None:
    _require(isinstance(entry, dict), f"{where} is not a JSON object")
    for key in shape:
        _require(key.endswith("?") or key in entry, f"{where} lacks '{key}'")
    for key, value in entry.items():
        expected = shape.get(key) or shape.get(f"{key}?")
        _require(expected and not key.endswith("?"), f"{where} has the unknown key '{key}'")
        _require(isinstance(value, expected or ()), f"{where} has the wrong type of '{key}'")
        if expected is dict:
            short = all(isinstance(word, str) and len(word) <= 64 for word in value.values())
            _require(short, f"{where} needs strings of at most 64 characters in '{key}'")


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise EvidenceError(f"the reading rules cannot be used: {printable(problem, 200)}")
