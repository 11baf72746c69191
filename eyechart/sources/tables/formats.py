"""Reads the rows of a table in turn: CSV, TSV, Excel, JSON, JSON Lines or Parquet, or a folder with one."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from eyechart.core.files import IMAGES
from eyechart.errors import InputError
from eyechart.sources.spec import MOST_CASES
from eyechart.sources.tables.columns import HEADER, IMAGE_FILE
from eyechart.sources.tables.grid import HeaderRule, Row, csv_grid, named_rows
from eyechart.sources.tables.json_rows import MOST_AT_ONCE, json_rows
from eyechart.sources.tables.parquet import parquet_rows
from eyechart.sources.tables.workbook import workbook_grid
from eyechart.sources.user_files import open_file, text_lines

MOST_MEGABYTES = 2048
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_HAS_A_TABLE = re.compile(r"(?:^|/)metadata\.(?:csv|jsonl)$|\.parquet$")
_IMAGE_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")
_NO_TABLES: dict[bytes | tuple[bytes, ...], str] = {
    b"%PDF-": "is a PDF, not a table; to ask about it, name it in a table's image column",
    _IMAGE_STARTS: "is an image, not a table; name it in a table's image column",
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
    header: HeaderRule = HEADER,
    trimmed: bool = True,
) -> Iterator[Row]:
    """Yields rows whose cells are as typed, by `column_name`. Raises InputError, which names the file.

    A number in JSON or Parquet comes as a `Numeral`, and an image in Parquet as an `Embedded`. With `trimmed`
    off, numbers stay numbers, a space after a delimiter stays in its cell, and no nested object is spread.
    """
    files, count = table_files(path), 0
    for file in files:
        try:
            for row in _file_rows(file, sheet, encoding, header, trimmed):
                _check_length(count := count + 1)
                yield row if len(files) == 1 else row._replace(place=f"{file.relative_to(path)} {row.place}")
        except ValueError as error:
            raise InputError(f"{file}: {error}") from None


def table_files(path: Path) -> list[Path]:
    """Returns the file itself, or a folder's `metadata` table as on the Hub, or else its Parquet files."""
    if not path.is_dir():
        return [path]
    tables = [file for file in path.rglob("metadata.*") if file.suffix in (".csv", ".jsonl", ".parquet")]
    if len(tables) > 1:
        names = ", ".join(sorted(str(file.relative_to(path)) for file in tables))
        raise InputError(f"{path} has the tables {names[:300]}; give one of them")
    tables = tables or [file for file in path.rglob("*.parquet") if file.is_file() and file.name[0] != "."]
    if not tables:
        raise InputError(
            f"{path} is a folder with no Parquet files and no metadata.csv or metadata.jsonl; give the table "
            "itself, or --question to ask each of its images"
        )
    return sorted(tables)


def image_rows(folder: Path) -> list[Row]:
    """Returns a row for each image under a folder that has no table. A study's own images are left out."""
    paths = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    names = [path.as_posix() for path in paths if not any(part[0] == "." for part in path.parts)]
    if any(_HAS_A_TABLE.search(name) for name in names):
        return []
    rows = [
        Row(name, {"image": name}) for name in names if IMAGE_FILE.search(name) and f"{IMAGES}/" not in name
    ]
    if not rows:
        raise InputError(f"{folder} holds no images")
    return rows


def _check_length(rows: int) -> None:
    if rows > MOST_CASES:
        raise ValueError(f"past the limit of {MOST_CASES:,} rows")


def _file_rows(
    path: Path, sheet: str | None, encoding: str | None, header: HeaderRule, trimmed: bool
) -> Iterator[Row]:
    """Yields a file's rows. Its format is known by its first bytes, so that a wrong ending is not blamed."""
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
        yield from json_rows(text_lines(path, encoding, MOST_AT_ONCE), trimmed)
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
