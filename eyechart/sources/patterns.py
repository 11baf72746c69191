"""Refuse, before any call is paid for, a check's pattern that the scorer could not use on every Python.

Running away is found by trial, on lines built to make the pattern backtrack. That catches the usual
mistakes and proves nothing, so the scorer keeps a guard of its own.
"""

from __future__ import annotations

import json
import re
import string
import subprocess
import sys
import warnings
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby

from eyechart.text import printable

LONGEST_PATTERN = 10_000
LINE_LENGTH = 2000
MOST_LINES = 100
# A pattern with no more ways than this to match at one place needs no trial.
FEW_WAYS = 10 * LINE_LENGTH
RUNS_AWAY = (
    "it runs away on some replies; avoid a repeat inside a repeat, such as (a+)+, and a leading or third .*"
)

# A running pattern can be stopped only from outside. The timer counts processor time, so a busy machine does
# not change the verdict; where there is no such timer, the time-out of the whole process applies.
_TRIAL = """
import json, re, signal, sys
pattern, *lines = json.load(sys.stdin)
for line in lines:
    if hasattr(signal, "setitimer"):
        signal.setitimer(signal.ITIMER_VIRTUAL, 2)
    re.search(pattern, line, re.IGNORECASE)
"""

TOKEN = re.compile(
    r"(?P<comment>\(\?#[^)]*\)|\(\?[a-zA-Z]+\))"
    r"|(?P<anchor>\\[AbBZ]|[$^]|\(\?P=[^)]*\)|\\[1-9])"
    r"|(?P<open>\((?:\?(?:P<[^>]*>|\([^)]*\)|<?[=!]|[a-zA-Z-]*:|>))?)"
    r"|(?P<close>\))|(?P<bar>\|)"
    r"|(?P<repeat>(?:[*+?]|\{(?=[0-9,])(?P<least>[0-9]*)(?P<comma>,?)(?P<most>[0-9]*)\})[?+]?)"
    r"|(?P<atom>\[\^?\]?(?:\\.|[^]\\])*\]|\\(?:x..|u.{4}|U.{8}|0[0-7]{0,2}|.)|.)",
    re.DOTALL,
)
Token = re.Match[str]


@lru_cache(maxsize=4096)
def pattern_problem(pattern: str) -> str | None:
    """Why the pattern cannot be registered, if it cannot."""
    if not 0 < len(pattern) <= LONGEST_PATTERN:
        return f"a pattern has 1 to {LONGEST_PATTERN:,} characters"
    tokens = list(TOKEN.finditer(pattern))
    problem = next(filter(None, map(_version_problem, tokens)), None) or _syntax_problem(pattern)
    if problem:
        return problem
    ways = _ways(tokens)
    # A table's patterns mostly differ only in their words and numbers, so one trial serves for them all.
    if ways is not None and (ways <= FEW_WAYS or not _runs_away(_outline(tokens))):
        return None
    return RUNS_AWAY if _runs_away(pattern) else None


def _version_problem(token: Token) -> str | None:
    text = token[0]
    if token.lastgroup == "repeat" and len(text) > 1 and text.endswith("+"):
        return f"the possessive repeat {printable(text, 20)} needs Python 3.11, and the scorer runs on 3.9"
    if text == "(?>":
        return "the atomic group (?>...) needs Python 3.11, and the scorer runs on 3.9"
    if re.fullmatch(r"\(\?[a-zA-Z]+\)", text) and not re.fullmatch(
        r"(\(\?\w+\))*", token.string[: token.start()]
    ):
        return f"flags such as {printable(text, 20)} must come first"
    odd_flag = re.match(r"\(\?[a-z-]*t", text)
    odd_group = text.startswith(("(?P", "(?(")) and not re.fullmatch(r"\(\?(P[<=]|\()\w+[>)]", text, re.ASCII)
    if odd_flag or odd_group or text in (r"\N", r"\z"):
        return f"{printable(text, 40)} does not mean the same on every Python"
    return None


def _syntax_problem(pattern: str) -> str | None:
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            re.compile(pattern, re.IGNORECASE)
        except Warning as warning:
            return f"Python is changing what it means: {warning}; put a backslash before that character"
        except (re.error, OverflowError, RecursionError, ValueError) as error:
            return f"it is not a valid pattern: {printable(str(error), 120)}"
    return None


