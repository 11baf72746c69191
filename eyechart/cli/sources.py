"""`list-probes`, `generate`, `register`, `label` and `import`: they make cases and ask no model."""

from __future__ import annotations

import json
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path

from eyechart import api
from eyechart.cli.common import add_config, add_manifest, add_output, pins_path, print_score
from eyechart.core.records import Registration
from eyechart.settings import TABLE, add_flags, from_flags
from eyechart.summary.scorecard import heading
from eyechart.text import counted, printable, table


def list_probes_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with levels and prompts too")


def list_probes_command(args: Namespace) -> int:
    probes = api.list_probes()
    if args.json:
        facts = ("version", "summary", "kind", "default_n", "paired", "difficulty", "harder")
        listed = [
            {"name": name}
            | {fact: getattr(probe, fact) for fact in facts}
            | {"levels": list(probe.levels), "prompts": {id: p.template for id, p in probe.prompts.items()}}
            for name, probe in probes.items()
        ]
        print(json.dumps(listed, indent=2))
        return 0
    rows = [
        (name, f"{probe.default_n}{' pairs' if probe.paired else ''}", probe.difficulty or "-", probe.summary)
        for name, probe in probes.items()
    ]
    print(table(("probe", "n", "difficulty", "asks"), rows, left=4))
    return 0


def generate_flags(parser: ArgumentParser) -> None:
    add_flags(parser, "ask", "probes", "n", "seed", "blur_sweep")
    add_output(parser, "DIR", "a new or empty folder")
    parser.epilog = "Without --probe, every probe is drawn."


def generate_command(args: Namespace) -> int:
    for name, cases in api.generate(args.output, **from_flags(args, "ask")).items():
        print(printable(f"{name}: {counted(cases, 'case')}, sheet {args.output / name}.png"))
    print(printable(f"case table: {args.output / 'cases.csv'}"))
    return 0


def register_flags(parser: ArgumentParser) -> None:
    add_config(parser)
    add_flags(parser, "ask")
    add_output(parser, "DIR", "the study's folder")


def register_command(args: Namespace) -> int:
    study = api.register(args.config, output=args.output, **from_flags(args, "ask"))
    registration = study.verified.registration
    print(table(["Probe", "Kinds", "Prompts", "Cases", "Copies"], _rows(registration), left=3))
    cases, images = counted(len(registration.cases), "case"), counted(len(registration.images()), "image")
    print(printable(f"Registered {cases} and {images} in {args.output}"))
    if aside := sum(bool(case.aside) for case in registration.cases.values()):
        print(f"{aside:,} of the cases are set aside for habits and readouts, and are never scored")
    print(f"Registration {registration.pin}")
    return 0


def _rows(registration: Registration) -> Iterator[tuple[str, str, str, int, int]]:
    for name, source in registration.sources.items():
        cases = [case for case in registration.cases.values() if case.source == name]
        if cases[0].aside:
            continue
        kinds = ", ".join(sorted({target.kind for case in cases for target in case.targets}))
        copies = sum(bool(case.derived) for case in cases)
        yield name, kinds, ", ".join(source.prompts), len(cases) - copies, copies


def label_flags(parser: ArgumentParser) -> None:
    about = "a folder of images, a case table, or a study whose models' answers are to be offered"
    parser.add_argument("source", metavar="IMAGES|TABLE|STUDY", help=about)
    add_flags(parser, "ask", *(setting.key for setting in TABLE if setting.key != "harder"))
    add_output(parser, "TABLE", "the .csv file to write; give it again to go on")
    add_manifest(parser)


def label_command(args: Namespace) -> int:
    result = api.label(args.source, output=args.output, manifest=pins_path(args), **from_flags(args, "ask"))
    if not result.table.exists():
        print("Nothing was labelled, so no table was written")
        return 0
    labelled = f"{result.labelled:,} of {counted(result.cases, 'case')} labelled"
    print(printable(f"{labelled}; {result.table} has the {result.rows:,} with an answer"))
    if result.labelled < result.cases:
        print("To go on, give the same command again")
    return 0


def import_flags(parser: ArgumentParser) -> None:
    about = "a log of Inspect AI, lmms-eval, VLMEvalKit or vlm-perception, or a table with a reply column"
    parser.add_argument("file", type=Path, metavar="FILE", help=about)
    add_flags(parser, "ask", "columns", "keep_columns", "encoding", "kind", "box_format", "harder")
    add_flags(parser, "model", "coordinates")
    parser.add_argument("--model", metavar="NAME", help="whose replies they are, if the file does not say")
    add_output(parser, "DIR", "the folder of the new study")


def import_command(args: Namespace) -> int:
    options = {**from_flags(args, "ask", "model"), **({"model": args.model} if args.model else {})}
    study = api.import_study(args.file, args.output, **options)
    score = study.score
    if any(case.targets[0].kind != "labels" for case in score.headline.cases):
        return print_score(score)
    print("\n".join(heading(score.name, score.study, score.caveats)))
    print(f"{score.headline.correct:,} of {counted(score.headline.planned, 'trace')} model-labelled")
    print(printable(f"count the labels with: eyechart analyse-judgments {shlex.quote(str(args.output))}"))
    return 0 if score.complete else 3
