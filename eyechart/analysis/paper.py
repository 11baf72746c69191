"""Tables for a paper, in LaTeX or Markdown. Each caption has the study's id and every caveat."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from eyechart.analysis.overview import Overview, overviews
from eyechart.analysis.overwrite import FIRST_LINES
from eyechart.analysis.results import Analysis, by_task, groups_heading
from eyechart.summary.markup import markdown_table
from eyechart.summary.ranking import REACH_NOTE, reach_text, weighted_accuracy
from eyechart.summary.scorecard import threshold_table
from eyechart.summary.tally import Tally
from eyechart.summary.wording import EQUAL_WEIGHTS, accuracy_text, notes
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
    score, models = overview.score, overview.models
    study = f"Study {score.name}" + (f", id {score.study.id[:12]}" if score.study.id else "")
    source = "; ".join([study, *notes(score)]) + "."
    if any(model.fixed for model in models):
        table = _accuracy_table(overview)
        yield table._replace(title=f"{table.title} {source}")
    if score.thresholds:
        table = threshold_table(score, models)
        rows, caption = list(table.rows), f"{table.title}."
        if not any(model.fixed for model in models):
            rows.append(("Reach", "", *map(reach_text, models)))
            caption += f" {REACH_NOTE}"
        yield TextTable(f"{caption} {source}", table.header, rows, 2)
    elif not any(model.fixed for model in models):
        errors = [(overview.names[each.model], f"{each.everything.outcomes['error']:,}") for each in models]
        yield TextTable(
            f"No threshold could be measured. {source}", ("Model", "Calls without a reply"), errors
        )


def _accuracy_table(overview: Overview) -> TextTable:
    models = overview.models
    groups = [line.group for each in models for line in overview.lines[each.model] if not line.group.by_level]
    tasks = by_task(groups)

    def across(cells: Mapping[str, str]) -> list[str]:
        return [cells.get(each.model, "-") for each in models]

    rows = []
    for task, members in tasks.items():
        guessing = _share(members[0].guessing) if members[0].guessing else "-"
        rows.append((task, guessing, *across({group.model: _accuracy(group.tally) for group in members})))
        for field in members[0].tally.fields:
            shares = {group.model: _share(group.tally.fields.get(field)) for group in members}
            rows.append((f"field {field}", "-", *across(shares)))
        if turned := {group.model: _share(group.circular.accuracy) for group in members if group.circular}:
            rows.append(("right in every rotation", "-", *across(turned)))
    if len(tasks) > 1:
        rows.append(
            ("All", "-", *across({each.model: _accuracy(each.tally) for each in models if each.fixed}))
        )
    weights = EQUAL_WEIGHTS * any(each.tally.equal_weight_accuracy is not None for each in models)
    header = groups_heading(groups), "Guessing", *(overview.names[each.model] for each in models)
    guess = "Guessing is the better of chance and the best constant answer."
    return TextTable(f"Accuracy in percent, with 95% intervals. {guess}{weights}", header, rows)


def _share(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}"


def _accuracy(tally: Tally) -> str:
    if found := weighted_accuracy(tally):
        return f"{_share(found.share)} ({' to '.join(map(_share, found.interval))})"
    return f"incomplete: {accuracy_text(tally)}"


def _latex_table(table: TextTable) -> str:
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "l" * table.left + "r" * (len(table.header) - table.left)
    opening = r"\begin{table*}", r"\centering", rf"\caption{{{_latex_text(table.title)}}}", r"\medskip"
    box = r"\begin{adjustbox}{max width=\textwidth}", rf"\begin{{tabular}}{{{columns}}}"
    closing = r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"
    return "\n".join([*opening, *box, r"\toprule", header, r"\midrule", *rows, *closing])


def _latex_text(text: str) -> str:
    escaped = _LIGATURE.sub(r"\1{}", printable(text).translate(_LATEX))
    return _NOT_LATIN.sub(lambda found: rf"\eyechartchar{{{found[0]}}}{{{ord(found[0]):04X}}}", escaped)
