"""The layout of the two large files: one JSON document, whose last key lists a record a line.

    {"format":1,…,"calls":[
    {…},
    {…}
    ]}

Reading holds a file to exactly this, so that a streaming reader and a whole-file parser see the same records.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from eyechart.evidence.encoding import Shape, decode, encode
from eyechart.evidence.files import Files, UnreadableError, parse
from eyechart.evidence.layout import FORMAT
from eyechart.protocols.base import Json

_END = b"]}\n"


def listing_chunks(header: Json, key: str, records: Iterable[bytes]) -> Iterator[bytes]:
    yield encode({**header, "format": FORMAT})[:-1] + b',"%s":[' % key.encode()
    separator = b"\n"
    for record in records:
        yield separator + record
        separator = b",\n"
    yield b"\n" + _END


def read_listing(
    files: Files, name: str, key: str, header_shape: Shape, record_shape: Shape
) -> tuple[Json, Iterator[tuple[Json, bytes]]]:
    """The header, and each well-formed record with its line. The others go to `files.problems`."""
    lines = files.lines(name)
    first = next(lines, b"")
    if not first.endswith(b',"%s":[\n' % key.encode()):
        cause = "its line ends were changed to CRLF" if first.endswith(b"\r\n") else "cut off or reformatted"
        raise UnreadableError(f"{name}: {cause}: line 1 does not end by opening '{key}'")
    header = parse(f"{name} line 1", first + _END, header_shape)
    del header[key]
    return header, _records(files, name, lines, record_shape)


def _records(files: Files, name: str, lines: Iterator[bytes], shape: Shape) -> Iterator[tuple[Json, bytes]]:
    comma = None  # whether the record before promised another
    for number, line in enumerate(lines, 2):
        if line == _END:
            if comma or sum(1 for _ in lines):
                files.problems.append(f"{name} line {number}: a stray comma before the end, or text after it")
            return
        if comma is False:
            files.problems.append(f"{name} line {number - 1}: lacks its comma")
        comma = line.endswith(b",\n")
        try:
            record = shape.check(decode(line[:-2] if comma else line))
        except ValueError as error:
            files.problems.append(f"{name} line {number}: {error}")
        else:
            yield record, line
    files.problems.append(f"{name}: cut off before its end")
