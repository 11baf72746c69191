"""`eyechart score`: verify, re-derive the tally, and hold it against the pinned one."""

from __future__ import annotations

import argparse
import gc
import json
import sys

from eyechart.cli import progress
from eyechart.cli.options import add_code, add_studies
from eyechart.cli.scorecard import call_table, scorecard
from eyechart.cli.studies import for_each_target, open_target, require_tally
from eyechart.evidence.pins import Target
from eyechart.scoring.export import call_json, score_json
from eyechart.scoring.tally import Score, score
from eyechart.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser, "*")
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a JSON object a study")
    form.add_argument("--calls", action="store_true", help="print a JSON line a call")
    parser.add_argument(
        "--reread", action="store_true", help="use today's rules, and list the calls that move"
    )
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    gc.set_threshold(100_000)  # a large study is many small objects that all stay, and looking costs time
    return for_each_target(args, _score_target, apart=not (args.json or args.calls))


def print_score(result: Score) -> int:
    """Returns the exit status."""
    print("\n".join(scorecard(result)))
    return _status(result)


def _score_target(args: argparse.Namespace, target: Target) -> int:
    study = open_target(args, target)
    if study.stage == "registration" and not args.studies:
        progress(f"{study.name} is a registration, with no calls to score")
        return 0
    registered = result = score(study, args.code)
    require_tally(registered, target)
    if args.reread:
        from eyechart.registration.rules import current_rules

        result = score(study, args.code, current_rules(registered.everything.rules["kinds"]))
    both = zip(result.everything, registered.everything.marks) if args.reread else ()
    moved = [(call, mark, before) for (call, mark), before in both if mark.outcome != before.outcome]
    if args.calls:
        for caveat in result.caveats():
            progress(f"note: {caveat}")
        sys.stdout.writelines(json.dumps(call_json(call, mark)) + "\n" for call, mark in result.everything)
    elif args.json:
        listed = [
            {**call_json(call, mark), "registered_read": before.read, "registered_outcome": before.outcome}
            for call, mark, before in moved
        ]
        print(json.dumps({**score_json(result), **({"moved": listed} if args.reread else {})}))
    else:
        print_score(result)
        if args.reread:
            headline = registered.headline
            print(f"\n{counted(len(moved), 'call')} moved from the registered reading ", end="")
            print(f"({headline.correct} of {headline.planned} correct)")
        if moved:
            print(call_table(study, [move[:2] for move in moved], [move[2] for move in moved]))
    return _status(result)


def _status(result: Score) -> int:
    return 0 if result.complete else 3
