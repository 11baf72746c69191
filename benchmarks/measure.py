"""Timing a whole process, with its children. POSIX only."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
EYECHART = (sys.executable, "-m", "eyechart")
COLUMNS = ["wall s", "CPU s", "peak MB"]
# A process's peak memory is never reported as less than its parent's, so a small Python starts each command.
TIMER = """
import os, sys, time
start = time.perf_counter()
_, ending, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
print("\\n", os.waitstatus_to_exitcode(ending), wall, cpu, usage.ru_maxrss)
"""


class Timing(NamedTuple):
    wall: float
    cpu: float
    megabytes: float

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
        timer = [sys.executable, "-I", "-S", "-c", TIMER, *words]
        subprocess.run(timer, cwd=cwd, env=environment, stdout=log, stderr=log, check=True)
        log.seek(max(0, log.tell() - 3000))
        output, _, figures = log.read().decode(errors="replace").rpartition("\n ")
    ending, wall, cpu, peak = map(float, figures.split())
    if ending != status:
        sys.exit(f"{' '.join(words)} failed:\n{output}")
    return Timing(wall, cpu, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024))


def median(runs: int, *command: object, cwd: Path = ROOT) -> Timing:
    return sorted(timed(*command, cwd=cwd) for _ in range(runs))[runs // 2]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="eyechart-benchmark-") as folder:
        yield Path(folder)
