"""Makes the report, one HTML file that makes no request. Its policy allows its own style, script and images.

A view of the calls has an address, `#calls?model=M&outcome=wrong`, whose keys are the page's filters.
"""

from __future__ import annotations

import base64
import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from eyechart.analysis import gallery as galleries
from eyechart.analysis.figures import RenderedFigure, draw_figures
from eyechart.analysis.gallery import Gallery
from eyechart.analysis.ladders import Lane, calls_address, ladders
from eyechart.analysis.overview import FIRST_FINDINGS, VERDICTS, card_line, joint_card, overviews
from eyechart.analysis.results import Analysis, Finding, row_key
from eyechart.analysis.sections import sections
from eyechart.core.files import Json
from eyechart.probes.registry import BUILT_IN, load_probe
from eyechart.summary.given import disagreement_table
from eyechart.summary.markup import visible
from eyechart.summary.views import WHY_NOTE, part_shares, why_lines
from eyechart.summary.wording import (
    NO_FINDINGS,
    OBSERVATIONS_NOTE,
    counts_text,
    interval_text,
    level_text,
    spelled,
)
from eyechart.text import TextTable, counted, percent, source_text
from eyechart.version import VERSION

MOST_ROWS = 500  # of one table
MOST_TABLES = 300
MOST_BARS = 20  # beside one finding
# By the kind of finding, these name the figure that shows it and the tables that do, the best first.
_FIGURES = {"bias": "effect", "dose": "dose-response"}
_TABLES = {
    "bias": ["effect", "factors"],
    "dose": ["dose"],
    "same answer": ["pairs"],
    **{kind: ["factors", "levels"] for kind in ("cliff", "factor", "hypothesis")},
    **{kind: ["confusion", "errors"] for kind in ("confusion", "miscount", "one-sided", "some answers")},
    "lure": ["errors"],
}
_ANY_TABLE = ["accuracy", "levels", "thresholds"]


class Bars(NamedTuple):
    """Holds a small figure of the rows that a finding is about."""

    title: str
    bars: list[tuple[str, float | None, str]]  # each a label, a length from 0 to 1, and its figure


class Linked(NamedTuple):
    """Holds a finding, with what shows it."""

    finding: Finding
    calls: str
    bars: Bars | None
    figure: str | None
    table: str | None
    threshold: float | None  # of a cliff
    also: list[tuple[str, str]]  # for each group that it sums up, a name and the address of its calls


