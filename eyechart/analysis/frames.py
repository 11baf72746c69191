"""Makes the flat table of calls, and the other results, into DataFrames.

A column is defined here once, for the analysis, the CSV export and Python users. Only `data_frame` imports
pandas, so the export can stream its rows without it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import compress
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from eyechart.analysis.results import Analysis
from eyechart.core.files import Json
from eyechart.core.protocols import at
from eyechart.core.records import ANSWERS, LIKELIEST, Case, Mark, Scored, Target
from eyechart.errors import require_extra
from eyechart.store.layouts import stored_calls
from eyechart.summary.export import CHOICE_KEYS, GROUP_KEYS, RANKING_KEYS, WHY_KEYS, row_json
from eyechart.summary.results import Results, probability_of
from eyechart.summary.score import Score
from eyechart.summary.wording import all_notes, files_of, for_each_target
from eyechart.text import printable

if TYPE_CHECKING:
    from pandas import DataFrame

TEXT = "string[python]"  # Arrow's strings cannot hold a lone surrogate, and a reply can
_SERVER = re.compile(r"https?://[^\s'\")]+|host='[^']*'(, port=\d+)?")  # stays out of what is passed on


class Column(NamedTuple):
    dtype: str
    of: Callable[[Scored], Any]


def kind_of(case: Case) -> str:
    """A case whose targets are the fields of a reply has no single kind."""
    return "fields" if case.targets[0].field else case.targets[0].kind


def reason_of(scored: Scored, record: Json) -> str | None:
    """Returns why nothing was read, given the call's record. Fields that fail for one reason give it once."""
    if scored.outcome == "refused":
        return "the provider marked the reply as a refusal"
    if scored.outcome == "error":
        failures = record.get("failures")
        last = failures[-1] if isinstance(failures, list) and failures else at(record, "response", "body")
        error = at(last, "error")
        return (
            _SERVER.sub("the server", error) if isinstance(error, str) and error else "no reply was recorded"
        )
    reasons = list(map(_why_unread, scored.call.case.targets, scored.marks))
    return reasons[0] if len(set(reasons)) == 1 else for_each_target(scored.call.case, reasons)


def _why_unread(target: Target, mark: Mark) -> str | None:
    """Lists the options in place of "no answer was found", which is untrue of an answer not on offer."""
    options = {"choice": target.options, "yes_no": ("yes", "no")}.get(target.kind)
    if options and mark.reason == "no answer was found in it":
        return f"it is not one of the options: {printable(', '.join(options), 200)}"
    return mark.reason


def missed_fields(scored: Scored) -> list[str]:
    marked = zip(scored.call.case.targets, scored.marks)
    return [target.field for target, mark in marked if target.field and mark.outcome != "correct"]


def _tolerance(case: Case) -> str | None:
    return for_each_target(case, (target.tolerance for target in case.targets))


def _of_copy(name: str) -> Column:
    """Returns a column about a degraded or rotated copy. A blind control has the column `control`."""
    return Column(
        TEXT, lambda row: None if row.call.case.control else getattr(row.call.case.derived, name, None)
    )


def _column(dtype: str, path: str) -> Column:
    return Column(dtype, attrgetter(path))


