"""How `reader/1` turns the text that a rule picked out into a value. None means that it is not one."""

from __future__ import annotations

import re
from itertools import groupby
from unicodedata import ucd_3_2_0

TYPE_CHECKING = False  # See interpreter.py.
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence

FIRST_OPTION = 0xE000
MOST_OPTIONS = 4096
LETTERS = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"


def fold(text: str) -> str:
    """NFKC, then case folding. Characters newer than Unicode 3.2 stay, since Pythons differ on them."""
    if text.isascii():
        return text.lower()
    runs = groupby(text, lambda char: ucd_3_2_0.category(char) == "Cn")
    return "".join(
        "".join(run) if new else ucd_3_2_0.normalize("NFKC", "".join(run)).casefold() for new, run in runs
    )


def as_text(text: str, options: Sequence[str]) -> str | None:
    return text or None


def as_integer(text: str, options: Sequence[str]) -> int | None:
    # Fifteen digits are exact in any JSON reader, and far below the limit that newer Pythons set on int().
    return int(text) if re.fullmatch(r"-?[0-9]{1,15}", text) else None


def as_number(text: str, options: Sequence[str]) -> float | None:
    if not re.fullmatch(r"-?(?:[0-9]{1,30}(?:\.[0-9]{1,30})?|\.[0-9]{1,30})(?:e[-+]?[0-9]{1,2})?", text):
        return None
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 1e15 else number


def as_time(text: str, options: Sequence[str]) -> str | None:
    """`H:MM` on a 12-hour dial. Minutes may be negative: `4:-15` is a quarter to four."""
    match = re.fullmatch(r"([01]?[0-9]|2[0-4]):(-?[0-5]?[0-9])", text)
    if not match:
        return None
    hour, minute = divmod((60 * int(match[1]) + int(match[2])) % 720, 60)
    return f"{hour or 12}:{minute:02}"


def as_yes_no(text: str, options: Sequence[str]) -> str | None:
    return text if text in ("yes", "no") else None


def as_option(text: str, options: Sequence[str]) -> str | None:
    place = ord(text) - FIRST_OPTION if len(text) == 1 else -1
    return options[place] if 0 <= place < len(options) else None


def as_letter(text: str, options: Sequence[str]) -> str | None:
    letters = list(LETTERS[: len(options)])
    return text.upper() if text.isascii() and text.upper() in letters else as_option(text, letters)


def as_labels(text: str, options: Sequence[str]) -> dict[str, bool] | None:
    """From each option's mark that is followed by `+` or `-`. The last word on a label counts."""
    said = {as_option(mark, options): sign == "+" for mark, sign in re.findall(r"([^+-])([+-])", text)}
    return {option: said[option] for option in options if option in said} or None


VALUES: dict[str, Callable[[str, Sequence[str]], object]] = {
    "text": as_text,
    "integer": as_integer,
    "number": as_number,
    "time": as_time,
    "yes_no": as_yes_no,
    "option": as_option,
    "letter": as_letter,
    "labels": as_labels,
}
