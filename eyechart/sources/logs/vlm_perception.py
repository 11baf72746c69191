"""Reads the results and judgments of the vlm-perception experiments as a registration and its calls.

Each function raises ValueError for a cell or a file that makes no sense.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from eyechart.core.files import Json, digest
from eyechart.core.kinds import KINDS
from eyechart.core.records import Case, Prompt, Registration, Source, Target
from eyechart.rules import released_rules
from eyechart.settings import provider_of
from eyechart.sources.logs.entries import Log, each_row
from eyechart.sources.logs.writing import ImportedCalls
from eyechart.sources.tables.columns import FLAG_WORDS
from eyechart.sources.tables.grid import Row, tidy
from eyechart.text import counted

NAME = "vlm-perception"
JUDGE = "anthropic:claude-sonnet-4-6"  # the only one that project used; its file does not name it
EARLY_BLUR_PX = 20  # the only blur there was before the column

_PROBE = "occlusion"
_DESIGN = {
    "effect": "crisp_on_top",
    "dose": "blur_px",
    "nuisance": ["crisp_side", "colour_crisp", "colour_blurred"],
}
# The settings of the `import/1` protocol: which column of a row holds each part of the response.
_RESULT_COLUMNS = {"reply": "raw_response", "reasoning": "reasoning_trace", "error": "error"}
_JUDGMENT_COLUMNS = {"reply": "judgment", "error": "error"}
_OTHER_SIDE = {"left": "right", "right": "left"}


class Trial(NamedTuple):
    """One row, with the model that was asked, its prompt and the factors of its condition."""

    model: str
    prompt: str
    factors: Json
    row: Json


def is_log(columns: Collection[str]) -> bool:
    return "crisp_on_top" in columns and "reply" not in columns


def read(
    log: Log, rows: Iterable[Row], judged: bool, calls: ImportedCalls
) -> tuple[Registration, list[str], Json]:
    """Returns the registration, the id of each case by its number, and the settings of the protocol."""
    log.tool = NAME
    row_digests: list[int] = []

    def trial(row: Row) -> Trial:
        if row.cells.get("timestamp"):
            row_digests.append(int(digest(row.cells)[:16], 16))
        return _read_judgment(row.cells) if judged else _read_result(row.cells)

    trials = each_row(log, rows, trial)
    registration, ids = _judgments(list(trials), calls) if judged else _results(trials, calls)
    if repeats := len(row_digests) - len(set(row_digests)):
        log.notes.append(f"counted although identical to an earlier row: {counted(repeats, 'row')}")
    return registration, ids, _JUDGMENT_COLUMNS if judged else _RESULT_COLUMNS


def _read_result(row: Json) -> Trial:
    crisp = _side(row, "crisp_side")
    trial = _trial(row)
    front = crisp if trial.factors["crisp_on_top"] else _OTHER_SIDE[crisp]
    if _side(row, "correct_answer") != front:
        raise ValueError(f"correct_answer is not {front}, which crisp_on_top and crisp_side make it")
    _text(row, "prompt")
    if not isinstance(row.get("raw_response", ()), (str, type(None))):
        raise ValueError("it has no raw_response, or one that is not text")
    return trial


def _results(trials: Iterable[Trial], calls: ImportedCalls) -> tuple[Registration, list[str]]:
    """Registers a case for each condition, and returns the registration and the ids by number."""
    cases: dict[str, Case] = {}
    wordings: dict[str, dict[str, Prompt]] = {}  # by their id, then by text
    numbers: dict[str, int] = {}
    for model, prompt_id, factors, row in trials:
        known, template = wordings.setdefault(prompt_id, {}), _text(row, "prompt")
        if template not in known:  # an id whose text changed during the experiment is two prompts
            unique_id = f"{prompt_id}#{len(known) + 1}" if known else prompt_id
            known[template] = Prompt(template, reasoning=prompt_id == "thinking", id=unique_id)
        case = _condition(factors, _side(row, "correct_answer"))
        cases.setdefault(case.id, case)
        calls.add(numbers.setdefault(case.id, len(numbers)), (model, _PROBE, known[template].id), row)
    prompts = {prompt.id: prompt for known in wordings.values() for prompt in known.values()}
    source = Source(_PROBE, prompts, difficulty="blur_px", design=_DESIGN)
    ordered = dict(sorted(cases.items(), key=lambda item: (item[1].factors["blur_px"], item[0])))
    return Registration(NAME, {_PROBE: source}, ordered, released_rules("vlm-perception/1")), list(numbers)


def _condition(factors: Json, answer: str) -> Case:
    order = "over" if factors["crisp_on_top"] else "under"
    case_id = "{colour_crisp}-{crisp_side}-{}-{colour_blurred}-{blur_px}px".format(order, **factors)
    tempting = factors["blur_px"] and not factors["crisp_on_top"]
    lures = {"the crisp circle": [factors["crisp_side"]]} if tempting else {}
    target = Target("choice", answer, tuple(_OTHER_SIDE), lures=lures)
    return Case(case_id, _PROBE, ("Which circle is in front?",), (target,), factors)


def _read_judgment(row: Json) -> Trial:
    _text(row, "trace_text")
    labels = row.get("judgment", ())
    flags = isinstance(labels, dict) and all(isinstance(value, bool) for value in labels.values())
    if labels is not None and not flags:
        raise ValueError("its judgment is not null, or a JSON object of labels that are true or false")
    return _trial(row)


def _judgments(trials: Sequence[Trial], calls: ImportedCalls) -> tuple[Registration, list[str]]:
    """Registers a case a trace. The judge's instructions are not in the file, so the prompt is the trace."""
    labels = tuple(dict.fromkeys(label for trial in trials for label in trial.row["judgment"] or ()))
    if not labels:
        raise ValueError("has no labels: every judgment failed")
    target, digits = Target("labels", options=labels), len(str(len(trials)))
    KINDS[target.kind].validate(target)
    cases = {}
    for number, (model, prompt, factors, row) in enumerate(trials):
        id_, factors = f"trace-{number + 1:0{digits}}", {**factors, "model": model, "prompt": prompt}
        cases[id_] = Case(id_, "judgment", (str(row["trace_text"]),), (target,), factors)
        calls.add(number, (JUDGE, "judgment", NAME), row)
    sources = {"judgment": Source("judgment", {NAME: Prompt("{question}", id=NAME)})}
    return Registration(f"{NAME}-judgment", sources, cases, released_rules()), list(cases)


