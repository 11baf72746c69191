"""Reads lmms-eval's `DATE_samples_TASK.jsonl` and any `DATE_results.json` beside it. Raises ValueError."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from eyechart.core.files import Json
from eyechart.sources.logs.benchmarks import ROTATED, rotated_question
from eyechart.sources.logs.entries import (
    Entry,
    Log,
    case_row,
    dig,
    each_row,
    failed_reply,
    model_name,
    number_of,
)
from eyechart.sources.tables.grid import Row, column_name
from eyechart.sources.user_files import read_bytes

_NO_METRIC = re.compile(
    r"doc|doc_id|target|resps|filtered_resps|arguments|input|input_media|token_counts|.*_hash"
    r"|(?:.*_)?(?:wer|cer|mae|mse|rmse|distance|error)"
)
# A task's own code decides what a metric holds for a sample. These are the keys that its tasks use.
_MARKS = ("score", "is_correct", "correct", "true_false", "acc", "accuracy")
_READS = ("parsed_pred", "pred_parsed", "pred_answer", "extraction", "prediction")
_ANSWERS = ("answer", "ground_truth", "gt_content")
_IDS = ("question_id", "id", "index")
_FACTORS = ("category", "l2_category", "subject", "subdomain", "sub_task", "question_type", "split")
_FAILED = "[LMMS_EVAL_REQUEST_FAILED"


def is_log(first: Json) -> bool:
    return "doc_id" in first and "filtered_resps" in first


def entries(log: Log, rows: Iterator[Row]) -> Iterator[Entry]:
    log.tool = "lmms-eval"
    match = re.search(r"([0-9]{8}_[0-9]{4,6})_samples_([\w.-]+?)(?: ?\([0-9]+\))?\.jsonl", log.path.name)
    results, task = None, match and match[2]
    with suppress(ValueError, RecursionError):  # without that file, only the model's name and a note are lost
        results = match and json.loads(read_bytes(log.path.with_name(f"{match[1]}_results.json"), 64))
    head = list(islice(rows, 1000))
    metrics = Counter(
        key for row in head for key, value in _metrics(row.cells).items() if _mark(value) is not None
    )
    declared = dig(results, "higher_is_better", task or "") or {}
    falling = {column_name(key) for key, higher in declared.items() if higher is False}  # an error is no mark
    rows = (
        row._replace(cells={key: cell for key, cell in row.cells.items() if key not in falling})
        for row in chain(head, rows)
    )
    # MME marks each sample under one of two metrics, so one that only some samples have is not the mark.
    names = [key for key in (*map(column_name, declared), *metrics) if metrics[key] and key not in falling]
    log.choose_marks(key for key in names if metrics[key] >= 0.9 * len(head) or "correct" in log.columns)
    for key, value in (dig(results, "results", task or "") or {}).items():
        metric = key.partition(",")[0]
        shown = column_name(metric) == log.marks or not (log.marks or "stderr" in metric)
        if shown and isinstance(value, (int, float)):
            log.notes.append(f"lmms-eval reports {metric} {value:.4g}")
    model = None if log.model else dig(results, "model_name")
    yield from each_row(log, rows, partial(_entry, log, task, model and model_name(str(model))))


def _metrics(sample: Json) -> Json:
    return {key: value for key, value in sample.items() if not _NO_METRIC.fullmatch(key)}


def _first(metric: Any, keys: tuple[str, ...]) -> Any:
    return next((value for key in keys if (value := dig(metric, key)) is not None), None)


def _mark(metric: Any) -> float | None:
    if not isinstance(metric, dict):
        return number_of(metric) if isinstance(metric, (int, float)) else None
    if (mark := _first(metric, _MARKS)) is not None:
        return number_of(mark)
    # MMMU and MMMU-Pro keep the letter that they parsed, and compare it when they sum up.
    answer, parsed = metric.get("answer"), metric.get("parsed_pred")
    if parsed is None or metric.get("question_type") == "open" or not re.fullmatch("[A-Z]", str(answer)):
        return None
    return int(answer in (parsed if isinstance(parsed, list) else [parsed]))


def _reply(responses: Any) -> str | None:
    while isinstance(responses, list) and responses:
        if (
            len(responses) == 2
            and str(responses[1]) in ("True", "False")
            and number_of(responses[0]) is not None
        ):
            raise ValueError("it holds log-likelihoods, not a reply")
        responses = responses[0]
    return responses if isinstance(responses, str) else None


def _entry(log: Log, task: str | None, model: str | None, sample_row: Row) -> Entry:
    sample = sample_row.cells
    if not is_log(sample):
        raise ValueError("it has no doc_id and filtered_resps")
    metrics = _metrics(sample)
    marked = (value for value in metrics.values() if _mark(value) is not None)
    metric = metrics.get(log.marks) if log.marks else next(marked, None)
    details = {
        key: value
        for group in (sample.get("doc"), *metrics.values())
        if isinstance(group, dict)
        for key, value in group.items()
    }
    filtered, score = _reply(sample["filtered_resps"]), _mark(metric)
    reply = _reply(sample["resps"]) if "resps" in sample else filtered
    read = _first(metric, _READS)
    if read is None:
        read = filtered
    elif isinstance(read, list) and len(read) == 1:
        read = read[0]
    row = {
        "reply": reply,
        "input_tokens": dig(sample, "token_counts", 0, "input_tokens"),
        "output_tokens": dig(sample, "token_counts", 0, "output_tokens"),
        "score": score,
        "read": read,
    }
    if reply and reply.startswith(_FAILED):
        row = failed_reply(reply, score)
    target, id_ = sample.get("target"), _first(details, _IDS)
    case = case_row(
        sample_row.place,
        {key: details.get(key) for key in (*_FACTORS, *log.keep_columns)},
        id=sample["doc_id"] if id_ is None else id_,
        question=sample.get("input") or dig(sample, "arguments", 0),
        answer=_first(details, _ANSWERS) if target in (None, "", "answer") else target,
        **({"cluster": rotated_question(details.get("index"))} if ROTATED.search(task or "") else {}),
    )
    return Entry(case, row, task, model, as_asked=True)
