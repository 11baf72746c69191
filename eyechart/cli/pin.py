"""`eyechart pin`: write a study's id and tally into the pins file, and keep the study beside it."""

from __future__ import annotations

import argparse
from pathlib import Path

from eyechart.cli.options import add_code, add_studies
from eyechart.cli.studies import command_line, find_target, open_target, pins_file, require_tally
from eyechart.evidence.hub.source import SCHEME
from eyechart.evidence.pins import PinsFile, Target
from eyechart.publishing.pin import Pinnable, pin, pinnable
from eyechart.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser, 1)
    parser.add_argument("--name", help="its name in the pins file (default: that of its folder)")
    add_code(parser)


def main(args: argparse.Namespace) -> int:
    pins, target, item = open_pinnable(args)
    name = name_for(args, target)
    pin(item, pins, name, target.source if args.studies[0].startswith(SCHEME) else None)
    print_pinned(args, item, pins, name)
    return 0


def open_pinnable(args: argparse.Namespace) -> tuple[PinsFile, Target, Pinnable]:
    pins = pins_file(args, create=True)
    # A pins file that is about to be made names no study yet.
    search = args if pins.path.exists() else argparse.Namespace(**{**vars(args), "manifest": None})
    target = find_target(search, args.studies[0])
    item = pinnable(open_target(args, target), args.code)
    if item.score:
        require_tally(item.score, target)
    return pins, target, item


def name_for(args: argparse.Namespace, target: Target) -> str:
    if args.name is not None:
        return str(args.name)
    if target.source and args.studies[0].startswith(SCHEME):
        return Path(target.source["path"] or target.source["dataset"]).name
    return target.folder.resolve().name


def print_pinned(args: argparse.Namespace, item: Pinnable, pins: PinsFile, name: str) -> None:
    print(printable(f"pinned {name} in {pins.path}"))
    if item.score is None:
        print(f"  registration {item.study.registration.pin}")
        return
    print(f"  id {item.study.id}")
    print(f"  {item.score.headline.correct} of {item.score.headline.planned} answers matched")
    if errors := item.score.everything.outcomes["error"]:
        print(f"  incomplete: {errors} of {item.score.everything.planned} calls have no reply")
    print(printable(f"  check it with: {command_line(args, 'score', name)}"))
