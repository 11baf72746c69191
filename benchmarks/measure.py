"""Timing a whole process, with its children. POSIX only."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
EYECHART = (sys.executable, "-m", "eyechart")
COLUMNS = ["wall s", "CPU s", "peak MB"]


class Timing(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # never less than this process's own, which a child inherits: so keep this one small

    def cells(self) -> list[str]:
        return [f"{self.wall:.2f}", f"{self.cpu:.2f}", f"{self.megabytes:.0f}"]


def timed(
    *command: object, cwd: Path = ROOT, env: Mapping[str, str] | None = None, status: int = 0
) -> Timing:
    """Exits, with the end of its output, unless the command ends with `status`."""
    words = list(map(str, command))
    # Every side may keep its bytecode, as an installed package does.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **(env or {})}
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(words, cwd=cwd, env=environment, stdout=log, stderr=log)
        _, ending, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(ending)
        if process.returncode != status:
            log.seek(0)
            sys.exit(f"{' '.join(words)} failed:\n{log.read()[-3000:].decode(errors='replace')}")
    unit = 1e6 if sys.platform == "darwin" else 1e6 / 1024
    return Timing(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / unit)


def median(runs: int, *command: object, cwd: Path = ROOT) -> Timing:
    return sorted(timed(*command, cwd=cwd) for _ in range(runs))[runs // 2]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="eyechart-benchmark-") as folder:
        yield Path(folder)
