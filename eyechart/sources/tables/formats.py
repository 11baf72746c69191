"""The rows of a table, one at a time: CSV, TSV, Excel, JSON, JSON Lines and Parquet, or a folder with one."""

from __future__ import annotations

import json
import re
import zipfile
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from eyechart.errors import InputError
from eyechart.sources.reading import open_file, text_lines
from eyechart.sources.spec import MOST_CASES
from eyechart.sources.tables.columns import HEADER
from eyechart.sources.tables.grid import Header, Numeral, Row, column_name, csv_grid, named_rows
from eyechart.sources.tables.parquet import parquet_rows
from eyechart.sources.tables.workbook import workbook_grid

MOST_MEGABYTES = 2048
MOST_AT_ONCE = 256 << 20  # characters of one line, or of a JSON document
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_NOT_SPACE = re.compile(r"[^\s\ufeff]")
_NO_TABLES: dict[bytes | tuple[bytes, ...], str] = {
    b"%PDF-": "is a PDF, not a table; to ask about it, name it in a table's image column",
    (
        b"\x89PNG",
        b"\xff\xd8\xff",
        b"GIF8",
        b"RIFF",
    ): "is an image, not a table; name it in a table's image column",
    b"\xd0\xcf\x11\xe0": "is an .xls workbook, or is locked with a password; save it as .xlsx with none",
    (b"\x1f\x8b", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"): "is compressed; unpack it first",
    (b"ARROW1", b"\xff\xff\xff\xff"): "is an Arrow file; write it as Parquet",
    b"SQLite format 3": "is an SQLite database; export the table as CSV",
    b"version https://git-lfs": "is a Git LFS pointer, not the table; run git lfs pull",
}


def read_rows(
    path: Path,
    *,
    sheet: str | None = None,
    encoding: str | None = None,
    looks_like_header: Header = HEADER,
    trimmed: bool = True,
) -> Iterator[Row]:
    """Cells are as typed, by `column_name`. Raises InputError, naming the file, if it cannot be read.

    A number in JSON or Parquet comes as a `Numeral`, and an image in Parquet as an `Embedded`. With `trimmed`
    off, numbers stay numbers, a space after a delimiter stays in its cell, and no nested object is spread.
    """
    files, count = table_files(path), 0
    for file in files:
        try:
            for row in _file_rows(file, sheet, encoding, looks_like_header, trimmed):
                _check_length(count := count + 1)
                yield row if len(files) == 1 else row._replace(place=f"{file.relative_to(path)} {row.place}")
        except ValueError as error:
            raise InputError(f"{file}: {error}") from None


def table_files(path: Path) -> list[Path]:
    """The file itself; or a folder's `metadata` table, as in a Hub image folder, or its Parquet files."""
    if not path.is_dir():
        return [path]
    found = [file for file in path.rglob("metadata.*") if file.suffix in (".csv", ".jsonl", ".parquet")]
    if len(found) > 1:
        names = ", ".join(sorted(str(file.relative_to(path)) for file in found))
        raise InputError(f"{path} has the tables {names[:300]}; give one of them")
    found = found or [file for file in path.rglob("*.parquet") if file.is_file() and file.name[0] != "."]
    if not found:
        raise InputError(
            f"{path} is a folder with no Parquet files and no metadata.csv or metadata.jsonl; give the table "
            "itself, or write a metadata.csv there with the columns file_name, question and answer"
        )
    return sorted(found)


def _check_length(rows: int) -> None:
    if rows > MOST_CASES:
        raise ValueError(f"past the limit of {MOST_CASES:,} rows")


def _file_rows(
    path: Path, sheet: str | None, encoding: str | None, header: Header, trimmed: bool
) -> Iterator[Row]:
    """A file is known by its first bytes, so that a wrong ending is not blamed."""
    with open_file(path) as file:
        start = file.read(64)
    if start.startswith(b"PAR1") or (path.suffix.lower() == ".parquet" and b"git-lfs" not in start):
        yield from parquet_rows(str(path.absolute()), trimmed)
        return
    for signature, cause in _NO_TABLES.items():
        if start.startswith(signature):
            raise ValueError(cause)
    with open_file(path, MOST_MEGABYTES) as file:
        if start.startswith(b"PK\x03\x04") or path.suffix.lower() in (".xlsx", ".xlsm"):
            _refuse_other_archive(path)
            yield from named_rows(workbook_grid(file, sheet, header))
            return
        line_ends = sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(1 << 20), b""))
    if path.suffix.lower() in JSON_SUFFIXES or re.match(rb'(?:\xef\xbb\xbf)?[\s\[]*\{\s*"', start):
        if line_ends > MOST_CASES:  # refuse before the time that reading the rows takes
            _check_length(sum(line.startswith('{"') for line in text_lines(path, encoding, MOST_AT_ONCE)))
        yield from _json_rows(text_lines(path, encoding, MOST_AT_ONCE), trimmed)
        return
    if line_ends > MOST_CASES:
        grid, _ = csv_grid(text_lines(path, encoding, MOST_AT_ONCE), header, hand_typed=trimmed)
        _check_length(sum(any(cells) for _, cells in islice(grid, 1, None)))
    grid, delimiter = csv_grid(text_lines(path, encoding, MOST_AT_ONCE), header, hand_typed=trimmed)
    yield from named_rows(grid, semicolons=delimiter == ";")


