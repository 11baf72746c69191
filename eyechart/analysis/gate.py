"""`compare --fail-if-worse`: whether each model of side B is shown to be at most a margin below side A."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, NamedTuple

from eyechart.analysis.results import ALPHA
from eyechart.analysis.wording import could_reverse, points
from eyechart.errors import InputError
from eyechart.text import counted

if TYPE_CHECKING:
    from eyechart.analysis.inference import Difference

DEFAULT_MARGIN = 0.05
FAILED = 4  # the exit status


class Check(NamedTuple):
    """Of one model of side B. The models are checked apart, so that one's gain cannot hide another's loss."""

    model: str
    gap: Difference | None  # A less B; None if a call has no reply
    margin: float

    @property
    def result(self) -> str:
        if self.gap is None:
            return "incomplete"
        low, high = self.gap.interval
        return "passed" if high <= self.margin else "worse" if low > 0 else "too small to tell"

    @property
    def text(self) -> str:
        if self.gap is None:
            return f"{self.model}: some calls have no reply, so nothing is shown."
        gap, margin = self.gap, f"{100 * self.margin:g} points"
        low, high = gap.interval
        change = (
            f"changed by {points(-gap.difference)} points (95% interval {points(-high)} to {points(-low)})"
        )
        if self.result == "passed":
            return f"{self.model}: its accuracy {change}, so it is no more than {margin} worse."
        unread = could_reverse(gap.difference, gap.unread, "its replies")
        if self.result == "worse":
            return f"{self.model} is worse: its accuracy {change}{unread}."
        text = f"{self.model}: the study is too small to tell whether it is within {margin}."
        text += f" Its accuracy {change} on {counted(len(gap.clusters), 'independent case')}{unread}."
        # With no difference at all, the interval ends where (1 - margin) ** cases is 2.5%.
        if 0 < self.margin < 1 and len(gap.clusters) < (
            least := math.log(ALPHA / 2) / math.log1p(-self.margin)
        ):
            text += f" It takes {math.ceil(least):,} to pass even if none differs."
        return text


def margin_of(given: object) -> float | None:
    """From `fail_if_worse`, where True stands for the default."""
    if given is None or isinstance(given, bool):
        return DEFAULT_MARGIN if given else None
    if not isinstance(given, (int, float)) or not 0 <= given < 1:
        raise InputError(
            "the margin of --fail-if-worse is a share from 0 to under 1, such as 0.05 for 5 points"
        )
    return float(given)
