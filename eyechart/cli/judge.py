"""`eyechart judge`: have a model label reasoning traces, as a study of its own that names its parent."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from eyechart.cli import complain, progress
from eyechart.cli.options import add_code, add_output, add_studies, positive
from eyechart.cli.run_models import add_models, models_from
from eyechart.cli.studies import open_scores
from eyechart.errors import InputError
from eyechart.evidence.layout import INPUTS, MANIFEST
from eyechart.evidence.registration import Registration
from eyechart.evidence.study import Study
from eyechart.evidence.verify import verify
from eyechart.scoring.tally import Score, score
from eyechart.text import counted, printable

if TYPE_CHECKING:
    from eyechart.recording.order import Order

JUDGE = "anthropic:claude-sonnet-4-6"
RUBRIC = "occlusion"


def add_arguments(parser: ArgumentParser) -> None:
    add_studies(parser)
    add_output(parser, "DIR", "the judgment's folder; for several studies, a folder of them", required=False)
    add = parser.add_argument
    add("--rubric", metavar="FILE", help=f"a rubric of your own (default: {RUBRIC})")
    add("--include-bias-congruent", action="store_true", help="ignore the rubric's `where`: take both orders")
    add("--limit", type=positive, metavar="N", help="label N traces, spread over models and prompts")
    add("--concurrency", type=positive, metavar="N", help="calls at once (default: 10)")
    add("--budget", type=float, metavar="AMOUNT", help="stop at this cost; several studies share it equally")
    add("--resume", action="store_true", help="send the traces that have no reply")
    add("--dry-run", action="store_true", help="send nothing: print the calls, tokens and cost")
    add("--json", action="store_true", help="print a JSON object a judgment")
    add_models(parser)
    add_code(parser)
    parser.epilog = f"The judge is {JUDGE} unless --model names another."


def main(args: Namespace) -> int:
    from eyechart.cli.analyse_judgments import print_labels
    from eyechart.recording.run import carry_out, check_ready

    if not (args.output or args.dry_run):
        raise InputError("name a folder for the judgment: -o DIR")
    scores = open_scores(args)
    for parent in scores:
        for caveat in parent.caveats():
            progress(f"note: {parent.study.name}: {caveat}")
    # Whatever can be refused is refused for every study before the first paid call.
    orders = {folder: _order(args, study, folder) for folder, study in _folders(args, scores).items()}
    if args.dry_run:
        return _dry_run(args, list(orders.values()))
    # As in `run`, resuming what is sealed already needs no key.
    unsent = [folder for folder in orders if args.model or not (folder / MANIFEST).exists()]
    for folder in unsent:
        check_ready(orders[folder].options)
    done = []
    for folder, order in orders.items():
        stopped = carry_out(order, folder, resume=args.resume)[1] if folder in unsent else None
        done.append(score(verify(folder)))
        if stopped:
            print_labels(done, as_json=args.json)
            status = complain(stopped)
            progress("To go on, give the same command with --resume")
            return status
    return print_labels(done, as_json=args.json)


def _folders(args: Namespace, scores: list[Score]) -> dict[Path, Study]:
    output: Path = args.output or Path()
    studies = [each.study for each in scores]
    if len(studies) == 1:
        return {output: studies[0]}
    return {output / f"{study.folder.resolve().name}-{str(study.id)[:8]}": study for study in studies}


def _order(args: Namespace, study: Study, folder: Path) -> Order:
    from eyechart.cli.presenting import keep_out_of_evidence
    from eyechart.recording.folder import refuse_overwriting
    from eyechart.recording.journal import read_begun
    from eyechart.recording.order import Options, Order
    from eyechart.recording.resuming import last_options

    earlier = begun = None
    if args.output:
        keep_out_of_evidence(folder)
        begun = read_begun(folder)
        earlier = verify(folder) if (folder / INPUTS).exists() else None
        if (
            (earlier.registration.header.get("parent") != study.id)
            if earlier
            else (folder / INPUTS).parent.exists()
        ):
            raise InputError(
                f"{folder} holds something other than a judgment of {study.name}; give -o a new folder"
            )
        refuse_overwriting(folder, resume=args.resume or args.dry_run)
    stored = last_options(begun) if begun and args.resume else {}
    budget = stored.get("budget") if args.budget is None else args.budget / len(args.studies)
    models = models_from(args, stored.get("models") or [{"name": JUDGE}])
    options = Options(models, concurrency=args.concurrency or stored.get("concurrency"), budget=budget)
    return Order(options, _placing(args, study, earlier))


def _placing(args: Namespace, study: Study, earlier: Study | None) -> Callable[[Path], Registration]:
    """A resumed judgment keeps its registration; flags that are given again must lead to the same one."""
    from eyechart.analysis.judging.rubric import load_rubric
    from eyechart.analysis.judging.traces import judgment_contents
    from eyechart.evidence.writing import write_registration

    if earlier and args.resume and not (args.rubric or args.limit or args.include_bias_congruent):
        return lambda _: earlier.registration
    rubric = load_rubric(args.rubric or RUBRIC)
    if args.include_bias_congruent:
        rubric = rubric._replace(where={})
    header, cases = judgment_contents(study, rubric, args.limit)
    if earlier is None:
        return lambda folder: write_registration(folder, header, cases)
    there = earlier.registration
    if (there.header["probes"], list(there.cases.values())) != (header["probes"], cases):
        raise InputError(
            f"{there.folder} was begun with another rubric or other traces; give -o a new folder"
        )
    return lambda _: there


def _dry_run(args: Namespace, orders: list[Order]) -> int:
    from eyechart.cli.dry_run import estimate_table
    from eyechart.recording.order import rehearse

    for order in orders:
        plan, estimates = rehearse(order)
        registration = plan.registration
        if args.json:
            models = [each._asdict() for each in estimates]
            print(
                json.dumps(
                    {"parent": registration.header["parent"], "traces": plan.cases, "estimates": models}
                )
            )
        else:
            print(printable(f"{registration.name}: {counted(plan.cases, 'trace')} to label"))
            print(f"\n{estimate_table(estimates)}\n")
    progress("Tokens are estimates, and a cost needs --price. Nothing was sent or written.")
    return 0
