"""Running one sitting: a lane for each provider, and beside them the local models, one after another."""

from __future__ import annotations

import time
from collections.abc import Hashable
from typing import NamedTuple

from eyechart.errors import InputError
from eyechart.recording.in_process import ask_here
from eyechart.recording.lane import Lane
from eyechart.recording.models import MAX_CONCURRENCY, is_count
from eyechart.recording.planning import Subject
from eyechart.recording.providers import origin
from eyechart.recording.sitting import Sitting
from eyechart.recording.transport import Client
from eyechart.text import counted

CONCURRENCY = 10
GRACE = 60.0  # seconds that an interrupted run waits for the replies in flight


class Route(NamedTuple):
    """The models at one provider, which share its limit."""

    subjects: dict[str, Subject]
    clients: dict[str, Client]
    width: int


def routes_for(subjects: dict[str, Subject], concurrency: int | None) -> list[Route]:
    """Raises InputError if a key is missing."""
    if concurrency is not None and not is_count(concurrency, MAX_CONCURRENCY):
        raise InputError(f"concurrency must be from 1 to {MAX_CONCURRENCY}")
    providers: dict[Hashable, dict[str, Subject]] = {}
    for name, subject in subjects.items():
        if subject.server:
            providers.setdefault((subject.model.provider, origin(subject.server.url)), {})[name] = subject
    routes = []
    for members in providers.values():
        own = [s.model.settings["concurrency"] for s in members.values() if "concurrency" in s.model.settings]
        width = min(own, default=concurrency or CONCURRENCY)
        clients = {name: Client(s.model, s.server, width) for name, s in members.items() if s.server}
        routes.append(Route(members, clients, width))
    return routes


def sit(sitting: Sitting, subjects: dict[str, Subject], routes: list[Route], ray: str | None) -> None:
    """Returns, or raises, only once the replies in flight are in the journal or have been given up."""
    journal, lanes = sitting.journal, []
    try:
        for route in routes:
            calls = journal.slots.in_order(
                route.subjects, lambda case: case["id"], journal.has_reply, journal.failed
            )
            lanes.append(Lane(sitting, route.subjects, route.clients, calls, route.width))
            lanes[-1].start()
        for name, subject in subjects.items():
            if subject.server is None and not sitting.halted.is_set():
                # The engine encodes an image once for the calls that are next to each other.
                calls = journal.slots.in_order(
                    [name], lambda case: case["image"] or case["id"], journal.has_reply, journal.failed
                )
                ask_here(sitting, subject, calls, ray)
        for lane in lanes:
            while not lane.finished.wait(0.5):  # on Windows, Ctrl-C does not end a wait without a limit
                pass
    except BaseException:
        sitting.halt("interrupted")
        _drain(sitting)
        raise
    finally:
        for route in routes:
            for client in route.clients.values():
                client.close()
    for lane in lanes:
        if lane.error:
            raise lane.error


def _drain(sitting: Sitting) -> None:
    if sitting.in_flight:
        sitting.say(f"waiting for {counted(sitting.in_flight, 'call')} in flight; Ctrl-C again gives up")
    until = time.monotonic() + GRACE
    while sitting.in_flight and time.monotonic() < until:
        time.sleep(0.02)
