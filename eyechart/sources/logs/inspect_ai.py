"""Reads Inspect AI's logs: a zip of JSON files (`.eval`), or one JSON document. It raises ValueError."""

from __future__ import annotations

import json
import re
import sys
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from eyechart.core.files import Json
from eyechart.sources.logs.entries import (
    Entry,
    Log,
    case_row,
    dig,
    each_row,
    failure,
    number_of,
    without_folders,
)
from eyechart.sources.tables.grid import Row
from eyechart.sources.user_files import as_utf8, read_bytes
from eyechart.text import counted

if sys.version_info >= (3, 14):  # the members of an `.eval` file are compressed with Zstandard
    import zipfile

    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError, zipfile

MOST_UNPACKED_GIGABYTES = 32  # samples hold their images, and are read one at a time
MOST_JSON_MEGABYTES = 256  # of one sample, or of a log in JSON
_HEADERS = ("header.json", "_journal/start.json")  # a run that was killed has only the second
_GRADES = {"C": 1, "P": 0.5, "I": 0, "N": 0}
_ENDINGS = {"max_tokens": "length", "model_length": "length", "content_filter": "refused"}
_PROVIDERS = {"google": "gemini"}
_BULKY = ("events", "events_data", "transcript", "store")


def is_log(log: Log, start: bytes) -> bool:
    if start.startswith(b"PK\x03\x04"):
        return log.path.suffix == ".eval" or any(name.encode() in start for name in (*_HEADERS, "samples/"))
    return all(re.search(key, start) for key in (rb'"version":', rb'"eval":\s*\{', rb'"(?:run|task)_id":'))


def entries(log: Log, start: bytes) -> Iterator[Entry]:
    log.tool = "Inspect AI"
    rows = _archive(log) if start.startswith(b"PK") else _document(log)
    header = next(rows).cells
    results = dig(header, "results", "scores") or []
    reported = {_score_name(dig(score, "scorer"), dig(score, "name")): score for score in reversed(results)}
    headline = _score_name(*(dig(header, "results", "headline", key) for key in ("scorer", "score")))
    scorers = dig(header, "eval", "scorers") or ()
    names = list(reversed(reported)) or [dig(scorer, "name") for scorer in scorers]
    log.choose_marks(sorted(map(str, names), key=headline.__ne__))
    counts = Counter[str]()
    for entry in each_row(log, rows, partial(_entry, log, header)):
        failed = "error" in entry.row
        counts.update(samples=1, failed=int(failed), unscored=int(not failed and entry.row["score"] is None))
        yield entry
    if not counts:
        raise ValueError("has no samples; Inspect AI leaves them out under --no-log-samples")
    log.notes += _notes(header, reported.get(log.marks or ""), counts)


def _archive(log: Log) -> Iterator[Row]:
    """Yields the header, and then each sample."""
    try:
        with zipfile.ZipFile(log.unpacked) as archive:
            members = {info.filename: info for info in archive.infolist()}  # a sample's last entry counts
            sizes = [info.file_size for info in members.values()]
            if sum(sizes) > MOST_UNPACKED_GIGABYTES << 30 or max(sizes) > MOST_JSON_MEGABYTES << 20:
                raise ValueError(
                    f"unpacks to more than the limit of {MOST_UNPACKED_GIGABYTES} GB in all, "
                    f"or of {MOST_JSON_MEGABYTES} MB for one sample"
                )
            header = [name for name in _HEADERS if name in members][:1]
            if not header:
                raise ValueError("is a zip archive without Inspect AI's header.json; unpack it first")
            samples = sorted(
                (name for name in members if re.match(r"samples/.+\.json$", name)), key=_in_order
            )
            for name in header + samples:
                yield _row(name, _parsed(archive.read(name), name))
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, NotImplementedError, RuntimeError) as error:
        raise ValueError(f"is cut short or damaged, or Inspect AI is still writing it ({error})") from None


def _in_order(name: str) -> str:
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(12), name)


def _document(log: Log) -> Iterator[Row]:
    if log.unpacked.stat().st_size > MOST_JSON_MEGABYTES << 20:
        mend = "convert it with: inspect log convert --to eval"
        raise ValueError(f"is past the limit of {MOST_JSON_MEGABYTES} MB for a log in JSON; {mend}")
    document = _parsed(read_bytes(log.unpacked, MOST_JSON_MEGABYTES), "the log")
    yield _row("the header", document)
    for number, sample in enumerate(dig(document, "samples") or (), 1):
        yield _row(f"sample {number}", sample)


def _parsed(data: bytes, place: str) -> Any:
    def lighter(fields: Json) -> Json:
        return {key: fields[key] for key in fields if key not in _BULKY} if "epoch" in fields else fields

    try:
        return json.loads(as_utf8(data), object_hook=lighter, parse_constant=lambda _: None)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"{place} is cut short, or is not valid JSON: {error}") from None


def _row(place: str, value: Any) -> Row:
    return Row(place, value) if isinstance(value, dict) else Row(place, {}, "not a JSON object")


