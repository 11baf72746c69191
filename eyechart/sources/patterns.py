"""Refuses, before any call is paid for, a check's pattern that the scorer could not use on every Python.

A pattern that runs away is found by a trial with the `regex` package, whose search has a timeout. That
catches some mistakes and proves nothing, so the scorer keeps a guard of its own.
"""

from __future__ import annotations

import re
import warnings
from functools import lru_cache

from eyechart.text import printable

LONGEST_PATTERN = 10_000
TRIAL_SECONDS = 1.0
TRIAL_REPEATS = 200
RUNS_AWAY = "it runs away on some replies; avoid a repeat inside a repeat, such as (a|aa)+"

TOKEN = re.compile(
    r"(?P<comment>\(\?#[^)]*\)|\(\?[a-zA-Z]+\))"
    r"|(?P<anchor>\\[AbBZ]|[$^]|\(\?P=[^)]*\)|\\[1-9])"
    r"|(?P<open>\((?:\?(?:P<[^>]*>|\([^)]*\)|<?[=!]|[a-zA-Z-]*:|>))?)"
    r"|(?P<close>\))|(?P<bar>\|)"
    r"|(?P<repeat>(?:[*+?]|\{(?=[0-9,])[0-9]*,?[0-9]*\})[?+]?)"
    r"|(?P<atom>\[\^?\]?(?:\\.|[^]\\])*\]|\\(?:x..|u.{4}|U.{8}|0[0-7]{0,2}|.)|.)",
    re.DOTALL,
)


@lru_cache(maxsize=4096)
def pattern_problem(pattern: str) -> str | None:
    """Returns why the pattern cannot be registered, or None if it can."""
    if not 0 < len(pattern) <= LONGEST_PATTERN:
        return f"a pattern has 1 to {LONGEST_PATTERN:,} characters"
    problem = next(filter(None, map(_version_problem, TOKEN.finditer(pattern))), None)
    return problem or _syntax_problem(pattern) or (RUNS_AWAY if _runs_away(pattern) else None)


def _version_problem(token: re.Match[str]) -> str | None:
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


def _runs_away(pattern: str) -> bool:
    """Returns whether a search times out on a line that repeats one character and then cannot match."""
    # `regex` unrolls a counted repeat as it compiles, which no timeout covers.
    if not re.search("[*+{]", pattern) or re.search(r"\{[0-9]{2}", pattern):
        return False
    import regex

    letters = "".join(dict.fromkeys(filter(str.isalnum, pattern)))
    try:
        compiled = regex.compile(pattern, regex.IGNORECASE)
        for character in dict.fromkeys("a1 " + letters[:20]):
            compiled.search(f"{character * TRIAL_REPEATS}\0{letters}", timeout=TRIAL_SECONDS)
    except TimeoutError:
        return True
    except regex.error:  # the scorer uses `re`, which has accepted it
        pass
    return False
