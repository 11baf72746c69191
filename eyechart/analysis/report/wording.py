"""Users' and models' text as a page, a figure or a spreadsheet shows it."""

from __future__ import annotations

import json
import re

from eyechart.protocols.base import Json

# Control characters, lone surrogates, non-characters, and the marks that reorder the text around them.
_HIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    """Line breaks and every script are kept; what would hide or reorder text is spelled out."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def shortened(text: str, most: int) -> str:
    """Cut from the middle, since an answer tends to stand at one end."""
    if len(text) <= most:
        return text
    half = most // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def spelled(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, list):
        return " | ".join(dict.fromkeys(map(spelled, value)))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)


def expected(case: Json) -> str:
    """The answer, or what each check asks for."""
    if case.get("answer") is not None:
        return spelled(case["answer"])
    return "; ".join(
        check.get("label")
        or f"{'matches' if check.get('must', True) else 'does not match'} {check['pattern']}"
        for check in case.get("checks", ())
    )