def _score_name(scorer: object, name: object) -> str:
    """Returns a score's name. A scorer that gives several values is reported under each value's name."""
    return str(name) if scorer in (None, name) else f"{scorer}.{name}"


def _entry(log: Log, header: Json, sample_row: Row) -> Entry:
    sample, text = sample_row.cells, partial(_text, sample_row.cells.get("attachments"))
    choice, usage = dig(sample, "output", "choices", 0), dig(sample, "output", "usage")
    question = sample.get("input")
    if isinstance(question, list):
        question = text(_said(question, "user")[-1:])
    if not isinstance(question, str):
        raise ValueError("it has no input")
    asked = text(_said(sample.get("messages"), "user")[-1:])
    score, read = _score(sample.get("scores"), log.marks)
    failed = score is None and (sample.get("error") or dig(sample, "output", "error") or choice is None)
    cached = (dig(usage, f"input_tokens_cache_{use}") or 0 for use in ("read", "write"))
    row = {
        "reply": text([dig(choice, "message", "content")]),
        "reasoning": text([dig(choice, "message", "content")], "reasoning") or None,
        "ending": _ENDINGS.get(str(dig(choice, "stop_reason"))),
        "served": without_folders(str(dig(sample, "output", "model") or "")) or None if choice else None,
        "input_tokens": usage and (dig(usage, "input_tokens") or 0) + sum(cached),
        "output_tokens": dig(usage, "output_tokens"),
        "score": score,
        "read": read,
        "asked": asked if asked not in ("", question) else None,
        "epoch": sample.get("epoch"),
        **({"error": failure(dig(sample, "error", "message")), "reply": None} if failed else {}),
    }
    case = case_row(
        sample_row.place,
        sample.get("metadata"),
        id=sample.get("id"),
        question=question,
        system=text(_said(sample.get("messages"), "system")),
        **_expected(sample.get("target"), sample.get("choices"), log.marks),
    )
    seconds = number_of(dig(sample, "output", "time"))
    task = str(dig(header, "eval", "task") or "task").rpartition("/")[2]
    return Entry(case, row, task, _model(dig(header, "eval", "model")), None, seconds and 1000 * seconds)


def _said(messages: Any, role: str) -> list[Any]:
    listed = messages if isinstance(messages, list) else ()
    return [dig(message, "content") for message in listed if dig(message, "role") == role]


def _text(attachments: Any, contents: list[Any], kind: str = "text") -> str:
    """Joins the parts of one kind. A long text may be kept apart, as an attachment."""
    parts = (part for item in contents for part in (item if isinstance(item, list) else [{"text": item}]))
    texts = [text for part in parts if not dig(part, "redacted") and isinstance(text := dig(part, kind), str)]
    whole = (dig(attachments, text[13:]) if text.startswith("attachment://") else text for text in texts)
    return "\n".join(text or "" for text in whole)


def _score(scores: Any, name: str | None) -> tuple[float | None, Any]:
    """Returns a score as Inspect AI's metrics count it, and the answer that its scorer read in the reply."""
    scorer, _, key = (name or "").partition(".")
    score = dig(scores, name or "") or dig(scores, scorer)
    value = dig(score, "value", key) if key and isinstance(dig(score, "value"), dict) else dig(score, "value")
    return _GRADES.get(str(value), number_of(value)), dig(score, "answer") or None


def _expected(target: Any, choices: Any, scorer: str | None) -> Json:
    first, *others = target if isinstance(target, list) and target else [target]
    if choices:  # several letters must all be chosen, which no kind checks
        return {"answer": ", ".join(map(str, target))} if others else {"answer": first, "options": choices}
    contains = scorer == "includes" and re.search(r"[^\W\d]", str(first))
    return {"answer": first, "accepted": others or None, "kind": "contains" if contains else None}


def _model(name: Any) -> str | None:
    """Returns `provider:name` for `provider/name` or `openai-api/provider/name`."""
    provider, _, model = str(name or "").removeprefix("openai-api/").partition("/")
    return f"{_PROVIDERS.get(provider, provider)}:{without_folders(model)}" if model else None


def _notes(header: Json, reported: Any, counts: Counter[str]) -> Iterator[str]:
    if (status := header.get("status", "started")) != "success":
        yield f"the log's status is {str(status)[:20]}, so it may lack samples that its task has"
    for name, metric in list((dig(reported, "metrics") or {}).items())[:1]:
        if (value := number_of(dig(metric, "value"))) is not None:
            yield f"Inspect AI reports {name} {value:.4g}"
    if reported and (unscored := counts["unscored"]):
        yield (
            f"Inspect AI leaves {counted(unscored, 'unscored sample')} out of its figure; "
            "here each counts, as eyechart reads it"
        )
    if failed := counts["failed"]:
        yield f"Inspect AI leaves {counted(failed, 'failed sample')} out of its figure; here each is an error"
    if (reducer := dig(reported, "reducer")) not in (None, "mean"):
        yield f"Inspect AI takes the {reducer} of each sample's epochs; here every epoch counts as a rep"
