"""A score as people read it: the models ranked, then the probes by models, the misses and the tally."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import OUTCOMES, Scored
from eyechart.core.verify import Study
from eyechart.summary.circular import circular
from eyechart.summary.ranking import Ranked, ranking, ranking_table
from eyechart.summary.score import Score
from eyechart.summary.tally import GroupKey, group_key
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import (
    accuracy_text,
    incomplete_text,
    label_columns,
    reply_text,
    sources_heading,
    task_names,
    value_text,
    wanted,
)
from eyechart.text import TextTable, counted, percent, printable, short_names, source_text, span

MOST_LISTED = 40  # calls, above which only the tables are shown
_SOFT_SCORES = {"count": "soft score", "vqa": "VQA accuracy", "box": "mean overlap"}


def heading(name: str, study: Study, caveats: Sequence[str]) -> Iterator[str]:
    yield printable(f"{name}: verified{' against its pin' * study.pinned}")
    yield f"  id {study.id}" if study.id else f"  registration {study.registration.pin}"
    for caveat in caveats:
        yield printable(f"  note: {caveat}")


def scorecard(score: Score, misses: str = "") -> Iterator[str]:
    """`misses` says where to see them, in a study that is too large to list its calls."""
    models = ranking(score)
    yield from heading(score.name, score.study, score.caveats)
    yield f"\n{ranking_table(models)._replace(title='')}\n"
    if score.fixed:
        yield f"{_accuracy_table(score, models)}\n"
    if score.thresholds:
        yield f"{threshold_table(score, models)}\n"
    if reasons := "\n".join(_not_followed(score)):
        yield f"Where the question was not followed\n{reasons}\n"
    if score.headline.planned <= MOST_LISTED and not score.adaptive:
        yield f"{call_table(score, score.headline.scored)}\n"
    elif misses and score.everything.correct < score.everything.planned:
        yield printable(misses)
    yield from verdict(score)


def verdict(score: Score) -> Iterator[str]:
    headline = score.headline
    fixed = headline.by(lambda call: call.case.source not in score.adaptive).get(True)
    if calls := sum(tally.planned for tally in score.controls.values()):
        yield f"{counted(calls, 'blind control call')} tallied apart"
    if calls := sum(tally.planned for tally in score.copies.values()):
        yield f"{counted(calls, 'call')} on altered copies tallied apart"
    if headline.from_prose:
        yield f"{counted(headline.from_prose, 'answer')} read from prose and not from a stated answer"
    if headline.reasons:
        yield printable("unreadable: " + "; ".join(f"{why} ({n:,})" for why, n in headline.reasons.items()))
    if not score.complete:
        possible = f"; accuracy could be from {span(fixed.accuracy_range)}" if fixed else ""
        yield incomplete_text(score) + possible
        return
    if adaptive := [each for each in score.thresholds if each.source in score.adaptive]:
        practice = sum(wording["calls"] for each in adaptive for wording in each.practice)
        calls = practice + sum(each.calls for each in adaptive)
        practised = f", of which {practice:,} were practice" * bool(practice)
        yield f"{counted(len(adaptive), 'ladder')} measured in {counted(calls, 'call')}{practised}"
    if fixed:
        yield f"{fixed.correct} of {fixed.planned} answers matched"


def _not_followed(score: Score) -> Iterator[str]:
    names = short_names(score.models)
    tasks = task_names((fit.model, fit.source, fit.prompt) for fit in score.thresholds)
    for fit in score.thresholds:
        if fit.verdict == "not_followed":
            yield printable(f"  {names[fit.model]}, {tasks[fit.source, fit.prompt]}: {fit.reason}")


def page_tables(score: Score) -> list[TextTable]:
    """For a notebook or a dataset's card, which have room for a row for each model, source and prompt."""
    models = ranking(score)
    tables = ranking_table(models), _group_table(score), threshold_table(score, models)
    return [each for each in tables if each.rows]


def as_html(text: str, score: Score | None) -> str:
    """For a notebook: the text, and the score's tables."""
    from eyechart.summary.markup import html_table, html_text

    return html_text("pre", text) + "".join(map(html_table, page_tables(score) if score else ()))


