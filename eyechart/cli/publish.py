"""`pin` and `publish`."""

from __future__ import annotations

import shlex
from argparse import ArgumentParser, Namespace

from eyechart import api
from eyechart.cli.common import add_code, add_studies, command_line, study_options
from eyechart.hub.pin import Pinned
from eyechart.summary.scorecard import verdict
from eyechart.text import printable


def pin_flags(parser: ArgumentParser) -> None:
    add_studies(parser, 1)
    parser.add_argument("--name", help="its name in the pins file (default: that of its folder)")
    add_code(parser)


def pin_command(args: Namespace) -> int:
    _print_pinned(args, api.pin(args.studies[0], name=args.name, **study_options(args)))
    return 0


def publish_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--repo", required=True, metavar="ORG/NAME", help="the dataset; made if it is new")
    add("--public", action="store_true", help="make a new dataset public, not private")
    add("--with-table", action="store_true", help="let your own table and its images go public")
    add("--with-locations", action="store_true", help="let photos that hold a GPS location go public")
    add("--on-request", action="store_true", help="have it fetched only when it is named")
    pin_flags(parser)


def publish_command(args: Namespace) -> int:
    flags = {
        key: getattr(args, key) for key in ("name", "public", "with_table", "with_locations", "on_request")
    }
    pinned = api.publish(args.studies[0], args.repo, **flags, **study_options(args))
    address = shlex.quote(pinned.address.url if pinned.address else "")
    print(printable(f"published to {args.repo} ({'public' if pinned.public else 'private'})"))
    if pinned.item.score:
        print(printable(f"  for a paper: eyechart score {address} --id {pinned.item.study.id}"))
    else:
        print(printable(f"  a run on it records this commit: {address}"))
    _print_pinned(args, pinned)
    return 0


def _print_pinned(args: Namespace, pinned: Pinned) -> None:
    study, score, _ = pinned.item
    print(printable(f"pinned {pinned.name} in {pinned.pins_file}"))
    if score is None:
        print(f"  registration {study.registration.pin}")
        return
    lines = [f"id {study.id}", *(f"note: {caveat}" for caveat in score.caveats), *verdict(score)]
    for line in [*lines, f"check it with: {command_line(args, 'score', pinned.name)}"]:
        print(printable(f"  {line}"))
