"""The scorer's guard against a pattern that runs away, where this thread cannot be stopped by a signal.

The study is first scored by a bare Python in a process that can be ended.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

from eyechart.core.files import EvidenceError
from eyechart.core.score import MAX_SECONDS, score
from eyechart.core.verify import Study
from eyechart.store.layouts import verify_folder

_START = "import sys; sys.path.append(sys.argv[1]); import eyechart.summary.guard as g; g.print_refusal()"


def try_patterns_apart(study: Study) -> None:
    """Raises EvidenceError if a pattern of the study cannot be used."""
    folders = Path(__file__).parents[2], study.registration.folder
    command = [sys.executable, "-I", "-S", "-c", _START, *map(str, folders)]
    try:
        child = subprocess.run(command, capture_output=True, timeout=12 * MAX_SECONDS + len(study.calls) / 10)
    except subprocess.TimeoutExpired:
        raise EvidenceError(
            "a pattern of this study cannot be used: it ran for minutes and was stopped"
        ) from None
    if child.stdout:
        raise EvidenceError(child.stdout.decode("utf-8"))


def print_refusal() -> None:
    """Scores the study in the other process, and prints the reason if it is refused."""
    try:
        study = verify_folder(Path(sys.argv[2]))
        without_python = dict.fromkeys(study.registration.sources, lambda *_: None)
        score(study.calls, study.registration.rules, without_python)
    except EvidenceError as error:
        sys.stdout.buffer.write(error.message.encode("utf-8", "backslashreplace"))
