"""Standard output and error. Whatever happens to them, a command goes on and keeps its exit status."""

from __future__ import annotations

import errno
import io
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

from eyechart.errors import EyechartError
from eyechart.text import printable


class Output:
    """A stream that never raises. Once its reader has gone, as `head` does, the rest is dropped."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()  # Python gives None for one that was closed at the start
        self._broken = stream is None
        self.failure: OSError | None = None  # any other than a reader that has gone, such as a full disk
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # any reply can be printed, in any locale

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, act: Callable[..., object], *arguments: str) -> None:
        if self._broken:
            return
        try:
            act(*arguments)
        except OSError as error:
            self._broken = True
            self.failure = (
                None if error.errno in (errno.EPIPE, errno.EBADF, errno.EINVAL, errno.EIO) else error
            )
            with suppress(OSError):  # or Python would try again as it exits, and change the status
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno <= logging.DEBUG:
            print(f"{record.name}: {self.format(record)}", file=sys.stderr)
        elif bars := sys.modules.get("tqdm"):  # it clears its bar, and draws it again below
            bars.tqdm.write(printable(record.getMessage()), file=sys.stderr)
        else:
            progress(record.getMessage())


@contextmanager
def terminal() -> Iterator[Output]:
    """Set up the streams and the log for one command. It gives standard output."""
    streams, log, handler = (sys.stdout, sys.stderr), logging.getLogger("eyechart"), _Log()
    output, level = Output(sys.stdout), log.level
    sys.stdout, sys.stderr = output, Output(sys.stderr)
    # Only eyechart's log: other libraries' debug lines hold whole URLs, and a URL can hold a key.
    log.setLevel(getattr(logging, os.environ.get("EYECHART_LOG", "").upper() or "INFO", logging.INFO))
    log.addHandler(handler)
    try:
        yield output
    finally:
        output.flush()
        log.removeHandler(handler)
        log.setLevel(level)
        sys.stdout, sys.stderr = streams


def progress(line: str) -> None:
    print(printable(line), file=sys.stderr)


def complain(error: EyechartError) -> int:
    """Print the error, and return its exit status."""
    print("\n  ".join(map(printable, [f"eyechart: {error.message}", *error.problems])), file=sys.stderr)
    return error.status
