"""A score that holds no replies, so that the CSV export needs no more memory for long ones than for short.

The verifier makes all of its checks, and keeps each reply as empty text. The replies are then read from disk
again and scored a few at a time, as they are exported.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import islice

from eyechart.core.files import Files, Json
from eyechart.core.reader import check_rules
from eyechart.core.records import Call, Registration, Response, Scored
from eyechart.core.score import read_reply, require_tally, score
from eyechart.core.verify import Contents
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
        self._streamed: set[str] = set()  # the sources whose replies are left on disk
        shared = lru_cache(4096)(lambda response: response)

        def read(files: Files) -> Contents:
            contents = read_contents(files)
            self._streamed = _read_only_once(contents.registration)
            return contents

        def keep(call: Call, record: Json) -> Call:
            if call.case.source not in self._streamed:
                return call
            response = call.response
            marked = response.marked and (response.marked[0], None)
            emptied = Response(response.reply and "", response.ending, served=response.served, marked=marked)
            return call._replace(response=shared(emptied))

        super().__init__(verify_folder(location.folder, location.pins, read, keep), location.name, code)

    def stored(self) -> Iterator[tuple[Scored, Json]]:
        """Raises EvidenceError at the end unless the outcomes are the pinned ones."""
        stored = enumerate(stored_calls(self.study))
        read = lru_cache(4 * BATCH)(partial(read_reply, self.rules))
        while batch := list(islice(stored, BATCH)):
            unread = {slot: call for slot, (call, _) in batch if call.case.source in self._streamed}
            fresh = dict(zip(unread, score(unread.values(), self.rules, read=read)))
            for slot, (call, record) in batch:
                each = fresh.get(slot) or self.scored[slot]._replace(call=call)
                self.scored[slot] = Scored(self.scored[slot].call, each.outcome, ())
                yield each, record
        if self._pinned and not self.failure:
            require_tally(self.scored, self._pinned, self.name)


def _read_only_once(registration: Registration) -> set[str]:
    """The sources whose replies are not also needed to replay a ladder, by Python, or by other rules."""
    check_rules(registration.rules)  # the verifier has not come to them yet
    if not name_of(registration.rules):
        return set()
    pools = [source for source in registration.sources.values() if source.adaptive]
    replayed = {name for source in pools if source.ladder for name in (source.name, source.ladder.of)}
    coded = {
        case.source for case in registration.cases.values() if any(t.kind == "code" for t in case.targets)
    }
    return registration.sources.keys() - replayed - coded
