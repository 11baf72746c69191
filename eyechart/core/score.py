"""One outcome for each call of a verified study. Every command gets its outcomes from here."""

from __future__ import annotations

import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn, Optional

from .files import EvidenceError, EyechartError, Json, sha256
from .kinds import KINDS
from .reader import Reading, steps_of
from .records import EMPTY, Call, Case, Mark, Scored, Target

Scorer = Callable[[Case, str], Optional[bool]]  # a probe's own Python; None means unreadable
Reader = Callable[[str, str, tuple[str, ...], str, bool], Any]  # `read_reply`, with its rules given
MAX_SECONDS = 5.0  # of processor time for one reply; an ordinary one takes a thousandth


def read_reply(
    rules: Json, kind: str, prompt: str, options: tuple[str, ...], reply: str, cut_off: bool
) -> Any:
    """The value that the reply commits to, or None. Its arguments hold no expected answer."""
    reading = Reading(prompt, options, reply, cut_off, lambda text: KINDS[kind].value(text, options))
    try:
        reading.run(steps_of(rules, kind))
    except Exception as error:  # `re` answers a bad pattern with half a dozen unrelated exceptions
        raise EvidenceError(f"the pattern '{reading.pattern[:200]}' cannot be used: {error}") from None
    return reading.value


def score(
    calls: Iterable[Call], rules: Json, scorers: Mapping[str, Scorer] = EMPTY, read: Reader | None = None
) -> list[Scored]:
    """`scorers` are by source. `read` lets a caller put a cache in front of `read_reply`."""
    read = read or (lambda *asked: read_reply(rules, *asked))
    scored = []
    with _time_limit() as allow, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # from `re`, about a stored pattern
        for call in calls:
            allow(0 if call.case.targets[0].kind == "code" else MAX_SECONDS)
            marks = tuple(_mark(call, target, rules, scorers, read) for target in call.case.targets)
            outcome = next((mark.outcome for mark in marks if mark.outcome != "correct"), "correct")
            scored.append(Scored(call, outcome, marks))
    return scored


def _mark(call: Call, target: Target, rules: Json, scorers: Mapping[str, Scorer], read: Reader) -> Mark:
    reply, ending = call.reply, call.response.ending
    kind, settings = KINDS[target.kind], rules["kinds"].get(target.kind, {})
    if reply is None:
        return Mark("error")
    if ending == "refused":  # it earns what an unreadable reply earns, so refusing cannot raise a soft score
        return Mark("refused", None, kind.credit(target, None, settings))
    if target.kind == "code":
        if call.case.source not in scorers:
            raise EyechartError(
                f"{call.case.source} is scored by Python code; use: eyechart score --code FILE"
            )
        correct = scorers[call.case.source](call.case, reply)
        value = None if correct is None else reply
    else:
        value = read(target.kind, call.conversation.text, target.options, reply, ending == "length")
        try:
            correct = value is not None and kind.check(target, value, settings)
        except Exception as error:  # only the patterns of a regex case can fail
            patterns = ", ".join(f"'{check['pattern'][:200]}'" for check in target.checks)
            raise EvidenceError(
                f"case {call.case.id}: the pattern {patterns} cannot be used: {error}"
            ) from None
    unread = "truncated" if ending == "length" else "unreadable"
    outcome = unread if value is None else "correct" if correct else "wrong"
    return Mark(outcome, value, kind.credit(target, value, settings))


def can_limit_time() -> bool:
    """Python stops a running pattern only by a signal, which needs a POSIX system and the main thread."""
    return hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()


@contextmanager
def _time_limit() -> Iterator[Callable[[float], object]]:
    """Stops a pattern in the evidence that would run for ever. It gives a function that starts the clock."""

    def stop(*_: object) -> NoReturn:
        raise EvidenceError("it ran for seconds on one reply and was stopped")

    if not can_limit_time():
        yield lambda seconds: None
        return
    before = signal.signal(signal.SIGVTALRM, stop)
    try:
        yield lambda seconds: signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def tally_of(scored: Sequence[Scored]) -> Json:
    """What a pins file holds. The digest covers the controls too, and stops two changes that would cancel."""
    outcomes = [each.outcome for each in scored if not each.call.case.control]
    listed = "".join(f"{each.outcome}\n" for each in scored).encode()
    return {"correct": outcomes.count("correct"), "planned": len(outcomes), "outcomes_sha256": sha256(listed)}


def require_tally(scored: Sequence[Scored], pinned: Json, name: str) -> None:
    """Stops a published figure that does not follow from the study that it cites."""
    problems = [
        f"{key}: pinned {pinned[key]}, computed {computed}"
        for key, computed in tally_of(scored).items()
        if pinned.get(key, computed) != computed
    ]
    if problems:
        raise EvidenceError(f"{name}: the pinned tally does not hold", problems)
