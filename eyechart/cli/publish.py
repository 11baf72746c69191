"""`eyechart publish`: upload a study to a Hugging Face dataset, and pin that commit."""

from __future__ import annotations

import argparse
import shlex

from eyechart.cli import pin, progress
from eyechart.publishing.pin import require_free, write_entry
from eyechart.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--repo", required=True, metavar="ORG/NAME", help="the dataset; made if it is new")
    parser.add_argument("--public", action="store_true", help="make a new dataset public, not private")
    parser.add_argument(
        "--with-locations", action="store_true", help="let photos that hold a GPS location go public"
    )
    parser.add_argument("--on-request", action="store_true", help="have it fetched only when it is named")
    pin.add_arguments(parser)


def main(args: argparse.Namespace) -> int:
    pins, target, item = pin.open_pinnable(args)
    name = pin.name_for(args, target)
    require_free(item, pins, name)
    from eyechart.publishing.publish import publish

    source, public = publish(
        item, args.repo, name, progress, public=args.public, locations=args.with_locations
    )
    address = shlex.quote(source.address)
    print(printable(f"published to {source.dataset} ({'public' if public else 'private'})"))
    if item.score:
        print(printable(f"  for a paper: eyechart score {address} --id {item.study.id}"))
    else:
        print(printable(f"  a run on it records this commit: {address}"))
    write_entry(
        item, pins, name, {"source": source._asdict(), **({"on_request": True} if args.on_request else {})}
    )
    pin.print_pinned(args, item, pins, name)
    return 0
