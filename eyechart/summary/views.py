"""Tables of results. A view is a declared pivot of one list of rows, and works out no figure of its own.

It gives a TextTable, which the terminal, a notebook, the page, Markdown and LaTeX each render.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import ANSWERS, OUTCOMES, SAID, UNSCORED
from eyechart.summary.items import field_in_words
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import GUESSING_NOTE, basis_note, estimate_text, interval_text, spelled
from eyechart.text import TextTable, counted, money, paragraph, percent, printable, span

Cell = Callable[[Json], str]
SOURCES = "Probe"  # a label of this name is headed "Cases" where the rows are of a user's own
ANSWERS_NOTE = (
    "Likeliest is the option with the highest log-probability, less the model's habit. Encoder is a linear "
    "readout of the image features, so the encoder holds at least that much. A readout is not given the "
    "question, and one that fails proves nothing."
)
WHY_NOTE = (
    f"Said is the model's reply. {ANSWERS_NOTE} A stage is named only where a test tells two answers apart. "
    "Brackets hold 95% intervals."
)
PARTIAL_SCORES = {"count": "closeness of counts", "vqa": "VQA accuracy", "box": "mean overlap of boxes"}


class View(NamedTuple):
    """Rows that have the same `labels` make one line.

    A line has the `cells` of its first row. With `across`, it also has a column for each model, in which
    `across` gives the text of that model's row.
    """

    title: str
    labels: Mapping[str, Cell]
    cells: Mapping[str, Cell] = {}
    across: Cell | None = None
    note: str = ""

    def table(self, rows: Sequence[Json], models: Iterable[str] = ()) -> TextTable:
        """`models` are the names of the columns, in order; by default those of the rows."""
        names = list(dict.fromkeys(models or (row["name"] for row in rows))) if self.across else []
        lines: dict[object, list[Json]] = {}
        for place, row in enumerate(rows):
            labels = tuple(label(row) for label in self.labels.values())
            lines.setdefault((row.get("task"), labels) if self.across else place, []).append(row)
        body = []
        for line_rows in lines.values():
            by_name = {row["name"]: self.across(row) for row in line_rows} if self.across else {}
            leading = [cell(line_rows[0]) for cell in (*self.labels.values(), *self.cells.values())]
            body.append([*leading, *(by_name.get(name, "-") for name in names)])
        heading = "Cases" if any(row.get("brought") for row in rows) else SOURCES
        header = [heading if name == SOURCES else name for name in self.labels]
        return TextTable(self.title, [*header, *self.cells, *names], body, len(header), self.note.strip())


def by_task(rows: Iterable[Json]) -> dict[str, list[Json]]:
    """Returns the rows of each task, a source at a time, in order of appearance."""
    sources: dict[str, dict[str, list[Json]]] = {}
    for row in rows:
        sources.setdefault(row["probe"], {}).setdefault(row["task"], []).append(row)
    return {task: members for tasks in sources.values() for task, members in tasks.items()}


def in_task_order(rows: Iterable[Json]) -> list[Json]:
    return [row for members in by_task(rows).values() for row in members]


def group_labels(rows: Sequence[Json]) -> dict[str, Cell]:
    """Returns the labels of a row: its source, and its model and prompt where those tell the rows apart."""
    labels: dict[str, Cell] = {SOURCES: lambda row: row["source_name"]}
    if len({row["name"] for row in rows}) > 1:
        labels["Model"] = lambda row: row["name"]
    if len({(row["probe"], row["prompt"]) for row in rows}) > len({row["probe"] for row in rows}):
        labels["Prompt"] = lambda row: row["prompt"]
    return labels


def heading(name: str, pinned: bool, identity: str, notes: Iterable[str]) -> Iterator[str]:
    yield printable(f"{name}: verified{' against its pin' * pinned}")
    yield f"  {identity}"
    yield from (printable(f"  note: {note}") for note in notes)


def headings(studies: Sequence[Json]) -> str:
    """Returns each study's name, id and notes."""
    blocks = (heading(row["study"], row["pinned"], row["identity"], row["notes"]) for row in studies)
    return "\n".join(line for lines in blocks for line in lines)