def call_table(score: Score, scored: Sequence[Scored], before: Sequence[Scored] = ()) -> str:
    """A line a call, each miss beside its expected answer. `before` adds the outcomes of another reading."""
    calls = [each.call for each in scored]
    columns = {
        "Case": [call.case.id for call in calls],
        **label_columns(list(map(group_key, calls)), score.groups),
    }
    if any(arm.reps > 1 for arm in score.study.plan.schedule.arms):
        columns["Rep"] = [str(call.rep) for call in calls]
    if before:
        columns["Registered"] = [each.outcome for each in before]
    columns["Outcome"] = [each.outcome for each in scored]
    columns["Reply"] = [reply_text(call, 48) for call in calls]
    columns[""] = list(map(_miss, scored))
    return str(TextTable.of_columns("", columns, len(columns)))


def _miss(scored: Scored) -> str:
    """The first target that was missed."""
    case = scored.call.case
    for target, mark in zip(case.targets, scored.marks):
        if mark.outcome == "correct":
            continue
        text = f"expected {printable(wanted(target, case) or 'every label', 60)}"
        if target.kind in PLACE_KINDS:
            if mark.read is not None and mark.credit is not None:
                text += f", overlap {percent(mark.credit)}"
        elif target.tolerance:
            text += f" within {target.tolerance}"
        if mark.read is not None and target.kind not in ("regex", "first_line", "contains", "code"):
            text = f"read {printable(value_text(mark.read, target, case).removesuffix(' px'), 30)}, {text}"
        if target.field:
            text = f"{printable(target.field, 40)}: {text}" + (f" ({mark.reason})" if mark.reason else "")
        return text
    return ""


def _accuracy_table(score: Score, models: Sequence[Ranked]) -> TextTable:
    """A row for each source and prompt, with a row under it for each further figure that it has."""
    names = short_names(each.model for each in models)
    rows, alone = [], len(names) == 1
    for task, label in task_names(key for key in score.groups if key[1] not in score.adaptive).items():
        keys = [(model, *task) for model in names]
        tallies = [score.groups.get(key) for key in keys]
        first = next(filter(None, tallies))
        baselines = percent(first.chance), percent(first.best_constant and first.best_constant[1])
        cells = [accuracy_text(tally) if tally else "-" for tally in tallies]
        rows.append([label, *baselines, *cells, *[span(first.interval)] * alone])
        details = [_details(score, key) if key in score.groups else {} for key in keys]
        for name in dict.fromkeys(name for own in details for name in own):
            rows.append([f"  {name}", "", "", *(own.get(name, "-") for own in details), *[""] * alone])
    header = ["Accuracy", "95% interval"] if alone else names.values()
    title = "Accuracy, beside that of guessing and of always giving the one best answer"
    return TextTable(title, [_heading_of_sources(score), "Guessing", "One answer", *header], rows)


def _group_table(score: Score) -> TextTable:
    groups = {key: tally for key, tally in score.groups.items() if key[1] not in score.adaptive}
    labels = {
        _heading_of_sources(score): [source_text(source) for _, source, _ in groups],
        **label_columns(list(groups)),
    }
    tallies = groups.values()
    figures = {
        "Accuracy": list(map(accuracy_text, tallies)),
        "95% interval": [span(tally.interval) for tally in tallies],
        **{name.capitalize(): [f"{tally.outcomes[name]:,}" for tally in tallies] for name in OUTCOMES},
    }
    return TextTable.of_columns("Accuracy", {**labels, **figures}, len(labels)).trimmed(("-", "0"))


def _details(score: Score, key: GroupKey) -> dict[str, str]:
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
        details["blind, with grey images"] = accuracy_text(score.controls[key])
    return details


def threshold_table(score: Score, models: Sequence[Ranked]) -> TextTable:
    """A row for each ladder, and a column for each model."""
    names = short_names(each.model for each in models)
    fits = {(fit.model, fit.source, fit.prompt): fit for fit in score.thresholds}
    rows = []
    for task, label in task_names(fits).items():
        own = [fits.get((model, *task)) for model in names]
        cells = (threshold_text(fit, short=True) if fit else "-" for fit in own)
        first = next(filter(None, own))
        rows.append([label + " (custom)" * first.custom, first.range_text, *cells])
    header = [_heading_of_sources(score), "From easiest to hardest", *names.values()]
    title = "Thresholds: where accuracy has fallen halfway to guessing, with 95% intervals"
    return TextTable(title, header, rows, len(header))


def _heading_of_sources(score: Score) -> str:
    sources = score.study.registration.sources
    return sources_heading((sources[source], tally) for (_, source, _), tally in score.groups.items())
