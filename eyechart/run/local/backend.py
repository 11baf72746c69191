"""Asks a local model. It imports torch only once the model's files are needed."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from eyechart.core.files import IMAGES, Json, digest
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import ENCODER, SAID, Call, Conversation, Model, Registration
from eyechart.errors import InputError
from eyechart.run import local
from eyechart.run.backend import InProcess, Pending, Rounds
from eyechart.run.models import ModelSpec

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run

_ONLY_REPORTED = ("label", "answer", "why", "factors", "coordinates")


def loaded_as(spec: ModelSpec) -> Hashable:
    """Returns a key that is equal for the models that one set of loaded weights can answer for."""
    settings = {key: value for key, value in spec.settings.items() if key not in _ONLY_REPORTED}
    return spec.name, tuple(map(id, spec.loaded or ())), digest(settings)


class Local(InProcess):
    """Asks one model for each of the answers that it is listed with."""

    def __init__(self, models: Mapping[str, ModelSpec], ray: str | None) -> None:
        super().__init__(models)
        self._spec, self._ray = next(iter(models.values())), ray
        self._weights = self._spec.loaded or self._spec.bare_name

    def plan(self, name: str, reasoning: bool, registration: Registration) -> Model:
        return Model(name, PROTOCOLS["local/2"], {})

    def inability(self, name: str, *, resolve: bool) -> str | None:
        if (
            resolve
            and self.models[name].answer == ENCODER
            and not local.has_features(self._weights, self._settings)
        ):
            return "transformers has no `get_image_features` for it"
        return None

    @cached_property
    def _settings(self) -> Json:
        return local.resolve(self._weights, self._spec.settings, self._ray)

    def resolved(self, model: Model, calls: Iterable[Call]) -> Model:
        local.check(self._weights, self._settings, map(_shown, calls))
        return model._replace(settings=self._settings)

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
        unanswered: dict[int, Call] = {}

        def jobs(calls: Iterable[Pending]) -> Iterator[local.Job]:
            for slot, call in calls:
                if run.wants(call.model):
                    unanswered[slot] = call
                    yield _job(slot, call, run.registration.folder / IMAGES)

        for calls in rounds:
            if first := next(calls, None):
                break
        else:  # no weights are loaded for a model that has nothing to answer
            return
        settings, first_jobs = first.call.arm.model.settings, jobs(chain([first], calls))
        if any(spec.answer != SAID for spec in self.models.values()):
            settings = {**settings, local.SHOWN_AGAIN: True}
        try:
            answers = local.answer(self._weights, settings, first_jobs, self._ray, map(jobs, rounds))
            with closing(answers):
                for job, body, error, started, seconds in answers:
                    if body and self._spec.loaded:  # a model in memory goes by the name that its user gave it
                        body = {**body, "model": self._spec.bare_name}
                    self.keep(run, Pending(job.key, unanswered.pop(job.key)), body, error, started, seconds)
                    if not any(map(run.wants, self.models)):
                        break
        except InputError as refusal:  # its weights cannot be loaded, which is no reason to stop the others
            for name in self.models:
                run.stop(name, refusal.message)

    def environment(self) -> Json:
        return {"local": local.environment()}


def _shown(call: Call) -> Conversation:
    """A readout is shown the case's own images, and none of a worked example."""
    asked = call.conversation
    return Conversation(asked.messages[-1:], training=asked.training) if asked.training else asked


def _job(slot: int, call: Call, images: Path) -> local.Job:
    cases = call.arm.training.cases if call.arm.training else ()
    examples = tuple((Conversation((call.arm.prompt.filled(case.parts),)), case.answer) for case in cases)
    return local.Job(slot, _shown(call), images, examples)