def baseline_text(row: Json) -> str:
    return percent(row["measure"].baseline)


def by_accuracy(ranking: Sequence[Json]) -> bool:
    """Returns whether a ranking is by accuracy, and not by reach."""
    return any(row["measure"].state != "adaptive" for row in ranking)


def reach_text(row: Json) -> str:
    return "-" if row["reach"] is None else f"{row['reach']:.0%}"


def reach_interval_text(row: Json) -> str:
    return " to ".join(f"{end:.0%}" for end in row["reach_interval"]) if row["reach_interval"] else "-"


def reach_note(ranking: Sequence[Json]) -> str:
    if not ranking[0]["ladders"]["shared"]:
        return f"There is no reach, since no ladder has a result{' for every model' * (len(ranking) > 1)}."
    shared = counted(ranking[0]["ladders"]["shared"], "ladder")
    return (
        "Reach is how far up a ladder of difficulty a model's threshold lies, from 0% at the easiest level "
        f"to 100% at the hardest. It is the mean over the {shared} with a result"
        f"{' for every model' * (len(ranking) > 1)}. A ladder whose question was not followed counts as 0%."
    )


def ranking_table(ranking: Sequence[Json], *, whole_names: bool = False) -> TextTable:
    """Returns the ranking, without the columns that would be empty."""
    measures = [row["measure"] for row in ranking]
    labels: dict[str, Cell] = {"Model": lambda row: row["model" if whole_names else "name"]}
    if whole_names and len({row["study"] for row in ranking}) > 1:
        labels["Study"] = lambda row: row["study"]
    if any(row["label"] != row["name"] for row in ranking):
        labels["Prompt"] = lambda row: row["prompt"] or "-"
    if by_accuracy(ranking):
        balanced, note = any(measure.basis == "balanced" for measure in measures), basis_note(measures)
        cells: dict[str, Cell] = {
            "Balanced accuracy" if balanced else "Accuracy": lambda row: estimate_text(row["measure"]),
            "95% interval": lambda row: interval_text(row["measure"]),
            "Correct": lambda row: f"{row['correct']:,} of {row['planned']:,}",
            "Wrong": _outcome("wrong"),
        }
        note += " The counts are of every call." * bool(note)
        if len({frozenset(source for _, source, _ in row["groups"]) for row in ranking}) > 1:
            note += " The models were not all asked the same probes."
    else:
        note = reach_note(ranking)
        cells = {
            "Reach": reach_text,
            "95% interval": reach_interval_text,
            "Ladders measured": lambda row: "{measured} of {asked}".format(**row["ladders"]),
            "Calls": lambda row: f"{row['planned']:,}",
        }
    if any(row["cost"] is not None for row in ranking):
        note += " Cost includes controls and copies, and is in the currency of the model's price."
    cells |= {name.capitalize(): _outcome(name) for name in (*OUTCOMES[2:], UNSCORED)}
    cells |= {
        "Tokens in / out": lambda row: f"{row['input_tokens']:,} / {row['output_tokens']:,}",
        "Cost": lambda row: money(row["cost"]),
        "Per 1,000 calls": lambda row: money(row["cost_per_thousand"]),
        "Median time": lambda row: _seconds(row["latency_ms"]["median"]),
        "95th percentile time": lambda row: _seconds(row["latency_ms"]["p95"]),
    }
    return View("Ranking", labels, cells, note=note).table(ranking).trimmed(("-", "0", "0 / 0", "0.00 s"))


def size_table(choices: Sequence[Json]) -> TextTable:
    """Returns accuracy and cost at each size. It has no rows unless some images were sent at other sizes."""
    labels: dict[str, Cell] = {
        "Model": lambda row: row["ranked_as"],
        "Longer side": lambda row: f"{row['size']:,g} px" if row["size"] else "as registered",
    }
    cells: dict[str, Cell] = {
        "Accuracy": lambda row: estimate_text(row["measure"]),
        "95% interval": lambda row: interval_text(row["measure"]),
        "Tokens a call": lambda row: f"{row['tokens_per_call'] or 0:,.0f}",
        "Per 1,000 calls": lambda row: money(row["cost_per_thousand"]),
    }
    note = basis_note(row["measure"] for row in choices)
    view = View("Accuracy and cost at each size", labels, cells, note=note)
    return view.table(choices if any(row["size"] for row in choices) else ()).trimmed(("-", "0"))


