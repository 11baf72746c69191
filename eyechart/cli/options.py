"""Flags that several commands share."""

from __future__ import annotations

import argparse
import re
from pathlib import Path


def positive(text: str) -> int:
    if not re.fullmatch(r"[1-9][0-9]{0,11}", text):
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number above 0")
    return int(text)


def add_output(parser: argparse.ArgumentParser, metavar: str, about: str, *, required: bool = True) -> None:
    parser.add_argument("-o", "--output", "--out", type=Path, metavar=metavar, required=required, help=about)


def add_manifest(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--manifest", type=Path, metavar="FILE", help="the pins file (default: manifest.json)"
    )


def add_studies(parser: argparse.ArgumentParser, nargs: str | int = "+") -> None:
    """The STUDY arguments, as the list `args.studies`, and the flags that say how to find and trust them."""
    parser.add_argument(
        "studies", nargs=nargs, metavar="STUDY", help="a folder, a pinned name or an hf:// address"
    )
    parser.add_argument("--id", type=_study_id, metavar="SHA256", help="the id that the study must have")
    parser.add_argument("--offline", action="store_true", help="never download a study")
    add_manifest(parser)


def add_code(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--code",
        type=Path,
        action="append",
        default=[],
        metavar="FILE",
        help="your copy of a probe that scores in Python; it is run if its digest is the registered one",
    )


def _study_id(text: str) -> str:
    study_id = text.strip().lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", study_id):
        raise argparse.ArgumentTypeError("a study id is 64 hex digits")
    return study_id
