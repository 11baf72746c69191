"""Makes tables for a paper, in LaTeX or Markdown. Each caption has the study's id and every caveat."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from eyechart.analysis.overview import Overview, overviews
from eyechart.analysis.overwrite import FIRST_LINES
from eyechart.analysis.results import Analysis
from eyechart.core.files import Json
from eyechart.summary import views
from eyechart.summary.markup import markdown_table
from eyechart.summary.wording import GUESSING_NOTE, basis_note, estimate_text, study_notes
from eyechart.text import TextTable, printable

_LATEX = str.maketrans(
    {
        **{char: f"\\{char}" for char in "#$%&_{}"},
        **{char: f"{{{char}}}" for char in "[]*"},  # after a row's end, these would be read as its options
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)
_LIGATURE = re.compile(r"([-,'])(?=\1)")  # TeX would print -- as one dash
# pdfLaTeX stops at a character that it has no glyph for, so there it prints the code point.
_NOT_LATIN = re.compile("[^ -\u017e–—‘’“”…€]|[ĦħĸĿŀŉŦŧ]")
_FALLBACK = r"\providecommand{\eyechartchar}[2]{\ifdefined\Umathcode #1\else[U+#2]\fi}"


def paper_tables(analysis: Analysis, suffix: str) -> str:
    tables = [table for overview in overviews(analysis) for table in _tables(overview)]
    if suffix == ".md":
        return "\n\n".join([FIRST_LINES[suffix], *map(markdown_table, tables)]) + "\n"
    body = "\n\n".join(map(_latex_table, tables))
    opening = [
        FIRST_LINES[suffix],
        r"% It needs \usepackage{booktabs,adjustbox} and \usepackage[T1]{fontenc}.",
    ]
    if r"\eyechartchar" in body:
        opening += ["% To print other scripts, use XeLaTeX or LuaLaTeX with a font that has them.", _FALLBACK]
    return "\n".join([*opening, "", body, ""])


def _tables(overview: Overview) -> Iterator[TextTable]:
    """Models run across, the best first."""
    source = " ".join(study_notes(overview.studies))
    by_accuracy, fits = views.by_accuracy(overview.ranking), [row for row in overview.groups if row["fit"]]
    if by_accuracy:
        table = _accuracy_table(overview)
        yield table._replace(title=f"{table.title} {source}")
    if fits:
        table = views.threshold_table(fits, overview.names)
        rows, caption = list(table.rows), f"{table.title}. {table.note}".strip()
        if not by_accuracy:
            rows += [[line[0], "", *line[1:]] for line in _summed_up(overview, "Reach", _reach)]
            caption += f" {views.reach_note(overview.ranking)}"
        if not (by_accuracy or any(row["ladders"]["measured"] for row in overview.ranking)):
            caption = "No threshold could be measured."
        yield TextTable(f"{caption} {source}", table.header, rows, 2)
    if overview.why:
        table = views.why_table(overview.why)
        yield table._replace(title=f"{table.title}. {table.note} {source}", note="")


def _summed_up(overview: Overview, what: str, cell: views.Cell) -> Sequence[Sequence[str]]:
    """Returns the ranking's figures, as a line for each prompt."""

    def label(row: Json) -> str:
        return f"{what}{row['label'].removeprefix(row['name'])}"

    return views.View("", {"": label}, across=cell).table(overview.ranking, overview.names).rows


def _accuracy_table(overview: Overview) -> TextTable:
    def further(row: Json) -> dict[str, str]:
        shares = views.part_shares(row)
        shares |= {"right in every rotation": row["circular"]["accuracy"]} if row["circular"] else {}
        return {name: _share(share) for name, share in shares.items()}

    groups = views.fixed(overview.groups)
    view = views.View(
        f"Accuracy in percent, with 95% intervals. {GUESSING_NOTE}{basis_note(r['measure'] for r in groups)}",
        {views.SOURCES: lambda row: row.get("line") or row["task"]},
        {"Guessing": lambda row: "-" if "line" in row else _share(row["measure"].baseline)},
        lambda row: row.get("text") or _estimate(row),
    )
    table = view.table(list(views.with_further_lines(groups, further)), overview.names)
    if len({row["probe"] for row in groups}) == 1:
        return table
    overall = [[line[0], "-", *line[1:]] for line in _summed_up(overview, "All", _estimate)]
    return table._replace(rows=[*table.rows, *overall])


def _share(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def _estimate(row: Json) -> str:
    measure = row["measure"]
    if measure.state == "measured":
        return f"{_share(measure.estimate)} ({_share(measure.low)} to {_share(measure.high)})"
    return f"incomplete: {estimate_text(measure)}" if measure.state == "incomplete" else "-"


def _reach(row: Json) -> str:
    return "-" if row["reach"] is None else f"{views.reach_text(row)} ({views.reach_interval_text(row)})"


def _latex_table(table: TextTable) -> str:
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "l" * table.left + "r" * (len(table.header) - table.left)
    opening = r"\begin{table*}", r"\centering", rf"\caption{{{_latex_text(table.title)}}}", r"\medskip"
    box = r"\begin{adjustbox}{max width=\textwidth}", rf"\begin{{tabular}}{{{columns}}}"
    closing = r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"
    return "\n".join([*opening, *box, r"\toprule", header, r"\midrule", *rows, *closing])


def _latex_text(text: str) -> str:
    escaped = _LIGATURE.sub(r"\1{}", printable(text).translate(_LATEX))
    return _NOT_LATIN.sub(lambda match: rf"\eyechartchar{{{match[0]}}}{{{ord(match[0]):04X}}}", escaped)
