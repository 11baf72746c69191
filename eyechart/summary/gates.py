"""The gates of `score`, and what every gate gives.

A gate checks each model with each prompt by itself, and fails where it cannot make a check.
"""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import EMPTY, Case, Scored
from eyechart.errors import InputError
from eyechart.summary.circular import in_every_rotation
from eyechart.summary.classes import answer_key
from eyechart.summary.measure import Measure, weighted
from eyechart.summary.ranking import Entry, entries
from eyechart.summary.reach import shared_reaches
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from eyechart.summary.scorecard import call_table
from eyechart.summary.wording import incomplete_text, quoted
from eyechart.text import percent, printable, source_text, span, unknown

MOST_MISSES = 100  # that a failed check lists
_log = logging.getLogger(__name__)


class Check(NamedTuple):
    model: str
    result: str  # passed, failed, worse, too small to tell, not checked or incomplete
    text: str  # whole sentences, which name the model
    cases: str = ""  # a table of the calls behind a failure


class Gate:
    """It is true if every check passed. It shows itself as its checks, with the cases that broke."""

    def __init__(self, checks: Sequence[Check]) -> None:
        self.checks = tuple(checks)
        self.passed = bool(checks) and all(check.result == "passed" for check in checks)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        parts = (part for check in self.checks for part in (printable(check.text), check.cases))
        return "\n".join(filter(None, parts))

    @property
    def row(self) -> Json:
        """Returns the gate as `score --json` prints it."""
        checks = [{"model": model, "result": result, "text": text} for model, result, text, _ in self.checks]
        return {"passed": self.passed, "checks": checks}

    def logged(self) -> bool:
        """Returns whether it passed, and logs why not to the logger `eyechart`, since False cannot say."""
        for line in () if self.passed else repr(self).splitlines():
            _log.warning("%s", line)
        return self.passed


def gate(
    score: Score,
    min_accuracy: float | None = None,
    min_recall: Mapping[str, float] = EMPTY,
    min_reach: float | None = None,
) -> Gate:
    """Raises InputError for a minimum that the study can have no figure for."""
    _require_usable(score, min_accuracy, min_recall, min_reach)
    if not score.complete:
        return Gate([Check("", "incomplete", incomplete_text(score))])
    (ranking,) = Results([score]).rankings
    checks = []
    for row, entry in zip(ranking.rows, ranking.entries):
        name = row["model"] + row["label"].removeprefix(row["name"])
        verdicts = [] if min_accuracy is None else list(_accuracy(row, entry, min_accuracy))
        for answer, least in min_recall.items():
            verdicts += _recall(entry, answer, least)
        verdicts += [] if min_reach is None else [_reach(entry, min_reach)]
        listed: set[int] = set()  # a miss is shown under the first check that it fails
        for passes, text, calls in verdicts:
            unlisted = (scored for scored in calls if not passes and id(scored) not in listed)
            missed = [scored for scored in unlisted if scored.outcome != "correct"]
            listed.update(map(id, missed))
            cases = call_table(score, missed[:MOST_MISSES]) if missed else ""
            if len(missed) > MOST_MISSES:
                cases += f"\nand {len(missed) - MOST_MISSES:,} more; score --calls lists them all"
            checks.append(Check(entry.model, "passed" if passes else "failed", f"{name}: {text}", cases))
    return Gate(checks)


_Verdict = tuple[bool, str, Sequence[Scored]]  # whether it passes, why, and the calls that it is of


def _require_usable(
    score: Score, min_accuracy: float | None, min_recall: Mapping[str, float], min_reach: float | None
) -> None:
    minimums = [least for least in (min_accuracy, *min_recall.values(), min_reach) if least is not None]
    if not minimums or None in min_recall.values():
        raise InputError("a gate needs a minimum: of accuracy, of recall or of reach")
    for least in minimums:
        if not isinstance(least, (int, float)) or not 0 <= least <= 1:
            raise InputError(f"a minimum must be from 0 to 1, such as 0.9, not {least!r}")
    score.refuse_judgment()
    if not score.fixed and (min_accuracy is not None or min_recall):
        raise InputError(
            f"{score.name} is adaptive, so it has thresholds and no accuracy to hold to a minimum; "
            "use --min-reach, or compare --fail-if-worse"
        )
    if min_reach is not None and not any(entry.ladders for entry in entries(score)):
        raise InputError(f"{score.name} has no adaptive ladder and no degradation, so it has no reach")
    cases = (case for tally in score.fixed.values() for case in tally.cases if min_recall)
    answers = dict.fromkeys(key for case in cases for key in _answer_keys(score, case))
    for answer in min_recall:
        if answer_key(answer) not in answers:
            raise InputError(f"{score.name}: {unknown('answer', str(answer), filter(None, answers))}")


