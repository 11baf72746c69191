"""`eyechart compare`: a paired test of two studies, or of two models or prompts within one."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from dataclasses import asdict

from eyechart.analysis.claims import MANY_UNREAD, unread_share
from eyechart.analysis.compare import Comparison, Part, Side, compare
from eyechart.analysis.results import ALPHA, Table, p_equals, p_text
from eyechart.analysis.wording import accuracy_text, points, short_names
from eyechart.cli.options import add_code, add_studies
from eyechart.cli.presenting import open_for_analysis, print_table, study_heading, wrapped
from eyechart.errors import InputError
from eyechart.evidence.calls import Call
from eyechart.protocols.base import Json
from eyechart.scoring.export import call_json, study_json
from eyechart.scoring.marks import Mark
from eyechart.scoring.tally import Score, Tally
from eyechart.text import counted, percent, printable

MOST_LISTED = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    for flag, metavar in (("model", "M"), ("prompt", "ID")):
        about = f"keep only this {flag}; given twice, the first is side A's and the second side B's"
        parser.add_argument(f"--{flag}", action="append", default=[], metavar=metavar, help=about)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object, with every call that differs"
    )
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    if max(map(len, (args.studies, args.model, args.prompt))) > 2:
        raise InputError("a comparison has two sides: give at most two studies, two models and two prompts")
    scores = open_for_analysis(args)
    result = compare(*_sides(scores, args.model, args.prompt))
    if args.json:
        print(json.dumps(_json(result), allow_nan=False))
    else:
        print("\n".join(line for score in scores for line in study_heading(score)))
        _print(result)
    return 0 if result.complete else 3


def _sides(scores: Sequence[Score], models: Sequence[str], prompts: Sequence[str]) -> tuple[Side, Side]:
    if len(scores) == 1 and len(models) < 2 and len(prompts) < 2:
        recorded = list(dict.fromkeys(model for model, _, _ in scores[0].groups))
        if models or len(recorded) != 2:
            raise InputError(
                "name a second study, or give --model or --prompt twice; "
                f"{scores[0].study.name} has {', '.join(recorded)}"
            )
        models = recorded
    a, b = (
        Side(scores[end], models[end] if models else None, prompts[end] if prompts else None)
        for end in (0, -1)
    )
    return a, b


def _print(result: Comparison) -> None:
    print()
    print(wrapped("A: ", _side(result.a, result.overall.a, result.unpaired[0])))
    print(wrapped("B: ", _side(result.b, result.overall.b, result.unpaired[1])))
    print(f"\n{wrapped('', _verdict(result.overall))}")
    if len(result.probes) > 1:
        header = ("Probe", "A", "B", "A less B", "95% interval", "A better", "B better", "p", "Holm p")
        print_table(Table("By probe", header, tuple(map(_row, result.probes))))
    if result.changes:
        rows = tuple(
            (what, printable(a or "-", 64), printable(b or "-", 64)) for what, a, b in result.changes
        )
        print_table(Table("What differed", ("", "A", "B"), rows, 3))
    else:
        print("\nNothing differed in settings, revision or rules.")
    if result.disagreements:
        print_table(_disagreements(result))
    else:
        print("\nNo call differs.")


def _side(side: Side, paired: Tally, unpaired: int) -> str:
    models = " and ".join(dict.fromkeys(call.arm.model for call in paired.calls))
    text = f"{side.score.study.name}, {models}"
    if side.prompt:
        text += f", prompt {side.prompt}"
    if unpaired:
        text += f" ({counted(unpaired, 'call')} with no match left out)"
    if (unread := unread_share(paired)) > MANY_UNREAD:
        text += f"; {unread:.0%} of its replies could not be read, and count as misses"
    return text


def _verdict(part: Part) -> str:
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
        f"{p_equals(gap.p)}). A does better on {gap.a_better:,} and B on {gap.b_better:,}."
    )


def _row(part: Part) -> tuple[str, ...]:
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


def _disagreements(result: Comparison) -> Table:
    def said(call: Call, mark: Mark) -> str:
        read = " ".join((call.reply or "")[:200].split()) if mark.read is None else str(mark.read)
        return f"{mark.outcome}: {printable(read, 24)}" if read else mark.outcome

    calls = result.overall.a.calls
    names = short_names(call.arm.model for call in calls)
    listed = result.disagreements[:MOST_LISTED]
    columns = {"Case": [a[0].case["id"] for a, _ in listed]}
    if len(names) > 1:
        columns["Model"] = [names[a[0].arm.model] for a, _ in listed]
    if len({call.arm.prompt for call in calls}) > 1:
        columns["Prompt"] = [a[0].arm.prompt for a, _ in listed]
    columns["Expected"] = [printable(str(a[0].case.get("answer", "")), 24) for a, _ in listed]
    columns["A"] = [said(*a) for a, _ in listed]
    columns["B"] = [said(*b) for _, b in listed]
    outcomes = sum(a[1].outcome != b[1].outcome for a, b in result.disagreements)
    others = len(result.disagreements) - outcomes
    title = f"Calls that differ: {outcomes:,} in outcome, {others:,} only in what was read"
    cut = len(listed) < len(result.disagreements)
    note = f"These are the first {MOST_LISTED}; --json lists all." if cut else ""
    return Table(title, tuple(columns), tuple(zip(*columns.values())), len(columns), note)


def _json(result: Comparison) -> Json:
    def part(paired: Part) -> Json:
        figures = dict.fromkeys(
            ("cases", "accuracy_a", "accuracy_b", "difference", "interval", "p", "a_better", "b_better")
        )
        return {
            **(asdict(paired.difference) if paired.difference else figures),
            "accuracy_range_a": paired.a.accuracy_range,
            "accuracy_range_b": paired.b.accuracy_range,
        }

    sides = {
        letter: {**study_json(side.score), "model": side.model, "prompt": side.prompt, "unpaired": unpaired}
        for letter, side, unpaired in zip("ab", (result.a, result.b), result.unpaired)
    }
    return {
        **sides,
        "complete": result.complete,
        **part(result.overall),
        "probes": [
            {"probe": each.probe, **part(each), "adjusted_p": each.adjusted_p} for each in result.probes
        ],
        "changes": [change._asdict() for change in result.changes],
        "calls": [{"a": call_json(*a), "b": call_json(*b)} for a, b in result.disagreements],
    }