def _outcome(name: str) -> Cell:
    return lambda row: f"{row['measure'].outcomes.get(name, 0):,}"


def _seconds(ms: float | None) -> str:
    return "-" if ms is None else f"{ms / 1000:,.2f} s"


def fixed(groups: Iterable[Json]) -> list[Json]:
    """Returns the groups that have an accuracy, a source at a time."""
    return [row for row in in_task_order(groups) if not row["by_level"]]


def part_shares(row: Json) -> dict[str, float]:
    """Returns, by name, the share of each field that is right, and each list's precision and recall."""
    shares = {printable(field_in_words(name), 80): share for name, share in row["fields"].items()}
    for name, figures in row["items"].items():
        shares |= {f"{printable(name, 40)}, {key} by item": figures[key] for key in ("precision", "recall")}
    return {label: share for label, share in shares.items() if share is not None}


def further_figures(row: Json) -> dict[str, str]:
    """Returns, by name, all the figures that a group has beside its estimate."""
    rotated = row["circular"]
    shares = {
        **part_shares(row),
        **{PARTIAL_SCORES.get(kind, kind): share for kind, share in row["soft_scores"].items()},
        "character error rate (lower is better)": row["character_error_rate"],
        "both halves of a pair right": row["pair_consistency"],
        "same answer to both": row["pair_unchanged"],
        "with each call counted equally": None if row["measure"].basis == "pooled" else row["accuracy"],
        "right in every rotation": rotated and rotated["accuracy"],
        "gave the familiar answer": row["familiar"],
    }
    figures = {name: percent(share) for name, share in shares.items() if share is not None}
    if rotated and (liked := rotated["liked"]):
        figures["favours the position"] = f"{liked} ({percent(rotated['positions'][liked])})"
    if row["blind"]:
        figures["blind, with grey images"] = estimate_text(row["blind"])
    return figures


def with_further_lines(groups: Sequence[Json], further: Callable[[Json], dict[str, str]]) -> Iterator[Json]:
    """Yields each task's groups, then a row with a `line` and a `text` for each of their further figures."""
    for rows in by_task(groups).values():
        yield from rows
        for row in rows:
            yield from ({**row, "line": name, "text": text} for name, text in further(row).items())


def _answers_note(groups: Sequence[Json]) -> str:
    others = any(row["answer"] != SAID for row in groups)
    return f" {ANSWERS_NOTE} Where an ability is lost is tested only on a ladder of difficulty." * others


def accuracy_table(groups: Sequence[Json], models: Sequence[str]) -> TextTable:
    """Returns a line for each source and prompt, and a column for each model."""

    def of_group(cell: Cell) -> Cell:
        return lambda row: "" if "line" in row else cell(row)

    def figure(row: Json) -> str:
        return row.get("text") or estimate_text(row["measure"])

    def label(row: Json) -> str:
        balanced = " (balanced)" * (row["measure"].basis == "balanced")
        return f"  {row['line']}" if "line" in row else f"{row['task']}{balanced}"

    cells = {"Guessing": of_group(baseline_text)}
    view = View("Accuracy", {SOURCES: label}, cells, figure, GUESSING_NOTE + _answers_note(groups))
    if len(set(models)) == 1:
        cells |= {"Accuracy": figure, "95% interval": of_group(lambda row: interval_text(row["measure"]))}
        view = view._replace(across=None)
    return view.table(list(with_further_lines(groups, further_figures)), models)