def _answer_keys(score: Score, case: Case) -> tuple[str, ...]:
    """Returns what a user may call the case's expected answer: by its class, or as the table has it."""
    classes = score.classes.get(case.source)
    return (*([classes.key(case, case.answer)] if classes else []), answer_key(case.answer))


def _against_minimum(what: str, figure: Measure, least: float) -> tuple[bool, str]:
    passes = (figure.estimate or 0) >= least
    verb = "reaches" if passes else "is under"
    text = f"{what}{percent(figure.estimate)} {verb} the minimum of {percent(least)}"
    if figure.ends and figure.ends[0] < least < figure.ends[1]:
        text += f"; the study is too small to tell: the 95% interval is {span(figure.ends)}"
    return passes, text


def _accuracy(row: Json, entry: Entry, least: float) -> Iterator[_Verdict]:
    """Each accuracy that is shown for the entry must reach the minimum, and it must beat guessing."""
    figure: Measure = row["measure"]
    if figure.estimate is None:
        yield False, "it was asked no source with a fixed design, so it has no accuracy", ()
        return
    calls = entry.tally.scored
    passes, text = _against_minimum("its balanced accuracy of " * (figure.basis == "balanced"), figure, least)
    # No replies can beat a baseline of 100%, and none can do more to beat a lower one than all be right.
    beats_guessing = figure.beats_baseline or figure.estimate == 1 or figure.baseline == 1
    if passes and not beats_guessing:
        text = (
            f"it is not shown to do better than guessing: it scores {percent(figure.estimate)} "
            f"({span(figure.ends)}), and a model that sees nothing can score {percent(figure.baseline)}"
        )
    if reused := sum(scored.call.origin is not None for scored in calls):
        text += f"; {reused:,} of its {len(calls):,} replies were taken from earlier studies"
    yield passes and beats_guessing, text, calls
    if passes and beats_guessing and figure.basis == "balanced":
        what = "with each case counted equally, its accuracy of "
        yield (*_against_minimum(what, weighted(entry.tally), least), calls)
    if (rotated := in_every_rotation(entry.score, entry.tally)).planned:
        keys = (key for key in entry.groups if key in entry.score.groups)
        rotations = [scored for key in keys for scored in entry.score.copies.get(key, ())]
        what = "its share right in every rotation of "
        yield (*_against_minimum(what, weighted(rotated), least), rotations)


def _recall(entry: Entry, answer: str, least: float) -> Iterator[_Verdict]:
    key = answer_key(answer)
    expecting = entry.tally.only(lambda call: entry.fixed and key in _answer_keys(entry.score, call.case))
    if not expecting.planned:
        yield False, f"it was asked no case whose answer is {quoted(answer)}", ()
    for source, tally in expecting.by(lambda call: call.case.source).items():
        what = f"in {source_text(source)}, its recall of {quoted(answer)} of "
        yield (*_against_minimum(what, weighted(tally), least), tally.scored)


def _reach(entry: Entry, least: float) -> _Verdict:
    (reach,), shared = shared_reaches([entry.ladders])
    if reach is None:
        return False, "it has no threshold, and so no reach", ()
    # A ladder without a result counts as 0, or a model could pass by giving none where it is weak.
    scale, (low, high) = shared / len(entry.ladders), reach.interval
    figure = Measure("measured", 0, 0, {}, scale * reach.share, scale * low, scale * high)
    return (*_against_minimum("over all its ladders, its reach of ", figure, least), ())
