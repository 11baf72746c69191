"""Declares what a run needs from each way of asking a model.

It uses only the standard library, for `run --show`.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from eyechart.core.files import Json
from eyechart.core.records import ENCODER, Call, Case, Model, Registration
from eyechart.run.models import ModelSpec

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run


class Pending(NamedTuple):
    slot: int
    call: Call


# The next round may be taken only once every call of the one before is in the journal, or has had its tries.
Rounds = Iterator[Iterator[Pending]]


class Backend(ABC):
    """Asks one model, or several that share a limit. `models` holds them by their names in the plan."""

    in_background = False  # whether it is given a thread; the others take turns in the caller's

    def __init__(self, models: Mapping[str, ModelSpec]) -> None:
        self.models = models

    @abstractmethod
    def plan(self, name: str, reasoning: bool, registration: Registration) -> Model:
        """Returns the model as a new plan holds it, for prompts that do or do not turn its reasoning on.

        It needs no key, no network and no weights.
        """

    def inability(self, name: str, *, resolve: bool) -> str | None:
        """Returns why the model cannot give its `answer`, or None. `resolve` lets it read files."""
        if self.models[name].answer == ENCODER:
            return "only a local model shows its image features"
        return "only local models and Chat servers give log-probabilities"

    def objection(self, call: Call, registration: Registration) -> str | None:
        """Returns why the call cannot be asked, or None."""
        return None

    def resolved(self, model: Model, calls: Iterable[Call]) -> Model:
        """Returns the model with what only its files can say. Raises InputError if it refuses a call."""
        return model

    @abstractmethod
    def change(self, planned: Model, *, replied: bool) -> str | None:
        """Returns why its model cannot stand for the planned one, which may have `replied`, or None."""

    def require_ready(self, *, budgeted: bool) -> None:  # noqa: B027 - most have nothing to check
        """Refuse to start without a key or a price that will be needed."""

    def together(self, case: Case) -> Hashable:
        """Returns a key that is equal for the cases that are to be asked one after another."""
        return case.id

    @abstractmethod
    def ask(self, rounds: Rounds, run: Run) -> None:
        """Ask the calls while `run.wants` their model, and `run.keep` every attempt."""

    def environment(self) -> Json:
        """Returns what the study is to say of the machines and libraries that it used."""
        return {}


class InProcess(Backend):
    """Asks a model without HTTP, with one try at each call."""

    def together(self, case: Case) -> Hashable:
        """An image is decoded, and encoded, once for the calls that are next to each other."""
        return tuple(image.name for image in case.images) or case.id

    @staticmethod
    def keep(
        run: Run, pending: Pending, body: Json | None, error: str | None, started: float, seconds: float
    ) -> None:
        response = None if body is None else {"status": 200, "headers": {}, "body": body}
        run.keep(pending, response, error, started, seconds)
        if error is not None:
            run.fail(pending, error)
