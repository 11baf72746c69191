"""Makes an analysis into titled tables, which the terminal and the report both render."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from eyechart.analysis.results import Analysis, Factorial
from eyechart.core.files import Json
from eyechart.summary import views
from eyechart.summary.thresholds import joint_ladder, threshold_text
from eyechart.summary.views import SOURCES, Cell, View, by_task, group_labels
from eyechart.summary.wording import MISS_NOTE, basis_note, counts_text, estimate_text, level_text, p_text
from eyechart.text import TextTable, percent, printable, short_names, span

MOST_COLUMNS = 16  # of a confusion table
_POOLED = (
    "Pooled: these tests take every call to be independent. Repeats make them too sure, and unequal trials "
    "can make a difference where there is none."
)
_Names = dict[str | None, str]  # each model's short name; None stands for all of them


def sections(analysis: Analysis) -> list[TextTable]:
    """Studies that are ranked together share their tables."""
    tables = []
    for ranking in analysis.results.rankings:
        studies = analysis.results.studies_of(ranking)
        label = f"{', '.join(studies)}: " if len(analysis.scores) > 1 else ""
        filled = (table for table in _tables(analysis, studies) if table.rows)
        tables += [table._replace(title=label + table.title, studies=studies) for table in filled]
    return tables


def _tables(analysis: Analysis, studies: Sequence[str]) -> Iterator[TextTable]:
    def of_studies(rows: Iterable[Json]) -> list[Json]:
        return [row for row in rows if row["study"] in studies]

    groups = of_studies(analysis.rows)
    fixed, graded = views.fixed(groups), [row for row in groups if row["curve"]]
    yield views.group_table(fixed)._replace(name="accuracy")
    yield views.class_table(of_studies(analysis.results.classes))._replace(name="classes")
    choices = of_studies(choice.row for listed in analysis.results.choices for choice in listed)
    yield views.size_table(choices)._replace(name="sizes")
    yield _scores(fixed)._replace(name="pairs")
    yield views.rotation_table(fixed)._replace(name="rotations")
    yield _thresholds(graded)._replace(name="thresholds")
    yield views.why_table(of_studies(analysis.results.why))._replace(name="why")
    yield _standings(of_studies(analysis.pairs))._replace(name="standings")
    for factorial in analysis.factorials:
        if factorial.study in studies:
            yield from (table._replace(probe=factorial.probe) for table in _factorial(factorial))
    for table, name, rows in (
        (_by_field, "fields", fixed),
        (_by_factor, "factors", views.fixed(of_studies(analysis.levels))),
        (_by_level, "levels", [row for row in graded if row["by_level"]]),
    ):
        for task, part in by_task(rows).items():
            yield table(task, part)._replace(name=name, probe=part[0]["probe"])
    yield _misses(of_studies(analysis.misses), fixed)._replace(name="errors")
    for task, part in by_task(views.fixed(of_studies(analysis.confusions))).items():
        yield _confusion(task, part)._replace(name="confusion", probe=part[0]["probe"])


def _table(
    title: str, header: Sequence[str], rows: Iterable[Sequence[str]], left: int, note: str = ""
) -> TextTable:
    return TextTable(title, header, list(rows), left, note).trimmed()


def _scores(groups: Sequence[Json]) -> TextTable:
    def soft(kind: str) -> Cell:
        return lambda row: percent(row["soft_scores"].get(kind))

    kinds = dict.fromkeys(kind for row in groups for kind in row["soft_scores"])
    cells: dict[str, Cell] = {
        **{
            name[0].upper() + name[1:]: soft(kind)
            for kind, name in views.PARTIAL_SCORES.items()
            if kind in kinds
        },
        "Character errors": lambda row: percent(row["character_error_rate"]),
        "Both halves right": lambda row: percent(row["pair_consistency"]),
        "Same answer to both": lambda row: percent(row["pair_unchanged"]),
    }
    note = "A partial score is the mean over the answers of its own kind." if kinds else ""
    return View("Partial scores and pairs", group_labels(groups), cells, note=note).table(groups).trimmed()


def _thresholds(graded: Sequence[Json]) -> TextTable:
    cells: dict[str, Cell] = {
        "Easy to hard": lambda row: row["fit"].range_text,
        "Clean": lambda row: estimate_text(clean) if (clean := row["curve"]["clean"]) else "-",
        "Criterion": lambda row: f"{row['fit'].criterion:.0%}",
        "Threshold (95% interval)": lambda row: threshold_text(row["fit"]),
    }
    note = (
        "A threshold is where the fitted curve meets the criterion. It is not tested, and noise alone can "
        f"give one: trust those among the findings.{basis_note(row['fit'] for row in graded)}"
    )
    table = View("Thresholds", group_labels(graded), cells, note=note).table(graded).trimmed()
    return table._replace(left=len(table.header))


def _standings(pairs: Sequence[Json]) -> TextTable:
    """Returns a line for each ladder and model, and a column for each model that it is held against."""
    view = View(
        "Each model against each other one",
        {SOURCES: lambda row: row["task"], "Model": lambda row: row["own_name"]},
        across=lambda row: row["standing"],
        note="A cell says how the line's model stands against the column's. The tests are corrected for the "
        "pairs of one ladder. A model without a threshold is told apart from none.",
    )
    names = list(dict.fromkeys(row["name"] for row in pairs))
    rows = [{**row, "own_name": row["name"], "name": row["other_name"]} for row in pairs]
    return view.table(rows, names)


def _by_field(task: str, groups: Sequence[Json]) -> TextTable:
    rows = [
        {**row, "field": name.removeprefix("field "), "share": share}
        for row in groups
        for name, share in views.part_shares(row).items()
    ]
    rows += [{**row, "field": "(all fields)", "share": row["all_fields"]} for row in groups if row["fields"]]
    labels: dict[str, Cell] = {"Field": lambda row: row["field"]}
    return View(f"Accuracy by field: {task}", labels, across=lambda row: percent(row["share"])).table(rows)


def _by_level(task: str, graded: Sequence[Json]) -> TextTable:
    """Returns the only table of an adaptive source or a degradation."""
    rows = [{**row, "level": "clean", "measure": row["curve"]["clean"]} for row in graded]
    for level in joint_ladder([row["fit"] for row in graded]):
        rows += [{**row, "level": level, "measure": row["curve"]["levels"].get(level)} for row in graded]
    note = (
        "The levels were chosen adaptively, so a total over them would mean nothing." * graded[0]["adaptive"]
    )
    labels: dict[str, Cell] = {graded[0]["fit"].axis: lambda row: level_text(row["level"])}
    return View(f"Accuracy by level: {task}", labels, {}, _counts, note).table(rows).trimmed()


def _counts(row: Json) -> str:
    return counts_text(row["measure"])


def _by_factor(task: str, levels: Sequence[Json]) -> TextTable:
    calls: Counter[tuple[str, str, int]] = Counter()
    for row in levels:
        calls[row["factor"], row["name"], row["planned"]] += row["measure"].planned
    lacking = dict.fromkeys(factor for (factor, _, planned), split in calls.items() if split < planned)
    note = f"Some cases have no {' or '.join(lacking)}, and are not in those rows." if lacking else ""
    labels: dict[str, Cell] = {
        "Factor": lambda row: row["factor"],
        "Level": lambda row: printable(level_text(row["level"]), 40),
    }
    return View(f"Accuracy by factor: {task}", labels, {}, _counts, note).table(levels)


def _misses(misses: Sequence[Json], groups: Sequence[Json]) -> TextTable:
    """Returns the table of misses, with the commonest of each task first."""
    calls = {(row["task"], row["name"], row["miss"]): row["calls"] for row in misses}
    rows = []
    for task, of_task in by_task(misses).items():
        totals = sum((Counter({row["miss"]: row["calls"]}) for row in of_task), Counter[str]())
        asked = [row for row in groups if row["task"] == task]
        rows += [{**row, "miss": miss} for miss, _ in totals.most_common() for row in asked]
    view = View(
        "Errors",
        {SOURCES: lambda row: row["task"], "Kind of miss": lambda row: row["miss"]},
        across=lambda row: f"{calls.get((row['task'], row['name'], row['miss']), 0):,}",
        note=MISS_NOTE,
    )
    return view.table(rows, [row["name"] for row in groups])


def _confusion(task: str, confusions: Sequence[Json]) -> TextTable:
    reads: Counter[object] = Counter()
    lines: dict[tuple[str, str], Counter[object]] = {}
    for row in confusions:
        reads[row["read"]] += row["calls"]
        lines.setdefault((row["name"], str(row["expected"])), Counter())[row["read"]] = row["calls"]
    columns = sorted(
        (read for read, _ in reads.most_common(MOST_COLUMNS)), key=lambda read: (read is None, read)
    )
    rows = []
    for labels, line in lines.items():
        counts = [line[read] for read in columns]
        other = f"{line.total() - sum(counts):,}" if len(reads) > len(columns) else "-"
        rows.append([*labels, *(f"{count:,}" for count in counts), other])
    header = ["(nothing)" if read is None else printable(str(read), 20) for read in columns]
    note = "A column for each answer read."
    return _table(f"Confusion: {task}", ["Model", "Expected", *header, "(other)"], rows, 2, note)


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
    parts = [("all", "", design.overall)]
    if len(design.models) > 1:
        parts += [("model", names[model], figures) for model, figures in design.models.items()]
    if len(design.prompts) > 1:
        parts += [("prompt", prompt, figures) for prompt, figures in design.prompts.items()]
    rows = (
        [
            by,
            name,
            counts_text(pooled),
            span(pooled.ends),
            f"{percent(weighted.estimate)} ({span(weighted.ends)})" if weighted.basis != "pooled" else "-",
        ]
        for by, name, (pooled, weighted) in parts
    )
    cells = ", ".join(f"{cells:,} with {trials}" for trials, cells in design.cells.items())
    note = f"Cells (model, prompt, case) have unequal trials: {cells}." if len(design.cells) > 1 else ""
    header = ["By", "Name", "Accuracy", "95% interval", "Equal weights"]
    return _table(f"{design.probe}: summary", header, rows, 2, note)


def _effects(design: Factorial, names: _Names) -> TextTable:
    rows = (
        [names[effect.model], *map(counts_text, effect.levels.values()), effect.odds_text, p_text(effect.p)]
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
            *(estimate_text(response.doses[dose]) if dose in response.doses else "-" for dose in doses),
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
