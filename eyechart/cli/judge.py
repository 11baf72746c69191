"""`judge` has replies graded or traces labelled, and `analyse-judgments` counts the labels."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from eyechart import api
from eyechart.cli.common import add_code, add_output, add_studies, estimate_table, open_studies, positive
from eyechart.cli.terminal import complain, progress
from eyechart.core.files import Json
from eyechart.core.records import GRADES
from eyechart.errors import IncompleteError
from eyechart.settings import PERSON, add_flags, from_flags
from eyechart.summary.results import study_row
from eyechart.summary.score import Score
from eyechart.summary.scorecard import heading
from eyechart.text import counted, percent, printable, short_names, table

if TYPE_CHECKING:
    from eyechart.analysis.judge import Frequencies, PromptLabels


def judge_flags(parser: ArgumentParser) -> None:
    add_studies(parser)
    add_output(parser, "DIR", "the judgment's folder; for several studies, a folder of them", required=False)
    add = parser.add_argument
    add("--rubric", metavar="FILE", help="`correct` to grade, or a rubric for traces (default: occlusion)")
    add("--include-bias-congruent", action="store_true", help="ignore the rubric's `where`")
    add("--limit", type=positive, metavar="N", help="take N replies, spread over models and prompts")
    add("--resume", action="store_true", help="send the calls that have no reply")
    add("--dry-run", action="store_true", help="send nothing: print the calls, tokens and cost")
    add("--json", action="store_true", help="print a JSON object a judgment")
    add_code(parser)
    add_flags(parser, "model")
    add_flags(parser, "run", "concurrency", "budget")
    parser.epilog = (
        "The judge is anthropic:claude-sonnet-4-6 unless --model names another. "
        "Several studies share the budget equally."
    )


def judge_command(args: Namespace) -> int:
    studies = open_studies(args)
    keys = ("output", "rubric", "include_bias_congruent", "limit", "resume")
    settings = {**{key: getattr(args, key) for key in keys}, **from_flags(args, "model", "run")}
    if args.dry_run:
        return _dry_run(studies, settings, as_json=args.json)
    endings = api.start_judging(*studies, **settings)
    judgments = [(api.open if ending.message else api.own_study)(ending.folder) for ending in endings]
    status = _print_labels(judgments, as_json=args.json)
    if (last := endings[-1]).message:
        status = complain(IncompleteError(last.message, last.problems))
        if last.to_resume is not None:
            progress("To go on, give the same command with --resume")
    return status


def _dry_run(studies: Sequence[api.ScoredStudy], settings: dict[str, Any], *, as_json: bool) -> int:
    for plan, estimates in api.estimate_judging(*studies, **settings):
        registration, traces = plan.schedule.registration, len(plan.schedule.cases)
        if as_json:
            models = [estimate._asdict() for estimate in estimates]
            print(json.dumps({"parent": registration.parent, "traces": traces, "estimates": models}))
        else:
            work = (
                f"{traces:,} to grade"
                if GRADES in registration.sources
                else f"{counted(traces, 'trace')} to label"
            )
            print(printable(f"{registration.name}: {work}"))
            print(f"\n{estimate_table(estimates)}\n")
    progress("Tokens are estimates, and a cost needs --price. Nothing was sent or written.")
    return 0


def analyse_judgments_flags(parser: ArgumentParser) -> None:
    add_studies(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON object a judgment")
    add_code(parser)


def analyse_judgments_command(args: Namespace) -> int:
    return _print_labels(open_studies(args), as_json=args.json)


def _print_labels(studies: Sequence[api.ScoredStudy], *, as_json: bool) -> int:
    """Prints each judgment's labels, and returns the exit status."""
    judgments = [(study.score, api.analyse_judgments(study)) for study in studies]
    if as_json:
        print("\n".join(json.dumps(_json(*judgment)) for judgment in judgments))
    else:
        print("\n\n".join("\n".join(_text(*judgment)) for judgment in judgments))
    return 0 if all(score.complete for score, _ in judgments) else 3


def _text(score: Score, tables: Sequence[PromptLabels]) -> Iterator[str]:
    yield from heading(score.name, score.study, score.caveats)
    what = "replies" if GRADES in score.study.registration.sources else "traces"
    if parent := score.study.registration.parent:
        yield printable(f"  labels the {what} of study {parent}")
    for labels in tables:
        yield ""
        how = "" if score.planned[labels.judge].wire_name.startswith(f"{PERSON}:") else "model-"
        yield printable(f"Prompt {labels.prompt}, {how}labelled by {labels.judge}")
        yield _table(labels, what)
        if labels.same_maker:
            yield "* the judge labels a model of its own maker here, and may favour it"
    missing = {name: count for name, count in score.headline.outcomes.items() if count and name != "correct"}
    if missing:
        words = {"wrong": "lacking a label", "error": "with no reply"}
        reasons = ", ".join(f"{count:,} {words.get(name, name)}" for name, count in missing.items())
        yield f"\n{'' if score.complete else 'incomplete; '}not labelled, so not in the shares: {reasons}"


def _table(labels: PromptLabels, what: str) -> str:
    short = short_names(labels.models)
    names = [short[model] + " *" * (model in labels.same_maker) for model in labels.models]
    columns = [*labels.models.values(), labels.total]
    rows = [
        [f"{what.capitalize()} labelled", *(f"{column.labelled:,}" for column in columns)],
        *([label, *(_cell(column, label) for column in columns)] for label in labels.total.counts),
    ]
    if labels.total.labelled < labels.total.traces:
        rows.append(["Not labelled", *(f"{column.traces - column.labelled:,}" for column in columns)])
    return table(["Label", *names, "All"], rows)


def _cell(frequencies: Frequencies, label: str) -> str:
    count = frequencies.counts[label]
    return f"{count:,} ({percent(count / frequencies.labelled)})" if frequencies.labelled else "-"


def _json(score: Score, tables: Sequence[PromptLabels]) -> Json:
    prompts = [
        {
            "judge": labels.judge,
            "prompt": labels.prompt,
            **labels.total._asdict(),
            "models": [
                {"model": model, "same_maker": model in labels.same_maker, **frequencies._asdict()}
                for model, frequencies in labels.models.items()
            ],
        }
        for labels in tables
    ]
    return {**study_row(score), "parent": score.study.registration.parent, "prompts": prompts}
