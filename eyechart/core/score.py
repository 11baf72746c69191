"""One outcome for each call of a verified study. Every command gets its outcomes from here."""

from __future__ import annotations

import re
import signal
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from typing import Any, NoReturn, Optional

from .fields import field_marks, fields_of, text_of_field
from .files import EvidenceError, EyechartError, Json, sha256
from .kinds import FIRST_OPTION, KINDS, Choice
from .reader import Read, Reading, fold, steps_of
from .records import EMPTY, SAID, UNSCORED, Call, Case, Mark, Scored, Target

Scorer = Callable[[Case, str], Optional[bool]]  # a probe's own Python; None means unreadable
Reader = Callable[..., Read]  # `read_reply`, with its rules given
MAX_SECONDS = 5.0  # of processor time for one reply or 20 fields; an ordinary reply takes a thousandth


def read_reply(
    rules: Json,
    kind: str,
    prompt: str,
    options: tuple[str, ...],
    reply: str,
    cut_off: bool,
    field: bool = False,
) -> Read:
    """Returns the value that the reply, or one `field` of it, commits to. No expected answer is given."""
    third = rules["interpreter"] == "reader/3"

    def value_of(text: str) -> Any:
        if rules["interpreter"] != "reader/1" and isinstance(KINDS[kind], Choice):  # `#2` is the third option
            text = re.sub("#([0-9]{1,4})", lambda match: chr(FIRST_OPTION + int(match[1])), text)
        return KINDS[kind].wider_value(text, options) if third else KINDS[kind].value(text, options)

    reading = Reading(prompt, options, reply, cut_off, value_of)
    reading.texts["field"] = reply if field and third else ""
    try:
        reading.run(steps_of(rules, kind), rules["steps"])
    except Exception as error:  # `re` answers a bad pattern with half a dozen unrelated exceptions
        raise EvidenceError(f"the pattern '{reading.pattern[:200]}' cannot be used: {error}") from None
    return reading.read


def reader_of(rules: Json) -> Reader:
    """Returns `read_reply` with these rules, and with a cache, since models often give the same reply."""
    return lru_cache(8192)(partial(read_reply, rules))


