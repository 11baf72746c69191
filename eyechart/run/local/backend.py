"""The backend of a local model. It imports torch only once the model's files are needed."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING

from eyechart.core.files import IMAGES, Json
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Call, Model, Registration
from eyechart.errors import InputError
from eyechart.run import local
from eyechart.run.backend import InProcess, Pending, Rounds
from eyechart.run.models import ModelSpec

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run


class Local(InProcess):
    def __init__(self, name: str, spec: ModelSpec, ray: str | None) -> None:
        super().__init__({name: spec})
        self._name, self._spec, self._ray = name, spec, ray
        self._weights = spec.loaded or spec.bare_name

    def plan(self, name: str, reasoning: bool, registration: Registration) -> Model:
        return Model(name, PROTOCOLS["local/2"], {})

    def resolved(self, model: Model, calls: Iterable[Call]) -> Model:
        settings = local.resolve(self._weights, self._spec.settings, self._ray)
        local.check(self._weights, settings, (call.conversation for call in calls))
        return model._replace(settings=settings)

    def change(self, planned: Model, *, replied: bool) -> str | None:
        """A commit on the Hub never changes. Other weights are known by their digest."""
        revision = str(planned.settings.get("revision"))
        if not revision.startswith("sha256:"):
            return None
        if not (self._spec.loaded or os.path.isdir(self._spec.bare_name)):
            return "it was a folder or a model in memory; to resume, give it in that way again"
        if replied:  # or else it is checked as it is loaded
            local.require_revision(self._weights, revision)
        return None

    def ask(self, rounds: Rounds, run: Run) -> None:
        asked: dict[int, Call] = {}

        def jobs(calls: Iterable[Pending]) -> Iterator[local.Job]:
            for slot, call in calls:
                asked[slot] = call
                yield local.Job(slot, call.conversation, run.registration.folder / IMAGES)

        for calls in rounds:
            if first := next(calls, None):
                break
        else:  # no weights are loaded for a model that has nothing to answer
            return
        settings, now = first.call.arm.model.settings, jobs(chain([first], calls))
        try:
            with closing(local.answer(self._weights, settings, now, self._ray, map(jobs, rounds))) as answers:
                for job, body, error, started, seconds in answers:
                    if body and self._spec.loaded:  # a model in memory goes by the name that its user gave it
                        body = {**body, "model": self._spec.bare_name}
                    self.keep(run, Pending(job.key, asked.pop(job.key)), body, error, started, seconds)
                    if not run.wants(self._name):
                        break
        except InputError as refusal:  # its weights cannot be loaded, which is no reason to stop the others
            run.stop(self._name, refusal.message)

    def environment(self) -> Json:
        return {"local": local.environment()}