COLUMNS = {
    "case": _column(TEXT, "call.case.id"),
    "probe": _column(TEXT, "call.case.source"),
    "pair": _column(TEXT, "call.case.pair"),
    "control": _column("object", "call.case.control"),  # with pandas' NA, `!= "blind"` would select no row
    "model": _column(TEXT, "call.arm.model.name"),
    "prompt": _column(TEXT, "call.arm.prompt.id"),
    "rep": _column("int64", "call.rep"),
    "outcome": _column(TEXT, "outcome"),
    "correct": Column("bool", lambda scored: scored.outcome == "correct"),
    "kind": Column(TEXT, lambda scored: kind_of(scored.call.case)),
    "read": _column("object", "read"),
    "expected": _column("object", "call.case.answer"),
    "tolerance": Column(TEXT, lambda scored: _tolerance(scored.call.case)),
    "system": _column(TEXT, "call.conversation.system"),
    "examples": Column("int64", lambda scored: len(scored.call.arm.prompt.examples)),
    "asked": _column(TEXT, "call.conversation.text"),
    "reply": _column(TEXT, "call.response.reply"),
    "input_tokens": _column("int64", "call.response.input_tokens"),
    "output_tokens": _column("int64", "call.response.output_tokens"),
    "duration_ms": _column("float64", "call.duration_ms"),
}
# Only studies of files, of JSON replies, with copies or with the answer `likeliest` have these.
OPTIONAL_COLUMNS = {
    "file": Column(TEXT, lambda scored: files_of(scored.call.case)),
    "missed_fields": Column(TEXT, lambda scored: "|".join(missed_fields(scored)) or None),
    "copy_of": _of_copy("of"),
    "transform": _of_copy("transform"),
    "probability": Column("float64", probability_of),
}
_EVERY_COLUMN = COLUMNS | OPTIONAL_COLUMNS
# These need the study or the stored record as well as the call.
_STUDY_COLUMNS = ("study", "study_id", "reasoning", "image", "reason")
_GROUP = dict.fromkeys(("model", "probe", "prompt"), TEXT)
_OF_A_MEASURE = ("estimate", "low", "high", "baseline")
# These are the types of the keys of the results' rows. Any other key holds Python objects.
_TYPES = {
    TEXT: (*_GROUP, "difficulty", "verdict", "reason", "answer", "text"),
    "int64": ("planned", "correct", "calls", "from_prose", "input_tokens", "output_tokens"),
    "bool": ("adaptive", "frontier"),
    "float64": (
        *("accuracy", "equal_weight_accuracy", "balanced_accuracy", "chance", "soft_score", "threshold"),
        *("character_error_rate", "pair_consistency", "pair_unchanged", "cost", "cost_per_thousand", "reach"),
        *("size", "tokens_per_call"),
        *_OF_A_MEASURE,
        *ANSWERS,
    ),
}


def with_records(score: Score) -> Iterator[tuple[Scored, Json]]:
    """Yields each call with its reasoning, and its stored record. It reads from disk."""
    # `strict` runs `stored_calls` to its end, where it checks that the file is still the verified one.
    both = zip(score.scored, stored_calls(score.study), strict=True)
    return ((scored._replace(call=call), record) for scored, (call, record) in both)


def call_rows(score: Score, columns: Sequence[str], factors: Sequence[str]) -> Iterator[list[Any]]:
    """Yields for each call its values in these columns, and then its levels of these factors."""
    study = score.study
    for scored, record in with_records(score):
        case, reasoning = scored.call.case, scored.call.response.reasoning
        image = "|".join(map(study.registration.image_file, case.images))
        values = dict(zip(_STUDY_COLUMNS, (score.name, study.id, reasoning or None, image or None)))
        values["reason"] = reason_of(scored, record)
        row = [values[name] if name in values else _EVERY_COLUMN[name].of(scored) for name in columns]
        yield [*row, *map(case.factors.get, factors)]


def optional_columns(scores: Sequence[Score]) -> list[str]:
    """Returns the optional columns that the studies' cases call for."""

    def some(test: Callable[[Case], object]) -> bool:
        return any(test(call.case) for score in scores for call in score.study.calls)

    copies = some(lambda case: case.derived and not case.control)
    needed = some(files_of), some(lambda case: case.targets[0].field), copies, copies
    likeliest = any(model.answer == LIKELIEST for score in scores for model in score.planned.values())
    return list(compress(OPTIONAL_COLUMNS, (*needed, likeliest)))


def factor_columns(scores: Sequence[Score], columns: Sequence[str]) -> dict[str, str]:
    """Returns each factor's column: its name, with `factor_` in front if that is among `columns`."""
    names = {name: name for score in scores for call in score.study.calls for name in call.case.factors}
    for factor in names:
        if factor in columns:
            name = factor
            while name in columns or name in names or name in names.values():
                name = f"factor_{name}"
            names[factor] = name
    return names


