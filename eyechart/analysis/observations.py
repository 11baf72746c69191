"""Plain descriptions of a study. They rest on counts or uncorrected intervals, and are not findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eyechart.analysis.acuity import RELIABLE
from eyechart.analysis.claims import MANY_UNREAD, UNREAD, correct_hits, guessing, unread_share
from eyechart.analysis.grouping import by_probe, by_task
from eyechart.analysis.inference import Counts
from eyechart.analysis.paired import by_case, difference
from eyechart.analysis.results import Group
from eyechart.analysis.wording import short_names
from eyechart.scoring.intervals import interval
from eyechart.text import counted

FEW = 3  # probes; more are counted, or summed up if they are all

# Each statement, in the order shown, and the word for all of a model's probes.
_INCOMPLETE = "has calls with no reply, so nothing is tested, on", "every"
_RELIABLE = f"is right in {RELIABLE:.0%} or more on", "every"
_ABOVE = f"scores above guessing, but under {RELIABLE:.0%}, on", "every"
_GUESSING = "is not distinguishably better than guessing on", "any"
_BLIND = "is not distinguishably better than blind on", "any"
_SAME = "mostly gives both halves of a pair one answer on", "every"
_UNREAD = "often gives no answer that can be read on", "every"
_Statement = tuple[str, str]


def observations(groups: Sequence[Group]) -> Iterator[str]:
    """Of one study's groups."""
    prompts = len(by_task(groups)) > len(by_probe(groups))
    for model, name in short_names(group.model for group in groups).items():
        own = [group for group in groups if group.model == model]
        lists: dict[_Statement, list[str]] = {
            statement: [] for statement in (_INCOMPLETE, _RELIABLE, _ABOVE, _GUESSING, _BLIND, _SAME, _UNREAD)
        }
        for group in own:
            label = f"{group.probe} with {group.prompt}" if prompts else group.probe
            for statement, figures in _statements(group):
                lists[statement].append(f"{label} ({figures})")
        for (says, every), listed in lists.items():
            if len(listed) == len(own) > FEW:
                yield f"{name} {says} {every} probe{f', with {every} prompt' if prompts else ''}."
            elif len(listed) > FEW:
                yield f"{name} {says} {len(listed)} of {len(own)}: {', '.join(listed)}."
            elif listed:
                yield f"{name} {says} {', '.join(listed)}."


def _statements(group: Group) -> Iterator[tuple[_Statement, str]]:
    tally = group.tally
    if tally.accuracy is None:
        yield _INCOMPLETE, counted(tally.outcomes["error"], "call")
        return
    level, weighted = guessing(tally), tally.equal_weight_accuracy
    accuracy = f"{tally.accuracy:.0%}" if weighted is None else f"{weighted:.0%} with equal weights"
    # The hits are weighted, since unequal trials can lift a pooled accuracy over chance by themselves.
    counts: Counts = correct_hits(tally).counts
    if level is not None and interval(counts)[0] <= level:
        yield _GUESSING, f"{accuracy} against {level:.0%}"
    else:
        if (weighted or tally.accuracy) >= RELIABLE:
            yield _RELIABLE, accuracy
        elif level is not None:
            yield _ABOVE, f"{accuracy} against {level:.0%}"
        yield from _against_blind(group)
    # Where a pair's halves have one right answer, that is no fault, and both are then often right.
    unchanged = tally.pair_unchanged or 0
    if unchanged - (tally.pair_consistency or 0) > 0.5:
        yield _SAME, f"{round(unchanged * len(tally.pairs)):,} of {counted(len(tally.pairs), 'pair')}"
    if unread_share(tally) > MANY_UNREAD:
        shares = {outcome: tally.outcomes[outcome] / tally.planned for outcome in UNREAD}
        yield _UNREAD, ", ".join(f"{share:.0%} {outcome}" for outcome, share in shares.items() if share)


def _against_blind(group: Group) -> Iterator[tuple[_Statement, str]]:
    if group.control and group.control.complete:
        sighted = by_case(group.tally, lambda call: call.case["id"])
        gain = difference(sighted, by_case(group.control, lambda call: call.case.get("of")))
        if gain and gain.interval[0] <= 0:
            yield _BLIND, f"{gain.accuracy_a:.0%} against {gain.accuracy_b:.0%}"
