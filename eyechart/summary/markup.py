"""Text and tables as HTML and Markdown. In both, a user's or a model's text stays text."""

from __future__ import annotations

import re
from collections.abc import Sequence
from html import escape

from eyechart.text import TextTable, printable

# Control characters, lone surrogates, non-characters, and the marks that reorder the text around them.
_HIDDEN = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_MARKDOWN = re.compile(r"[\\`*\[\]|~$@]|(?<![^\W_])_|_(?![^\W_])")  # inside a word, _ means nothing


def visible(text: str) -> str:
    """Line breaks and every script are kept; what would hide or reorder text is spelled out."""
    return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], text)


def html_text(tag: str, text: str) -> str:
    """An element for a notebook. The class, and a span around each dollar, keep MathJax out of it."""
    safe = escape(visible(text)).replace("$", "<span>$</span>")
    return f'<{tag} class="tex2jax_ignore mathjax_ignore">{safe}</{tag}>'


def html_list(title: str, texts: Sequence[str], tag: str = "ul") -> str:
    items = "".join(html_text("li", text) for text in texts)
    return f"{html_text('p', title)}<{tag}>{items}</{tag}>" if texts else ""


def html_table(table: TextTable) -> str:
    rows = [("th", table.header), *(("td", row) for row in table.rows)]
    cells = "".join(f"<tr>{''.join(html_text(tag, cell) for cell in row)}</tr>" for tag, row in rows)
    note = html_text("p", table.note) if table.note else ""
    return f"<table>{html_text('caption', table.title)}{cells}</table>{note}"


def markdown_text(text: str, width: int | None = None) -> str:
    """With no tag, link, picture or new cell."""
    return escape(_MARKDOWN.sub(r"\\\g<0>", printable(text, width)), quote=False)


def markdown_table(table: TextTable) -> str:
    """Its title and its note go below it."""
    header, *rows = (
        f"| {' | '.join(markdown_text(cell, 1000) for cell in row)} |" for row in (table.header, *table.rows)
    )
    rule = "|" + "---|" * table.left + "--:|" * (len(table.header) - table.left)
    caption = markdown_text(". ".join(filter(None, (table.title, table.note))))
    return "\n".join([header, rule, *rows, "", caption]).rstrip()
