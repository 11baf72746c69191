"""Reads the rows of a JSON or JSON Lines file. It raises ValueError, for the caller to name the file."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

from eyechart.sources.tables.coco import coco_records, is_coco
from eyechart.sources.tables.grid import Numeral, Row, column_name

MOST_AT_ONCE = 256 << 20  # characters of one line, or of a JSON document
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


def json_decoder(trimmed: bool = True) -> json.JSONDecoder:
    number = Numeral if trimmed else None
    return json.JSONDecoder(
        parse_int=number, parse_float=number, parse_constant=lambda _: None, object_pairs_hook=_object
    )


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        twice = next(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        raise ValueError(f"an object has the key '{twice[:80]}' twice")
    return mapping


def json_rows(lines: Iterator[str], trimmed: bool) -> Iterator[Row]:
    decoder, number = json_decoder(trimmed), 1
    try:
        for number, text in _texts(lines):
            for place, record in _records(text, number, decoder):
                yield _row(place, record, trimmed)
    except json.JSONDecodeError as error:
        line = number + min(error.lineno - 1, error.doc.rstrip().count("\n"))
        raise ValueError(f"line {line}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _texts(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Yields every line of JSON Lines, or else the whole file, each with the number of its first line."""
    numbered = enumerate(lines, 1)
    number, first = next(((number, line) for number, line in numbered if line.strip()), (1, ""))
    if first.lstrip().startswith("{") and first.rstrip().endswith("}"):
        yield from chain([(number, first)], numbered)
        return
    pieces, size = [first], len(first)
    while piece := "".join(islice(lines, 1000)):
        pieces.append(piece)
        if (size := size + len(piece)) > MOST_AT_ONCE:
            raise ValueError(f"past the limit of {MOST_AT_ONCE >> 20} MB of JSON; write it as JSON Lines")
    pieces[:] = ["".join(pieces)]
    yield number, pieces[0]


def _records(text: str, line: int, decoder: json.JSONDecoder) -> Iterator[tuple[str, Any]]:
    """Yields the records of a list, a COCO file, the list under `cases`, an object by id, or a sequence."""
    start, end, entry = 0, 0, 0
    while opening := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, opening.start())
        start = opening.start()
        if opening[0] == "[":  # an entry at a time, so that a long list is never in memory
            end = start + 1
            while (mark := _NOT_SPACE.search(text, end)) is None or mark[0] != "]":
                if mark is None or (end > start + 1 and mark[0] != ","):
                    raise json.JSONDecodeError("Expecting ',' or ']'", text, mark.start() if mark else end)
                mark = _NOT_SPACE.search(text, mark.end()) if end > start + 1 else mark
                record, end = decoder.raw_decode(text, mark.start() if mark else len(text))
                yield f"entry {(entry := entry + 1)}", record
            end = mark.end()
            continue
        value, end = decoder.raw_decode(text, start)
        if is_coco(value):
            yield from coco_records(value)
        elif isinstance(value, dict) and isinstance(value.get("cases"), list):
            yield from ((f"entry {number}", record) for number, record in enumerate(value["cases"], 1))
        elif isinstance(value, dict) and value and all(isinstance(item, dict) for item in value.values()):
            if "data" in value:  # a task of Label Studio
                yield f"line {line}", value
                continue
            yield from ((f"entry {key[:80]}", {"id": key, **record}) for key, record in value.items())
        else:
            yield f"line {line}", value


def _row(place: str, record: Any, trimmed: bool) -> Row:
    if not isinstance(record, dict):
        return Row(place, {}, "not a JSON object")
    cells = {column_name(key): value for key, value in record.items()}
    if len(cells) < len(record):
        _object([(column_name(key), None) for key in record])
    for group in ("factors", "credit", "data") if trimmed else ():
        if isinstance(cells.get(group), dict):
            cells = {**{column_name(key): value for key, value in cells.pop(group).items()}, **cells}
    return Row(place, cells)
