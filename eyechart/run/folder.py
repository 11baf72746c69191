"""The folder that a run records into. Nothing paid for is written over, and a refused run leaves nothing."""

from __future__ import annotations

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from eyechart.errors import InputError
from eyechart.evidence.layout import CALLS, INPUTS, JOURNAL, MANIFEST
from eyechart.recording.journal import read_begun
from eyechart.recording.lock import locked

RUNS = Path("runs")


def refuse_overwriting(folder: Path, *, resume: bool) -> None:
    if folder.is_file():
        raise InputError(f"{folder} is a file; record into a folder")
    if (folder / CALLS).exists() and not _holds_a_run(folder):
        raise InputError(f"{folder} holds {CALLS} without its manifest; record into another folder")
    if resume:
        return
    if (folder / MANIFEST).exists():
        found = "a finished study, which never changes" if (folder / INPUTS).exists() else f"a {MANIFEST}"
        raise InputError(f"{folder} holds {found}; record into another folder")
    begun = read_begun(folder)
    if begun and begun.replied:
        raise InputError(
            f"{folder} holds an unfinished run; go on with --resume, or record into another folder"
        )


@contextmanager
def claimed(folder: Path | None) -> Iterator[Path]:
    """This folder, or a new one under runs/. If the run is refused before it begins, what was made goes."""
    made = [path for path in ((folder, *folder.parents) if folder else (RUNS,)) if not path.exists()]
    if folder is None:
        folder = _fresh_folder()
        made.insert(0, folder)
    inputs = (folder / INPUTS).parent
    had_inputs = inputs.exists()
    try:
        yield folder
    except (InputError, OSError):
        with suppress(InputError, OSError), locked(folder):
            if not (had_inputs or _holds_a_run(folder)):
                shutil.rmtree(inputs)
        raise
    finally:
        with suppress(OSError):  # only an empty folder can go
            for path in filter(Path.exists, made):
                path.rmdir()


def _holds_a_run(folder: Path) -> bool:
    return (folder / JOURNAL).exists() or (folder / MANIFEST).exists()


def _fresh_folder() -> Path:
    """Making it is the test that it is free, since other runs may start in the same second."""
    RUNS.mkdir(exist_ok=True)
    now = time.strftime("%Y-%m-%d-%H%M%S")
    folder, number = RUNS / now, 1
    while True:
        try:
            folder.mkdir(parents=True)
        except FileExistsError:
            number += 1
            folder = RUNS / f"{now}-{number}"
        else:
            return folder
