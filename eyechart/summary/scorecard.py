"""A score as people read it: the models ranked, then the probes by models, the misses and the tally."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.records import Scored
from eyechart.core.verify import Study
from eyechart.summary import views
from eyechart.summary.choices import Choice
from eyechart.summary.given import disagreement_table
from eyechart.summary.items import field_in_words
from eyechart.summary.results import Results, identity
from eyechart.summary.score import Score
from eyechart.summary.tally import group_key
from eyechart.summary.wording import incomplete_text, label_columns, reply_text, value_text, wanted
from eyechart.text import TextTable, counted, paragraph, percent, printable, span

MOST_LISTED = 40  # calls, above which only the tables are shown


def heading(name: str, study: Study, caveats: Sequence[str]) -> Iterator[str]:
    return views.heading(name, study.pinned, identity(study), caveats)


def scorecard(
    score: Score, misses: str = "", cheapest: Callable[[Sequence[Choice]], str] = lambda choices: ""
) -> Iterator[str]:
    """`misses` says where to see the misses of a study too large to list. `cheapest` advises on choices."""
    results = Results([score])
    (ranking,) = results.rankings
    models = [row["name"] for row in ranking.rows]
    yield from heading(score.name, score.study, score.caveats)
    yield f"\n{views.ranking_table(ranking.rows, whole_names=True)._replace(title='')}\n"
    (choices,) = results.choices
    if sum(choice.row["expense"] is not None for choice in choices) > 1 and (advice := cheapest(choices)):
        yield f"{paragraph(advice)}\n"
    unranked = [name for name in results.names.values() if name not in models]
    # The table of a model's three answers has its own thresholds too.
    alone = {row["name"] for row in results.why} == {*models} and len(models) == 1
    unscored = [scored.call.case.id for scored in score.headline if scored.call.case.unscored]
    groups = results.groups if len(unscored) < score.headline.planned else []
    tables = (
        views.size_table([choice.row for choice in choices]),
        views.accuracy_table(views.fixed(groups), [*models, *unranked]),
        views.class_table(results.classes, [*models, *unranked]),
        views.threshold_table(() if alone else results.thresholds, models),
    )
    yield from (f"{table}\n" for table in tables if table.rows)
    if results.why:
        yield f"{views.why_text(results.why)}\n"
    if unfollowed := [row for row in results.thresholds if row["fit"].verdict == "not_followed"]:
        reasons = (printable(f"  {row['name']}, {row['task']}: {row['fit'].reason}") for row in unfollowed)
        yield "\n".join(["Where the question was not followed", *reasons, ""])
    if len(unscored) > len(set(unscored)):
        table = disagreement_table(score, MOST_LISTED)
        yield f"{table if table.rows else table.title}\n"
    elif score.headline.planned <= MOST_LISTED and not score.adaptive:
        yield f"{call_table(score, score.headline.scored)}\n"
    elif misses and not unscored and score.everything.correct < score.everything.planned:
        yield printable(misses)
    yield from verdict(score)


def joint_rankings(scores: Sequence[Score]) -> Iterator[TextTable]:
    """Yields a ranking for each set of several studies that are alike."""
    results = Results(scores)
    for ranking in results.rankings:
        if len(studies := results.studies_of(ranking)) > 1:
            table = views.ranking_table(ranking.rows, whole_names=True)
            yield table._replace(title=f"One ranking of {', '.join(studies)}")


def verdict(score: Score) -> Iterator[str]:
    headline = score.headline
    ranked = headline.only(lambda call: call.arm.model.answer == score.answer)
    fixed = ranked.by(lambda call: call.case.source not in score.adaptive).get(True)
    if calls := sum(bool(call.case.aside) and call.reply is not None for call in score.study.calls):
        yield f"{counted(calls, 'call')} measured a habit, and {'is' if calls == 1 else 'are'} not scored"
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
        if any(case.unscored for case in headline.cases):
            yield "To give the answers: eyechart label STUDY -o TABLE, and run that with --reuse STUDY"
        elif not score.gradings and any(case.targets[0].kind == "graded" for case in headline.cases):
            yield "To grade them: eyechart judge STUDY --rubric correct -o GRADES, and score with --graded-by"
        return
    if adaptive := [fit for fit in score.thresholds if fit.source in score.adaptive]:
        practice = sum(wording["calls"] for fit in adaptive for wording in fit.practice)
        calls = practice + sum(fit.calls for fit in adaptive)
        practised = f", of which {practice:,} were practice" * bool(practice)
        yield f"{counted(len(adaptive), 'ladder')} asked in {counted(calls, 'call')}{practised}"
    if fixed:
        yield f"{fixed.correct} of {fixed.planned} answers matched"


def page_tables(score: Score) -> list[TextTable]:
    """Returns the tables for a notebook or a dataset's card, with a row for each model, source and prompt."""
    results = Results([score])
    (ranking,) = results.rankings
    models = [row["name"] for row in ranking.rows]
    tables = (
        views.ranking_table(ranking.rows, whole_names=True),
        views.size_table([choice.row for choice in results.choices[0]]),
        views.group_table(views.fixed(results.groups)),
        views.class_table(results.classes, models),
        views.threshold_table(results.thresholds, models),
        views.why_table(results.why),
    )
    return [table for table in tables if table.rows]


def as_html(text: str, score: Score | None) -> str:
    """Returns the text and the score's tables, for a notebook."""
    from eyechart.summary.markup import html_table, html_text

    return html_text("pre", text) + "".join(map(html_table, page_tables(score) if score else ()))


def call_table(score: Score, scored: Sequence[Scored], before: Sequence[Scored] = ()) -> str:
    """Returns a line a call, each miss beside its answer. `before` adds the outcomes of another reading."""
    calls = [call for call, _, _ in scored]
    columns = {
        "Case": [call.case.id for call in calls],
        **label_columns(list(map(group_key, calls)), score.groups),
    }
    if any(arm.reps > 1 for arm in score.study.plan.schedule.arms):
        columns["Rep"] = [str(call.rep) for call in calls]
    if before:
        columns["Registered"] = [outcome for _, outcome, _ in before]
    columns["Outcome"] = [outcome for _, outcome, _ in scored]
    columns["Reply"] = [reply_text(call, 48) for call in calls]
    columns[""] = list(map(_miss, scored))
    return str(TextTable.of_columns("", columns, len(columns)))


def _miss(scored: Scored) -> str:
    """Describes the first target that was missed."""
    case = scored.call.case
    for target, mark in zip(case.targets, scored.marks):
        if mark.outcome == "correct" or target.unscored:
            continue
        text = f"expected {printable(wanted(target, case) or 'every label', 60)}"
        if target.kind in PLACE_KINDS:
            if mark.read is not None and mark.credit is not None:
                text += f", overlap {percent(mark.credit)}"
        elif target.tolerance:
            text += f" within {target.tolerance}"
        if mark.read is not None and target.kind not in ("regex", "first_line", "contains", "code", "graded"):
            text = f"read {printable(value_text(mark.read, target, case).removesuffix(' px'), 30)}, {text}"
        if target.field:
            field = printable(field_in_words(target.field).removeprefix("field "), 40)
            text = f"{field}: {text}" + (f" ({mark.reason})" if mark.reason else "")
        return text
    return ""
