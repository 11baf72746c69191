"""A score as people read it: the models ranked, then the probes by models, the misses and the tally."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from eyechart.core.records import OUTCOMES, Case, Mark, Scored, Target
from eyechart.core.verify import Study
from eyechart.summary.circular import circular
from eyechart.summary.ranking import ModelRow, ranking
from eyechart.summary.score import Score
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import Threshold, amount, threshold_text
from eyechart.text import counted, money, percent, printable, short_names, span, table

MOST_LISTED = 40  # calls, above which only the tables are shown
TABLE_NAME = "cases"  # of the source that a single case table becomes
_SOFT_SCORES = {"count": "soft score", "vqa": "VQA accuracy", "box": "mean overlap"}


def heading(name: str, study: Study, caveats: Sequence[str]) -> Iterator[str]:
    yield printable(f"{name}: verified{' against its pin' * study.pinned}")
    yield f"  id {study.id}" if study.id else f"  registration {study.registration.pin}"
    for caveat in caveats:
        yield printable(f"  note: {caveat}")


def scorecard(score: Score, misses: str = "") -> Iterator[str]:
    """`misses` says where to see them, in a study that is too large to list its calls."""
    rows = sorted(ranking(score), key=lambda row: -(row.accuracy or 0))
    names = short_names([row.model for row in rows])
    yield from heading(score.name, score.study, score.caveats)
    yield f"\n{_ranking_table(score, rows)}\n"
    if score.fixed:
        yield f"{_accuracy_table(score, names)}\n"
    if score.thresholds:
        yield f"{_threshold_table(score, names)}\n"
    if score.headline.planned <= MOST_LISTED and not score.adaptive:
        yield f"{call_table(score, score.headline.scored)}\n"
    elif misses and score.everything.correct < score.everything.planned:
        yield printable(misses)
    yield from verdict(score)


def verdict(score: Score) -> Iterator[str]:
    headline, everything = score.headline, score.everything
    fixed = headline.by(lambda call: call.case.source not in score.adaptive).get(True)
    for noun, groups in (("blind control call", score.controls), ("call", score.copies)):
        if calls := sum(tally.planned for tally in groups.values()):
            yield f"{counted(calls, noun)}{' on altered copies' * (groups is score.copies)} tallied apart"
    if headline.from_prose:
        yield f"{counted(headline.from_prose, 'answer')} read from prose and not from a stated answer"
    if headline.reasons:
        yield printable("unreadable: " + "; ".join(f"{why} ({n:,})" for why, n in headline.reasons.items()))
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
        field = f"{printable(target.field, 40)}: " if target.field else ""
        if target.kind in ("box", "point"):
            return field + _missed_place(scored.call.case, target, mark)
        expected = target.answer
        if target.kind == "json":
            expected = json.dumps(expected)
        elif expected is None:
            expected = [check.get("label", check["pattern"]) for check in target.checks]
        if isinstance(expected, list):
            expected = ", ".join(map(str, dict.fromkeys(expected))) or "every label"
        within = f" within {target.tolerance}" if target.tolerance else ""
        shows_read = mark.read is not None and target.kind not in ("regex", "first_line", "contains", "code")
        read = f"read {printable(str(mark.read), 30)}, " * shows_read
        why = f" ({mark.reason})" if target.field and mark.reason else ""
        return f"{field}{read}expected {printable(str(expected), 60)}{within}{why}"
    return ""


def _missed_place(case: Case, target: Target, mark: Mark) -> str:
    """In pixels of the image that was sent. An import has no size, so there they stay fractions."""
    size = next((image.size for image in case.images), None)

    def shown(place: Sequence[float]) -> str:
        scaled = (f"{v * size[at % 2]:.0f}" if size else f"{v:.3g}" for at, v in enumerate(place))
        return f"[{', '.join(scaled)}]"

    read = "" if mark.read is None else f"read {shown(mark.read)}, "
    overlap = f", overlap {percent(mark.credit)}" if read and mark.credit is not None else ""
    return f"{read}expected {shown(target.answer)}{' px' * bool(size)}{overlap}"


def _ranking_table(score: Score, rows: Sequence[ModelRow]) -> str:
    """Without the columns that would be empty."""

    def seconds(milliseconds: float | None) -> str:
        return "-" if milliseconds is None else f"{milliseconds / 1000:,.2f} s"

    tallies = [score.models[row.model] for row in rows]
    counted_in = [score.fixed.get(row.model, tally) for row, tally in zip(rows, tallies)]
    of_accuracy = {
        "Correct": [f"{row.correct:,} of {row.planned:,}" for row in rows],
        "Accuracy": list(map(_accuracy, counted_in)),
        "95% interval": [span(row.interval) for row in rows],
    }
    columns = {
        "Model": [row.model for row in rows],
        **(of_accuracy if score.fixed else {"Calls": [f"{row.planned:,}" for row in rows]}),
        **{name.capitalize(): [f"{t.outcomes[name]:,}" for t in counted_in] for name in OUTCOMES[2:]},
        "Tokens in, out": ["{:,}, {:,}".format(*t.usage[:2]) if any(t.usage[:2]) else "-" for t in tallies],
        "Cost": [money(row.cost) for row in rows],
        "Median time": [seconds(row.latency_ms["median"]) for row in rows],
    }
    shown = {name: cells for name, cells in columns.items() if set(cells) - {"-", "0", "0.00 s"}}
    return table(list(shown), zip(*shown.values()))


def _accuracy_table(score: Score, names: dict[str, str]) -> str:
    """A row for each source and prompt, with a row under it for each further figure that it has."""
    rows, alone = [], len(names) == 1
    for source, prompt in dict.fromkeys(key[1:] for key in score.groups if key[1] not in score.adaptive):
        keys = [(model, source, prompt) for model in names]
        tallies = [score.groups.get(key) for key in keys]
        first = next(filter(None, tallies))
        baselines = percent(first.chance), percent(first.best_constant and first.best_constant[1])
        cells = [_accuracy(tally) if tally else "-" for tally in tallies]
        rows.append([_label(source, prompt), *baselines, *cells, *[span(first.interval)] * alone])
        details = [_details(score, key) if key in score.groups else {} for key in keys]
        for name in dict.fromkeys(name for own in details for name in own):
            rows.append([f"  {name}", "", "", *(own.get(name, "-") for own in details), *[""] * alone])
    header = ["Accuracy", "95% interval"] if alone else names.values()
    title = "Accuracy, beside that of guessing and of always giving the one best answer"
    return f"{title}\n" + table([_heading_of_sources(score), "Guessing", "One answer", *header], rows)


def _details(score: Score, key: tuple[str, str, str]) -> dict[str, str]:
    tally, turned = score.groups[key], circular(score, key)
    shares = {
        **{f"field {printable(name, 40)}": share for name, share in tally.fields.items()},
        **{_SOFT_SCORES.get(kind, kind): share for kind, share in tally.soft_scores.items()},
        "character error rate": tally.character_error_rate,
        "both halves of a pair right": tally.pair_consistency,
        "same answer to both": tally.pair_unchanged,
        "with cells weighted equally": tally.equal_weight_accuracy,
        "right in every rotation": turned and turned.accuracy,
    }
    if "familiar answer" in tally.cases[0].targets[0].lures:
        shares["gave the familiar answer"] = tally.lure_rates.get("familiar answer")
    details = {name: percent(share) for name, share in shares.items() if share is not None}
    if turned and turned.liked:
        details["favours the position"] = f"{turned.liked} ({percent(turned.positions[turned.liked])})"
    if key in score.controls:
        details["blind, with grey images"] = _accuracy(score.controls[key])
    return details


def _threshold_table(score: Score, names: dict[str, str]) -> str:
    ladders: dict[tuple[str, str], dict[str, Threshold]] = {}
    for each in score.thresholds:
        ladders.setdefault((each.source, each.prompt), {})[each.model] = each
    rows = []
    for by_model in ladders.values():
        first = next(iter(by_model.values()))
        ends = f"{first.levels[0][0]:g} to {amount(first.levels[-1][0], first.unit)}"
        cells = (threshold_text(by_model[model], short=True) if model in by_model else "-" for model in names)
        rows.append(
            [
                _label(first.probe, first.prompt),
                ends if first.unit and first.source == first.probe else f"{first.difficulty}: {ends}",
                *cells,
            ]
        )
    header = [_heading_of_sources(score), "From easiest to hardest", *names.values()]
    title = "Thresholds: where accuracy has fallen halfway to guessing, with 95% intervals"
    return f"{title}\n{table(header, rows, left=len(header))}"


def _heading_of_sources(score: Score) -> str:
    registration = score.study.registration
    brought = registration.imported or TABLE_NAME in registration.sources
    brought = brought or any(source.dataset for source in registration.sources.values())
    return (
        "Cases" if brought or any(i.file for case in score.headline.cases for i in case.images) else "Probe"
    )


def _label(source: str, prompt: str) -> str:
    return ("the table" if source == TABLE_NAME else source) + f" ({prompt})" * (prompt != "default")


def _accuracy(tally: Tally) -> str:
    return percent(tally.accuracy) if tally.complete else span(tally.accuracy_range)
