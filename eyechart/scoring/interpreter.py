"""`reader/1`: the seven operations that reading rules are written in. docs/reading.md is its specification.

Its meaning never changes. It is never given an expected answer, and it gives the same result on every
Python: patterns are compiled as ASCII, and folding touches only the characters of Unicode 3.2.
It trusts `rulebook.check_rules` for the shape of the rules, and `guard` to stop a pattern that runs away.
"""

from __future__ import annotations

import re
from functools import lru_cache

from eyechart.scoring.values import VALUES, fold

TYPE_CHECKING = False  # Importing typing would add a quarter to the start of the worker.
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping, Sequence
    from typing import Any

    Step = Mapping[str, Any]

ENTRIES, SPELLINGS = "\x1e", "\x1f"
compiled = lru_cache(maxsize=4096)(re.compile)


class Reading:
    """One reply on its way through the steps. `watch` is told each pattern before it runs."""

    def __init__(
        self, prompt: str, options: Sequence[str], reply: str, cut_off: bool, watch: Callable[[str], object]
    ) -> None:
        listed = ENTRIES.join(option.replace(ENTRIES, " ").replace(SPELLINGS, " ") for option in options)
        self.texts = {"prompt": prompt, "options": listed, "reply": reply, "cut_off": "yes" * cut_off}
        self.options = options
        self.watch = watch
        self.room = 2_000_000 + 3 * sum(map(len, self.texts.values()))
        self.longest_value = 1000 + len(reply)
        self.saw_prompt = False
        self.value: Any = None

    def run(self, steps: Sequence[Step], value_type: str) -> bool:
        """Take the steps in order. True when one of them ended the reading."""
        for step in steps:
            op, name = step["op"], step.get("in", "reply")
            if op == "stop":
                return True
            text = self.text(name)
            if op == "if":
                found = self.pattern(step["pattern"]).search(text)
                if self.run(step["then"] if found else step.get("else", ()), value_type):
                    return True
            elif op == "read":
                if self.read(step, text, value_type):
                    return True
            else:
                self.store(step.get("out", name), fold(text) if op == "fold" else self.rewrite(step, text))
        return False

    def read(self, step: Step, text: str, value_type: str) -> bool:
        found = None
        for match in self.pattern(step["pattern"]).finditer(text):
            written = self.expand(step["value"], match)
            if len(written) > self.longest_value:
                raise MemoryError("it reads a value that is longer than the reply")
            value = VALUES[value_type](written, self.options)
            if step["take"] == "only" and found and found != [value]:
                return False
            found = [value]
            if step["take"] == "first":
                break
        if found:
            self.value = found[0]
        return bool(found)

    def rewrite(self, step: Step, text: str) -> str:
        if step["op"] == "replace":
            return self.substitute(step["pattern"], lambda match: self.expand(step["with"], match), text)
        if step["op"] == "lookup":
            return self.substitute(step["pattern"], lambda match: step["table"].get(match[0], match[0]), text)
        return self.mark(step, text)

    def mark(self, step: Step, text: str) -> str:
        """Put one character in place of each phrase: `first` for the first entry, and so on upwards."""
        marks: dict[str, str] = {}
        for place, entry in enumerate(self.text(step["phrases"]).split(ENTRIES)):
            for phrase in set(entry.split(SPELLINGS)):
                if phrase and phrase in text:
                    # A phrase that two entries share stands for neither.
                    marks[phrase] = phrase if phrase in marks else chr(ord(step["first"]) + place)
        if not marks:
            return text
        phrases = "|".join(map(re.escape, sorted(marks, key=lambda phrase: (-len(phrase), phrase))))
        pattern = f"(?:{step['before']})(?P<phrase>{phrases})(?:{step['after']})"
        return self.substitute(pattern, lambda match: marks[match["phrase"]], text)

    def substitute(self, pattern: str, replacement: Callable[[re.Match[str]], str], text: str) -> str:
        written = 0

        def bounded(match: re.Match[str]) -> str:
            nonlocal written
            piece = replacement(match)
            written += len(piece)
            self.allow(written)
            return piece

        return self.pattern(pattern).sub(bounded, text)

    def expand(self, template: str, match: re.Match[str]) -> str:
        """Fill in `\\0` to `\\9`. Nothing else in a template is special."""
        if "\\" not in template:
            return template
        pieces = compiled(r"\\([0-9])").split(template)
        size = 0
        for place in range(1, len(pieces), 2):
            pieces[place] = match[int(pieces[place])] or ""
            size += len(pieces[place])
            self.allow(size)
        return "".join(pieces)

    def pattern(self, pattern: str) -> re.Pattern[str]:
        self.watch(pattern)
        return compiled(pattern, re.ASCII)

    def text(self, name: str) -> str:
        self.saw_prompt = self.saw_prompt or name == "prompt"
        return self.texts.get(name, "")

    def store(self, name: str, text: str) -> None:
        if text is not self.texts.get(name):
            self.texts[name] = text
            self.allow(sum(map(len, self.texts.values())))

    def allow(self, size: int) -> None:
        if size > self.room:
            raise MemoryError(f"it grows the text past {self.room:,} characters")


def passes(checks: Sequence[tuple[str, bool]], line: str, watch: Callable[[str], object]) -> bool:
    """Whether each of a `regex` case's patterns is found in the line, or with `must` false is not."""
    for pattern, must in checks:
        watch(pattern)
        if bool(compiled(pattern, re.IGNORECASE).search(line)) != must:
            return False
    return True
