"""Makes a sealed study, marked as imported, from another tool's log or a table of replies.

The plan is the calls that the file holds, and no request or image is made up. Neither the time nor the
machine goes in, so the same file gives the same id.
"""

from __future__ import annotations

import gzip
import logging
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from itertools import chain
from pathlib import Path

from eyechart.core.files import CALLS, INPUTS, MANIFEST, Json
from eyechart.core.records import EMPTY, Registration
from eyechart.errors import InputError
from eyechart.settings import check_values
from eyechart.sources.logs import inspect_ai, lmms_eval, reply_tables, vlm_perception
from eyechart.sources.logs.entries import Log
from eyechart.sources.logs.replies import Replies
from eyechart.sources.logs.writing import ImportedCalls
from eyechart.sources.tables.formats import MOST_MEGABYTES, read_rows
from eyechart.sources.tables.grid import HeaderRule, Row, column_name
from eyechart.sources.user_files import open_file
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import stored_calls
from eyechart.store.writing import file_pin
from eyechart.summary.score import Score
from eyechart.text import printable

_ENTRIES = (str(Path(INPUTS).parent), CALLS, MANIFEST)  # in the order that they are put in place


def import_study(
    path: Path,
    folder: Path,
    *,
    columns: Mapping[str, str] = EMPTY,
    encoding: str | None = None,
    model: str | None = None,
    keep_columns: Collection[str] = (),
    kind: str | None = None,
    box_format: str | None = None,
    harder: str | None = None,
    coordinates: str | None = None,
) -> None:
    """Writes the study in `folder`, unless it is there already. `model` is for replies that name none."""
    stated = {column_name(role): column_name(header) for role, header in columns.items()}
    check_values({"kind": kind, "box_format": box_format, "harder": harder, "coordinates": coordinates})
    if coordinates == "pixels":
        raise InputError(
            "an import has no image to measure pixels by; leave out --coordinates, "
            "and replies are taken to be in the units of the answers"
        )
    kept_columns = frozenset(map(column_name, keep_columns))
    log = Log(path, path, stated, encoding, model, kept_columns, kind, box_format, harder)
    with tempfile.TemporaryDirectory(prefix="eyechart-") as temporary:
        scratch, staged = Path(temporary), Path(temporary, "study")
        calls = ImportedCalls(coordinates)
        try:
            registration, ids, settings = _read(log, scratch, calls)
        except ValueError as error:
            raise InputError(f"{path}: {error}") from None
        except InputError as error:
            raise InputError(error.message.replace(str(log.unpacked), str(path)), error.problems) from None
        imported: Json = {"source": log.tool, "sha256": file_pin(log.unpacked).removeprefix("sha256:")}
        if log.marks:
            imported["marks"] = log.marks
        if log.left_out or (log.notes and log.tool != vlm_perception.NAME):
            imported["notes"] = log.notes
        calls.write(staged, registration._replace(imported=imported), ids, settings)
        _put_in_place(staged, folder)
    for note in () if "notes" in imported else log.notes:  # stored ones are shown as caveats
        logging.getLogger(__name__).warning("note: %s", printable(note, 1000))


def disagreements(score: Score) -> int:
    """Counts the calls in vlm-perception's results that their rule scores otherwise than `correct` says.

    A judge's row is left out, since its column is about the judged reply.
    """
    if (score.study.registration.imported or {}).get("source") != vlm_perception.NAME:
        return 0
    count = 0
    for (call, record), scored in zip(stored_calls(score.study), score.scored):
        theirs = vlm_perception.flag(record["response"]["row"].get("correct"))
        if theirs is not None and call.case.targets[0].kind != "labels":
            count += theirs != (scored.outcome == "correct")
    return count


def _read(log: Log, scratch: Path, calls: ImportedCalls) -> tuple[Registration, list[str], Json]:
    """Reads the file with the reader that its contents call for, whatever its name."""
    if log.path.is_dir():
        raise ValueError("is a folder; give one log or table in it")
    if (start := _start(log.path)).startswith(b"\x1f\x8b"):
        log.unpacked = scratch / "unpacked" / re.sub(r"(?i)(?<=.)\.gz$", "", log.path.name)
        _unpack(log.path, log.unpacked)
        start = _start(log.unpacked)
    if inspect_ai.is_log(log, start):
        return Replies(log, calls).read(inspect_ai.entries(log, start))
    if re.match(rb'\s*\{\s*"results":\s*\{', start):
        raise ValueError("holds only lmms-eval's totals; give a samples file, which --log_samples writes")
    rows = _rows(log)
    if (first := next(rows, None)) is None:
        raise ValueError("has no rows")
    rows = chain([first], rows)
    if vlm_perception.is_log(first.cells) and "reply" not in log.columns:
        return vlm_perception.read(log, rows, "judgment" in first.cells, calls)
    reader = lmms_eval if lmms_eval.is_log(first.cells) else reply_tables
    return Replies(log, calls).read(reader.entries(log, rows))


def _start(path: Path) -> bytes:
    with open_file(path) as file:
        return file.read(1 << 14)


def _unpack(path: Path, unpacked: Path) -> None:
    unpacked.parent.mkdir()
    try:
        with gzip.open(path) as packed, unpacked.open("wb") as file:
            while chunk := packed.read(1 << 20):
                if file.tell() + len(chunk) > MOST_MEGABYTES << 20:
                    raise ValueError(f"unpacks to more than the limit of {MOST_MEGABYTES:,} MB")
                file.write(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"is gzipped, and cut short or damaged ({error})") from None


def _rows(log: Log) -> Iterator[Row]:
    replies = {*reply_tables.CALL_HEADERS["reply"], *log.columns.values()}

    def fits(names: set[str]) -> bool:
        return len(names - {""}) > 1 and (bool(names & replies) or vlm_perception.is_log(names))

    header = HeaderRule("reply and answer (--column reply=HEADER names another)", fits)
    return read_rows(log.unpacked, encoding=log.encoding, header=header, trimmed=False)


def _put_in_place(staged: Path, folder: Path) -> None:
    if (folder / MANIFEST).is_file() and file_pin(folder / MANIFEST) == file_pin(staged / MANIFEST):
        return
    for name in (*_ENTRIES, JOURNAL):
        if os.path.lexists(folder / name):
            raise InputError(f"{folder} already has {name}; give -o another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in _ENTRIES:
        shutil.move(staged / name, folder / name)