def score(
    calls: Iterable[Call], rules: Json, scorers: Mapping[str, Scorer] = EMPTY, read: Reader | None = None
) -> list[Scored]:
    """`scorers` are by source. A caller that scores in several steps can give one `read` to all."""
    read = read or reader_of(rules)
    scored, one_of_equals = [], lru_cache(256)(lambda marks: marks)  # marks recur, and are held once
    with _time_limit() as allow, warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # from `re`, about a stored pattern
        for call in calls:
            targets = call.case.targets
            allow(0 if targets[0].kind == "code" else MAX_SECONDS * (1 + len(targets) // 20))
            marks = _marks(call, rules, scorers, read)
            if len(marks) == 1 and type(marks[0].read) in (str, int, type(None)):
                marks = one_of_equals(marks)
            missed = [mark.outcome for mark in marks if mark.outcome != "correct"]
            scored.append(Scored(call, "wrong" if "wrong" in missed else (missed or ["correct"])[0], marks))
    return scored


def _marks(call: Call, rules: Json, scorers: Mapping[str, Scorer], read: Reader) -> tuple[Mark, ...]:
    reply, targets, cut_off = call.reply, call.case.targets, call.response.ending == "length"
    first = targets[0]
    if reply is None:
        return (Mark("error"),) * len(targets)
    if call.response.marked:
        correct, value = call.response.marked
        return (Mark("correct" if correct else "wrong", value),) * len(targets)
    if first.unscored:
        return (_unscored(call, reply, rules, read),)
    if call.response.ending == "refused":
        return tuple(_missed("refused", target, rules) for target in targets)
    if call.arm.model.answer != SAID:  # its reply is an option already
        if reply not in call.case.choices:
            return (_missed("unreadable", first, rules, "no option is among the tokens that were returned"),)
        return (_mark(call, first, rules, Read(reply)),)
    if first.kind == "graded":
        return (Mark(UNSCORED, reply) if reply.strip() else _unread(call, first, rules, ""),)
    if first.kind == "code":
        if call.case.source not in scorers:
            raise EyechartError(
                f"{call.case.source} is scored by Python code; use: eyechart score --code FILE"
            )
        verdict = scorers[call.case.source](call.case, reply)
        return (
            _unread(call, first, rules, "the probe's Python found no answer")
            if verdict is None
            else Mark("correct" if verdict else "wrong", reply),
        )
    if not first.field:
        reading = read(first.kind, call.conversation.text, first.options, reply, cut_off)
        return (_mark(call, first, rules, reading),)
    return _json_marks(call, reply, rules, read)


def _unscored(call: Call, reply: str, rules: Json, read: Reader) -> Mark:
    """The reply is read, so that the models' answers can be compared."""
    target, cut_off = call.case.targets[0], call.response.ending == "length"
    if call.response.ending == "refused" or target.kind not in rules["kinds"]:
        return Mark(UNSCORED, reply if target.kind == "graded" else None)
    value = read(target.kind, call.conversation.text, target.options, reply, cut_off).value
    return Mark(UNSCORED, None if value is None else KINDS[target.kind].located(value, target, call))


def _json_marks(call: Call, reply: str, rules: Json, read: Reader) -> tuple[Mark, ...]:
    targets = call.case.targets
    if "contains" in rules["kinds"]:  # that kind is given the reply without its reasoning
        reply = read("contains", "", (), reply, False).value or ""
    fields = fields_of(reply, list if targets[0].field == "#" else dict)
    if fields is None:
        return tuple(_unread(call, target, rules, "it holds no whole JSON") for target in targets)
    # A column's header may be typed in any letter case, so the exact key is only preferred.
    folded = {fold(path): value for path, value in fields.items()}
    read_once = lru_cache(None)(read)  # an item of a list is tried against each expected one

    def mark(target: Target, path: str) -> Mark:
        return _field_mark(call, target, rules, read_once, fields.get(path, folded.get(fold(path))))

    marks = field_marks(targets, mark)
    return tuple(marks[target.field or ""] for target in targets)


def _field_mark(call: Call, target: Target, rules: Json, read: Reader, field: Any) -> Mark:
    kind, text = KINDS[target.kind], text_of_field(field)
    if not text and target.kind != "json":
        return _missed("wrong", target, rules, "the field is missing")
    if target.kind == "yes_no" and isinstance(field, bool):
        text = "yes" if field else "no"
    if kind.verbatim:
        return _mark(call, target, rules, Read(kind.value(text, target.options)))
    return _mark(call, target, rules, read(target.kind, "", target.options, text, False, True))


def _mark(call: Call, target: Target, rules: Json, read: Read) -> Mark:
    kind, settings = KINDS[target.kind], rules["kinds"].get(target.kind, {})
    if read.offered and (read.value is None or not kind.accepts(target, read.value, settings)):
        read = next((Read(text) for text in read.offered if kind.accepts(target, text, settings)), read)
    if (value := read.value) is None:
        if read.outside:
            return _missed("wrong", target, rules, read.reason or "its answer is none of the options")
        return _unread(call, target, rules, read.reason or "no answer was found in it")
    if (value := kind.located(value, target, call)) is None:
        return _unread(call, target, rules, "the model's coordinates are not registered")
    try:
        correct = kind.accepts(target, value, settings)
    except Exception as error:  # only the patterns of a regex case can fail
        patterns = ", ".join(f"'{check['pattern'][:200]}'" for check in target.checks)
        raise EvidenceError(f"case {call.case.id}: the pattern {patterns} cannot be used: {error}") from None
    credit = kind.credit(target, value, settings)
    for answer in target.accepted if credit is not None else ():
        credit = max(credit or 0.0, kind.credit(target._replace(answer=answer), value, settings) or 0.0)
    return Mark("correct" if correct else "wrong", value, credit, prose=read.prose)


def _unread(call: Call, target: Target, rules: Json, reason: str) -> Mark:
    if call.response.ending == "length":
        return _missed("truncated", target, rules, "it was cut off before its answer")
    return _missed("unreadable", target, rules, reason if (call.reply or "").strip() else "it is empty")


def _missed(outcome: str, target: Target, rules: Json, reason: str | None = None) -> Mark:
    """Every reply without a value earns the same, so that refusing cannot raise a partial score."""
    credit = KINDS[target.kind].credit(target, None, rules["kinds"].get(target.kind, {}))
    return Mark(outcome, None, credit, reason)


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
    """Returns the tally that is pinned. Its digest covers derived cases too, so no two changes can cancel."""
    outcomes = [outcome for call, outcome, _ in scored if not call.case.derived]
    listed = "".join(f"{outcome}\n" for _, outcome, _ in scored).encode()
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
