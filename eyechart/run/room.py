"""Learns from refusals how many calls an account may have waiting in batches, since no provider says."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple


class Load(NamedTuple):
    """Records how things stood when a batch was submitted."""

    calls: int  # that were waiting, its own included
    cuts: int = 0


@dataclass
class Room:
    calls: float = math.inf
    cuts: int = 0
    refusals: int = 0  # cuts since a batch last went through
    _taken: int = 0  # the last load that went through
    _crowded: bool = False  # whether the account had no room even for one call

    def load(self, calls: int) -> Load:
        return Load(calls, self.cuts)

    def refuse(self, load: Load, waiting: int) -> bool:
        """Returns whether this cuts the room. A batch submitted before a cut makes no second one."""
        if load.cuts < self.cuts:
            return False
        self.calls = self._taken if waiting // 2 < self._taken < waiting else max(1, waiting // 2)
        self.cuts, self.refusals, self._crowded = self.cuts + 1, self.refusals + 1, waiting == 1
        return True

    def grow(self, load: Load) -> None:
        """Note that a batch went through. If other work had filled the queue, the cuts showed nothing."""
        self.refusals = 0
        if load.cuts == self.cuts:
            self._taken = load.calls
            self.calls = math.inf if self._crowded or self.calls == math.inf else math.ceil(self.calls * 1.5)
