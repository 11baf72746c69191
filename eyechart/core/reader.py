"""`reader/1`: the operations that reading rules are written in. docs/reading.md specifies them.

It is never given an expected answer. It gives the same result on every Python: patterns are compiled as
ASCII, and folding touches only the characters of Unicode 3.2.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Any
from unicodedata import ucd_3_2_0

from .files import Json, get, require

INTERPRETERS = ("reader/1",)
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
_compiled = lru_cache(maxsize=4096)(re.compile)  # `re` keeps only 512 patterns, and rules hold more


def fold(text: str) -> str:
    """NFKC, then case folding. Characters newer than Unicode 3.2 stay, since Pythons differ on them."""
    runs = [(False, text)] if text.isascii() else groupby(text, lambda char: ucd_3_2_0.category(char) == "Cn")
    return "".join(
        "".join(run) if new else ucd_3_2_0.normalize("NFKC", "".join(run)).casefold() for new, run in runs
    )


def steps_of(rules: Json, kind: str) -> list[Json]:
    return [step for name in rules["kinds"][kind]["read"] for step in rules["steps"][name]]


def check_rules(rules: Json) -> None:
    """Raises ValueError unless the steps are well formed. A pattern is compiled only when it is reached."""
    require(rules.get("interpreter") in INTERPRETERS, f"unknown interpreter {rules.get('interpreter')!r}")
    lists = get(rules, "steps", dict)
    sizes = {name: _count_checked(get(lists, name, list), 0) for name in lists}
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


def _count_checked(steps: list[Any], depth: int) -> int:
    require(depth <= MAX_NESTING, f"a step nests more than {MAX_NESTING} deep")
    count = len(steps)
    for step in steps:
        require(get(step, "op", str) in _OPERATIONS, f"unknown operation '{step['op']}'")
        check_keys(step, _OPERATIONS[step["op"]], {"op": str, "in": str, "out": str, "else": list})
        require(step.get("take", "only") in ("first", "last", "only"), "a step has an unknown 'take'")
        require(len(step.get("first", " ")) == 1, "a step needs one character as 'first'")
        if step["op"] == "if":
            count += _count_checked(step["then"] + step.get("else", []), depth + 1)
    return count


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
        self.value: Any = None

    def run(self, steps: Sequence[Json]) -> bool:
        """Take the steps in order. True when one of them ended the reading."""
        for step in steps:
            op, name = step["op"], step.get("in", "reply")
            text = self.texts.get(name, "")
            if op == "if":
                if self.run(
                    step["then"] if self._regex(step["pattern"]).search(text) else step.get("else", ())
                ):
                    return True
            elif op in ("stop", "read"):
                if op == "stop" or self._read(step, text):
                    return True
            elif (changed := self._rewrite(step, text)) is not text or "out" in step:
                self.texts[str(step.get("out", name))] = changed
                self._allow(sum(map(len, self.texts.values())))
        return False

    def _read(self, step: Json, text: str) -> bool:
        found: list[Any] = []
        for match in self._regex(step["pattern"]).finditer(text):
            written = self._expand(step["value"], match)
            require(len(written) <= self.longest_value, "it reads a value that is longer than the reply")
            value = self.value_of(written)
            if step["take"] == "only" and found and found != [value]:
                return False
            found = [value]
            if step["take"] == "first":
                break
        self.value = found[0] if found else None
        return bool(found)

    def _rewrite(self, step: Json, text: str) -> str:
        if step["op"] == "fold":
            return fold(text)
        if step["op"] == "replace":
            return self._substitute(step["pattern"], lambda match: self._expand(step["with"], match), text)
        if step["op"] == "lookup":
            return self._substitute(
                step["pattern"], lambda match: step["table"].get(match[0], match[0]), text
            )
        marks: dict[str, str] = {}
        for place, entry in enumerate(self.texts.get(step["phrases"], "").split(ENTRIES)):
            for phrase in set(entry.split(SPELLINGS)):
                if phrase and phrase in text:  # a phrase that two entries share stands for neither
                    marks[phrase] = phrase if phrase in marks else chr(ord(step["first"]) + place)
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
        """Fill in `\\0` to `\\9`. Nothing else in a template is special."""
        pieces = re.split(r"\\([0-9])", template)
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