def _refuse_other_archive(path: Path) -> None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = set(archive.namelist())
    except zipfile.BadZipFile:
        raise ValueError("not an Excel workbook, or cut short") from None
    if "header.json" in names or "_journal/start.json" in names:
        raise ValueError("is an Inspect AI log, not a table; read it with eyechart import")
    if names & {"content.xml", "xl/workbook.bin", "Index/Document.iwa"}:
        raise ValueError("OpenDocument, .xlsb and Numbers files are not read; save it as .xlsx or CSV")
    if "word/document.xml" in names:
        raise ValueError("is a Word document; copy its table into a workbook")
    if "[Content_Types].xml" not in names:
        raise ValueError("is a zip archive; unpack it first")


def json_decoder(trimmed: bool = True) -> json.JSONDecoder:
    number = Numeral if trimmed else None
    return json.JSONDecoder(
        parse_int=number, parse_float=number, parse_constant=lambda _: None, object_pairs_hook=_json_object
    )


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        seen: set[str] = set()
        twice = next(key for key, _ in pairs if key in seen or seen.add(key))  # type: ignore[func-returns-value]
        raise ValueError(f"an object has the key '{twice[:80]}' twice")
    return found


def _json_rows(lines: Iterator[str], trimmed: bool) -> Iterator[Row]:
    decoder, number = json_decoder(trimmed), 1
    try:
        for number, text in _json_texts(lines):
            for place, record in _json_records(text, number, decoder):
                yield _json_row(place, record, trimmed)
    except json.JSONDecodeError as error:
        line = number + min(error.lineno - 1, error.doc.rstrip().count("\n"))
        raise ValueError(f"line {line}: not valid JSON: {error.msg}") from None
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _json_texts(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line: every line of JSON Lines, or else the whole file."""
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


def _json_records(text: str, line: int, decoder: json.JSONDecoder) -> Iterator[tuple[str, Any]]:
    """From a list, from the list under `cases`, from an object keyed by id, or one after another."""
    start, end, entry = 0, 0, 0
    while found := _NOT_SPACE.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        if found[0] == "[":  # an entry at a time, so that a long list is never in memory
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
        if isinstance(value, dict) and isinstance(value.get("cases"), list):
            yield from ((f"entry {number}", record) for number, record in enumerate(value["cases"], 1))
        elif isinstance(value, dict) and value and all(isinstance(each, dict) for each in value.values()):
            if "data" in value:  # a task of Label Studio
                yield f"line {line}", value
                continue
            yield from ((f"entry {key[:80]}", {"id": key, **record}) for key, record in value.items())
        else:
            yield f"line {line}", value


def _json_row(place: str, record: Any, trimmed: bool) -> Row:
    if not isinstance(record, dict):
        return Row(place, {}, "not a JSON object")
    cells = {column_name(key): value for key, value in record.items()}
    if len(cells) < len(record):
        _json_object([(column_name(key), None) for key in record])
    for group in ("factors", "credit", "data") if trimmed else ():
        if isinstance(cells.get(group), dict):
            cells = {**{column_name(key): value for key, value in cells.pop(group).items()}, **cells}
    return Row(place, cells)
