"""Asks a person, who is shown each call in a browser. An answer is recorded as a reply."""

from __future__ import annotations

import heapq
import json
import time
from collections.abc import Hashable, Iterable, Iterator
from itertools import zip_longest
from typing import TYPE_CHECKING

from eyechart.core.kinds import PLACE_KINDS
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import GRADES, Call, Case, Model, Registration
from eyechart.page.screen import Answer, Button, Screen, choice_buttons, entry_for, with_marks
from eyechart.run.backend import InProcess, Pending, Rounds
from eyechart.run.models import ModelSpec
from eyechart.text import printable

if TYPE_CHECKING:
    from eyechart.page.server import Page
    from eyechart.run.dispatch import Run

_INTRO = (
    "You will see one picture at a time, with the question that a model gets. Some are too hard for anyone, "
    "so guess when you cannot tell. An answer cannot be changed.\n\n"
    "Keep the same distance from the screen. A picture that is larger than the window can be scrolled.\n\n"
    "Each answer is saved at once, so you can take a break at any time."
)
_YES_OR_NO = (Button("n", "no", False), Button("y", "yes", True))


class Person(InProcess):
    def __init__(self, name: str, spec: ModelSpec) -> None:
        super().__init__({name: spec})
        self._name = name
        self._last: Hashable = None  # what the last call showed

    def plan(self, name: str, reasoning: bool, registration: Registration) -> Model:
        return Model(name, PROTOCOLS["local/2"], {}, coordinates="xy-1")

    def change(self, planned: Model, *, replied: bool) -> str | None:
        return None

    def ask(self, rounds: Rounds, run: Run) -> None:
        from eyechart.page.server import Page

        schedule, name = run.state.plan.schedule, self._name
        arms = [arm for arm in schedule.arms if arm.model.name == name]
        person_schedule = type(schedule)(run.registration, arms)
        of_total = f"of {'at most ' * (person_schedule.most_rounds > 1)}{person_schedule.most:,}"
        with Page(printable(f"{name}, answer in your browser"), run.read_image) as page:
            for calls in rounds:
                ordered = list(self._spread(calls, run.registration))
                for pending, following in zip_longest(ordered, ordered[1:]):
                    done = run.state.replies[name]
                    screen = _screen(pending.call)._replace(
                        title=f"{run.registration.name}, {name}",
                        progress=(done, person_schedule.most, f"{done:,} {of_total}"),
                        upcoming=following.call.case.images if following else (),
                    )
                    text, answer = _reply(page, screen, pending.call)
                    body = {"text": text, "finish_reason": "stop", "pixel_ratio": answer.pixel_ratio}
                    self.keep(run, pending, body, None, time.time() - answer.seconds, answer.seconds)
                    if not run.wants(name):
                        return
            page.finished = True

    def _spread(self, calls: Iterable[Pending], registration: Registration) -> Iterator[Pending]:
        """Yields a source at a time, but no picture or copy of it twice in a row while another is left."""
        sources = list(registration.sources)
        alike: dict[Hashable, list[Pending]] = {}
        for pending in sorted(calls, key=lambda item: sources.index(item.call.case.source)):
            case = pending.call.case
            original = registration.cases.get(case.derived.of, case) if case.derived else case
            alike.setdefault(original.shown, []).append(pending)
        # The picture with the most calls left goes next, so that they do not pile up at the end.
        waiting = [(-len(group), place, shown) for place, (shown, group) in enumerate(alike.items())]
        heapq.heapify(waiting)
        while waiting:
            first = heapq.heappop(waiting)
            repeats = first[2] == self._last and waiting
            left, place, self._last = heapq.heapreplace(waiting, first) if repeats else first
            # The clean case comes last, since it tells the answer of its copies.
            yield alike[self._last].pop()
            if left < -1:
                heapq.heappush(waiting, (left + 1, place, self._last))


def _screen(call: Call) -> Screen:
    """Shows all that a model sees, and no expected answer. Options are sorted, so their order is no clue."""
    asked, case = call.conversation, call.case
    headings = ["Example", "Its answer"] * (len(asked.messages) // 2) + [""]
    texts = [("Instructions", asked.system)] if asked.system else []
    texts += zip(headings, (with_marks(parts, asked.images) for parts in asked.messages))
    texts += [("The reply must fit this schema", json.dumps(asked.schema))] if asked.schema else []
    return Screen(
        "",
        texts,
        asked.images,
        entry=entry_for(case),
        buttons=choice_buttons(case.choices),
        marked=asked.images.index(case.images[0]) if case.images else 0,
        exact=True,
        intro=_INTRO,
    )


def _reply(page: Page, screen: Screen, call: Call) -> tuple[str, Answer]:
    """Returns what the person answers, written as a model's reply would be."""
    if call.case.targets[0].kind == "labels":
        return _labels(page, screen, call.case)
    answer = page.ask(screen)
    if screen.entry not in PLACE_KINDS:
        return answer.value, answer
    places = [f"[{', '.join(f'{share:.5f}' for share in place)}]" for place in answer.value]
    return f"[{', '.join(places)}]" if screen.entry == "boxes" else places[0], answer


def _labels(page: Page, screen: Screen, case: Case) -> tuple[str, Answer]:
    """Asks for a judge's yes or no, with a screen for each label."""
    screen = screen._replace(entry="", buttons=_YES_OR_NO, exact=False, intro="")
    labels, prompt = case.targets[0].options, "Does the label {} apply?"
    if case.source == GRADES:
        texts = zip(("Question", "A right reply must hold", "Reply"), json.loads(case.question).values())
        screen, prompt = screen._replace(texts=list(texts)), "Is the reply {}?"
    answers = [page.ask(screen._replace(prompt=prompt.format(label))) for label in labels]
    reply = json.dumps({label: answer.value for label, answer in zip(labels, answers)})
    return reply, answers[-1]._replace(seconds=sum(answer.seconds for answer in answers))
