"""`eyechart fetch`: make sure that pinned studies are on disk and hold, downloading those that are not."""

from __future__ import annotations

import argparse

from eyechart.cli.options import add_studies
from eyechart.cli.studies import fetch_target, for_each_target
from eyechart.errors import EvidenceError
from eyechart.evidence.files import has_files
from eyechart.evidence.pins import Target
from eyechart.evidence.verify import verify
from eyechart.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser, "*")


def main(args: argparse.Namespace) -> int:
    return for_each_target(args, _fetch_target, apart=False)


def _fetch_target(args: argparse.Namespace, target: Target) -> int:
    if target.source is None or has_files(target.folder):
        try:
            verify(target.folder, target.pins)
        except EvidenceError:
            if target.source is None or args.offline:
                raise
        else:
            print(printable(f"{target.name}: already in {target.folder}, and it holds"))
            return 0
    fetch_target(args, target)
    print(printable(f"{target.name}: fetched into {target.folder}, and it holds"))
    return 0