def group_table(groups: Sequence[Json]) -> TextTable:
    """Returns a line for each model, source and prompt."""
    balanced = all(row["measure"].basis == "balanced" for row in groups)
    cells: dict[str, Cell] = {
        "Balanced accuracy" if balanced else "Accuracy": lambda row: estimate_text(row["measure"]),
        "95% interval": lambda row: interval_text(row["measure"]),
        "Guessing": baseline_text,
        **{name.capitalize(): _outcome(name) for name in (*OUTCOMES, UNSCORED)},
        "Blind": lambda row: estimate_text(row["blind"]) if row["blind"] else "-",
    }
    note = f"Intervals allow for repeats and pairs. {GUESSING_NOTE}"
    note += basis_note(row["measure"] for row in groups) + _answers_note(groups)
    return View("Accuracy", group_labels(groups), cells, note=note).table(groups).trimmed(("-", "0"))


def class_table(classes: Sequence[Json], models: Sequence[str] = ()) -> TextTable:
    """Returns recall and precision for a user's own cases, and for a probe in which one answer dominates."""
    rows = [row for row in classes if row["brought"] or row["measure"].basis == "balanced"]
    view = View(
        "Recall / precision of each answer",
        {SOURCES: lambda row: row["task"], "Answer": lambda row: printable(spelled(row["answer"]), 60)},
        {"Cases with it": lambda row: f"{row['cases']:,}"},
        lambda row: f"{percent(row['recall'])} / {percent(row['precision'])}",
        "Recall is how often a model gives an answer where it is right. Precision is how often it is right "
        "where it gives that answer.",
    )
    return view.table(in_task_order(rows), models)


def threshold_table(thresholds: Sequence[Json], models: Sequence[str]) -> TextTable:
    """Returns a line for each ladder, and a column for each model."""
    view = View(
        "Thresholds: where accuracy has fallen halfway to guessing, with 95% intervals",
        {SOURCES: lambda row: row["task"] + " (custom)" * row["fit"].custom},
        {"From easiest to hardest": lambda row: row["fit"].range_text},
        lambda row: threshold_text(row["fit"], short=True),
        basis_note(row["fit"] for row in thresholds),
    )
    shown = in_task_order(row for row in thresholds if not models or row["name"] in models)
    table = view.table(shown, models)
    return table._replace(left=len(table.header))


def why_table(why: Sequence[Json]) -> TextTable:
    """Returns a line for each ladder and model, and a column for each answer."""

    def threshold(answer: str) -> Cell:
        return lambda row: threshold_text(row["fits"][answer], short=True) if answer in row["fits"] else "-"

    cells: dict[str, Cell] = {
        "From easiest to hardest": lambda row: row["fit"].range_text,
        **{answer.capitalize(): threshold(answer) for answer in ANSWERS},
        "Lost": lambda row: " and ".join(row["lost"]) or "-",
    }
    names = {row["name"] for row in why}
    title = "Thresholds by where the answer is taken from" + (f": {min(names)}" if len(names) == 1 else "")
    table = View(title, group_labels(why), cells, note=WHY_NOTE).table(why)
    return table._replace(left=len(table.header))


def why_lines(why: Sequence[Json]) -> list[str]:
    """Returns the sentences on where each ability is lost. Ladders that have the same ones share a line."""
    several, tasks = len({row["name"] for row in why}) > 1, dict[tuple[str, str], list[str]]()
    for row in sorted(why, key=lambda row: not row["lost"]):
        tasks.setdefault((f"{row['name']}, " * several, row["text"]), []).append(row["task"])
    return [f"{name}{', '.join(ladders)}: {text}" for (name, text), ladders in tasks.items()]


def why_text(why: Sequence[Json]) -> str:
    """Returns the table and its sentences, for a terminal."""
    lines = (paragraph(line, "  - ") for line in why_lines(why))
    return "\n".join([str(why_table(why)), "", "Where each ability is lost", *lines])


def rotation_table(groups: Sequence[Json]) -> TextTable:
    def letters(row: Json) -> str:
        return ", ".join(f"{letter} {share:.0%}" for letter, share in row["circular"]["positions"].items())

    cells: dict[str, Cell] = {
        "Right in every rotation": lambda row: percent(row["circular"]["accuracy"]),
        "95% interval": lambda row: span(row["circular"]["interval"]),
        "Letters given": letters,
        "Favours": lambda row: row["circular"]["liked"] or "-",
    }
    view = View("Rotated options", group_labels(groups), cells)
    return view.table([row for row in groups if row["circular"]]).trimmed()
