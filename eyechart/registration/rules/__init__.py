"""Today's reading rules, as the plain JSON that a registration holds. Standard library only.

A registration keeps its own copy, so these may be improved freely: no recorded tally moves.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import Any

from eyechart.registration.rules import (
    choice,
    cleaning,
    clock,
    commitment,
    framing,
    letter,
    numerals,
    options,
    quantities,
    wording,
    yes_no,
)
from eyechart.registration.rules.steps import Step, fold, mark, read
from eyechart.scoring.rulebook import INTERPRETER

STEPS: dict[str, list[Step]] = {
    "bare count": quantities.BARE_COUNT,
    "bare number": quantities.BARE_NUMBER,
    "bare time": clock.BARE_TIME,
    "bare yes or no": yes_no.BARE_YES_NO,
    "bare choice": choice.BARE_CHOICE,
    "bare letter": letter.BARE_LETTER,
    "bare word": wording.BARE_WORD,
    "clean": cleaning.CLEAN,
    "break-off": framing.BREAK_OFF,
    "markup": cleaning.MARKUP,
    "articles": [options.articles("reply")],
    "lower": [*numerals.BEFORE_FOLDING, *cleaning.LOWER, *cleaning.QUESTION],
    "number words": numerals.NUMBER_WORDS,
    "digits": numerals.DIGITS,
    "count mentions": quantities.THING_ASKED + quantities.COUNT_MENTIONS,
    "number mentions": quantities.NUMBER_MENTIONS,
    "time mentions": clock.TIME_MENTIONS,
    "yes or no mentions": yes_no.YES_NO_MENTIONS,
    "letter mentions": letter.LETTER_MENTIONS,
    "option mentions": options.OPTION_MENTIONS + options.REJECTED,
    "arithmetic": quantities.ARITHMETIC,
    "unasserted": framing.UNASSERTED,
    "hedges": commitment.HEDGES,
    "corrections": commitment.CORRECTIONS,
    "explicit": commitment.EXPLICIT,
    "count candidates": quantities.COUNT_CANDIDATES,
    "number candidates": quantities.NUMBER_CANDIDATES,
    "time candidates": clock.TIME_CANDIDATES,
    "choice candidates": choice.COMPARISONS + choice.SUBJECTS,
    "letter candidates": letter.LETTER_CANDIDATES,
    "letter asserted": letter.LETTER_ASSERTED,
    "alone": commitment.ALONE,
    "asserted": commitment.ASSERTED,
    "last asserted": commitment.LAST_ASSERTED,
    "reversals": choice.REVERSALS,
    "unsettled": choice.UNSETTLED,
    "conclusion": commitment.CONCLUSION,
    "cut off": commitment.CUT_OFF,
    "remaining": commitment.REMAINING,
    "descriptions": yes_no.DESCRIPTIONS,
    "labels": options.LABELS,
    "explicit wording": wording.EXPLICIT_WORDING,
    "text": wording.TEXT,
    "short answer": wording.VQA,
    "whole line": wording.WHOLE_LINE,
    "first line": wording.FIRST_LINE,
}

# The lists of steps that each kind goes through, until one of them reads a value or stops.
PROSE = "clean, break-off, markup, articles, lower"
FINAL = "unasserted, hedges, corrections, explicit"
ORDER = {
    "count": f"bare count, {PROSE}, number words, digits, count mentions, arithmetic, {FINAL},"
    " count candidates, conclusion, alone, asserted, cut off, remaining",
    "number": f"bare number, {PROSE}, number words, digits, number mentions, arithmetic, {FINAL},"
    " number candidates, conclusion, alone, asserted, cut off, remaining",
    "time": f"bare time, {PROSE}, number words, time mentions, {FINAL},"
    " time candidates, conclusion, alone, asserted, cut off, remaining",
    "yes_no": f"bare yes or no, {PROSE}, yes or no mentions,"
    f" {FINAL}, conclusion, alone, cut off, descriptions",
    "choice": f"bare choice, {PROSE}, reversals, option mentions, {FINAL},"
    " choice candidates, alone, asserted, last asserted, conclusion, unsettled, cut off, remaining",
    "letter": "bare letter, clean, break-off, markup, letter mentions, lower, option mentions, unasserted,"
    " corrections, letter candidates, hedges, explicit, alone, letter asserted, conclusion, cut off,"
    " remaining",
    "text": "bare word, clean, break-off, explicit wording, text",
    "vqa": "bare word, clean, explicit wording, short answer",
    "regex": "clean, whole line, first line",
    "labels": "clean, labels",
}
SETTINGS = {"text": wording.TEXT_FOLDING, "vqa": wording.VQA_SCORING}


def current_rules(kinds: Iterable[str] | None = None) -> dict[str, Any]:
    """The rules for the given kinds of case, or for all. `code` needs none, and is skipped."""
    wanted = set(ORDER if kinds is None else kinds)
    entries = {
        kind: {"read": order.split(", "), **SETTINGS.get(kind, {})}
        for kind, order in ORDER.items()
        if kind in wanted
    }
    return _rules(entries, {name: STEPS[name] for entry in entries.values() for name in entry["read"]})


def vlm_perception_rules() -> dict[str, Any]:
    """The rule that vlm-perception published: the first JSON answer, else the only option that occurs."""
    steps = [
        fold(),
        mark("options", options.FIRST),
        read(rf'"answer"\s*:\s*"({options.OPTION})"', "first"),
        read(f"({options.OPTION})"),
    ]
    return _rules({"choice": {"read": ["as published"]}}, {"as published": steps})


def _rules(kinds: Mapping[str, Any], steps: Mapping[str, list[Step]]) -> dict[str, Any]:
    rules = {"interpreter": INTERPRETER, "kinds": kinds, "steps": steps}
    copy: dict[str, Any] = json.loads(json.dumps(rules))
    return copy