def _bounds(repeat: Token) -> tuple[int, int]:
    """The fewest and the most times that a repeat can match in a line."""
    if repeat["comma"] is None:
        return int(repeat[0][0] == "+"), 1 if repeat[0][0] == "?" else LINE_LENGTH
    least = int(repeat["least"] or 0)
    most = int(repeat["most"] or LINE_LENGTH) if repeat["comma"] else least
    return min(least, LINE_LENGTH), min(most, LINE_LENGTH)


def _ways(tokens: list[Token]) -> int | None:
    """An upper bound on the ways to match at one place. None when a group is repeated."""
    ways, branches = 1, [1]
    verbose = re.search(r"\(\?[a-z]*x", tokens[0].string)
    for before, token in zip([None, *tokens], tokens):
        if token.lastgroup == "open":
            branches.append(1)
        elif token.lastgroup == "bar":
            branches[-1] += 1
        elif token.lastgroup == "close" and len(branches) > 1:
            ways *= branches.pop()
        elif token.lastgroup == "repeat":
            least, most = _bounds(token)
            # In a verbose pattern, space may stand between a group and its repeat.
            if most > 1 and before and (before.lastgroup != "atom" or (verbose and before[0].isspace())):
                return None
            ways *= most - least + 1
    return ways * branches[0]


def _outline(tokens: list[Token]) -> str:
    """The pattern with each number written as 1, and each different word as a letter of its own."""
    letters: dict[str, str] = {}

    def shorten(match: re.Match[str]) -> str:
        return "1" if match[0].isdigit() else letters.setdefault(match[0], chr(ord("z") - len(letters) % 26))

    runs = groupby(tokens, lambda token: token.lastgroup == "atom" and token[0].isalnum())
    pieces = ((plain, "".join(token[0] for token in run)) for plain, run in runs)
    return "".join(re.sub("[0-9]+|[^0-9]{2,}", shorten, text) if plain else text for plain, text in pieces)


@lru_cache(maxsize=4096)
def _runs_away(pattern: str) -> bool:
    lines = list(dict.fromkeys(_hard_lines(pattern)))[:MOST_LINES]
    command, given = [sys.executable, "-I", "-S", "-c", _TRIAL], json.dumps([pattern, *lines]).encode()
    try:
        return subprocess.run(command, input=given, capture_output=True, timeout=30).returncode != 0
    except subprocess.TimeoutExpired:
        return True


def _hard_lines(pattern: str) -> Iterator[str]:
    """Lines that reach a repeat, go round it many times and then fail to match."""
    walked, last = "", [""]
    groups: list[tuple[str, list[str]]] = [("", [])]
    for token in TOKEN.finditer(pattern):
        start, branches = groups[-1]
        if token.lastgroup == "atom":
            last = [_sample(token[0])]
            walked += last[0]
        elif token.lastgroup == "open":
            groups.append((walked, []))
        elif token.lastgroup == "bar":
            branches.append(walked[len(start) :])
            walked = start
        elif token.lastgroup == "close" and len(groups) > 1:
            last = [*groups.pop()[1], walked[len(start) :]]
        elif token.lastgroup == "repeat":
            for again in filter(None, [*last, "".join(last), walked]):
                yield from _endings(walked + again * (LINE_LENGTH // len(again)))
            least = _bounds(token)[0]
            if least > 2:
                yield (walked + last[-1] * (least - 2)).ljust(LINE_LENGTH, "!")[:LINE_LENGTH]
            walked = (walked + last[-1] * (least - 1))[:LINE_LENGTH]
    yield from _endings(walked[:-1])


def _endings(line: str) -> Iterator[str]:
    line = "!" * line[:1].isspace() + line  # a reply is trimmed, so it never starts with a space
    return (line[:LINE_LENGTH] + ending for ending in ("\0", ",\"'<>/"))


def _sample(atom: str) -> str:
    """A character that the atom matches."""
    try:
        matcher = re.compile(atom, re.IGNORECASE)
    except re.error:  # Part of a comment in a verbose pattern.
        return ""
    return next(filter(matcher.fullmatch, "a1 " + atom + string.printable), "")
