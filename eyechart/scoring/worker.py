"""The process in which patterns run, so that one which runs away can be stopped. `guard` starts it.

In: the rules, then a batch of replies a line. Out: a JSON line for each reply, `["read", value, passed,
saw_prompt]` or `["fault", pattern, why]`; on a retrial also `["pattern", pattern]` before each pattern.
It ends itself: when its input closes, or by faulthandler's watchdog, a C thread that works on every system
and needs no interpreter lock (which `re` holds while it matches).
"""

from __future__ import annotations

import faulthandler
import json
import re
import sys
import time

from eyechart.scoring.interpreter import Reading, passes

TYPE_CHECKING = False  # See interpreter.py.
if TYPE_CHECKING:
    from typing import Any

# Seconds for one reply: at first, and on the retrial that decides. Ordinary ones take under a thousandth.
FIRST_TRIAL = 1.0
RETRIAL = 2.0


def serve() -> None:
    kinds, lists = json.loads(sys.stdin.buffer.readline())
    programs = {
        kind: ([step for name in names for step in lists[name]], type_) for kind, names, type_ in kinds
    }
    for line in sys.stdin.buffer:
        retrial, batch = json.loads(line)
        armed = None
        for request in batch:
            # Arming starts a thread, which costs more than reading a short reply.
            if armed is None or time.monotonic() - armed > FIRST_TRIAL / 4:
                faulthandler.dump_traceback_later(RETRIAL * slowness() if retrial else FIRST_TRIAL, exit=True)
                armed = time.monotonic()
            send(answer(programs, request, retrial))
        faulthandler.cancel_dump_traceback_later()


def answer(programs: dict[str, Any], request: list[Any], retrial: bool) -> list[Any]:
    kind, options, checks, reply, cut_off, prompt = request
    running = ""

    def watch(pattern: str) -> None:
        nonlocal running
        running = pattern
        if retrial:
            send(["pattern", pattern])

    reading = Reading(prompt, options, reply, cut_off, watch)
    try:
        watch("")  # Tells a worker that was stopped from one that never started.
        reading.run(*programs[kind])
        passed = reading.value is not None and passes(checks, reading.value, watch)
    except Exception as error:  # `re` answers a bad pattern with half a dozen unrelated exceptions.
        return ["fault", running, str(error) or type(error).__name__]
    return ["read", reading.value, passed, reading.saw_prompt]


def slowness() -> float:
    """How many times longer a fixed piece of backtracking takes, here and now, than on an idle laptop."""
    start = time.monotonic()
    re.match("(?:a+)+b", "a" * 21)
    return min(max((time.monotonic() - start) / 0.15, 1.0), 60.0)


def send(message: list[Any]) -> None:
    sys.stdout.buffer.write(json.dumps(message).encode("ascii") + b"\n")
    sys.stdout.buffer.flush()
