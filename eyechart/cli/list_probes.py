"""List the probes, built in and installed."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from eyechart.cli import complain
from eyechart.errors import InputError
from eyechart.text import table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, with levels and prompts too")


def main(args: Namespace) -> int:
    from eyechart.probes.registry import find_probe, probe_names

    probes = {}
    for name in probe_names():
        try:
            probes[name] = find_probe(name)
        except InputError as error:  # one broken plug-in must not hide the others
            complain(error)
    if args.json:
        facts = ("summary", "kind", "default_n", "paired", "difficulty", "harder")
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
