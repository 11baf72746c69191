"""How near two pieces of text are: the folding and error rate of `text`, and the accuracy of `vqa`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from eyechart.scoring.values import fold


def fold_text(settings: Mapping[str, Any], text: str) -> str:
    """The registered folding, which both sides of a `text` check go through."""
    text = fold(text) if settings["ignore_case"] else text
    spaced = " ".join("".join(map(settings["characters"].get, text, text)).split())
    return spaced.strip(settings["trim"]) or spaced


def error_rate(read: str, answer: str) -> float:
    """Edits to turn `read` into `answer`, for each character of `answer`; at most 1."""
    if read == answer:
        return 0.0
    if len(read) >= 2 * len(answer):
        return 1.0
    return min(edit_distance(read, answer) / len(answer), 1.0)


def edit_distance(text: str, target: str) -> int:
    """Levenshtein distance by Myers' bit vectors, a column of the usual table at a time."""
    places: dict[str, int] = {}
    for place, char in enumerate(target):
        places[char] = places.get(char, 0) | 1 << place
    every = (1 << len(target)) - 1
    # Bit i says that row i + 1 of the column is one more (`up`) or one less (`down`) than row i.
    up, down = every, 0
    for char in text:
        same = places.get(char, 0) | down
        diagonal = ((same & up) + up) ^ up | same
        gained = (down | ~(diagonal | up)) << 1 | 1
        lost = (up & diagonal) << 1
        up, down = (lost | ~(diagonal | gained)) & every, gained & diagonal & every
    return len(text) + bin(up).count("1") - bin(down).count("1")


def normalise_vqa(settings: Mapping[str, Any], text: str) -> str:
    """The VQA benchmark's normalisation, applied always, and without its limit of 32 full stops."""
    text = " ".join(text.split())
    in_number = re.search("[0-9],[0-9]", text)
    marks = {
        ord(mark): "" if in_number or f"{mark} " in text or f" {mark}" in text else " "
        for mark in set(settings["marks"]).intersection(text)
    }
    words = fold(re.sub(r"\.(?![0-9])", "", text.translate(marks))).split()
    return " ".join(filter(None, map(settings["words"].get, words, words))) or fold(text)


def vqa_accuracy(agreeing: int, people: int) -> float:
    """The mean of min(1, matches / 3) with each person left out in turn. With under four, any match is 1."""
    if people < 4:
        return float(agreeing > 0)
    return (agreeing * min(3, agreeing - 1) + (people - agreeing) * min(3, agreeing)) / (3 * people)