def flag(value: object) -> bool | None:
    word = FLAG_WORDS.get(str(value).strip().lower())
    return None if word is None else word == "yes"


def _trial(row: Json) -> Trial:
    on_top = flag(row.get("crisp_on_top"))
    if on_top is None:
        raise ValueError(f"crisp_on_top is '{_text(row, 'crisp_on_top')[:40]}', and must be true or false")
    factors = {
        "blur_px": _blur(row),
        "crisp_on_top": on_top,
        **{key: _colour(row, key) for key in ("colour_crisp", "colour_blurred")},
        **({"crisp_side": _side(row, "crisp_side")} if "crisp_side" in row else {}),
    }
    return Trial(_model(_text(row, "model")), _text(row, "prompt_id"), factors, row)


def _text(row: Json, key: str) -> str:
    value = row.get(key)
    if not isinstance(value, (str, int, float)) or not tidy(str(value)):
        raise ValueError(f"it has no {key}")
    return tidy(str(value))


def _matching(row: Json, key: str, pattern: str, wanted: str) -> str:
    value = _text(row, key).lower()
    if not re.fullmatch(pattern, value):
        raise ValueError(f"{key} is '{value[:40]}', and must be {wanted}")
    return value


def _side(row: Json, key: str) -> str:
    return _matching(row, key, "left|right", "left or right")


def _colour(row: Json, key: str) -> str:
    # A stray mark would otherwise make a condition of its own.
    return _matching(row, key, "[a-z]{1,40}", "a colour in plain letters")


def _blur(row: Json) -> float:
    if "blur_px" not in row:
        return EARLY_BLUR_PX
    value = _matching(row, "blur_px", r"[0-9]{1,4}(?:[.,](?:[0-9]{1,2}|0+))?", "a number of pixels")
    number = float(value.replace(",", "."))
    return int(number) if number.is_integer() else number


@lru_cache(maxsize=256)
def _model(name: str) -> str:
    """Returns `provider:name`. Where the name does not tell the provider, that is `unknown`."""
    provider = provider_of(name) or "unknown"
    return f"{provider}:{name.removeprefix(f'{provider}:')}"
