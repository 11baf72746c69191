"""Tables for a paper, in LaTeX or Markdown. Each caption has the study's id and every caveat."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from eyechart.analysis.overview import REACH_NOTE, Overview, overviews
from eyechart.analysis.overwrite import FIRST_LINES
from eyechart.analysis.results import Analysis, Group, by_task, estimate_of, sources_heading
from eyechart.analysis.wording import EQUAL_WEIGHTS, Table, accuracy_text, notes
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text
from eyechart.text import printable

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
    }
)
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|&~$!#@]")


def paper_tables(analysis: Analysis, suffix: str) -> str:
    write = _latex if suffix == ".tex" else _markdown
    first = FIRST_LINES[suffix] + "\n% It needs \\usepackage{booktabs,adjustbox}." * (suffix == ".tex")
    return "\n\n".join([first, *(write(t) for each in overviews(analysis) for t in _tables(each))]) + "\n"


def _tables(overview: Overview) -> Iterator[Table]:
    """Models run across, the best first."""
    score, models = overview.score, overview.models
    groups = [sight.group for model in models for sight in model.sights]
    study = f"Study {score.name}" + (f", id {score.study.id[:12]}" if score.study.id else "")
    source = "; ".join([study, *notes(score)]) + "."
    heading, names = sources_heading(groups), [model.name for model in models]

    def across(members: list[Group], cell: Callable[[Group], str]) -> list[str]:
        cells = {group.model: cell(group) for group in members}
        return [cells.get(model.row.model, "-") for model in models]

    if fixed := by_task(group for group in groups if not group.by_level):
        rows = []
        for task, members in fixed.items():
            guessing = f"{100 * members[0].guessing:.1f}" if members[0].guessing else "-"
            rows.append((task, guessing, *across(members, lambda group: _accuracy(group.tally))))
            for field in members[0].tally.fields:
                shares = {
                    g.model: f"{100 * g.tally.fields[field]:.1f}" for g in members if field in g.tally.fields
                }
                rows.append((f"field {field}", "-", *(shares.get(model.row.model, "-") for model in models)))
            if any(group.circular for group in members):
                turned = across(members, lambda g: f"{100 * g.circular.accuracy:.1f}" if g.circular else "-")
                rows.append(("right in every rotation", "-", *turned))
        if len(fixed) > 1:
            rows.append(("All", "-", *(_accuracy(model.tally) for model in models)))
        weights = EQUAL_WEIGHTS * any(model.tally.equal_weight_accuracy is not None for model in models)
        caption = f"Accuracy in percent, with 95% intervals.{weights} {source}"
        yield Table(caption, (heading, "Guessing", *names), tuple(rows))
    if graded := by_task(group for group in groups if group.acuity):
        rows = []
        for task, members in graded.items():
            first = next(group.acuity for group in members if group.acuity)
            cells = across(members, lambda g: threshold_text(g.acuity.fit, short=True) if g.acuity else "-")
            rows.append((task, first.range_text, *cells))
        caption = "Thresholds, where accuracy has fallen halfway to guessing, with 95% intervals."
        if "Reach" in overview.table.header:
            rows.append(("Reach", "", *(row[1] for row in overview.table.rows)))
            caption += f" {REACH_NOTE}"
        yield Table(f"{caption} {source}", (heading, "Easiest to hardest", *names), tuple(rows), 2)


def _accuracy(tally: Tally) -> str:
    if found := estimate_of(tally):
        return "{:.1f} ({:.1f} to {:.1f})".format(
            *(100 * share for share in (found.accuracy, *found.interval))
        )
    return f"incomplete: {accuracy_text(tally)}"


def _latex(table: Table) -> str:
    def text(cell: str) -> str:
        return printable(cell).translate(_LATEX)

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in (table.header, *table.rows))
    columns = "l" * table.left + "r" * (len(table.header) - table.left)
    opening = r"\begin{table*}", r"\centering", rf"\caption{{{text(table.title)}}}"
    box = r"\begin{adjustbox}{max width=\textwidth}", rf"\begin{{tabular}}{{{columns}}}"
    closing = r"\bottomrule", r"\end{tabular}", r"\end{adjustbox}", r"\end{table*}"
    return "\n".join([*opening, *box, r"\toprule", header, r"\midrule", *rows, *closing])


def _markdown(table: Table) -> str:
    def text(cell: str) -> str:
        return _MARKDOWN.sub(r"\\\g<0>", printable(cell))

    header, *rows = (f"| {' | '.join(map(text, row))} |" for row in (table.header, *table.rows))
    rule = "|" + "---|" * table.left + "--:|" * (len(table.header) - table.left)
    return "\n".join([header, rule, *rows, "", text(table.title)])
