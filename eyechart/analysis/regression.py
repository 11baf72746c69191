"""Checks, for `compare --fail-if-worse`, whether each model of a new run has held up against the old one.

Each model and prompt is held against one of the old run at a time, so that no gain can hide a loss.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

from eyechart.analysis.inference import Difference, balanced_difference, by_case, difference, holm
from eyechart.analysis.pairing import Key, disagreements
from eyechart.analysis.results import ALPHA
from eyechart.core.files import Json
from eyechart.core.records import Call, Scored
from eyechart.summary.circular import in_every_rotation
from eyechart.summary.intervals import Z_POWER, Z
from eyechart.summary.ranking import Entry
from eyechart.summary.reach import lead, never_began, shared_reaches, threshold_lead
from eyechart.summary.tally import Tally, group_key
from eyechart.summary.thresholds import threshold_text
from eyechart.summary.wording import could_reverse, points, quoted
from eyechart.text import counted, percent, short_names, source_text

RESULTS = ("incomplete", "worse", "not checked", "too small to tell", "passed")  # the gravest first
FEWEST_FOUND = 3  # cases of a class, for finding none of them any more to count as its loss
_Check = tuple[str, str]  # one of RESULTS, and a sentence whose subject is "it"


class Held(NamedTuple):
    """Holds how one model and prompt of the new run did against one of the old."""

    model: str
    result: str
    text: str
    gap: Difference | None  # in accuracy, the old less the new
    broke: list[tuple[Scored, Scored]]
    needs: Json | None = None  # {cases, reps}, if the study is too small to tell


def hold(olds: Sequence[Entry], news: Sequence[Entry], case_of: Key, margin: float) -> Iterator[Held]:
    """`case_of` gives calls of the two runs one value if they ask the same case."""
    names = short_names(entry.model for entry in (*olds, *news))

    def name(entry: Entry, among: Sequence[Entry]) -> str:
        several = sum(other.model == entry.model for other in among) > 1
        return names[entry.model] + f", prompt {entry.prompt}" * several

    for new in news:
        counterparts = _counterparts(new, olds, news)
        for old in counterparts:
            label = name(new, news) + f" (against {name(old, olds)})" * (len(counterparts) > 1)
            yield _held(label, old, new, case_of, margin)


def _counterparts(new: Entry, olds: Sequence[Entry], news: Sequence[Entry]) -> Sequence[Entry]:
    """Returns the same model, or else each that the new run lacks, or else all. Prompts go likewise."""
    for role in ("model", "prompt"):
        in_new_run = {getattr(entry, role) for entry in news}
        same = [old for old in olds if getattr(old, role) == getattr(new, role)]
        olds = same or [old for old in olds if getattr(old, role) not in in_new_run] or olds
    return olds


def _held(label: str, old: Entry, new: Entry, case_of: Key, margin: float) -> Held:
    if not all(call.reply is not None or call.given_up for entry in (old, new) for call in _calls(entry)):
        text = f"{label}: some calls have no reply or no score, so nothing is shown."
        return Held(label, "incomplete", text, None, [])
    asked = {case_of(call) for call, _, _ in new.tally if new.fixed}
    before = old.tally.only(lambda call: old.fixed and case_of(call) in asked)
    gap = difference(by_case(before, case_of), by_case(new.tally, case_of))
    checks = [*_same_replies(old, new), *_missing_cases(old, before), *_ladders(old, new, margin)]
    reps = min(call.arm.reps for call, _, _ in (*before, *new.tally))
    if gap:
        estimate = balanced_difference(old.score, before, new.tally, case_of)
        # False alarms may be the price of finding the rare answers.
        traded = bool(estimate and estimate.balanced and estimate.interval[1] < 0)
        checks += [] if traded else [_within("accuracy", gap, margin, reps)]
        classed = before.only(lambda call: not (traded and _is_commonest(old, call)))
        checks += [*_balanced(estimate, margin), *_lost_classes(old, classed, new, case_of, margin)]
        checks += _rotations(in_every_rotation(old.score, before), new, case_of, margin, reps)
    checks = checks or [("not checked", "It has no case and no threshold in common with side A.")]
    checks.sort(key=lambda check: RESULTS.index(check[0]))
    result = checks[0][0]
    verdict = {
        "passed": "passes",
        "too small to tell": "does not pass",
        "not checked": "could not be checked",
    }
    # What passed beside a check that could not be made would read as if the model had held up.
    # And a model that is shown to be worse needs no more cases.
    unsaid = {"passed": (), "worse": ("passed", "too small to tell")}.get(result, ("passed",))
    sentences = (sentence for outcome, sentence in checks if outcome not in unsaid)
    differing = disagreements(before, new.tally, case_of)
    broke = [(a, b) for a, b in differing if a.outcome == "correct" != b.outcome]
    too_small = result == "too small to tell" and gap and gap.interval[0] <= 0 < margin < gap.interval[1]
    needs = dict(zip(("cases", "reps"), needed(gap, margin, reps))) if gap and too_small else None
    text = f"{label} {verdict.get(result, 'is worse')}. {' '.join(sentences)}"
    return Held(label, result, text, gap, broke, needs)


def _calls(entry: Entry) -> Iterator[Call]:
    """Yields the entry's calls, with those on copies and without those on controls."""
    calls = (scored.call for scored in entry.score.models[entry.model])
    return (call for call in calls if not call.case.control and group_key(call) in entry.groups)


