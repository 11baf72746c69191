"""Judge replies: read each in a worker process, then check what was read against its case.

No pattern from the evidence is compiled or run in this process. The worker is sent the fields of `Request`
and nothing else, so reading cannot see an expected answer. Each distinct request is sent once.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from typing import IO, Any, NamedTuple, cast

from eyechart.errors import EvidenceError, IncompleteError
from eyechart.scoring.checks import Verdict, checker
from eyechart.scoring.rulebook import KINDS, check_rules
from eyechart.text import printable

__all__ = ["Item", "Verdict", "judge_replies"]

# In characters, with ENTRY_SIZE added for each reply: what is held at once, and what is remembered.
BATCH_SIZE = 500_000
CACHE_SIZE = 40_000_000
ENTRY_SIZE = 400

ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
START = "import sys; sys.path.append(sys.argv[1]); from eyechart.scoring.worker import serve; serve()"

# kind, options, checks as (pattern, must), reply, cut_off, prompt
Request = tuple[str, tuple[str, ...], tuple[tuple[str, bool], ...], str, bool, str]


class Item(NamedTuple):
    case: Mapping[str, Any]
    prompt: str
    reply: str
    cut_off: bool


def judge_replies(rules: Any, items: Iterable[Item]) -> Iterator[Verdict]:
    """A verdict for each item, in order. Every case must have passed `checks.check_problem`."""
    check_rules(rules)
    checks = {kind: checker(rules, kind) for kind in rules["kinds"]}
    with closing(_Reader(rules)) as reader:
        for batch in _batches(items):
            for item, (read, passed) in zip(batch, reader.read(batch)):
                yield checks[item.case["kind"]](item.case, read, passed)


def _batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += ENTRY_SIZE + len(item.reply) + len(item.prompt)
        if size > BATCH_SIZE:
            yield batch
            batch, size = [], 0
    yield batch


def _request(item: Item) -> Request:
    case, prompt, reply, cut_off = item
    checks = case.get("checks")
    patterns = tuple((check["pattern"], check.get("must", True)) for check in checks) if checks else ()
    return case["kind"], tuple(case.get("options") or ()), patterns, reply, cut_off, prompt


class _Reader:
    """The worker, started again whenever it has ended, and the memory of what it has read."""

    def __init__(self, rules: Mapping[str, Any]) -> None:
        self.rules = rules
        self.process: subprocess.Popen[bytes] | None = None
        # A reading that never looked at the prompt holds for any prompt, and is kept without it.
        self.known: dict[tuple[Any, ...], tuple[Any, bool]] = {}
        self.size = 0

    def read(self, batch: list[Item]) -> list[tuple[Any, bool]]:
        """What each reply reads as, and whether that passes its case's patterns."""
        if self.size > CACHE_SIZE:
            self.known, self.size = {}, 0
        requests, known = list(map(_request, batch)), self.known
        found = [known.get(request[:-1]) or known.get(request) for request in requests]
        self.learn(list(dict.fromkeys(request for request, hit in zip(requests, found) if not hit)))
        return [hit or known.get(request[:-1]) or known[request] for request, hit in zip(requests, found)]

    def learn(self, requests: list[Request]) -> None:
        for request in requests:
            if request[0] not in self.rules["kinds"]:
                checker(self.rules, request[0])  # Raises, naming the kind.
        while requests:
            done, _ = self.ask(requests, retrial=False)
            if done < len(requests):
                # A pause or a busy machine also overruns the first trial, so only a retrial convicts.
                survived, pattern = self.ask([requests[done]], retrial=True)
                if not survived and pattern is None:
                    raise _no_worker()
                if not survived:
                    raise _refusal(pattern, "it ran for seconds on one reply and was stopped")
            requests = requests[done + 1 :]

    def ask(self, requests: list[Request], retrial: bool) -> tuple[int, str | None]:
        """How many requests the worker answered before it ended, and the last pattern that it announced."""
        done, pattern = 0, None
        for line in self.send([retrial, requests]):
            if not line.endswith(b"\n"):
                break
            what, *said = json.loads(line)
            if what == "fault":
                raise _refusal(*said)
            if what == "pattern":
                pattern = said[0]
                continue
            request, (read, passed, saw_prompt) = requests[done], said
            self.known[request if saw_prompt else request[:-1]] = (read, passed)
            self.size += (
                ENTRY_SIZE + len(line) + len(request[3]) + len(request[5]) + sum(map(len, request[1]))
            )
            done += 1
            if done == len(requests):
                return done, pattern
        self.close()
        return done, pattern

    def send(self, message: list[Any]) -> IO[bytes]:
        messages = [message]
        if self.process is None:
            flags = ["-I", "-S", *(["-B"] if sys.dont_write_bytecode else [])]
            command = [sys.executable, *flags, "-c", START, ROOT]
            pipe = subprocess.PIPE
            try:
                self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            except OSError as error:
                raise _no_worker() from error
            kinds = [(kind, entry["read"], KINDS[kind]) for kind, entry in self.rules["kinds"].items()]
            messages.insert(0, [kinds, self.rules["steps"]])
        stdin = cast("IO[bytes]", self.process.stdin)
        with suppress(OSError):  # A worker that has ended shows as the end of its output.
            stdin.writelines(json.dumps(each).encode("ascii") + b"\n" for each in messages)
            stdin.flush()
        return cast("IO[bytes]", self.process.stdout)

    def close(self) -> None:
        if self.process is not None:
            with suppress(OSError), self.process as process:
                process.kill()
                process.wait()
            self.process = None


def _no_worker() -> IncompleteError:
    return IncompleteError(f"could not run {printable(sys.executable)} to read the replies")


def _refusal(pattern: str | None, why: str) -> EvidenceError:
    return EvidenceError(
        f"the pattern '{printable(pattern or '', 200)}' cannot be used: {printable(why, 200)}"
    )
