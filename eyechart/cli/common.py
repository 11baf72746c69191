"""What several commands share: their flags, how they name studies, and how they print a score."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from eyechart import api
from eyechart.cli.terminal import progress
from eyechart.core.files import MANIFEST, Json
from eyechart.errors import InputError
from eyechart.hub.pins import Location, PinsFile
from eyechart.settings import SETTINGS, parse_number
from eyechart.summary.choices import Choice
from eyechart.summary.score import Score
from eyechart.summary.scorecard import scorecard
from eyechart.text import money, printable, table

if TYPE_CHECKING:
    from eyechart.run.estimate import Estimate

positive = partial(parse_number, SETTINGS["n"].schema)


def share(text: str) -> float:
    try:
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(
            f"must be from 0 to 1, or a percentage such as 90%, not '{printable(text, 40)}'"
        )
    return value


def add_output(parser: argparse.ArgumentParser, metavar: str, about: str, *, required: bool = True) -> None:
    parser.add_argument("-o", "--output", "--out", type=Path, metavar=metavar, required=required, help=about)


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", type=Path, metavar="FILE", help="a study file, which flags override"
    )


def add_manifest(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--manifest", type=Path, metavar="FILE", help="the pins file (default: manifest.json)"
    )


def add_studies(parser: argparse.ArgumentParser, nargs: str | int = "+") -> None:
    """Adds the STUDY arguments, as `args.studies`, and the flags that say how to find and trust them."""
    add = parser.add_argument
    add("studies", nargs=nargs, metavar="STUDY", help="a folder, a pinned name, an id or an hf:// address")
    add("--id", metavar="SHA256", help="the id that the study must have")
    add("--offline", action="store_true", help="never download a study")
    add_manifest(parser)


def add_code(parser: argparse.ArgumentParser) -> None:
    about = "your copy of a probe that scores in Python; it is run if its digest is the registered one"
    parser.add_argument("--code", type=Path, action="append", default=[], metavar="FILE", help=about)


def add_scoring(parser: argparse.ArgumentParser) -> None:
    """Adds the flags of every command that gives a study's figures."""
    add_code(parser)
    about = "grades from `judge --rubric correct`, to decide what the rules leave undecided; repeatable"
    parser.add_argument("--graded-by", action="append", default=[], metavar="GRADES", help=about)


def pins_path(args: argparse.Namespace) -> Path | None:
    """Returns --manifest, or else the file beside the launcher. None stands for the working folder's."""
    beside = args.launcher and args.launcher.with_name(MANIFEST)
    return args.manifest or (beside if beside and beside.exists() else None)


def study_options(args: argparse.Namespace) -> Json:
    """Returns the flags of `add_studies` and `add_scoring`, as `api.verify` takes them."""
    flags = {
        key: value
        for key, value in vars(args).items()
        if key in ("code", "check_preregistration", "graded_by")
    }
    return {"id": args.id, "offline": args.offline, "manifest": pins_path(args), **flags}


def named_studies(args: argparse.Namespace) -> list[str] | list[Location]:
    """Returns the studies that are named, or else every pinned study that is not on request."""
    if args.id and len(args.studies) != 1:
        raise InputError("--id goes with exactly one STUDY")
    if args.studies:
        return list(args.studies)
    pinned = PinsFile(pins_path(args)).locations()
    if not pinned:
        raise InputError("no study is pinned here: name a study's folder, or a pins file with --manifest")
    for location in pinned:
        if location.on_request:
            progress(f"{location.name} is on request: {command_line(args, args.command, location.name)}")
    return [location for location in pinned if not location.on_request]


def open_studies(args: argparse.Namespace) -> list[api.ScoredStudy]:
    return [api.open(study, **study_options(args)) for study in named_studies(args)]


def command_line(args: argparse.Namespace, command: str, study: str) -> str:
    """Returns a command on a study, spelled the way this user starts eyechart."""
    import shlex

    words = ["python3", f"{command}.py"] if args.launcher else ["eyechart", command]
    return shlex.join([*words, study, *(["--manifest", str(args.manifest)] if args.manifest else [])])


def print_score(score: Score) -> int:
    """Prints the scorecard, and returns the exit status."""
    import shlex

    misses = f"To see each miss with its image: eyechart report {shlex.quote(score.name)} -o report.html"

    def advice(choices: Sequence[Choice]) -> str:
        if not find_spec("scipy"):
            return "To be told the cheapest choice that is not shown to be worse, install the [report] extra."
        from eyechart.analysis.standings import cheapest

        return str(choice["text"]) if (choice := cheapest(choices)) else ""

    print("\n".join(scorecard(score, misses, advice)))
    return 0 if score.finished else 3


def estimate_table(estimates: list[Estimate]) -> str:
    def row(estimate: Estimate) -> list[str]:
        counts = (estimate.calls, estimate.input_tokens, estimate.output_tokens)
        costs = money(estimate.cost), money(estimate.cost_at_cap)
        return [estimate.model, *(f"{count:,}" for count in counts), *costs]

    return table(
        ["Model", "Calls", "Input tokens", "Output tokens", "Cost", "Cost at the cap"], map(row, estimates)
    )
