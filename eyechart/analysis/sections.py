"""An analysis as titled tables, which the terminal and the report both render."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from eyechart.analysis.results import Analysis, Factorial, Group, Table, p_text
from eyechart.analysis.taxonomy import answer_order
from eyechart.analysis.wording import (
    accuracy_text,
    figure,
    level_text,
    odds_text,
    out_of,
    short_names,
    span,
    threshold_text,
)
from eyechart.scoring.tally import Tally
from eyechart.text import percent, printable

MOST_COLUMNS = 16  # of a confusion table
_POOLED = "Pooled: these tests take every call to be independent, so repeats make them too sure."
Key = TypeVar("Key", bound=Hashable)


def sections(analysis: Analysis) -> list[Table]:
    tables = []
    for study, groups in _grouped(analysis.groups, lambda group: group.study).items():
        own = [_accuracy(groups), _scores(groups), _acuity(groups)]
        for factorial in analysis.factorials:
            own += _factorial(factorial) if factorial.study == study else ()
        asked = _grouped(groups, lambda group: (group.probe, group.prompt))
        several_prompts = len(asked) > len({probe for probe, _ in asked})
        titled = {
            f"{probe}, {prompt}" if several_prompts else probe: part
            for (probe, prompt), part in asked.items()
        }
        own += [_by_factor(title, part) for title, part in titled.items()]
        own += [_taxonomy(titled), *(_confusion(title, part) for title, part in titled.items())]
        label = f"{study}: " * (len(analysis.scores) > 1)
        tables += [table._replace(title=label + table.title) for table in own if table.rows]
    return tables


def _grouped(groups: Iterable[Group], key: Callable[[Group], Key]) -> dict[Key, list[Group]]:
    parts: dict[Key, list[Group]] = {}
    for group in groups:
        parts.setdefault(key(group), []).append(group)
    return parts


def _table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: int, note: str = ""
) -> Table:
    """Less the columns of figures that have none."""
    whole = list(rows)
    kept = [place for place in range(len(header)) if place < left or any(row[place] != "-" for row in whole)]
    cut = tuple(tuple(row[place] for place in kept) for row in whole if set(row[left:]) != {"-"})
    return Table(title, tuple(header[place] for place in kept), cut, left, note)


def _by_group(
    title: str,
    header: Sequence[str],
    groups: Sequence[Group],
    row: Callable[[Group], Sequence[str]],
    note: str,
    left: int = 0,
) -> Table:
    names = short_names(group.model for group in groups)
    labels = ["Probe", "Model", "Prompt"][: 2 if {group.prompt for group in groups} == {"default"} else 3]
    rows = (
        [*[group.probe, names[group.model], group.prompt][: len(labels)], *row(group)] for group in groups
    )
    return _table(title, [*labels, *header], rows, len(labels) + left, note)


def _cell(tally: Tally | None) -> str:
    if tally is None:
        return "-"
    return out_of(tally.correct, tally.planned) if tally.complete else accuracy_text(tally)


def _accuracy(groups: Sequence[Group]) -> Table:
    def row(group: Group) -> list[str]:
        tally = group.tally
        return [
            _cell(tally),
            span(tally.interval),
            percent(tally.equal_weight_accuracy),
            percent(tally.chance),
            percent(tally.best_constant and tally.best_constant[1]),
            accuracy_text(group.control) if group.control else "-",
        ]

    header = ["Accuracy", "95% interval", "Equal weights", "Chance", "Constant", "Blind"]
    note = "Intervals allow for repeats and pairs. Constant is the best that one fixed answer scores."
    return _by_group("Accuracy", header, groups, row, note)


def _scores(groups: Sequence[Group]) -> Table:
    def row(group: Group) -> list[str]:
        tally = group.tally
        shares = tally.soft_score, tally.character_error_rate, tally.pair_consistency, tally.pair_unchanged
        return list(map(percent, shares))

    header = ["Soft score", "Character errors", "Both halves right", "Same answer to both"]
    return _by_group("Soft scores and pairs", header, groups, row, "")


def _acuity(groups: Sequence[Group]) -> Table:
    def row(group: Group) -> list[str]:
        acuity = group.acuity
        assert acuity
        levels = list(map(figure, acuity.levels))[:: -1 if acuity.harder == "lower" else 1]
        reliable = "-" if acuity.reliable_to is None else figure(acuity.reliable_to)
        tried = f"{acuity.factor} {levels[0]} to {levels[-1]}"
        return [tried, reliable, f"{acuity.criterion:.0%}", threshold_text(acuity)]

    header = ["Easy to hard", "Reliable to", "Criterion", "Threshold (95% interval)"]
    note = (
        "Reliable: 90% or more at every level so far. Threshold: where the fitted curve meets the criterion."
    )
    swept = [group for group in groups if group.acuity and len(group.acuity.levels) > 1]
    return _by_group("Acuity", header, swept, row, note, left=len(header))


def _by_factor(title: str, groups: Sequence[Group]) -> Table:
    levels = dict.fromkeys(
        (name, level) for g in groups for name, split in g.factors.items() for level in split
    )
    rows = (
        [name, printable(level_text(level), 40), *(_cell(group.factors[name].get(level)) for group in groups)]
        for name, level in levels
    )
    header = ["Factor", "Level", *short_names(group.model for group in groups).values()]
    return _table(f"Accuracy by factor: {title}", header, rows, 2)


def _taxonomy(titled: dict[str, list[Group]]) -> Table:
    names = short_names(group.model for groups in titled.values() for group in groups)
    rows = []
    for title, groups in titled.items():
        misses = {group.model: Counter(group.taxonomy) for group in groups}
        for miss, _ in sum(misses.values(), Counter()).most_common():
            rows.append([title, miss, *(f"{misses[m][miss]:,}" if m in misses else "-" for m in names)])
    return _table("Errors", ["Probe", "Kind of miss", *names.values()], rows, 2, "Each miss is counted once.")


def _confusion(title: str, groups: Sequence[Group]) -> Table:
    names = short_names(group.model for group in groups)
    reads: Counter[object] = Counter()
    for group in groups:
        for row in group.confusion.values():
            reads.update(row)
    columns = sorted((read for read, _ in reads.most_common(MOST_COLUMNS)), key=answer_order)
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


def _factorial(design: Factorial) -> Iterator[Table]:
    names = short_names(design.models)
    parts = [
        ("all", "", design.tally),
        *(("model", names[model], tally) for model, tally in design.models.items() if len(design.models) > 1),
        *(("prompt", prompt, tally) for prompt, tally in design.prompts.items() if len(design.prompts) > 1),
    ]
    cells = ", ".join(f"{cells:,} with {trials}" for trials, cells in design.cells.items())
    yield _table(
        f"{design.probe}: summary",
        ["By", "Name", "Accuracy", "95% interval", "Equal weights"],
        (
            [*labels, _cell(part), span(part.interval), percent(part.equal_weight_accuracy)]
            for *labels, part in parts
        ),
        2,
        f"Cells (model, prompt, case) have unequal trials: {cells}." * (len(design.cells) > 1),
    )
    if design.effects:
        yield _table(
            f"{design.probe}: effect of {design.effect}",
            ["Model", *map(level_text, design.effects[0].levels), "Odds ratio (95% interval)", "Fisher p"],
            (
                [
                    names.get(effect.model or "", "all"),
                    *map(_cell, effect.levels.values()),
                    odds_text(effect),
                    p_text(effect.p),
                ]
                for effect in design.effects
            ),
            1,
            _POOLED,
        )
    doses = sorted({dose for response in design.doses for dose in response.doses})
    if len(doses) > 1:
        rows = (
            [
                names.get(response.model or "", "all"),
                "" if response.level is None else level_text(response.level),
                *(accuracy_text(response.doses[dose]) if dose in response.doses else "-" for dose in doses),
                f"{trend.statistic:.2f}" if (trend := response.trend) else "-",
                p_text(trend.p) if trend else "-",
            ]
            for response in design.doses
        )
        header = ["Model", design.effect or "", *map(level_text, doses), "Cochran-Armitage z", "p"]
        yield _table(f"{design.probe}: dose-response in {design.dose}", header, rows, 2, _POOLED)
    tests = (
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
    yield _table(
        f"{design.probe}: pooled tests", ["Test", "Of", "Statistic", "df", "p", "Holm p"], tests, 2, _POOLED
    )
