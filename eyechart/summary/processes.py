"""Reading replies in other processes: on every core where they are long, and apart where they may run away.

Each is a bare Python that runs `core`. Unlike `multiprocessing`, that asks nothing of the user's script.
"""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from eyechart.core.files import EvidenceError, Json
from eyechart.core.reader import Read
from eyechart.core.records import Call, Scored
from eyechart.core.score import MAX_SECONDS, Reader, Scorer, read_reply, score
from eyechart.core.verify import Study
from eyechart.store.layouts import verify_folder
from eyechart.threads import on_all_cores

SHARE = 4000  # calls, of which one process reads the long replies
FEWEST = 1000  # long replies that are worth starting a process for
LONG = 200  # characters
_START = "import sys; sys.path.append(sys.argv[1]); import eyechart.summary.processes as p; p.{}()"


def score_on_all_cores(
    calls: Sequence[Call], rules: Json, scorers: Mapping[str, Scorer], read: Reader
) -> list[Scored]:
    """As `score`, for rules that are known to end. What the other processes have not read is read here."""
    scored = []
    shares = (calls[start : start + SHARE] for start in range(0, len(calls), SHARE))
    for share, ahead in on_all_cores(lambda share: (share, _read_ahead(share, rules)), shares):
        scored += score(share, rules, scorers, partial(_known, ahead, read))
    return scored


def _known(ahead: Mapping[Any, Read], read: Reader, *asked: Any) -> Read:
    return ahead.get(asked) or read(*asked)


def _read_ahead(calls: Sequence[Call], rules: Json) -> dict[Any, Read]:
    """By the arguments of `read_reply`."""
    asked: dict[Any, None] = {}
    for call in calls:
        target, response = call.case.targets[0], call.response
        if len(response.reply or "") >= LONG and not (
            response.marked or target.field or target.kind == "code"
        ):
            cut_off = response.ending == "length"
            asked[target.kind, call.conversation.text, target.options, response.reply, cut_off] = None
    # The executable of a frozen application is that application.
    if len(asked) < FEWEST or not sys.executable or getattr(sys, "frozen", False):
        return {}
    try:
        done = _in_another_process("read_all", (rules, asked))
    except OSError:  # a program that embeds Python may have no interpreter to start
        return {}
    return {} if done.returncode else dict(zip(asked, pickle.loads(done.stdout)))


def read_all() -> None:
    rules, asked = pickle.load(sys.stdin.buffer)
    pickle.dump([read_reply(rules, *each) for each in asked], sys.stdout.buffer)


def try_patterns_apart(study: Study) -> None:
    """Where this thread cannot stop a pattern that runs away, a process that can be ended goes first."""
    try:
        limit = 12 * MAX_SECONDS + len(study.calls) / 10
        done = _in_another_process("print_refusal", str(study.registration.folder), limit)
    except subprocess.TimeoutExpired:
        raise EvidenceError(
            "a pattern of this study cannot be used: it ran for minutes and was stopped"
        ) from None
    if done.stdout:
        raise EvidenceError(done.stdout.decode("utf-8"))


def print_refusal() -> None:
    try:
        study = verify_folder(Path(pickle.load(sys.stdin.buffer)))
        without_python = dict.fromkeys(study.registration.sources, lambda *_: None)
        score(study.calls, study.registration.rules, without_python)
    except EvidenceError as error:
        sys.stdout.buffer.write(error.message.encode("utf-8", "backslashreplace"))


def _in_another_process(
    function: str, given: object, seconds: float | None = None
) -> subprocess.CompletedProcess[bytes]:
    """Run a function of this module, which finds what it is `given` on its standard input."""
    command = [sys.executable, "-I", "-S", "-c", _START.format(function), str(Path(__file__).parents[2])]
    return subprocess.run(command, input=pickle.dumps(given), capture_output=True, timeout=seconds)
