"""Guards the folder of a run. Nothing paid for is written over, and a refused run leaves nothing."""

from __future__ import annotations

import shutil
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from pathlib import Path

from eyechart.core.files import CALLS, INPUTS, MANIFEST
from eyechart.core.records import Registration
from eyechart.errors import EvidenceError, EyechartError, InputError
from eyechart.run.state import State
from eyechart.store.journal import JOURNAL, Journal
from eyechart.store.layouts import stored_registration, verify_folder

RUNS = Path("runs")
LOCK = ".lock"


def refuse_inside_a_study(folder: Path) -> None:
    for parent in folder.resolve().parents:
        if all((parent / name).is_file() for name in (MANIFEST, CALLS)):
            raise InputError(f"{folder} is inside the finished study {parent}; record somewhere else with -o")


def _refuse_links(folder: Path) -> None:
    """A folder from someone else may hold a link, through which a file outside it would be written."""
    for path in (folder / LOCK, folder / JOURNAL):
        with suppress(FileNotFoundError, NotADirectoryError):
            status = path.lstat()
            if not stat.S_ISREG(status.st_mode) or (path.name == LOCK and status.st_nlink > 1):
                raise InputError(f"{path} is a link, or not a plain file; remove it, or use another folder")


def refuse_overwriting(folder: Path) -> None:
    """Refuse to begin a run here. A journal without a reply holds nothing to lose."""
    refuse_inside_a_study(folder)
    _refuse_links(folder)
    if folder.is_file():
        raise InputError(f"{folder} is a file; record into a folder")
    if (folder / CALLS).exists() and not holds_a_run(folder):
        raise InputError(f"{folder} holds {CALLS} without its manifest; record into another folder")
    if (folder / MANIFEST).exists():
        contents = "a finished study, which never changes" if (folder / INPUTS).exists() else f"a {MANIFEST}"
        raise InputError(f"{folder} holds {contents}; record into another folder")
    if (folder / JOURNAL).exists() and _may_hold_a_reply(folder):
        raise InputError(
            f"{folder} holds an unfinished run; go on with --resume, or record into another folder"
        )


def _may_hold_a_reply(folder: Path) -> bool:
    try:
        state = read_journal(stored_registration(folder)).state
    except EvidenceError:  # a line that cannot be read may hold one
        return True
    return bool(state.replies or state.batches)


def read_journal(registration: Registration) -> Journal[State]:
    try:
        return Journal(registration, State)
    except ValueError as error:
        raise _damaged(registration.folder, [str(error)]) from None


def verified_journal(registration: Registration) -> Journal[State]:
    """Raises EvidenceError unless its calls would verify once they were sealed."""
    journal = read_journal(registration)
    try:
        verify_folder(registration.folder, read=lambda files: journal.contents())
    except EvidenceError as error:
        if any(problem.startswith("call ") for problem in error.problems):
            raise _damaged(registration.folder, error.problems) from None
        raise
    return journal


def _damaged(folder: Path, problems: Iterable[str]) -> EvidenceError:
    remedy = (
        f"to keep the replies before the damage, delete the first damaged line of {JOURNAL} and every line "
        "after it, and resume; the calls that were on those lines are sent again"
    )
    return EvidenceError(f"{folder}: the journal is damaged", [*problems, remedy])


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec="milliseconds")[:-6] + "Z"


@contextmanager
def locked(folder: Path, advice: str = "") -> Iterator[None]:
    """Keep other processes out of the folder. The operating system ends the lock with its process."""
    from filelock import FileLock, Timeout

    _refuse_links(folder)
    lock = FileLock(folder / LOCK)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is recording into {folder}{'; ' * bool(advice)}{advice}") from None
    try:
        yield
    finally:
        # A study keeps no lock file. Windows refuses this, and there the release removes the file.
        with suppress(OSError):
            (folder / LOCK).unlink()
        lock.release()


@contextmanager
def claimed(folder: Path | None) -> Iterator[Path]:
    """Yields the folder, or a new one under runs/. A run that is refused before it starts leaves nothing."""
    new_folders = [path for path in ((folder, *folder.parents) if folder else (RUNS,)) if not path.exists()]
    if folder is None:
        folder = _fresh_folder()
        new_folders.insert(0, folder)
    inputs = (folder / INPUTS).parent
    had_inputs, had_a_run = inputs.exists(), holds_a_run(folder)
    try:
        yield folder
    except (EyechartError, OSError):
        with suppress(InputError, OSError), locked(folder):
            if not (had_a_run or _has_started(folder)):
                (folder / JOURNAL).unlink(missing_ok=True)
                if not had_inputs:
                    shutil.rmtree(inputs)
        raise
    finally:
        with suppress(OSError):  # only an empty folder can go
            for path in filter(Path.exists, new_folders):
                path.rmdir()


def holds_a_run(folder: Path) -> bool:
    return (folder / JOURNAL).exists() or (folder / MANIFEST).exists()


def _has_started(folder: Path) -> bool:
    if not (folder / JOURNAL).exists():
        return holds_a_run(folder)
    with (folder / JOURNAL).open("rb") as file:
        file.readline()
        return bool(file.read(1))


def _fresh_folder() -> Path:
    """A name counts as free only once its folder is made, since other runs may start in the same second."""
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