def _is_commonest(entry: Entry, call: Call) -> bool:
    classes = entry.score.dominated.get(call.case.source)
    return classes is not None and classes.is_commonest(call.case)


def _same_replies(old: Entry, new: Entry) -> Iterator[_Check]:
    """A reply that a model gave earlier cannot show whether that model has changed since."""
    if old.score.study.id == new.score.study.id or (old.model, old.prompt) != (new.model, new.prompt):
        return
    lent = {call.key for call in _calls(old) if (call.origin or "").partition(",")[0] == new.score.study.id}
    calls = list(_calls(new))
    if stale := sum(bool(call.origin or (lent and call.key in lent)) for call in calls):
        text = f"{stale:,} of its {len(calls):,} replies were not asked anew."
        yield "not checked", f"{text} Run it again with --no-reuse, or in Python with reuse=[]."


def _missing_cases(old: Entry, paired: Tally) -> Iterator[_Check]:
    asked = {case.id for case in paired.cases}
    if old.fixed and (missing := [case.id for case in old.tally.cases if case.id not in asked]):
        examples = ", ".join(missing[:5]) + ", ..." * (len(missing) > 5)
        text = f"It was not asked {len(missing):,} of side A's {len(old.tally.cases):,} cases with the same "
        yield "not checked", f"{text}image, question and answer ({examples}). Ask both sides the same cases."


def _changed(loss: float, interval: tuple[float, float]) -> str:
    low, high = (min(max(end, -1), 1) for end in interval)
    return f"changed by {points(-loss)} points (95% interval {points(-high)} to {points(-low)})"


def _within(what: str, gap: Difference, margin: float, reps: int) -> _Check:
    low, high = gap.interval
    change = f"Its {what} {_changed(gap.difference, gap.interval)}"
    allowed = f"{100 * margin:g} points"
    if high <= margin:
        return "passed", f"{change}, so it is no more than {allowed} worse."
    unread = could_reverse(gap.difference, gap.unread, "its replies")
    if low > 0:
        return "worse", f"{change}{unread}."
    text = f"{change} on {counted(len(gap.clusters), 'independent case')}{unread}."
    text += f" The study is too small to tell whether that is within {allowed}."
    if margin:
        cases, more_reps = needed(gap, margin, reps)
        text += f" It takes {cases:,} independent cases"
        text += f", or these with {more_reps:,} reps on both sides," if more_reps else ""
        text += " for an unchanged model whose replies vary as these do to pass about four times in five."
    return "too small to tell", text


def _balanced(gap: Difference | None, margin: float) -> Iterator[_Check]:
    """A rare class has too few cases to hold its whole interval to the margin, so the estimate is held."""
    if gap and gap.balanced:
        change = f"Its balanced accuracy {_changed(gap.difference, gap.interval)}"
        if gap.difference <= margin:
            yield "passed", f"{change}."
        elif gap.interval[0] > 0:
            yield "worse", f"{change}."
        else:
            yield "too small to tell", f"{change}. It takes more cases of the rare answers to tell."


