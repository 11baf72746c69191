"""Measures how often two graders, or two judges of traces, give the same label to the same reply."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from eyechart.analysis.compare import MOST_LISTED, Side
from eyechart.core.files import Json
from eyechart.core.records import Case
from eyechart.errors import InputError
from eyechart.summary.intervals import interval
from eyechart.summary.results import study_row
from eyechart.summary.scorecard import heading
from eyechart.text import TextTable, paragraph, percent, span

_Labels = dict[Hashable, tuple[Case, dict[str, bool]]]  # by what a judge was shown
_CELLS = {"both": (True, True), "only_a": (True, False), "only_b": (False, True), "neither": (False, False)}


@dataclass(frozen=True, repr=False)
class Agreement:
    """`labels` has a row for each label, and `differing` one for each time that the two disagree."""

    a: Side
    b: Side
    labels: list[Json]
    differing: list[Json]

    @cached_property
    def row(self) -> Json:
        """Returns the object that `compare --json` prints."""
        a, b = ({**study_row(side.score), "model": side.model} for side in (self.a, self.b))
        return {"a": a, "b": b, "labels": self.labels, "differing": self.differing}

    def __repr__(self) -> str:
        scores = dict.fromkeys((self.a.score, self.b.score))
        notes = (line for score in scores for line in heading(score.name, score.study, score.caveats))
        marked = (self.a, "A: "), (self.b, "B: ")
        sides = (paragraph(f"{side.score.name}, {side.model}", prefix) for side, prefix in marked)
        verdicts = (paragraph(_verdict(row)) for row in self.labels)
        tables = (str(table) for table in self._tables() if table.rows)
        return "\n\n".join([*map("\n".join, (notes, sides, verdicts)), *tables])

    def _tables(self) -> Iterator[TextTable]:
        header = ("Label", "Yes from both", "Only from A", "Only from B", "From neither")
        yield TextTable("", header, [[row["label"], *(f"{row[k]:,}" for k in _CELLS)] for row in self.labels])
        rows = [
            [row["case"], row["model"], row["label"], "A" if row["a"] else "B"]
            for row in self.differing[:MOST_LISTED]
        ]
        more = len(self.differing) > len(rows)
        note = f"These are the first {MOST_LISTED}; compare --json lists all." if more else ""
        yield TextTable("Where they differ", ("Case", "Reply of", "Label", "Yes from"), rows, 4, note)


def agreement(a: Side, b: Side) -> Agreement:
    """Compares the two sides on the replies that both were shown alike, and gave every label for."""
    a, b = _with_its_judge(a), _with_its_judge(b)
    labels_a, labels_b = _labels(a), _labels(b)
    pairs: dict[str, list[tuple[Case, bool, bool]]] = {}
    for key in filter(labels_b.__contains__, labels_a):
        (case, read_a), (_, read_b) = labels_a[key], labels_b[key]
        for label in filter(read_b.__contains__, read_a):
            pairs.setdefault(label, []).append((case, read_a[label], read_b[label]))
    if not pairs:
        raise InputError("the two judges have labelled no reply in common, by the same rubric")
    differing = [
        {"case": case.id, "model": case.factors.get("model", "-"), "label": label, "a": first, "b": second}
        for label, votes in pairs.items()
        for case, first, second in votes
        if first != second
    ]
    return Agreement(a, b, [{"label": label, **_figures(votes)} for label, votes in pairs.items()], differing)


def _with_its_judge(side: Side) -> Side:
    judges = list(side.score.models)
    if side.model is None and len(judges) > 1:
        raise InputError(f"{side.score.name} has the judges {', '.join(judges)}; give --model twice")
    return side._replace(model=side.model or judges[0])


def _labels(side: Side) -> _Labels:
    parent = side.score.study.registration.parent
    return {
        (parent, scored.call.case.id, scored.call.case.question): (scored.call.case, scored.read)
        for scored in side.score.headline
        if scored.call.model == side.model and scored.outcome == "correct"
    }


def _figures(pairs: Sequence[tuple[Case, bool, bool]]) -> Json:
    """Returns the agreement and Cohen's kappa. `chance` is that of random graders who say yes as often."""
    counts, size = Counter((a, b) for _, a, b in pairs), len(pairs)
    by_case: dict[str, list[int]] = {}  # the replies to one case are not independent
    for case, a, b in pairs:
        count = by_case.setdefault(case.id.rpartition("#")[0] or case.id, [0, 0])
        count[:] = count[0] + (a == b), count[1] + 1
    share = (counts[True, True] + counts[False, False]) / size
    yes_a, yes_b = (sum(pair[side] is True for pair in pairs) / size for side in (1, 2))
    chance = yes_a * yes_b + (1 - yes_a) * (1 - yes_b)
    return {
        "replies": size,
        "agreement": share,
        "interval": interval(by_case.values()),
        "chance": chance,
        "kappa": round((share - chance) / (1 - chance), 12) + 0.0 if chance < 1 else None,
        **{name: counts[cell] for name, cell in _CELLS.items()},
    }


def _verdict(row: Json) -> str:
    same = f"{row['both'] + row['neither']:,} of {row['replies']:,} replies"
    kappa = "" if row["kappa"] is None else f", and kappa is {row['kappa']:.2f}"
    doubt = "" if row["interval"][0] > row["chance"] else " They are not shown to agree more than by chance."
    return (
        f"{row['label']}: they agree on {same}, or {percent(row['agreement'])} (95% interval "
        f"{span(row['interval'])}). Chance would give {percent(row['chance'])}{kappa}.{doubt}"
    )
