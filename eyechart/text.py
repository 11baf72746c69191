"""Wording shared by every message and table. Users' and models' text reaches a terminal only through here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence


def printable(text: str, width: int | None = None) -> str:
    """One line in which control characters are spelled out, cut to `width` characters."""
    if width is not None and len(text) > width:
        text = text[: width - 3] + "..."
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, and offer the nearest valid name or else the first few."""
    from difflib import get_close_matches

    names = list(valid)
    message = f"unknown {what} '{printable(name, 80)}'"
    nearest = get_close_matches(name.lower(), names, n=1)
    if nearest:
        return f"{message}; did you mean '{nearest[0]}'?"
    return (
        f"{message}; choose from {', '.join(names[:20])}{', ...' * (len(names) > 20)}" if names else message
    )


def short_names(models: Iterable[str]) -> dict[str, str]:
    """Each model's name without its provider and owner, unless two would then be alike."""
    short = {model: model.split(":", 1)[-1].rstrip("/").rpartition("/")[2] for model in models}
    uses = Counter(short.values())
    return {model: name if name and uses[name] == 1 else model for model, name in short.items()}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def money(amount: float | None) -> str:
    return "-" if amount is None else f"{amount:,.{2 if amount >= 1 else 4}f}"


def span(ends: tuple[float, float] | None) -> str:
    return " to ".join(map(percent, ends)) if ends else "-"


def table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """Aligned columns: the first `left` of them to the left, the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if place < left else cell.rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in cells
    )
