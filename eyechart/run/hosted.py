"""Asks hosted models, in single calls or in batches. Planning needs only the standard library."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

from eyechart.core.records import LIKELIEST, Call, Image, Model, Registration, by_digest
from eyechart.core.schedules import Plan
from eyechart.errors import EvidenceError, InputError
from eyechart.run.backend import Backend, Rounds
from eyechart.run.models import ModelSpec
from eyechart.run.providers import ImageLimits
from eyechart.run.schemas import schema_objection
from eyechart.text import printable

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run

log = logging.getLogger(__name__)


class Hosted(Backend):
    in_background = True

    def __init__(self, models: Mapping[str, ModelSpec]) -> None:
        super().__init__(models)
        self.servers = {name: spec.server() for name, spec in models.items()}
        self._schema_objections: dict[int, str | None] = {}  # by the identity of a registered schema

    def plan(self, name: str, reasoning: bool, registration: Registration) -> Model:
        server = self.servers[name]
        if reasoning and server.provider_name == "sie" and "reasoning_fields" not in server.settings:
            log.warning("%s has no switch for reasoning, so a prompt that turns it on is sent as it is", name)
        return server.planned(reasoning, not all(case.images for case in registration.cases.values()))

    def inability(self, name: str, *, resolve: bool) -> str | None:
        server = self.servers[name]
        chat = server.provider_name == "openai" and "chat" in server.planned(False).protocol.name
        if chat and self.models[name].answer == LIKELIEST:
            return None
        return super().inability(name, resolve=resolve)

    def objection(self, call: Call, registration: Registration) -> str | None:
        """Raises InputError if the protocol would write over a field that the user gave."""
        model, server, asked = call.arm.model, self.servers[call.model], call.conversation
        without_fields = model._replace(settings={**model.settings, "fields": {}})
        try:
            request = model.protocol.request(without_fields, asked, by_digest)
        except ValueError as error:
            return str(error)
        fields, written = model.settings["fields"], request["body"] if request else {}
        for key in sorted(fields.keys() & written.keys()):
            both = isinstance(fields[key], dict) and isinstance(written[key], dict)
            for name in [f"{key}.{part}" for part in written[key] if part in fields[key]] if both else [key]:
                raise InputError(
                    f"{model.name}: the field '{name}' cannot be used: eyechart writes it for this study; "
                    "put a system prompt in a prompt's `system`, and other text in its template"
                )
        if server.compatible:
            return None
        if asked.schema and id(asked.schema) not in self._schema_objections:
            self._schema_objections[id(asked.schema)] = schema_objection(server.provider_name, asked.schema)
        if refusal := self._schema_objections.get(id(asked.schema)):
            return refusal
        # A dry run may be of a published exam, which lacks the images that it did not ask.
        files = (f"{registration.folder}/{registration.image_file(image)}" for image in asked.images)
        sizes = [os.path.getsize(file) for file in files if os.path.exists(file)]
        excess = _excess(asked.images, sizes, server.provider.limits)
        return excess and f"{excess[0]}, and {call.model} takes {excess[1]}"

    def change(self, planned: Model, *, replied: bool) -> str | None:
        url, server = planned.settings.get("url"), self.servers[planned.name]
        whole = isinstance(url, str) and isinstance(planned.settings.get("fields"), dict)
        if not whole or planned.protocol.name.startswith("local/"):
            raise EvidenceError(f"the plan is damaged: it does not say how {planned.name} is asked")
        if server.address(str(url)):
            return None
        return f"url was {url}, and the base URL is now {server.public_url}"

    def require_ready(self, *, budgeted: bool) -> None:
        for name, server in self.servers.items():
            server.headers()
            if budgeted and "price" not in server.settings:
                raise InputError(
                    f"a budget needs the price of {name}: give --price, or price in the study file"
                )


class Http(Hosted):
    """Sends single calls to the models at one provider and origin."""

    def __init__(self, models: Mapping[str, ModelSpec], concurrency: int | None) -> None:
        super().__init__(models)
        self._concurrency = concurrency

    def ask(self, rounds: Rounds, run: Run) -> None:
        from eyechart.run.pool import Pool

        Pool(run, list(self.servers.values()), self._concurrency).ask(rounds)


class Batch(Hosted):
    """Asks one model through its provider's batches. With `cancel`, it ends the open ones."""

    def __init__(self, name: str, spec: ModelSpec, *, cancel: bool = False) -> None:
        super().__init__({name: spec})
        self._server, self._cancel = self.servers[name], cancel

    def ask(self, rounds: Rounds, run: Run) -> None:
        from eyechart.run.batch import Batches

        if not self._cancel:
            log.info("%s", printable(f"{self._server.name} is asked {batch_rounds(run.state.plan)}"))
        Batches(run, self._server, cancel=self._cancel).ask(rounds)


def batch_rounds(plan: Plan) -> str:
    """Returns words that say what to expect of a model that is asked in batches."""
    most = plan.schedule.most_rounds
    rounds = "1 round, which" if most == 1 else f"up to {most:,} rounds, one after another, each of which"
    return f"in batches, at half the price, in {rounds} can take a day; a budget adds rounds"


def _excess(images: list[Image], sizes: list[int], limits: ImageLimits) -> tuple[str, str] | None:
    """Returns what is too much in one request, and the limit, or None."""
    which = "its image is" if len(images) == 1 else "one of its images is"
    side = max((max(image.size or (0,)) for image in images), default=0)
    most_side = min(limits.side, limits.side_among_many) if len(images) > limits.many else limits.side
    if len(images) > limits.images:
        return f"it has {len(images):,} images", f"{limits.images:,}"
    if max(sizes, default=0) > limits.image_bytes:
        return f"{which} {max(sizes) / 2**20:.1f} MB", f"{limits.image_bytes / 2**20:g} MB"
    if sum(sizes) > limits.request_bytes:
        together = which if len(images) == 1 else "its images together are"
        return f"{together} {sum(sizes) / 2**20:.1f} MB", f"{limits.request_bytes / 2**20:g} MB"
    return (f"{which} {side:,} px on a side", f"{most_side:,}") if side > most_side else None