def calls_frame(scores: Sequence[Score]) -> DataFrame:
    """Returns a row for each planned call, with controls. A reply that could not be scored is `unscored`."""
    types = {"study": TEXT, **{name: column.dtype for name, column in COLUMNS.items()}}
    types.update(dict.fromkeys(_STUDY_COLUMNS, TEXT))
    types.update({name: OPTIONAL_COLUMNS[name].dtype for name in optional_columns(scores)})
    factors = factor_columns(scores, list(types))
    rows = [row for score in scores for row in call_rows(score, list(types), list(factors))]
    for place, name in enumerate(factors.values(), len(types)):
        types[name] = _factor_dtype([row[place] for row in rows])
    return data_frame(types, rows, scores)


def summary_frame(scores: Sequence[Score]) -> DataFrame:
    """Returns a row for each model, probe and prompt, with the keys of the groups of `score --json`."""
    for score in scores:
        score.refuse_judgment()
    return _of_rows(Results(scores).groups, GROUP_KEYS, scores)


def ranking_frame(scores: Sequence[Score]) -> DataFrame:
    """Returns a row for each model and prompt, best first, with the keys of `ranking` in `score --json`."""
    rows = [row for ranking in Results(scores).rankings for row in ranking.rows]
    return _of_rows(rows, RANKING_KEYS, scores)


def choices_frame(scores: Sequence[Score]) -> DataFrame:
    """Returns a row for each model, prompt and image size, with the keys of `choices` in `score --json`."""
    rows = [choice.row for choices in Results(scores).choices for choice in choices]
    return _of_rows(rows, CHOICE_KEYS, scores)


def thresholds_frame(scores: Sequence[Score]) -> DataFrame:
    """Returns a row for each model, prompt and probe that has a difficulty."""
    keys = (*_GROUP, "difficulty", "threshold", "interval", "calls", "beyond", "verdict", "reason", "answer")
    return _of_rows([{**row, **row["fit"]._asdict()} for row in Results(scores).thresholds], keys, scores)


def why_frame(scores: Sequence[Score]) -> DataFrame:
    """Returns a row for each ladder of a model with several answers, as `why` in `score --json` has it."""
    return _of_rows(Results(scores).why, WHY_KEYS, scores)


def findings_frame(analysis: Analysis) -> DataFrame:
    """Returns a row for each finding, the most important first."""
    types = {
        "text": TEXT,
        "kind": TEXT,
        **_GROUP,
        "p": "float64",
        "adjusted_p": "float64",
        "confirmatory": "bool",
        "holds": "bool",
        "verdict": TEXT,
    }
    return _of_records(types, list(map(vars, analysis.findings)), analysis.scores)


def data_frame(types: Mapping[str, str], rows: Sequence[Sequence[Any]], scores: Sequence[Score]) -> DataFrame:
    """Returns a DataFrame that has the studies' caveats in `attrs`."""
    require_extra("report", "pandas")
    import pandas as pd

    dtypes = enumerate(types.values())
    frame = pd.DataFrame(
        {place: pd.Series([row[place] for row in rows], dtype=dtype) for place, dtype in dtypes}
    )
    frame.columns = pd.Index(list(types), dtype=object)
    frame.attrs["caveats"] = all_notes(scores)
    return frame


def _of_rows(rows: Sequence[Json], keys: Sequence[str], scores: Sequence[Score]) -> DataFrame:
    """The figures of a row's `measure` are columns too."""
    figures = _OF_A_MEASURE * ("measure" in keys)
    records = [row_json(row, ("study", *keys)) for row in rows]
    for record in records:
        record.update({name: record["measure"][name] for name in figures})
    dtypes = {key: dtype for dtype, names in _TYPES.items() for key in names}
    return _of_records({key: dtypes.get(key, "object") for key in (*keys, *figures)}, records, scores)


def _of_records(types: Mapping[str, str], records: Sequence[Json], scores: Sequence[Score]) -> DataFrame:
    types = {"study": TEXT, **types} if len(scores) > 1 else types
    return data_frame(types, [[record[name] for name in types] for record in records], scores)


def _factor_dtype(levels: Sequence[Any]) -> str:
    """Levels of mixed types stay as they are, and so do numbers too large for 64 bits."""
    types = {type(level) for level in levels} - {type(None)}
    if types <= {int, float} and all(level is None or abs(level) < 2**53 for level in levels):
        return "float64" if float in types else "Int64" if None in levels else "int64"
    if types == {bool}:
        return "boolean" if None in levels else "bool"
    return TEXT if types == {str} else "object"