def render_page(analysis: Analysis, gallery: Gallery) -> bytes:
    style, script = _template("page.css"), "\n".join(map(_template, ("calls.js", "viewer.js", "page.js")))
    environment = Environment(
        autoescape=True, finalize=_shown, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(counted=counted, percent=percent, grouped="{:,}".format, base64=_base64)
    environment.filters["interval"] = interval_text
    figures, tables = draw_figures(analysis, "svg", for_page=True), sections(analysis)
    rankings = list(overviews(analysis))
    card = joint_card(rankings)
    card_ladders = list(ladders(card))
    lanes = {row_key(lane.group): lane for ladder in card_ladders for lane in ladder.lanes}
    calls = json.dumps(gallery._asdict(), ensure_ascii=False, separators=(",", ":"))

    def calls_of_ranked(row: Json, outcome: str) -> str:
        groups = (g for g in analysis.rows if (g["study"], g["model"]) == (row["study"], row["model"]))
        prompt = row["prompt"] if row["label"] != row["name"] else None
        group = min(groups, key=lambda group: group["by_level"])
        return calls_address(group, probe=None, prompt=prompt, outcome=outcome)

    page = environment.from_string(_template("page.html")).render(
        analysis=analysis,
        overviews=rankings,
        card=card,
        ladders=card_ladders,
        lane_of=lambda group: lanes.get(row_key(group)),
        findings=[_linked(f, analysis, lanes, figures, tables[:MOST_TABLES]) for f in analysis.findings],
        figures=figures,
        tables=tables,
        disagreements={score.name: disagreement_table(score, MOST_ROWS) for score in analysis.scores},
        gallery=gallery,
        probes=_summaries(analysis),
        sources="Cases" if any(row["brought"] for row in analysis.rows) else "Probe",
        calls_of=calls_address,
        calls_of_ranked=calls_of_ranked,
        # With no `<`, no reply can end the element or open a comment in it.
        calls=Markup(calls.replace("<", "\\u003c")),
        style=Markup(style),
        script=Markup(script),
        policy=Markup(
            f"default-src 'none'; img-src data:; style-src {_hashed(style)}; script-src {_hashed(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
        verdicts=VERDICTS,
        part_shares=part_shares,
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


def _about(finding: Finding, rows: Sequence[Json]) -> Iterator[Json]:
    """Yields the rows of the groups that a finding is about."""
    scope = row_key(vars(finding))
    return (row for row in rows if all(want in (None, value) for want, value in zip(scope, row_key(row))))


def _linked(
    finding: Finding,
    analysis: Analysis,
    lanes: Mapping[tuple[str, ...], Lane],
    figures: Sequence[RenderedFigure],
    tables: Sequence[TextTable],
) -> Linked:
    def calls(part: Finding) -> str:
        role = next((row["role"] for row in _about(part, analysis.rows)), None)
        return calls_address({**vars(part), "role": role}, **part.where)

    def name(part: Finding) -> str:
        model = analysis.results.names.get((part.study, part.model or ""))
        probe = source_text(part.probe, analysis.results.table_file)
        prompt = part.prompt if part.probe == finding.probe else None
        names = zip((model, probe, prompt), ("model", "probe", "prompt"))
        return ", ".join(n for n, key in names if n and getattr(part, key) != getattr(finding, key)) or probe

    figure_links = (
        f"#figure-{figure.name}"
        for figure in figures
        if figure.kind == _FIGURES.get(finding.kind)
        and (finding.study in figure.studies and finding.probe in figure.probes)
    )
    # A probe with several prompts has a table for each, whose title ends in the prompt.
    in_order = sorted(
        enumerate(tables, 1), key=lambda item: not item[1].title.endswith(f", {finding.prompt}")
    )
    table_links = (
        f"#table-{place}"
        for kind in (*_TABLES.get(finding.kind, ()), *_ANY_TABLE)
        for place, table in in_order
        if table.name == kind and finding.study in table.studies and table.probe in (None, finding.probe)
    )
    lane = lanes.get(row_key(vars(finding))) if finding.kind == "cliff" else None
    bars = None if lane else _bars(finding, analysis)
    return Linked(
        finding,
        calls(finding),
        bars if bars and 1 < len(bars.bars) <= MOST_BARS else None,
        f"#{lane.id}" if lane else next(figure_links, None),
        next(table_links, None),
        lane.group["fit"].threshold if lane else None,
        [(name(part), calls(part)) for part in finding.also],
    )


def _bars(finding: Finding, analysis: Analysis) -> Bars | None:
    """Returns the bars of one group's parts, or of the groups that a finding compares."""
    groups, kind = [row for row in _about(finding, analysis.rows) if row["ranked"]], finding.kind
    if kind in ("model", "prompt") and groups:
        names = [key for key in ("name", "prompt") if len({group[key] for group in groups}) > 1]
        lines = {", ".join(group[key] for key in names): card_line(group) for group in groups}
        title = "Threshold" if groups[0]["by_level"] else "Accuracy"
        return Bars(title, [(name, n.share, n.brief or VERDICTS[n.verdict]) for name, n in lines.items()])
    if len(groups) != 1 or (group := groups[0])["by_level"]:
        return None
    measures, shares, counts = {}, {}, {}
    if factor := finding.where.get("factor"):
        rows = (row for row in _about(finding, analysis.levels) if row["factor"] == factor)
        title, measures = f"Accuracy by {factor}", {level_text(row["level"]): row["measure"] for row in rows}
    elif kind == "blind":
        title, measures = "Accuracy", {"with the images": group["measure"], "blind": group["blind"]}
    elif kind == "some answers":
        title, shares = "Accuracy by answer", {spelled(c["answer"]): c["recall"] for c in group["classes"]}
    elif kind == "same answer":
        title = "Pairs"
        shares = {"same answer to both": group["pair_unchanged"], "both right": group["pair_consistency"]}
    elif kind in ("lure", "miscount"):
        title, counts = "Misses", {row["miss"]: row["calls"] for row in _about(finding, analysis.misses)}
    elif kind in ("one-sided", "confusion"):
        expected = finding.where.get("expected")
        title = "Answers given" + (f" where {expected[0]} is right" if expected else "")
        for row in _about(finding, analysis.confusions):
            if not expected or spelled(row["expected"]) in expected:
                read = spelled(row["read"]) or "(nothing)"
                counts.setdefault(spelled(row["expected"]), 0)
                counts[read] = counts.get(read, 0) + row["calls"]
    else:
        return None
    bars = [(name, measure.estimate, counts_text(measure)) for name, measure in measures.items()]
    bars += [(name, share, percent(share)) for name, share in shares.items()]
    bars += [(name, calls / max(counts.values()), f"{calls:,}") for name, calls in counts.items()]
    return Bars(title, bars)


def _summaries(analysis: Analysis) -> dict[str, str]:
    """Returns what each built-in probe of the analysis asks."""
    groups = (g for g, row in zip(analysis.groups, analysis.rows) if not (row["brought"] or g.source.code))
    names = dict.fromkeys(group.probe for group in groups if group.probe in BUILT_IN)
    return {name: load_probe(name).summary for name in names}


def _template(name: str) -> str:
    return (Path(__file__).with_name("templates") / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    return visible(value) if type(value) is str else value


def _base64(data: bytes) -> Markup:
    return Markup(base64.b64encode(data).decode())


def _hashed(source: str) -> str:
    return f"'sha256-{_base64(hashlib.sha256(source.encode()).digest())}'"
