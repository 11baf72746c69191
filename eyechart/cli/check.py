"""`fetch`, `verify` and `score`: the commands that check a study with nothing installed."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial

from eyechart import api
from eyechart.cli.common import add_scoring, add_studies, named_studies, print_score, share, study_options
from eyechart.cli.terminal import complain, progress
from eyechart.errors import EyechartError
from eyechart.summary.caveats import study_caveats
from eyechart.summary.export import score_json
from eyechart.summary.gates import gate
from eyechart.summary.results import Results, call_row
from eyechart.summary.score import Score
from eyechart.summary.scorecard import call_table, heading, joint_rankings
from eyechart.text import counted, printable


def fetch_flags(parser: ArgumentParser) -> None:
    add_studies(parser, "*")


def fetch_command(args: Namespace) -> int:
    return _for_each(args, _fetch, apart=False)


def verify_flags(parser: ArgumentParser) -> None:
    _study_flags(parser)
    about = "draw the built-in probes' cases again, and compare their pixels and answers; needs the install"
    parser.add_argument("--redraw", action="store_true", help=about)


def _study_flags(parser: ArgumentParser) -> None:
    add_studies(parser, "*")
    about = "look on the Hub for the registration that a study says was published before its run"
    parser.add_argument("--check-preregistration", action="store_true", help=about)


def verify_command(args: Namespace) -> int:
    return _for_each(args, _verify)


def score_flags(parser: ArgumentParser) -> None:
    _study_flags(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a JSON object a study")
    form.add_argument("--calls", action="store_true", help="print a JSON line a call")
    parser.add_argument(
        "--reread", action="store_true", help="use today's rules, and list the calls that move"
    )
    about = "exit with status 4 if a model's accuracy is under X, such as 0.9"
    parser.add_argument("--min-accuracy", type=share, metavar="X", help=about)
    about = "the same if it finds less than X of the cases with this answer; repeatable"
    parser.add_argument("--min-recall", type=_least_recall, action="append", metavar="ANSWER=X", help=about)
    about = "the same if it gets less than X of the way up its ladders, on average"
    parser.add_argument("--min-reach", type=share, metavar="X", help=about)
    add_scoring(parser)


def _least_recall(text: str) -> tuple[str, float]:
    answer, _, least = text.rpartition("=")
    if not answer:
        raise ArgumentTypeError(
            f"must be an answer and a share, such as yes=0.9, not '{printable(text, 40)}'"
        )
    return answer, share(least)


def score_command(args: Namespace) -> int:
    scored: list[Score] = []
    as_text = not (args.json or args.calls)
    status = _for_each(args, partial(_score, scored.append if as_text else lambda _: None), apart=as_text)
    for table in joint_rankings(scored) if len(scored) > 1 else ():
        print(f"\n{table}")
    return status


def _for_each(args: Namespace, act: Callable[[Namespace, api.StudyLike], int], *, apart: bool = True) -> int:
    """Go on past a study that fails, and return the gravest status. `apart` puts a blank line between two."""
    statuses: list[int] = []
    for study in named_studies(args):
        if statuses and apart:
            print()
        try:
            statuses.append(act(args, study))
        except EyechartError as error:
            statuses.append(complain(error))
    return min(filter(None, statuses), default=0)


def _fetch(args: Namespace, study: api.StudyLike) -> int:
    folder, downloaded = api.fetch(study, **study_options(args))
    name = getattr(study, "name", study)
    print(printable(f"{name}: {'fetched into' if downloaded else 'already in'} {folder}, and it holds"))
    return 0


def _verify(args: Namespace, name: api.StudyLike) -> int:
    opened = api.verify(name, **study_options(args))
    study, registration = opened.verified, opened.verified.registration
    print("\n".join(heading(opened.name, study, study_caveats(study))))
    cases, images = counted(len(registration.cases), "case"), counted(len(study.images()), "image")
    print(f"  {cases} with checks, {images} and {counted(len(study.calls), 'planned call')} hold")
    if registration.imported:
        print("  cannot apply, as an import has no requests or images: image digests, and each request's")
        print("  prompt and image against its case")
    if args.redraw:
        redrawn = opened.redraw()
        cases, images = counted(redrawn.cases, "case"), counted(redrawn.images, "image")
        print(f"  drawn again: the answers of {cases} and the pixels of {images} are the probes' own")
        for source, why in redrawn.unchecked.items():
            print(printable(f"  not drawn again: {source}, since {why}"))
    if unanswered := sum(call.reply is None and not call.given_up for call in study.calls):
        print(f"  incomplete: no reply to {counted(unanswered, 'call')}")
    return 3 if unanswered and study.contents.stage == "journal" else 0


def _score(collect: Callable[[Score], None], args: Namespace, name: api.StudyLike) -> int:
    study = api.open(name, **study_options(args))
    if not study.verified.calls and not args.studies:
        progress(f"{study.name} is a registration, with no calls to score")
        return 0
    score = study.reread() if args.reread else study.score
    both = zip(score.scored, study.score.scored) if args.reread else ()
    moved = [(now, before) for now, before in both if now.outcome != before.outcome]
    verdict = None
    gated = args.min_recall or (args.min_accuracy, args.min_reach) != (None, None)
    if gated and score.complete:
        # An answer that is given twice must reach both of its minimums.
        verdict = gate(score, args.min_accuracy, dict(sorted(args.min_recall or ())), args.min_reach)
    if args.calls:
        for caveat in score.caveats:
            progress(f"note: {caveat}")
        sys.stdout.writelines(json.dumps(row) + "\n" for row in Results([score]).calls())
    elif args.json:
        moved_rows = [
            {
                **call_row(now, score.rules),
                "registered_read": before.read,
                "registered_outcome": before.outcome,
            }
            for now, before in moved
        ]
        more = {"moved": moved_rows} if args.reread else {}
        print(json.dumps({**score_json(score), **more, **({} if verdict is None else {"gate": verdict.row})}))
    else:
        print_score(score)
        if args.reread:
            registered = f"{study.score.headline.correct} of {study.score.headline.planned} correct"
            print(f"\n{counted(len(moved), 'call')} moved from the registered reading ({registered})")
        if moved:
            print(call_table(score, *zip(*moved)))
    collect(score)
    if verdict is None:
        return 0 if score.finished and not gated else 3
    print(repr(verdict), file=sys.stderr if args.json or args.calls else sys.stdout)
    return 0 if verdict else 4
