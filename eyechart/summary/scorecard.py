"""A score as people read it: a line a call for a small study, a table for each model, then the tally."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from eyechart.core.records import OUTCOMES, Scored
from eyechart.core.verify import Study
from eyechart.summary.circular import circular
from eyechart.summary.ranking import ranking
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text
from eyechart.text import counted, money, percent, printable, span, table

MOST_LISTED = 40  # calls, above which only the tables are shown
_SOFT_SCORES = {"count": "soft score", "vqa": "VQA accuracy", "box": "mean overlap"}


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
        yield from _threshold_table(score, model)
    yield ""
    yield _ranking_table(score)
    yield ""
    yield from verdict(score)


def verdict(score: Score) -> Iterator[str]:
    headline, everything = score.headline, score.everything
    fixed = headline.by(lambda call: call.case.source not in score.adaptive).get(True)
    for noun, groups in (("blind control call", score.controls), ("call", score.copies)):
        if calls := sum(tally.planned for tally in groups.values()):
            yield f"{counted(calls, noun)}{' on altered copies' * (groups is score.copies)} tallied apart"
    if everything.from_prose:
        yield f"{counted(everything.from_prose, 'answer')} read from prose and not from a stated answer"
    if everything.reasons:
        yield printable("unreadable: " + "; ".join(f"{why} ({n:,})" for why, n in everything.reasons.items()))
    if not score.complete:
        possible = f"; accuracy could be from {span(fixed.accuracy_range)}" if fixed else ""
        errors = everything.outcomes["error"]
        yield f"incomplete: {errors} of {everything.planned} calls have no reply{possible}"
        return
    if adaptive := [each for each in score.thresholds if each.source in score.adaptive]:
        calls = sum(each.calls for each in adaptive)
        yield f"{counted(len(adaptive), 'ladder')} measured in {counted(calls, 'call')}"
    if fixed:
        yield f"{fixed.correct} of {fixed.planned} answers matched"


def as_html(text: str, score: Score | None) -> str:
    """For a notebook: the text, and a row for each model, probe and prompt."""
    from html import escape

    rows = [["Model", "Probe", "Prompt", "Correct", "Accuracy", "95% interval"]] if score else []
    for key, tally in score.groups.items() if score else ():
        if score and key[1] not in score.adaptive:
            rows.append([*key, f"{tally.correct} of {tally.planned}", _accuracy(tally), span(tally.interval)])
    for each in score.thresholds if score else ():
        rows.append(
            [
                each.model,
                each.source,
                each.prompt,
                "",
                f"threshold of {each.difficulty}",
                threshold_text(each),
            ]
        )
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
        if target.kind == "json":
            expected = json.dumps(expected)
        elif expected is None:
            expected = [check.get("label", check["pattern"]) for check in target.checks]
        if isinstance(expected, list):
            listed = map(str, expected if target.kind in ("box", "point") else dict.fromkeys(expected))
            expected = ", ".join(listed) or "every label"
        within = f" within {target.tolerance}" if target.tolerance else ""
        shows_read = mark.read is not None and target.kind not in ("regex", "first_line", "contains", "code")
        read = f"read {printable(str(mark.read), 30)}, " * shows_read
        field = f"{printable(target.field, 40)}: " if target.field else ""
        return f"{field}{read}expected {printable(str(expected), 60)}{within}"
    return ""


def _model_table(score: Score, model: str) -> Iterator[str]:
    groups = {
        key: tally for key, tally in score.groups.items() if key[0] == model and key[1] not in score.adaptive
    }
    if not groups:
        return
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
        if tally.fields:
            fields = ", ".join(f"{name} {percent(share)}" for name, share in tally.fields.items())
            yield printable(f"  {labels[key]}, by field: {fields}")
        if turned := circular(score, key):
            share = f"{percent(turned.accuracy)} ({span(turned.interval)})"
            liking = (
                f"; it favours {turned.liked}, with {percent(turned.positions[turned.liked])} of its answers"
                if turned.liked
                else ""
            )
            yield printable(f"  {labels[key]}: right in every rotation {share}{liking}")


def _threshold_table(score: Score, model: str) -> Iterator[str]:
    rows = [
        [
            each.probe + f" ({each.prompt})" * (each.prompt != "default"),
            each.difficulty,
            threshold_text(each),
            f"{each.calls:,}",
        ]
        for each in score.thresholds
        if each.model == model
    ]
    if rows:
        yield from [""] * (model in score.fixed)
        yield table(["Probe", "Difficulty", "Threshold (95% interval)", "Calls"], rows, left=3)


def _ranking_table(score: Score) -> str:
    def seconds(milliseconds: float | None) -> str:
        return "-" if milliseconds is None else f"{milliseconds / 1000:,.2f} s"

    rows = [
        [
            row.model,
            percent(row.accuracy),
            span(row.interval),
            money(row.cost),
            *map(seconds, row.latency_ms.values()),
        ]
        for row in ranking(score)
    ]
    header = ["Model", "Accuracy", "95% interval", "Cost", "Median latency", "95th percentile"]
    shown = slice(1 if score.fixed else 3, None)
    return table([header[0], *header[shown]], ([row[0], *row[shown]] for row in rows))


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
