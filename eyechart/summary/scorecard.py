"""A score as people read it: a line a call for a small study, a table for each model, then the tally."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eyechart.core.records import OUTCOMES, Scored
from eyechart.core.verify import Study
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.text import counted, percent, printable, span, table

MOST_LISTED = 40  # calls, above which only the tables are shown
_SOFT_SCORES = {"count": "soft score", "vqa": "VQA accuracy"}


def heading(name: str, study: Study, caveats: Sequence[str]) -> Iterator[str]:
    yield printable(f"{name}: verified{' against its pin' * study.pinned}")
    yield f"  id {study.id}" if study.id else f"  registration {study.registration.pin}"
    for caveat in caveats:
        yield printable(f"  note: {caveat}")


def scorecard(score: Score) -> Iterator[str]:
    listed = score.headline.planned <= MOST_LISTED
    yield from heading(score.name, score.study, score.caveats)
    if listed:
        yield ""
        yield call_table(score, score.headline.scored)
    for model, tally in score.models.items():
        sent, made, _ = tally.usage
        yield ""
        yield printable(model) + (f" ({sent:,} tokens in, {made:,} out)" if sent or made else "")
        yield from _model_table(score, model)
    yield ""
    yield from verdict(score)


def verdict(score: Score) -> Iterator[str]:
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


def as_html(text: str, score: Score | None) -> str:
    """For a notebook: the text, and a row for each model, probe and prompt."""
    from html import escape

    rows = [["Model", "Probe", "Prompt", "Correct", "Accuracy", "95% interval"]] if score else []
    for key, tally in score.groups.items() if score else ():
        rows.append([*key, f"{tally.correct} of {tally.planned}", _accuracy(tally), span(tally.interval)])
    cells = (
        "".join(f"<{tag}>{escape(printable(cell))}</{tag}>" for cell in row)
        for place, row in enumerate(rows)
        for tag in ["td" if place else "th"]
    )
    return f"<pre>{escape(text)}</pre><table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def call_table(score: Score, scored: Sequence[Scored], before: Sequence[Scored] = ()) -> str:
    """A line a call, each miss beside its expected answer. `before` adds the outcomes of another reading."""
    arms, calls = score.study.plan.schedule.arms, [each.call for each in scored]
    columns = {
        "Case": [call.case.id for call in calls],
        "Model": [call.model for call in calls] if len(score.models) > 1 else None,
        "Prompt": [call.prompt for call in calls] if len({arm.prompt.id for arm in arms}) > 1 else None,
        "Rep": [call.rep for call in calls] if any(arm.reps > 1 for arm in arms) else None,
        "Registered": [each.outcome for each in before],
        "Outcome": [each.outcome for each in scored],
        "Reply": [printable(" ".join((call.reply or "")[:500].split()), 48) for call in calls],
        "": list(map(_miss, scored)),
    }
    shown = {name: cells for name, cells in columns.items() if cells}
    return table(list(shown), zip(*shown.values()), left=len(shown))


def _miss(scored: Scored) -> str:
    """The first target that was missed."""
    for target, mark in zip(scored.call.case.targets, scored.marks):
        if mark.outcome == "correct":
            continue
        expected = target.answer
        if expected is None:
            expected = [check.get("label", check["pattern"]) for check in target.checks]
        if isinstance(expected, list):
            expected = ", ".join(dict.fromkeys(map(str, expected))) or "every label"
        within = f" within {target.tolerance}" if target.tolerance else ""
        shows_read = mark.read is not None and target.kind not in ("regex", "code")
        read = f"read {printable(str(mark.read), 30)}, " * shows_read
        return f"{read}expected {printable(str(expected), 60)}{within}"
    return ""


def _model_table(score: Score, model: str) -> Iterator[str]:
    groups = {key: tally for key, tally in score.groups.items() if key[0] == model}
    labels = {key: key[1] if key[2] == "default" else f"{key[1]} ({key[2]})" for key in groups}
    header = ["Probe", "Accuracy", "95% interval", "Chance", "Constant"]
    header += ["Blind"] * bool(score.controls) + [outcome.capitalize() for outcome in OUTCOMES]
    rows = []
    for key, tally in groups.items():
        blind = [_accuracy(score.controls[key]) if key in score.controls else "-"] * bool(score.controls)
        baselines = percent(tally.chance), percent(tally.best_constant and tally.best_constant[1])
        counts = (f"{count:,}" for count in tally.outcomes.values())
        rows.append([labels[key], _accuracy(tally), span(tally.interval), *baselines, *blind, *counts])
    yield table(header, rows)
    for key, tally in groups.items():
        if details := "; ".join(_details(tally)):
            yield printable(f"  {labels[key]}: {details}")


def _details(tally: Tally) -> Iterator[str]:
    shares = {
        **{_SOFT_SCORES.get(kind, kind): share for kind, share in tally.soft_scores.items()},
        "character error rate": tally.character_error_rate,
        "both halves of a pair right": tally.pair_consistency,
        "same answer to both": tally.pair_unchanged,
        "with cells weighted equally": tally.equal_weight_accuracy,
    }
    if "familiar answer" in tally.cases[0].targets[0].lures:
        shares["gave the familiar answer"] = tally.lure_rates.get("familiar answer")
    yield from (f"{name} {percent(share)}" for name, share in shares.items() if share is not None)


def _accuracy(tally: Tally) -> str:
    return percent(tally.accuracy) if tally.complete else span(tally.accuracy_range)
