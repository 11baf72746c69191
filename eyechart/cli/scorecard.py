"""A score as people read it: a line a call for a small study, a table for each model, then the tally."""

from __future__ import annotations

from collections.abc import Iterator

from eyechart.evidence.calls import Call
from eyechart.evidence.study import Study
from eyechart.scoring.marks import OUTCOMES, Mark
from eyechart.scoring.tally import Score, Tally
from eyechart.text import counted, percent, printable, span, table

MOST_LISTED = 40  # calls, above which only the tables are shown


def heading(study: Study, caveats: list[str]) -> Iterator[str]:
    yield printable(f"{study.name}: verified{' against its pin' * study.pinned}")
    yield f"  id {study.id}" if study.id else f"  registration {study.registration.pin}"
    if source := study.manifest.get("preregistration"):
        address = f"hf://datasets/{source.get('dataset')}@{source.get('revision')}/{source.get('path', '')}"
        yield printable(f"  registration published before the run: {address}")
    for caveat in caveats:
        yield printable(f"  note: {caveat}")


def scorecard(score: Score) -> Iterator[str]:
    yield from heading(score.study, score.caveats())
    if score.headline.planned <= MOST_LISTED:
        yield ""
        yield call_table(score.study, list(score.headline))
    for model, usage in score.study.usage.items():
        tokens = f" ({usage.input_tokens:,} tokens in, {usage.output_tokens:,} out)"
        yield ""
        yield printable(model) + (tokens if usage.input_tokens or usage.output_tokens else "")
        yield from _model_table(score, model)
    yield ""
    yield from _verdict(score)


def call_table(study: Study, marked: list[tuple[Call, Mark]], before: list[Mark] | None = None) -> str:
    """A line a call, each miss beside its expected answer. `before` adds the marks of another reading."""
    arms = study.plan.arms
    columns = {
        "Case": [call.case["id"] for call, _ in marked],
        "Model": [call.arm.model for call, _ in marked] if len(study.usage) > 1 else None,
        "Prompt": [call.arm.prompt for call, _ in marked] if len({arm.prompt for arm in arms}) > 1 else None,
        "Rep": [call.rep for call, _ in marked] if any(arm.reps > 1 for arm in arms) else None,
        "Registered": [mark.outcome for mark in before or ()],
        "Outcome": [mark.outcome for _, mark in marked],
        "Reply": [printable(" ".join((call.reply or "")[:500].split()), 48) for call, _ in marked],
        "": [_miss(call, mark) for call, mark in marked],
    }
    shown = {name: cells for name, cells in columns.items() if cells}
    return table(list(shown), zip(*shown.values()), left=len(shown))


def _miss(call: Call, mark: Mark) -> str:
    if mark.outcome == "correct":
        return ""
    expected = call.case.get("answer")
    if expected is None:
        expected = [check.get("label", check["pattern"]) for check in call.case.get("checks", ())]
    if isinstance(expected, list):
        expected = ", ".join(dict.fromkeys(map(str, expected))) or "every label"
    within = f" within {call.case['tolerance']}" if call.case.get("tolerance") else ""
    shows_read = mark.read is not None and call.case["kind"] not in ("regex", "code")
    return (
        f"read {printable(str(mark.read), 30)}, " * shows_read
        + f"expected {printable(str(expected), 60)}{within}"
    )


def _model_table(score: Score, model: str) -> Iterator[str]:
    groups = {key: tally for key, tally in score.groups.items() if key[0] == model}
    labels = {key: key[1] if key[2] == "default" else f"{key[1]} ({key[2]})" for key in groups}
    header = ["Probe", "Accuracy", "95% interval", "Chance", "Constant"]
    header += ["Blind"] * bool(score.controls) + [outcome.capitalize() for outcome in OUTCOMES]
    rows = []
    for key, tally in groups.items():
        blind = [_accuracy(score.controls[key]) if key in score.controls else "-"] * bool(score.controls)
        rows.append(
            [
                labels[key],
                _accuracy(tally),
                span(tally.interval),
                percent(tally.chance),
                percent(tally.best_constant and tally.best_constant[1]),
                *blind,
                *(f"{count:,}" for count in tally.outcomes.values()),
            ]
        )
    yield table(header, rows)
    for key, tally in groups.items():
        if details := "; ".join(_details(tally)):
            yield printable(f"  {labels[key]}: {details}")


def _details(tally: Tally) -> Iterator[str]:
    if tally.soft_score is not None:
        name = "VQA accuracy" if tally.cases[0]["kind"] == "vqa" else "soft score"
        yield f"{name} {percent(tally.soft_score)}"
    shares = {
        "character error rate": tally.character_error_rate,
        "both halves of a pair right": tally.pair_consistency,
        "same answer to both": tally.pair_unchanged,
        "with cells weighted equally": tally.equal_weight_accuracy,
    }
    if "familiar answer" in tally.cases[0].get("lures", ()):
        shares["gave the familiar answer"] = tally.lure_rates.get("familiar answer")
    yield from (f"{name} {percent(share)}" for name, share in shares.items() if share is not None)


def _verdict(score: Score) -> Iterator[str]:
    headline, everything = score.headline, score.everything
    if score.controls:
        yield f"{counted(everything.planned - headline.planned, 'blind control call')} tallied apart"
    if score.complete:
        yield f"{headline.correct} of {headline.planned} answers matched"
    else:
        yield (
            f"incomplete: {everything.outcomes['error']} of {everything.planned} calls have no reply; "
            f"accuracy could be from {span(headline.accuracy_range)}"
        )


def _accuracy(tally: Tally) -> str:
    return percent(tally.accuracy) if tally.complete else span(tally.accuracy_range)
