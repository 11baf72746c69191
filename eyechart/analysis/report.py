"""The report: one HTML file that makes no request. Its policy allows its own style, script and inline images.

A view of the calls has an address, `#calls?model=M&outcome=wrong`, whose keys are the page's filters.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from eyechart.analysis import gallery as galleries
from eyechart.analysis.figures import RenderedFigure, draw_figures
from eyechart.analysis.gallery import Gallery, text
from eyechart.analysis.overview import FIRST_FINDINGS, VERDICTS, overviews
from eyechart.analysis.results import Analysis, Finding
from eyechart.analysis.sections import sections
from eyechart.core.files import Json
from eyechart.probes.registry import BUILT_IN, load_probe
from eyechart.summary.markup import visible
from eyechart.summary.views import WHY_NOTE, part_shares, why_lines
from eyechart.summary.wording import NO_FINDINGS, OBSERVATIONS_NOTE
from eyechart.text import TextTable, counted, percent, source_text
from eyechart.version import VERSION

MOST_ROWS = 500  # of one table
MOST_TABLES = 300
# For each kind of finding, the figures and the tables that show it, the best first. Then those for any kind.
_FIGURES = {
    "bias": ["effect"],
    "cliff": ["difficulty", "degradation"],
    "dose": ["dose-response"],
    "prompt": ["prompts"],
    **{kind: ["errors"] for kind in ("confusion", "lure", "miscount", "one-sided")},
}
_TABLES = {
    "bias": ["effect", "factors"],
    "dose": ["dose"],
    "same answer": ["pairs"],
    **{kind: ["factors", "levels"] for kind in ("cliff", "factor", "hypothesis")},
    **{kind: ["confusion", "errors"] for kind in ("confusion", "miscount", "one-sided", "some answers")},
    "lure": ["errors"],
}
_ANY_FIGURE, _ANY_TABLE = ["accuracy", "card"], ["accuracy", "levels", "thresholds"]


class Linked(NamedTuple):
    """A finding, with the addresses of what shows it."""

    finding: Finding
    calls: str
    figure: str | None
    table: str | None
    threshold: float | None  # of a cliff
    also: list[tuple[str, str]]  # for each group that it sums up, a name and the address of its calls


def render_page(analysis: Analysis, gallery: Gallery) -> bytes:
    style, script = _template("page.css"), _template("page.js")
    environment = Environment(
        autoescape=True, finalize=_shown, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(counted=counted, percent=percent, grouped="{:,}".format, base64=_base64)
    figures, tables = draw_figures(analysis, "svg"), sections(analysis)
    calls = json.dumps(gallery._asdict(), ensure_ascii=False, separators=(",", ":"))

    def calls_of(group: Json, **filters: Any) -> str:
        own = {key: group[key] for key in ("study", "role", "probe", "model", "prompt")}
        return _address({**own, **filters})

    def calls_of_ranked(row: Json, outcome: str) -> str:
        own = (g for g in analysis.rows if (g["study"], g["model"]) == (row["study"], row["model"]))
        prompt = row["prompt"] if row["label"] != row["name"] else None
        return calls_of(
            min(own, key=lambda group: group["by_level"]), probe=None, prompt=prompt, outcome=outcome
        )

    page = environment.from_string(_template("page.html")).render(
        analysis=analysis,
        part_shares=part_shares,
        overviews=list(overviews(analysis)),
        findings=[_linked(each, analysis, figures, tables[:MOST_TABLES]) for each in analysis.findings],
        figures=figures,
        tables=tables,
        gallery=gallery,
        probes=_summaries(analysis),
        sources="Cases" if any(row["brought"] for row in analysis.rows) else "Probe",
        calls_of=calls_of,
        calls_of_ranked=calls_of_ranked,
        # With no `<`, no reply can end the element or open a comment in it.
        calls=Markup(calls.replace("<", "\\u003c")),
        style=Markup(style),
        script=Markup(script),
        policy=Markup(
            f"default-src 'none'; img-src data:; style-src {_allowed(style)}; script-src {_allowed(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
        verdicts=VERDICTS,
        why_lines=why_lines,
        why_note=WHY_NOTE,
        no_findings=NO_FINDINGS,
        observations_note=OBSERVATIONS_NOTE,
        first_findings=FIRST_FINDINGS,
        most_rows=MOST_ROWS,
        most_tables=MOST_TABLES,
        most_characters=galleries.MOST_CHARACTERS,
        version=VERSION,
    )
    return page.encode()


def _linked(
    finding: Finding, analysis: Analysis, figures: Sequence[RenderedFigure], tables: Sequence[TextTable]
) -> Linked:
    def calls(each: Finding) -> str:
        own = (row for row in analysis.rows if (row["study"], row["probe"]) == (each.study, each.probe))
        role = next((row["role"] for row in own), None)
        group = {"study": each.study, "role": role, "probe": each.probe, "model": each.model}
        return _address({**group, "prompt": each.prompt, **each.where})

    def name(each: Finding) -> str:
        model, probe, prompt = (
            analysis.results.names.get((each.study, each.model or "")),
            source_text(each.probe),
            each.prompt,
        )
        prompt = prompt if each.probe == finding.probe else None
        own = zip((model, probe, prompt), ("model", "probe", "prompt"))
        return ", ".join(n for n, key in own if n and getattr(each, key) != getattr(finding, key)) or probe

    drawn = (
        f"#figure-{figure.name}"
        for kind in (*_FIGURES.get(finding.kind, ()), *_ANY_FIGURE)
        for figure in figures
        if figure.kind == kind and finding.study in figure.studies and finding.probe in figure.probes
    )
    # A probe with several prompts has a table for each, whose title ends in the prompt.
    in_order = sorted(
        enumerate(tables, 1), key=lambda item: not item[1].title.endswith(f", {finding.prompt}")
    )
    places = (
        f"#table-{place}"
        for kind in (*_TABLES.get(finding.kind, ()), *_ANY_TABLE)
        for place, table in in_order
        if table.name == kind and finding.study in table.studies and table.probe in (None, finding.probe)
    )
    key = finding.study, finding.model, finding.probe, finding.prompt
    fits = (
        row["fit"]
        for row in analysis.results.thresholds
        if finding.kind == "cliff" and (row["study"], row["model"], row["probe"], row["prompt"]) == key
    )
    threshold = next((fit.threshold for fit in fits), None)
    also = [(name(each), calls(each)) for each in finding.also]
    return Linked(finding, calls(finding), next(drawn, None), next(places, None), threshold, also)


def _address(filters: dict[str, Any]) -> str:
    lists = {key: value if isinstance(value, list) else [value] for key, value in filters.items()}
    return "#calls?" + urlencode(
        [(k, text(each)) for k, own in lists.items() for each in own if each is not None]
    )


def _summaries(analysis: Analysis) -> dict[str, str]:
    """What each built-in probe among them asks."""
    own = (g for g, row in zip(analysis.groups, analysis.rows) if not (row["brought"] or g.source.code))
    names = dict.fromkeys(group.probe for group in own if group.probe in BUILT_IN)
    return {name: load_probe(name).summary for name in names}


def _template(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


def _base64(data: bytes) -> Markup:
    return Markup(base64.b64encode(data).decode())


def _allowed(source: str) -> str:
    return f"'sha256-{_base64(hashlib.sha256(source.encode()).digest())}'"
