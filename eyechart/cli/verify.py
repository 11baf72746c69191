"""`eyechart verify`: both layers, and nothing scored."""

from __future__ import annotations

import argparse

from eyechart.cli.options import add_studies
from eyechart.cli.scorecard import heading
from eyechart.cli.studies import for_each_target, open_target
from eyechart.evidence.pins import Target
from eyechart.scoring.marks import require_checks
from eyechart.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_studies(parser, "*")


def main(args: argparse.Namespace) -> int:
    return for_each_target(args, _verify_target)


def _verify_target(args: argparse.Namespace, target: Target) -> int:
    study = open_target(args, target)
    require_checks(study)
    registration = study.registration
    print("\n".join(heading(study, study.caveats())))
    print(f"  {counted(len(registration.cases), 'case')} with checks", end=", ")
    print(
        f"{counted(len(registration.images()), 'image')} and {counted(len(study.calls), 'planned call')} hold"
    )
    if "imported" in registration.header:
        print("  cannot apply, as an import has no requests or images: image digests, and each request's")
        print("  prompt and image against its case")
    if unanswered := sum(call.reply is None for call in study.calls):
        print(f"  incomplete: no reply to {counted(unanswered, 'call')}")
    return 3 if unanswered and study.stage == "journal" else 0
