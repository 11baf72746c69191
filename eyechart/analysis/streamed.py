"""A score that holds no replies, so that the CSV export needs no more memory for long ones than for short.

The verifier makes all of its checks, and is given each reply as empty text to keep. The replies are then read
from disk again and scored a few at a time, as they are exported.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice

from eyechart.core.files import INPUTS, Files, Json
from eyechart.core.reader import check_rules
from eyechart.core.records import Arm, Protocol, Response, Scored
from eyechart.core.score import read_reply, require_tally, score
from eyechart.core.verify import Contents, verify
from eyechart.hub.pins import Location
from eyechart.rules import name_of
from eyechart.store.layouts import read_contents, stored_calls, verify_folder
from eyechart.summary.score import Score
from eyechart.summary.scorers import Code

BATCH = 64  # calls that are in memory at once


class StreamedScore(Score):
    """Only for the export. It has its outcomes once `stored` is read to the end, and never its marks."""

    def __init__(self, location: Location, code: Code = ()) -> None:
        self._pinned = location.tally
        self._arms: dict[int, Arm] = {}  # by the id of an arm that drops its replies, the planned one
        folder, pins = location.folder, location.pins
        study = (
            verify(folder, pins, self._contents)
            if (folder / INPUTS).exists()
            else verify_folder(folder, pins)
        )
        super().__init__(study, location.name, code)

    def stored(self) -> Iterator[tuple[Scored, Json]]:
        """Raises EvidenceError at the end unless the outcomes are the pinned ones."""
        planned = (call._replace(arm=self._arms.get(id(call.arm), call.arm)) for call in self.study.calls)
        stored = enumerate(stored_calls(self.study._replace(calls=planned)))  # type: ignore[arg-type]
        read = lru_cache(4 * BATCH)(partial(read_reply, self.rules))
        while batch := list(islice(stored, BATCH)):
            dropped = {
                slot: call for slot, (call, _) in batch if id(self.scored[slot].call.arm) in self._arms
            }
            fresh = dict(zip(dropped, score(dropped.values(), self.rules, read=read)))
            for slot, (call, record) in batch:
                each = fresh.get(slot) or self.scored[slot]._replace(call=call)
                self.scored[slot] = Scored(self.scored[slot].call, each.outcome, ())
                yield each, record
        if self._pinned and not self.failure:
            require_tally(self.scored, self._pinned, self.name)

    def _contents(self, files: Files) -> Contents:
        """Replies are kept where they are read again: to replay a ladder, by Python, or by other rules."""
        contents = read_contents(files)
        registration, schedule = contents.registration, contents.plan.schedule
        check_rules(registration.rules)  # the verifier has not come to them yet
        pools = [source for source in registration.sources.values() if source.adaptive]
        kept = {name for source in pools if source.ladder for name in (source.name, source.ladder.of)}
        kept |= {
            case.source for case in registration.cases.values() if any(t.kind == "code" for t in case.targets)
        }
        arms = list(schedule.arms)
        for place, arm in enumerate(arms):
            if arm.source not in kept and name_of(registration.rules):
                protocol = arm.model.protocol._replace(read=partial(_without_reply, arm.model.protocol))
                arms[place] = arm._replace(model=arm.model._replace(protocol=protocol))
                self._arms[id(arms[place])] = arm
        return contents._replace(plan=contents.plan._replace(schedule=type(schedule)(registration, arms)))


def _without_reply(protocol: Protocol, recorded: Json, settings: Json) -> Response:
    response = protocol.read(recorded, settings)
    return response._replace(
        reply=response.reply and "", marked=response.marked and (response.marked[0], None)
    )
