"""`eyechart analyse-judgments`: how often a judge gave each label."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator

from eyechart.analysis.judging.frequencies import Frequencies, PromptLabels, count_labels, same_maker
from eyechart.analysis.wording import short_names
from eyechart.cli.options import add_code, add_studies
from eyechart.cli.scorecard import heading
from eyechart.cli.studies import open_scores
from eyechart.protocols.base import Json
from eyechart.scoring.export import study_json
from eyechart.scoring.tally import Score
from eyechart.text import percent, printable, table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON object a judgment")
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    return print_labels(open_scores(args), as_json=args.json)


def print_labels(scores: list[Score], *, as_json: bool) -> int:
    """Returns the exit status."""
    counted = [(score, count_labels(score)) for score in scores]
    if as_json:
        print("\n".join(json.dumps(_json(*each)) for each in counted))
    else:
        print("\n\n".join("\n".join(_text(*each)) for each in counted))
    return 0 if all(score.complete for score in scores) else 3


def _text(score: Score, tables: list[PromptLabels]) -> Iterator[str]:
    yield from heading(score.study, score.caveats())
    if parent := score.study.registration.header.get("parent"):
        yield printable(f"  labels the traces of study {parent}")
    for judge, prompt, models, total in tables:
        short = short_names(models)
        columns = {
            f"{short[model]} *" if same_maker(judge, model) else short[model]: found
            for model, found in models.items()
        }
        columns["All"] = total
        rows: list[list[str]] = [
            ["Traces labelled", *(f"{found.labelled:,}" for found in columns.values())],
            *([label, *(_cell(found, label) for found in columns.values())] for label in total.counts),
        ]
        if total.labelled < total.traces:
            rows.append(["Not labelled", *(f"{each.traces - each.labelled:,}" for each in columns.values())])
        yield ""
        yield printable(f"Prompt {prompt}, model-labelled by {judge}")
        yield table(["Label", *columns], rows)
        if any(same_maker(judge, model) for model in models):
            yield "* the judge labels a model of its own maker here, and may favour it"
    missing = {name: count for name, count in score.headline.outcomes.items() if count and name != "correct"}
    if missing:
        words = {"wrong": "lacking a label", "error": "with no reply"}
        reasons = ", ".join(f"{count:,} {words.get(name, name)}" for name, count in missing.items())
        yield f"\n{'' if score.complete else 'incomplete; '}not labelled, so not in the shares: {reasons}"


def _cell(found: Frequencies, label: str) -> str:
    return (
        f"{found.counts[label]:,} ({percent(found.counts[label] / found.labelled)})"
        if found.labelled
        else "-"
    )


def _json(score: Score, tables: list[PromptLabels]) -> Json:
    return {
        **study_json(score),
        "parent": score.study.registration.header.get("parent"),
        "prompts": [
            {
                "judge": judge,
                "prompt": prompt,
                **total._asdict(),
                "models": [
                    {"model": model, "same_maker": same_maker(judge, model), **found._asdict()}
                    for model, found in models.items()
                ],
            }
            for judge, prompt, models, total in tables
        ],
    }
