"""Plain descriptions of a study. They rest on unadjusted 95% intervals or on counts, and are not findings."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from eyechart.analysis.acuity import RELIABLE
from eyechart.analysis.claims import correct_hits, guessing
from eyechart.analysis.inference import Counts
from eyechart.analysis.paired import by_case, difference
from eyechart.analysis.results import Group
from eyechart.analysis.wording import short_names
from eyechart.scoring.intervals import interval
from eyechart.text import counted

MANY_UNREAD = 0.1
FEW = 3


def observations(groups: Sequence[Group]) -> Iterator[str]:
    """Of one study's groups."""
    several_prompts = len({(group.probe, group.prompt) for group in groups}) > len({g.probe for g in groups})
    for model, name in short_names(group.model for group in groups).items():
        own = [group for group in groups if group.model == model]
        lists: dict[str, list[str]] = {}
        for group in own:
            label = f"{group.probe} with {group.prompt}" if several_prompts else group.probe
            for statement, figures in _statements(group):
                lists.setdefault(statement, []).append(f"{label} ({figures})")
        for statement in filter(lists.__contains__, _ORDER):
            listed = lists[statement]
            if len(listed) == len(own) > FEW:
                each = "any" if statement in (_GUESSING, _BLIND) else "every"
                yield f"{name} {statement} {each} probe{', with any prompt' * several_prompts}."
            else:
                share = f" {len(listed)} of {len(own)}:" * (len(listed) > FEW)
                yield f"{name} {statement}{share} {', '.join(listed)}."


_INCOMPLETE = "has calls with no reply, so nothing is tested, on"
_RELIABLE = f"is right in {RELIABLE:.0%} or more on"
_GUESSING = "is not distinguishably better than chance or a constant answer on"
_BLIND = "is not distinguishably better than blind on"
_UNREAD = "often gives no answer that can be read on"
_ORDER = (_INCOMPLETE, _RELIABLE, _GUESSING, _BLIND, _UNREAD)


def _statements(group: Group) -> Iterator[tuple[str, str]]:
    tally, control = group.tally, group.control
    if tally.accuracy is None:
        yield _INCOMPLETE, counted(tally.outcomes["error"], "call")
        return
    level = guessing(tally)
    # Unequal trials can lift a pooled accuracy over chance by themselves.
    counts: Counts = correct_hits(tally).counts
    weighted = tally.equal_weight_accuracy
    if level is not None and interval(counts)[0] <= level:
        accuracy = f"{tally.accuracy:.0%}" if weighted is None else f"{weighted:.0%} with equal weights"
        yield _GUESSING, f"{accuracy} against {level:.0%}"
    elif tally.accuracy >= RELIABLE:
        yield _RELIABLE, f"{tally.accuracy:.0%}"
    if control and control.complete:
        sighted = by_case(tally, lambda call: call.case["id"])
        gain = difference(sighted, by_case(control, lambda call: call.case.get("of")))
        if gain and gain.interval[0] <= 0:
            yield _BLIND, f"{gain.accuracy_a:.0%} against {gain.accuracy_b:.0%}"
    unread = {outcome: tally.outcomes[outcome] for outcome in ("unreadable", "truncated", "refused")}
    if sum(unread.values()) > MANY_UNREAD * tally.planned:
        shares = (f"{count / tally.planned:.0%} {outcome}" for outcome, count in unread.items() if count)
        yield _UNREAD, ", ".join(shares)
