"""How figures, levels, models and users' text are written, in a terminal, a notebook or a file."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterable, Sequence
from html import escape
from typing import Any, NamedTuple

from eyechart.core.records import Case, Target
from eyechart.errors import InputError
from eyechart.summary.score import Score
from eyechart.summary.scorecard import TABLE_NAME
from eyechart.summary.tally import Tally
from eyechart.text import percent, printable, span, unknown

SMALLEST_P = 1e-12  # below it, the approximations mean no more than "very small"
NO_FINDINGS = "None. That does not show that there is no effect: a small study can find only large ones."
OBSERVATIONS_NOTE = "descriptive and uncorrected; guessing is the better of chance and a constant answer"
EQUAL_WEIGHTS = " Cases have unequal trials, and are weighted equally."
MISS_NOTE = "Each miss is counted once, and named for the answer, not the cause: a guess can take a lure."
# Control characters, lone surrogates, non-characters, and the marks that reorder the text around them.
_HIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


class Table(NamedTuple):
    """A titled table of finished text, for any medium. The first `left` columns are labels."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    left: int = 1
    note: str = ""
    name: str = ""  # what kind of table it is, for links to it
    study: str = ""
    probe: str | None = None  # None if it has several


def notes(score: Score) -> list[str]:
    """The caveats, and first whatever keeps the study from having a single accuracy."""
    if score.failure:
        return [f"some replies are unscored: {score.failure.message}", *score.caveats]
    calls = score.everything
    missing = f"incomplete: {calls.outcomes['error']:,} of {calls.planned:,} calls have no reply"
    return [*[missing] * (not score.complete), *score.caveats]


def all_notes(scores: Sequence[Score]) -> list[str]:
    """Each note names its study if there are several."""
    return [f"{score.name}: " * (len(scores) > 1) + note for score in scores for note in notes(score)]


def source_text(source: str) -> str:
    """A probe goes by its name. A user's only table has none of its own."""
    clean, _, degradation = source.partition("+")
    if clean != TABLE_NAME:
        return source
    return f"the table with {degradation}" if degradation else "the table"


def whole_name(model: str, models: Collection[str]) -> str:
    """Of a model that may be given without its provider or owner."""
    fitting = [model] if model in models else [m for m in models if m.endswith((f":{model}", f"/{model}"))]
    if len(fitting) != 1:
        raise InputError(unknown("model", model, fitting or models))
    return fitting[0]


def level_text(level: object) -> str:
    if isinstance(level, bool):
        return str(level).lower()
    return f"{level:.10g}" if isinstance(level, float) else str(level)


def quoted(value: object) -> str:
    return f'"{printable(value, 60)}"' if isinstance(value, str) else level_text(value)


def out_of(hits: int, calls: int) -> str:
    return f"{percent(hits / calls)} ({hits:,} of {calls:,})" if calls else "-"


def accuracy_text(tally: Tally) -> str:
    """The range that is still possible, if some calls have no reply."""
    return percent(tally.accuracy) if tally.complete else span(tally.accuracy_range)


def points(difference: float) -> str:
    text = f"{100 * difference:+.1f}"
    return text if float(text) else "0.0"


def estimate(value: float) -> str:
    """A fitted level, to two or three significant digits, and never fewer than its whole number has."""
    if abs(value) >= 100:
        return f"{value:,.0f}"
    if abs(value) >= 3:
        return f"{round(value, 1):g}"
    return f"{value:.3g}" if abs(value) >= 1 else f"{value:.2g}"


def p_text(p: float) -> str:
    return f"< {SMALLEST_P:g}" if p < SMALLEST_P else f"{p:.2g}"


def p_equals(p: float) -> str:
    return f"p {p_text(p)}" if p < SMALLEST_P else f"p = {p_text(p)}"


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
    if isinstance(value, (list, tuple)) and all(isinstance(each, str) for each in value):
        return " | ".join(dict.fromkeys(map(spelled, value)))
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        return str(int(value))
    return str(value) if type(value) is int else json.dumps(value, ensure_ascii=False)


def expected(case: Case, *, pixels: bool = False) -> str:
    """The answer, as JSON if it has fields."""
    return (
        spelled(case.answer) if case.targets[0].field else wanted(case.targets[0], case if pixels else None)
    )


def value_text(value: Any, target: Target, case: Case | None) -> str:
    """A box or a point is in pixels of the image that was sent, if the case is given and has its size."""
    size = case and next((image.size for image in case.images), None)
    if size and target.kind in ("box", "point") and isinstance(value, (list, tuple)):
        return f"{[round(share * size[at % 2]) for at, share in enumerate(value)]} px"
    return spelled(value)


def wanted(target: Target, case: Case | None = None) -> str:
    """Each right answer, or what each check asks for."""
    if target.answer is not None:
        return " | ".join(value_text(each, target, case) for each in (target.answer, *target.accepted))
    checks = (
        check.get("label")
        or f"{'matches' if check.get('must', True) else 'does not match'} {check['pattern']}"
        for check in target.checks
    )
    return "null" if target.kind == "json" else "; ".join(checks)


def for_each_target(case: Case, texts: Iterable[str | None], between: str = "; ") -> str | None:
    """Given a text or None for each target: the only one, or each after its field's name."""
    named = (f"{t.field}: {text}" if t.field else text for t, text in zip(case.targets, texts) if text)
    return between.join(named) or None


def files_of(case: Case) -> str | None:
    """What the user called its images."""
    return "|".join(image.file for image in case.images if image.file) or None


def could_reverse(gap: float, unread: float, whose: str) -> str:
    """A clause, if the weaker side's share of `unread` replies is enough to close its `gap` in accuracy."""
    if not 0 < gap <= unread + 1e-9:
        return ""
    effect = "reverse" if unread > gap + 1e-9 else "erase"
    return f"; unreadable or cut-off replies ({unread:.0%} of {whose}) could {effect} this"


def html_text(tag: str, text: str) -> str:
    """An element for a notebook. The class, and a span around each dollar, keep MathJax out of it."""
    safe = escape(visible(text)).replace("$", "<span>$</span>")
    return f'<{tag} class="tex2jax_ignore mathjax_ignore">{safe}</{tag}>'


def html_list(title: str, texts: Sequence[str], tag: str = "ul") -> str:
    items = "".join(html_text("li", text) for text in texts)
    return f"{html_text('p', title)}<{tag}>{items}</{tag}>" if texts else ""


def html_table(table: Table) -> str:
    rows = [("th", table.header), *(("td", row) for row in table.rows)]
    cells = "".join(f"<tr>{''.join(html_text(tag, cell) for cell in row)}</tr>" for tag, row in rows)
    note = html_text("p", table.note) if table.note else ""
    return f"<table>{html_text('caption', table.title)}{cells}</table>{note}"
