"""The sentences and tables of a comparison."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from eyechart.analysis.results import ALPHA, MANY_UNREAD, brought, unread_share
from eyechart.analysis.table import missed_fields
from eyechart.analysis.wording import (
    Table,
    accuracy_text,
    could_reverse,
    expected,
    files_of,
    p_equals,
    p_text,
    points,
    source_text,
    value_text,
)
from eyechart.core.records import Scored
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text
from eyechart.text import counted, percent, printable, short_names

if TYPE_CHECKING:
    from eyechart.analysis.compare import Comparison, Paired, PairedThresholds, Side
    from eyechart.analysis.inference import Difference

MOST_LISTED = 20  # of the calls that differ


def side_text(side: Side, paired: Tally, unpaired: int) -> str:
    models = " and ".join(dict.fromkeys(call.model for call, _, _ in paired))
    text = f"{side.score.name}, {models}"
    if side.prompt:
        text += f", prompt {side.prompt}"
    if unpaired:
        text += f" ({counted(unpaired, 'call')} with no match left out)"
    if (unread := unread_share(paired)) > MANY_UNREAD:
        text += f"; {unread:.0%} of its replies could not be read, and count as misses"
    return text


def verdict_text(part: Paired) -> str:
    gap = part.difference
    if gap is None:
        return (
            "Incomplete: some calls have no reply, so there is no test. "
            f"A is right in {accuracy_text(part.a)} and B in {accuracy_text(part.b)}."
        )
    better = "A is better" if gap.difference > 0 else "B is better"
    if gap.p > ALPHA:
        better = "No difference was shown"
    low, high = map(points, gap.interval)
    return (
        f"{better}. On {counted(gap.cases, 'paired case')}, A is right in {percent(gap.accuracy_a)} and B in "
        f"{percent(gap.accuracy_b)}: {points(gap.difference)} points (95% interval {low} to {high}; paired "
        f"{p_equals(gap.p)}){_unread(gap)}. A does better on {gap.a_better:,} and B on {gap.b_better:,}."
    )


def _unread(gap: Difference) -> str:
    return could_reverse(abs(gap.difference), gap.unread, "B's" if gap.difference > 0 else "A's")


def probe_table(probes: Sequence[Paired]) -> Table:
    header = ("Probe", "A", "B", "A less B", "95% interval", "A better", "B better", "p", "Holm p")
    notes = (
        f"{part.probe}:{_unread(gap)[1:]}." for part in probes if (gap := part.difference) and gap.reversible
    )
    return Table("By probe", header, tuple(map(_row, probes)), note=" ".join(notes))


def threshold_table(pairs: Sequence[PairedThresholds]) -> Table:
    fits = [each.b.fit for each in pairs]
    heading = "Cases" if any(brought(each.b.source, each.b.calls) for each in pairs) else "Probe"
    columns = {heading: [source_text(fit.source) for fit in fits]}
    if len(names := short_names(fit.model for fit in fits)) > 1:
        columns["Model"] = [names[fit.model] for fit in fits]
    if len({fit.prompt for fit in fits}) > 1:
        columns["Prompt"] = [fit.prompt for fit in fits]
    columns["Difficulty"] = [each.a.axis for each in pairs]
    columns["A"], columns["B"] = (
        [threshold_text(each.a.fit) for each in pairs],
        list(map(threshold_text, fits)),
    )
    columns["Better"] = [each.better or "-" for each in pairs]
    columns["Holm p"] = [p_text(each.adjusted_p) if each.difference else "-" for each in pairs]
    notes = (
        f"{source_text(each.a.fit.source)}:{gap.warning[1:]}."
        for each in pairs
        if (gap := each.difference) and gap.warning
    )
    rows = tuple(zip(*columns.values()))
    return Table("Thresholds, with 95% intervals", tuple(columns), rows, len(columns) - 1, " ".join(notes))


def _row(part: Paired) -> tuple[str, ...]:
    gap = part.difference
    if gap is None or part.adjusted_p is None:
        return str(part.probe), accuracy_text(part.a), accuracy_text(part.b), *["-"] * 6
    return (
        str(part.probe),
        percent(gap.accuracy_a),
        percent(gap.accuracy_b),
        points(gap.difference),
        " to ".join(map(points, gap.interval)),
        f"{gap.a_better:,}",
        f"{gap.b_better:,}",
        p_text(gap.p),
        p_text(part.adjusted_p),
    )


def call_table(title: str, pairs: Sequence[tuple[Scored, Scored]], result: Comparison) -> Table:
    def said(each: Scored) -> str:
        case, reply = each.call.case, " ".join((each.call.reply or "")[:200].split())
        read = reply if each.read is None else value_text(each.read, case.targets[0], case)
        if case.targets[0].field:
            read = ", ".join(missed_fields(each)) if each.outcome == "wrong" else ""
        return f"{each.outcome}: {printable(read, 28)}" if read else each.outcome

    listed = pairs[:MOST_LISTED]
    calls, paired = [b.call for _, b in listed], [call for part in result.probes for call, _, _ in part.b]
    columns = {"Case": [call.case.id for call in calls]}
    files = [files_of(b.call.case) or files_of(a.call.case) or "" for a, b in listed]
    if any(file not in call.case.id for file, call in zip(files, calls)):
        columns["File"] = files
    if len(names := short_names(call.model for call in paired)) > 1:
        columns["Model"] = [names[call.model] for call in calls]
    if len({call.prompt for call in paired}) > 1:
        columns["Prompt"] = [call.prompt for call in calls]
    columns["Expected"] = [printable(expected(call.case, pixels=True), 28) for call in calls]
    columns["A"], columns["B"] = ([said(pair[side]) for pair in listed] for side in (0, 1))
    note = f"These are the first {MOST_LISTED}; --json lists all." if len(listed) < len(pairs) else ""
    return Table(title, tuple(columns), tuple(zip(*columns.values())), len(columns), note)