def needed(gap: Difference, margin: float, reps: int) -> tuple[int, int | None]:
    """Returns how many clusters, or reps if those can, let an unchanged model pass four times in five.

    It takes all the differences between the two runs for noise, which more reps average away.
    """
    clusters, cases = len(gap.clusters), math.fsum(size for _, size in gap.clusters)
    variance = clusters * math.fsum(total**2 for total, _ in gap.clusters) / cases**2
    for_noise = (Z + Z_POWER) ** 2 * variance / margin**2
    # With no difference at all, the interval ends where (1 - margin) ** clusters is 2.5%.
    least = math.log(ALPHA / 2) / math.log1p(-margin)
    enough = max(math.ceil(for_noise + least), clusters + 1)
    if clusters < least or not variance:
        return enough, None
    return enough, max(math.ceil(reps * for_noise / (clusters - 2 * least / 3)), reps + 1)


def _rotations(before: Tally, new: Entry, case_of: Key, margin: float, reps: int) -> Iterator[_Check]:
    after = by_case(in_every_rotation(new.score, new.tally), case_of)
    if gap := difference(by_case(before, case_of), after):
        yield _within("share right in every rotation", gap, margin, reps)
    elif before.planned:
        yield "not checked", "It was not asked the rotations of the options that side A was."


def _lost_classes(old: Entry, before: Tally, new: Entry, case_of: Key, margin: float) -> Iterator[_Check]:
    """A rare class can be lost while the accuracy hardly moves."""

    def class_of(call: Call) -> tuple[str, Hashable] | None:
        classes = old.score.classes.get(call.case.source)
        return classes and (call.case.source, classes.of(call.case, call.case.answer))

    after = by_case(new.tally, case_of)
    gaps = {
        key: gap
        for key, part in before.by(class_of).items()
        if (gap := difference(by_case(part, case_of), after))
    }
    for ((source, key), gap), p in zip(gaps.items(), holm([gap.p for gap in gaps.values()])):
        # A class can have too few cases for any test to show its loss.
        gone = not gap.accuracy_b and gap.a_better >= FEWEST_FOUND
        if gap.difference > margin and (p <= ALPHA or gone):
            answer = quoted(old.score.classes[source].names[str(key)])
            fell = f"fell from {percent(gap.accuracy_a)} to {percent(gap.accuracy_b)}"
            cases = counted(gap.cases, "case")
            yield "worse", f"In {source_text(source)}, its recall of {answer} {fell} on {cases}."


def _ladders(old: Entry, new: Entry, margin: float) -> Iterator[_Check]:
    """A ladder's interval is wider than any useful margin, so a loss on ladders must be shown."""
    measured = {key: fit for key, fit in old.ladders.items() if fit.reach is not None}
    both = {key: (fit, new.ladders[key]) for key, fit in measured.items() if key in new.ladders}
    leads = {key: gap for key, fits in both.items() if (gap := threshold_lead(*fits))}
    adjusted = dict(zip(leads, holm([gap.p for gap in leads.values()])))
    for was in old.ladders.values():
        if was.reach is None and not never_began(was):
            yield "not checked", f"On {source_text(was.source)}, side A has no threshold: {was.reason}."
    for key, was in measured.items():
        name = source_text(was.source)
        if key not in both:
            yield "not checked", f"It was not asked side A's ladder of {name}."
            continue
        now = both[key][1]
        change = f'On {name}, its result went from "{threshold_text(was)}" to "{threshold_text(now)}".'
        if key in leads and adjusted[key] <= ALPHA and leads[key].share > margin:
            yield "worse", change
        elif key not in leads and was.verdict != "fails_easiest":
            yield "worse" if never_began(now) else "not checked", change
    (first, second), shared = shared_reaches([{key: both[key][side] for key in leads} for side in (0, 1)])
    if first and second:
        gap = lead(first, second)
        text = f"On {counted(shared, 'ladder')}, its reach {_changed(gap.share, gap.interval)}"
        if gap.p <= ALPHA and gap.share > margin:
            yield "worse", f"{text}."
        else:
            yield "passed", f"{text}, and no loss beyond the margin is shown."
