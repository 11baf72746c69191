"""`eyechart run --dry-run`: the calls, tokens and cost of a plan, and the least that it could show."""

from __future__ import annotations

from argparse import Namespace

from eyechart.cli.run_inputs import order_from
from eyechart.evidence.plan import Plan
from eyechart.protocols.base import Json
from eyechart.recording.money import Estimate
from eyechart.recording.order import rehearse
from eyechart.scoring.intervals import smallest_difference
from eyechart.text import counted, printable, table


def dry_run(args: Namespace) -> int:
    order, _ = order_from(args)
    plan, estimates = rehearse(order)
    size = f"{counted(plan.size, 'call')} on {counted(plan.cases, 'case')}"
    print(printable(f"{plan.registration.name}: {size}"))
    if args.resume:
        print("This is the whole plan, with any calls that have their reply already.")
    print(f"\n{estimate_table(estimates)}")
    unpriced = [
        model.name for model in order.options.models if model.hosted and "price" not in model.settings
    ]
    print("\nTokens are estimates.")
    if unpriced:
        print(printable(f"No price for {', '.join(unpriced)}: give --price, or price in the study file."))
    elif any(each.cost is not None for each in estimates):
        print(f"Estimated cost: {_money(sum(each.cost or 0 for each in estimates))}")
    print("\nThe smallest difference this plan can detect between two models or prompts, at 80% power:")
    print(table(["Probe", "Cases", "Difference"], _detectable(plan)))
    print("\nNothing was sent or written.")
    return 0


def estimate_table(estimates: list[Estimate]) -> str:
    header = ["Model", "Calls", "Input tokens", "Output tokens", "Cost", "Cost at the cap"]
    return table(header, map(_row, estimates))


def _row(each: Estimate) -> list[str]:
    counts = (each.calls, each.input_tokens, each.output_tokens)
    return [each.model, *(f"{count:,}" for count in counts), _money(each.cost), _money(each.cost_at_cap)]


def _money(amount: float | None) -> str:
    return "-" if amount is None else f"{amount:,.{2 if amount >= 1 else 4}f}"


def _detectable(plan: Plan) -> list[tuple[str, str, str]]:
    by_probe: dict[str, dict[str, Json]] = {}
    for case, arm, _ in plan.slots():
        if "control" not in case:
            by_probe.setdefault(arm.probe, {})[case["id"]] = case
    return [
        (probe, f"{len(cases):,}", f"{100 * smallest_difference(cases.values()):.0f} points")
        for probe, cases in by_probe.items()
    ]
