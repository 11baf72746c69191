"""An analysis as titled tables, which the terminal and the report both render."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from eyechart.analysis.results import Analysis, Factorial, Group, by_task, grouped, groups_heading
from eyechart.summary.ranking import weighted_accuracy
from eyechart.summary.tally import Tally
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import MISS_NOTE, accuracy_text, label_columns, level_text, out_of, p_text
from eyechart.text import TextTable, percent, printable, short_names, source_text, span

MOST_COLUMNS = 16  # of a confusion table
_POOLED = (
    "Pooled: these tests take every call to be independent. Repeats make them too sure, and unequal trials "
    "can make a difference where there is none."
)
_Names = dict[str | None, str]  # each model's short name; None stands for all of them


def sections(analysis: Analysis) -> list[TextTable]:
    tables = []
    for study, groups in grouped(analysis.groups, lambda group: group.study).items():
        fixed = [group for group in groups if not group.by_level]
        own = [_accuracy(fixed)._replace(name="accuracy"), _scores(fixed)._replace(name="pairs")]
        own += [_rotations(fixed)._replace(name="rotations"), _thresholds(groups)._replace(name="thresholds")]
        for factorial in analysis.factorials:
            if factorial.study == study:
                own += (table._replace(probe=factorial.probe) for table in _factorial(factorial))
        titled = by_task(fixed)
        own += [*_each(_by_field, "fields", titled), *_each(_by_factor, "factors", titled)]
        own += _each(_by_level, "levels", by_task(group for group in groups if group.by_level))
        own += [_taxonomy(titled)._replace(name="errors"), *_each(_confusion, "confusion", titled)]
        label = f"{study}: " if len(analysis.scores) > 1 else ""
        tables += [table._replace(title=label + table.title, study=study) for table in own if table.rows]
    return tables


def _each(
    table: Callable[[str, Sequence[Group]], TextTable], name: str, titled: dict[str, list[Group]]
) -> list[TextTable]:
    return [table(title, part)._replace(name=name, probe=part[0].probe) for title, part in titled.items()]


def _table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: int, note: str = ""
) -> TextTable:
    return TextTable(title, header, list(rows), left, note).trimmed()


def _by_group(
    title: str,
    header: Sequence[str],
    groups: Sequence[Group],
    row: Callable[[Group], Sequence[str]],
    note: str,
) -> TextTable:
    labels = {groups_heading(groups): [source_text(group.probe) for group in groups]}
    labels |= label_columns([group.key for group in groups])
    rows = ([*named, *row(group)] for *named, group in zip(*labels.values(), groups))
    return _table(title, [*labels, *header], rows, len(labels), note)


def _cell(tally: Tally | None) -> str:
    if tally is None:
        return "-"
    return out_of(tally.correct, tally.planned) if tally.complete else accuracy_text(tally)


def _equal_weights(tally: Tally) -> str:
    found = weighted_accuracy(tally) if tally.equal_weight_accuracy is not None else None
    return f"{percent(found.share)} ({span(found.interval)})" if found else "-"


def _accuracy(groups: Sequence[Group]) -> TextTable:
    def row(group: Group) -> list[str]:
        tally = group.tally
        return [
            _cell(tally),
            span(tally.interval),
            _equal_weights(tally),
            percent(tally.chance),
            percent(tally.best_constant and tally.best_constant[1]),
            accuracy_text(group.control) if group.control else "-",
        ]

    header = ["Accuracy", "95% interval", "Equal weights", "Chance", "Constant", "Blind"]
    note = "Intervals allow for repeats and pairs."
    note += " Constant is the best that one fixed answer scores." * any(g.tally.best_constant for g in groups)
    return _by_group("Accuracy", header, groups, row, note)


def _scores(groups: Sequence[Group]) -> TextTable:
    def row(group: Group) -> list[str]:
        tally = group.tally
        shares = tally.character_error_rate, tally.pair_consistency, tally.pair_unchanged
        return list(map(percent, (*map(tally.soft_scores.get, kinds), *shares)))

    kinds = list(dict.fromkeys(kind for group in groups for kind in group.tally.soft_scores))
    header = ["VQA accuracy" if kind == "vqa" else f"Soft score ({kind})" for kind in kinds]
    header += ["Character errors", "Both halves right", "Same answer to both"]
    note = "A partial score is the mean over the answers of its own kind." if kinds else ""
    return _by_group("Soft scores and pairs", header, groups, row, note)


def _rotations(groups: Sequence[Group]) -> TextTable:
    def row(group: Group) -> list[str]:
        found = group.circular
        if found is None:
            return ["-"] * 4
        given = ", ".join(f"{letter} {share:.0%}" for letter, share in found.positions.items())
        return [percent(found.accuracy), span(found.interval), given, found.liked or "-"]

    header = ["Right in every rotation", "95% interval", "Letters given", "Favours"]
    return _by_group("Rotated options", header, groups, row, "")


def _thresholds(groups: Sequence[Group]) -> TextTable:
    def row(group: Group) -> list[str]:
        curve = group.curve
        if curve is None:
            return ["-"] * 4
        clean = accuracy_text(curve.clean) if curve.clean else "-"
        return [curve.fit.range_text, clean, f"{curve.fit.criterion:.0%}", threshold_text(curve.fit)]

    header = ["Easy to hard", "Clean", "Criterion", "Threshold (95% interval)"]
    note = (
        "A threshold is where the fitted curve meets the criterion. It is not tested, and noise alone can "
        "give one: trust those among the findings."
    )
    table = _by_group("Thresholds", header, groups, row, note)
    return table._replace(left=len(table.header))


def _models(groups: Sequence[Group]) -> list[str]:
    return list(short_names(group.model for group in groups).values())


def _by_field(title: str, groups: Sequence[Group]) -> TextTable:
    names = dict.fromkeys(name for group in groups for name in group.tally.fields)
    rows = [
        [printable(name, 40), *(percent(group.tally.fields.get(name)) for group in groups)] for name in names
    ]
    wholes = (group.tally.by(lambda call: bool(call.case.targets[0].field)).get(True) for group in groups)
    rows += [["(all fields)", *(accuracy_text(each) if each else "-" for each in wholes)]] if names else []
    return _table(f"Accuracy by field: {title}", ["Field", *_models(groups)], rows, 1)


def _by_level(title: str, groups: Sequence[Group]) -> TextTable:
    """All that is shown of an adaptive source or a degradation."""
    curves = [group.curve for group in groups if group.curve]
    if not curves:
        return TextTable(title, (), ())
    rows = [["clean", *(_cell(each.clean) for each in curves)]]
    rows += [
        [level_text(level), *(_cell(each.levels.get(level)) for each in curves)]
        for level in curves[0].joint_ladder(*curves)
    ]
    header = [curves[0].fit.axis, *_models([group for group in groups if group.curve])]
    note = ""
    if groups[0].source.adaptive:
        note = "The levels were chosen adaptively, so a total over them would mean nothing."
    return _table(f"Accuracy by level: {title}", header, rows, 1, note)


def _by_factor(title: str, groups: Sequence[Group]) -> TextTable:
    levels = dict.fromkeys(
        (name, level) for g in groups for name, split in g.factors.items() for level in split
    )
    rows = (
        [name, printable(level_text(level), 40), *(_cell(group.factors[name].get(level)) for group in groups)]
        for name, level in levels
    )
    header = ["Factor", "Level", *_models(groups)]
    lacking = dict.fromkeys(
        name
        for group in groups
        for name, split in group.factors.items()
        if sum(part.planned for part in split.values()) < group.tally.planned
    )
    note = f"Some cases have no {' or '.join(lacking)}, and are not in those rows." if lacking else ""
    return _table(f"Accuracy by factor: {title}", header, rows, 2, note)


def _taxonomy(titled: dict[str, list[Group]]) -> TextTable:
    names = short_names(group.model for groups in titled.values() for group in groups)
    rows = []
    for title, groups in titled.items():
        misses = {group.model: Counter(group.taxonomy) for group in groups}
        for miss, _ in sum(misses.values(), Counter()).most_common():
            rows.append([title, miss, *(f"{misses[m][miss]:,}" if m in misses else "-" for m in names)])
    heading = groups_heading(group for groups in titled.values() for group in groups)
    return _table("Errors", [heading, "Kind of miss", *names.values()], rows, 2, MISS_NOTE)


def _confusion(title: str, groups: Sequence[Group]) -> TextTable:
    names = short_names(group.model for group in groups)
    reads: Counter[object] = Counter()
    for group in groups:
        for row in group.confusion.values():
            reads.update(row)
    columns = sorted(
        (read for read, _ in reads.most_common(MOST_COLUMNS)), key=lambda read: (read is None, read)
    )
    rows = []
    for group in groups:
        for answer, row in group.confusion.items():
            counts = [row.get(read, 0) for read in columns]
            other = f"{sum(row.values()) - sum(counts):,}" if len(reads) > len(columns) else "-"
            rows.append([names[group.model], str(answer), *(f"{count:,}" for count in counts), other])
    header = ["(nothing)" if read is None else printable(str(read), 20) for read in columns]
    return _table(
        f"Confusion: {title}",
        ["Model", "Expected", *header, "(other)"],
        rows,
        2,
        "A column for each answer read.",
    )


def _factorial(design: Factorial) -> Iterator[TextTable]:
    names: _Names = {None: "all"}
    names.update(short_names(design.models).items())
    yield _factorial_summary(design, names)
    if design.effects:
        yield _effects(design, names)._replace(name="effect")
    if len({dose for response in design.doses for dose in response.doses}) > 1:
        yield _doses(design, names)._replace(name="dose")
    yield _pooled_tests(design)


def _factorial_summary(design: Factorial, names: _Names) -> TextTable:
    parts = [("all", "", design.tally)]
    if len(design.models) > 1:
        parts += [("model", names[model], tally) for model, tally in design.models.items()]
    if len(design.prompts) > 1:
        parts += [("prompt", prompt, tally) for prompt, tally in design.prompts.items()]
    rows = ([by, name, _cell(part), span(part.interval), _equal_weights(part)] for by, name, part in parts)
    cells = ", ".join(f"{cells:,} with {trials}" for trials, cells in design.cells.items())
    note = f"Cells (model, prompt, case) have unequal trials: {cells}." if len(design.cells) > 1 else ""
    header = ["By", "Name", "Accuracy", "95% interval", "Equal weights"]
    return _table(f"{design.probe}: summary", header, rows, 2, note)


def _effects(design: Factorial, names: _Names) -> TextTable:
    rows = (
        [names[effect.model], *map(_cell, effect.levels.values()), effect.odds_text, p_text(effect.p)]
        for effect in design.effects
    )
    header = ["Model", *map(level_text, design.effects[0].levels), "Odds ratio (95% interval)", "Fisher p"]
    return _table(f"{design.probe}: effect of {design.effect}", header, rows, 1, _POOLED)


def _doses(design: Factorial, names: _Names) -> TextTable:
    doses = sorted({dose for response in design.doses for dose in response.doses})
    rows = (
        [
            names[response.model],
            "" if response.level is None else level_text(response.level),
            *(accuracy_text(response.doses[dose]) if dose in response.doses else "-" for dose in doses),
            f"{response.trend.statistic:.2f}" if response.trend else "-",
            p_text(response.trend.p) if response.trend else "-",
        ]
        for response in design.doses
    )
    header = ["Model", design.effect or "", *map(level_text, doses), "Cochran-Armitage z", "p"]
    return _table(f"{design.probe}: dose-response in {design.dose}", header, rows, 2, _POOLED)


def _pooled_tests(design: Factorial) -> TextTable:
    rows = (
        [
            test.name,
            test.subject,
            "-" if test.statistic is None else f"{test.statistic:.2f}",
            str(test.df or "-"),
            p_text(test.p),
            "-" if test.holm_p is None else p_text(test.holm_p),
        ]
        for test in design.tests
    )
    header = ["Test", "Of", "Statistic", "df", "p", "Holm p"]
    return _table(f"{design.probe}: pooled tests", header, rows, 2, _POOLED)
