"""`reader/1` to `reader/3`: the operations that reading rules are written in. See docs/spec/reading.md.

`reader/2` only adds operations and keys, which `reader/1` refuses, so one interpreter runs both. `reader/3`
has the same operations; it is told when it reads a field, and makes values of more texts.
It is never given an expected answer. It gives the same result on every Python: patterns are compiled as
ASCII, and folding touches only the characters of Unicode 3.2.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import groupby
from math import prod
from typing import Any, NamedTuple
from unicodedata import ucd_3_2_0

from .fields import fields_of, text_of_field
from .files import Json, get, require

INTERPRETERS = ("reader/1", "reader/2", "reader/3")
MAX_STEPS, MAX_NESTING = 2000, 8
ENTRIES, SPELLINGS = "\x1e", "\x1f"

# The keys that each operation needs. It may also have `in`, and `out` or `else` where they make sense.
_OPERATIONS: dict[str, dict[str, Any]] = {
    "replace": {"pattern": str, "with": str},
    "lookup": {"pattern": str, "table": dict},
    "fold": {},
    "mark": {"phrases": str, "first": str, "before": str, "after": str},
    "if": {"pattern": str, "then": list},
    "read": {"pattern": str, "value": str, "take": str},
    "stop": {},
}
_OPTIONAL: dict[str, Any] = {"op": str, "in": str, "out": str, "else": list}
# What `reader/2` adds. There every step also needs a `name`, a `note` and an `example`.
_OPERATIONS_2: dict[str, dict[str, Any]] = {
    **_OPERATIONS,
    "mark": {"phrases": str, "with": str, "before": str, "after": str},
    "use": {"steps": str},
    "pick": {"pattern": str, "with": str},
    "calculate": {"pattern": str, "with": str},
    "json": {},
    "offer": {},
}
_DESCRIBED: dict[str, Any] = {"name": str, "note": str, "example": str}
_OPTIONAL_2: dict[str, Any] = {**_OPTIONAL, "prose": bool, "outside": bool, "reason": str}
_GROUP = re.compile(r"\\([0-9])")
_compiled = lru_cache(maxsize=4096)(re.compile)  # `re` keeps only 512 patterns, and rules hold more


class Read(NamedTuple):
    """What the rules made of a reply."""

    value: Any = None
    reason: str | None = None  # why there is no value
    prose: bool = False
    outside: bool = False  # the reply gives a plain answer, which is none of the options
    offered: tuple[str, ...] = ()  # the reply as it stands, which is correct if it is the expected text


def fold(text: str, narrow: bool = False) -> str:
    """Applies NFKC, then folds case. Characters newer than Unicode 3.2 stay, since Pythons differ on them.

    With `narrow`, so do those that NFKC would give another meaning: it makes 102 of a ten squared.
    """

    def stays(char: str) -> bool:
        kept = narrow and ucd_3_2_0.decomposition(char).startswith(("<su", "<fraction>", "<circle>"))
        return kept or ucd_3_2_0.category(char) == "Cn"

    runs = [(False, text)] if text.isascii() else groupby(text, stays)
    return "".join(
        "".join(run) if kept else ucd_3_2_0.normalize("NFKC", "".join(run)).casefold() for kept, run in runs
    )


def steps_of(rules: Json, kind: str) -> list[Json]:
    return [step for name in rules["kinds"][kind]["read"] for step in rules["steps"][name]]


def check_rules(rules: Json) -> None:
    """Raises ValueError unless the steps are well formed. A pattern is compiled only when it is reached."""
    require(rules.get("interpreter") in INTERPRETERS, f"unknown interpreter {rules.get('interpreter')!r}")
    lists = get(rules, "steps", dict)
    sizes = {name: _count_checked(rules, get(lists, name, list), 0) for name in lists}
    for kind, entry in get(rules, "kinds", dict).items():
        names = get(entry, "read", list)
        require(
            all(isinstance(n, str) and n in sizes for n in names), f"'{kind}' names steps that are not there"
        )
        require(sum(map(sizes.__getitem__, names)) <= MAX_STEPS, f"'{kind}' has over {MAX_STEPS} steps")


def check_keys(entry: Json, needed: Json, optional: Json) -> None:
    """An unknown key is refused, since a later release may give it a meaning that this one would miss."""
    for key in {*entry, *needed}:
        require(key in needed or key in optional, f"unknown key '{key}'")
        if isinstance(table := get(entry, key, needed.get(key) or optional[key]), dict):
            short = all(isinstance(word, str) and len(word) <= 64 for word in table.values())
            require(short, f"'{key}' needs strings of at most 64 characters")


def _count_checked(rules: Json, steps: list[Any], depth: int) -> int:
    require(depth <= MAX_NESTING, f"a step nests more than {MAX_NESTING} deep")
    first = rules["interpreter"] == "reader/1"
    operations, always, optional = (
        (_OPERATIONS, {}, _OPTIONAL) if first else (_OPERATIONS_2, _DESCRIBED, _OPTIONAL_2)
    )
    count = len(steps)
    for step in steps:
        require(get(step, "op", str) in operations, f"unknown operation '{step['op']}'")
        check_keys(step, {**operations[step["op"]], **always}, optional)
        require(step.get("take", "only") in ("first", "last", "only"), "a step has an unknown 'take'")
        require(len(step.get("first", " ")) == 1, "a step needs one character as 'first'")
        if step["op"] == "if":
            count += _count_checked(rules, step["then"] + step.get("else", []), depth + 1)
        elif step["op"] == "use":
            count += _count_checked(rules, get(rules["steps"], step["steps"], list), depth + 1)
        require(first or count <= MAX_STEPS, f"a list has over {MAX_STEPS} steps")
    return count


def _json_lines(text: str) -> str:
    """Writes a line `path: value` for each leaf of the last JSON object in the text."""
    leaves = (node for node in (fields_of(text, dict) or {}).items() if not isinstance(node[1], (dict, list)))
    return "\n".join(" ".join(f"{path}: {text_of_field(leaf)}".split()) for path, leaf in leaves)


def _calculated(text: str) -> str:
    """Works out a sum of products of whole numbers and fractions, such as `2*100+1/2`. Else it gives `?`."""
    if not re.fullmatch(r"(?:[0-9]{0,15}(?:/[1-9][0-9]{0,14})?[+*]){1,9}", text + "+"):
        return "?"
    terms = (term.split("*") for term in text.split("+"))
    total = sum(prod(Fraction("0" + factor) for factor in term) for term in terms)
    return repr(float(total)).removesuffix(".0")


class Reading:
    """One reply on its way through the steps. `value_of` makes a value of what a `read` step picks out."""

    def __init__(
        self, prompt: str, options: Sequence[str], reply: str, cut_off: bool, value_of: Callable[[str], Any]
    ) -> None:
        listed = ENTRIES.join(option.replace(ENTRIES, " ").replace(SPELLINGS, " ") for option in options)
        self.texts = {"prompt": prompt, "options": listed, "reply": reply, "cut_off": "yes" * cut_off}
        self.value_of = value_of
        self.room = 2_000_000 + 3 * sum(map(len, self.texts.values()))
        self.longest_value = 1000 + len(reply)
        self.pattern = ""  # the one that ran last, for a refusal to name
        self.read = Read()

    def run(self, steps: Sequence[Json], lists: Json, default: str = "reply") -> bool:
        """Takes the steps in order, on the text named `default`. Returns whether one ended the reading."""
        for step in steps:
            op, name, ended = step["op"], step.get("in", default), False
            text = self.texts.get(name, "")
            if op == "if":
                branch = step["then"] if self._regex(step["pattern"]).search(text) else step.get("else", ())
                ended = self.run(branch, lists, default)
            elif op == "use":
                ended = self.run(lists[step["steps"]], lists, name)
            elif op in ("stop", "read"):
                ended = op == "stop" or self._read(step, text)
            elif op == "offer":
                self.read = self.read._replace(offered=(*self.read.offered, text))
                self._allow(sum(map(len, self.read.offered)))
            elif (changed := self._rewrite(step, text)) is not text or "out" in step:
                self.texts[str(step.get("out", name))] = changed
                self._allow(sum(map(len, self.texts.values())))
            if ended:
                said = {key: step[key] for key in ("reason", "prose", "outside") if key in step}
                self.read = self.read._replace(**said)
                return True
        return False

    def _read(self, step: Json, text: str) -> bool:
        values: list[Any] = []
        for match in self._regex(step["pattern"]).finditer(text):
            written = self._expand(step["value"], match)
            require(len(written) <= self.longest_value, "it reads a value that is longer than the reply")
            value = self.value_of(written)
            if step["take"] == "only" and values and values != [value]:
                return False
            values = [value]
            if step["take"] == "first":
                break
        if values:
            self.read = self.read._replace(value=values[0])
        return bool(values)

    def _rewrite(self, step: Json, text: str) -> str:
        if step["op"] == "fold":
            return fold(text, narrow="name" in step)  # the steps of reader/1 have no names
        if step["op"] == "replace":
            return self._substitute(step["pattern"], lambda match: self._expand(step["with"], match), text)
        if step["op"] == "lookup":
            return self._substitute(
                step["pattern"], lambda match: step["table"].get(match[0], match[0]), text
            )
        if step["op"] == "calculate":
            return self._substitute(
                step["pattern"], lambda match: _calculated(self._expand(step["with"], match)), text
            )
        if step["op"] == "pick":
            last = list(self._regex(step["pattern"]).finditer(text))[-1:]
            return self._expand(step["with"], last[0]) if last else self.texts.get(step.get("out", ""), "")
        return _json_lines(text) if step["op"] == "json" else self._mark(step, text)

    def _mark(self, step: Json, text: str) -> str:
        marks: dict[str, str] = {}
        for place, entry in enumerate(self.texts.get(step["phrases"], "").split(ENTRIES)):
            for phrase in set(entry.split(SPELLINGS)):
                if phrase and phrase in text:
                    mark = chr(ord(step["first"]) + place) if "first" in step else step["with"]
                    mark = mark.replace("{n}", str(place))
                    # A phrase that two entries share stands for neither.
                    marks[phrase] = phrase if phrase in marks else mark
        phrases = "|".join(map(re.escape, sorted(marks, key=lambda phrase: (-len(phrase), phrase))))
        pattern = f"(?:{step['before']})(?P<phrase>{phrases})(?:{step['after']})"
        return self._substitute(pattern, lambda match: marks[match["phrase"]], text) if marks else text

    def _substitute(self, pattern: str, replacement: Callable[[re.Match[str]], str], text: str) -> str:
        written = 0

        def bounded(match: re.Match[str]) -> str:
            nonlocal written
            written += len(piece := replacement(match))
            self._allow(written)
            return piece

        return self._regex(pattern).sub(bounded, text)

    def _expand(self, template: str, match: re.Match[str]) -> str:
        """Fills in `\\0` to `\\9`. Nothing else in a template is special."""
        if "\\" not in template:
            return template
        pieces = _GROUP.split(template)
        groups = [match.span(int(number)) for number in pieces[1::2]]
        self._allow(sum(end - start for start, end in groups))
        pieces[1::2] = [match.string[start:end] for start, end in groups]
        return "".join(pieces)

    def _regex(self, pattern: str) -> re.Pattern[str]:
        self.pattern = pattern
        return _compiled(pattern, re.ASCII)

    def _allow(self, size: int) -> None:
        if size > self.room:  # stops rules that would fill the reader's memory
            raise ValueError(f"it grows the text past {self.room:,} characters")
