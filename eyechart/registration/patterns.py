"""Refuse a check's pattern that the scorer could not use on every Python."""

from __future__ import annotations

import re


def pattern_problem(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except re.error as error:
        return f"it is not a valid pattern: {error}"
    return None
