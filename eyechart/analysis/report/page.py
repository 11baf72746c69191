"""One HTML file that asks for nothing: its policy allows its own style, its own script and inline images."""

from __future__ import annotations

import base64
import hashlib
import json
from pathlib import Path

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from eyechart.analysis.figures.draw import draw_figures
from eyechart.analysis.report.gallery import MOST_CHARACTERS, THUMBNAIL_SIDE, Gallery
from eyechart.analysis.report.wording import visible
from eyechart.analysis.results import Analysis
from eyechart.analysis.sections import sections
from eyechart.analysis.wording import NO_FINDINGS, OBSERVATIONS_NOTE, findings_note
from eyechart.text import counted, percent
from eyechart.version import VERSION

FIRST_FINDINGS = 8  # the others are folded
MOST_OPEN_OBSERVATIONS = 18
MOST_ROWS = 500  # of one table
MOST_TABLES = 300


def render_page(analysis: Analysis, gallery: Gallery) -> bytes:
    style, script = _part("page.css"), _part("page.js")
    environment = Environment(
        autoescape=True, finalize=_shown, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(counted=counted, percent=percent, grouped="{:,}".format, base64=_base64)
    calls = {"cards": gallery.cards, "cases": gallery.cases, "images": gallery.images}
    page = environment.from_string(_part("page.html")).render(
        analysis=analysis,
        plates=draw_figures(analysis, "svg"),
        tables=sections(analysis),
        gallery=gallery,
        # With no `<`, no reply can end the element or open a comment in it.
        calls=Markup(json.dumps(calls, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")),
        style=Markup(style),
        script=Markup(script),
        policy=Markup(
            f"default-src 'none'; img-src data:; style-src {_allowed(style)}; script-src {_allowed(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
        findings_note=findings_note(analysis),
        no_findings=NO_FINDINGS,
        observations_note=OBSERVATIONS_NOTE,
        first_findings=FIRST_FINDINGS,
        most_open_observations=MOST_OPEN_OBSERVATIONS,
        most_rows=MOST_ROWS,
        most_tables=MOST_TABLES,
        most_characters=MOST_CHARACTERS,
        thumbnail_side=THUMBNAIL_SIDE,
        version=VERSION,
    )
    return page.encode()


def _part(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


def _base64(data: bytes) -> Markup:
    return Markup(base64.b64encode(data).decode())


def _allowed(source: str) -> str:
    return f"'sha256-{_base64(hashlib.sha256(source.encode()).digest())}'"
