"""The backend of a Python function: which conversations it can take, and how it is called.

Nothing can tell from outside whether a function has changed, since it may read weights, files or services. So
only its author's `revision` says so. Without one, each run plans it under a new revision of its own.
"""

from __future__ import annotations

import inspect
import logging
import time
import uuid
from collections.abc import Callable, Sequence
from copy import deepcopy
from io import BytesIO
from itertools import chain
from typing import TYPE_CHECKING, Any

from eyechart.core.files import Json, decode
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Call, Conversation, Image, Model, Part, Registration, text_of
from eyechart.run.backend import InProcess, Rounds
from eyechart.run.faults import FAILED_CALLS
from eyechart.run.models import ModelSpec, load_model
from eyechart.run.secrets import environment_secrets
from eyechart.store.writing import encode
from eyechart.text import printable

if TYPE_CHECKING:
    from eyechart.run.dispatch import Run

log = logging.getLogger(__name__)

MAX_REPLY_CHARACTERS = 1_000_000
_UNSTATED = "unstated-"
_KEYWORDS = {"system": "a system prompt", "examples": "worked examples", "schema": "a JSON schema"}


class Function(InProcess):
    """`function(image, prompt)`, with those of `system`, `examples` and `schema` that a call has."""

    def __init__(self, name: str, spec: ModelSpec) -> None:
        super().__init__({name: spec})
        assert spec.function is not None
        self._name, self._function = name, spec.function
        self._stated: str | None = spec.settings.get("revision")
        self._revision = self._stated or _new_revision()
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except (TypeError, ValueError):  # some builtins have no signature
            parameters = []
        named = [
            each
            for place, each in enumerate(parameters)
            if each.name in _KEYWORDS
            and (each.kind is each.KEYWORD_ONLY or (each.kind is each.POSITIONAL_OR_KEYWORD and place > 1))
        ]
        takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters)
        self._accepted = set(_KEYWORDS) if takes_any else {each.name for each in named}
        self._required = {each.name for each in named if each.default is each.empty}
        # Those of the last call, since calls with the same images come together.
        self._pictures: dict[str, Any] = {}

    def plan(self, name: str, reasoning: bool, registration: Registration) -> Model:
        return Model(name, PROTOCOLS["local/2"], {"revision": self._revision})

    def change(self, planned: Model, *, replied: bool) -> str | None:
        was = planned.settings.get("revision")
        if self._stated:  # a plan of format 1 has no revision
            return (
                None if was in (None, self._stated) else f"its revision was {was!r}, and is {self._stated!r}"
            )
        return how_to_state(was) if replied or is_stated(was) else None

    def objection(self, call: Call, registration: Registration) -> str | None:
        asked = call.conversation
        for keyword, present in zip(_KEYWORDS, (asked.system, asked.messages[:-1], asked.schema)):
            if present and keyword not in self._accepted:
                return f"the study has {_KEYWORDS[keyword]}, and the function has no parameter `{keyword}`"
        return None

    def ask(self, rounds: Rounds, run: Run) -> None:
        """An exception from the function becomes the call's error."""
        failures = 0  # in a row
        for pending in chain.from_iterable(rounds):
            asked = pending.call.conversation
            image, keywords = self._arguments(asked, run.read_image)
            body, error, started = None, None, time.time()
            try:
                body = _body(self._function(image, asked.text, **keywords))
            except Exception as raised:
                log.debug("the model raised", exc_info=True)
                error = printable(f"{type(raised).__name__}: {environment_secrets().scrub(str(raised))}", 400)
            self.keep(run, pending, body, error, started, time.time() - started)
            failures = 0 if error is None else failures + 1
            if failures == FAILED_CALLS:  # a function may pay for replies that it then loses
                run.stop(self._name, f"{failures} calls in a row failed ({error})")
            if not run.wants(self._name):
                return

    def _arguments(self, asked: Conversation, read_image: Callable[[Image], bytes]) -> tuple[Any, Json]:
        """The image and the keywords."""
        from PIL.Image import open as open_image

        self._pictures = {
            image.name: self._pictures.get(image.name)
            or open_image(BytesIO(read_image(image))).convert("RGB")
            for image in asked.images
        }
        turns = zip(asked.messages[:-1:2], asked.messages[1::2])
        examples = [(self._shown(question), text_of(question), text_of(answer)) for question, answer in turns]
        offered = {"system": asked.system, "examples": examples, "schema": deepcopy(asked.schema)}
        keywords = {key: value for key, value in offered.items() if value or key in self._required}
        return self._shown(asked.messages[-1]), keywords

    def _shown(self, parts: Sequence[Part]) -> Any:
        """None, one picture or a list of several. They are copies, since the function may draw on them."""
        pictures = [self._pictures[part.name].copy() for part in parts if isinstance(part, Image)]
        return pictures[0] if len(pictures) == 1 else pictures or None


def _new_revision() -> str:
    return f"{_UNSTATED}{uuid.uuid4().hex[:12]}"


def under_one_revision(spec: ModelSpec) -> ModelSpec:
    """The model for several runs that begin together, so that one revision can resume them all."""
    unstated = spec.function is not None and "revision" not in spec.settings
    return load_model(spec, revision=_new_revision()) if unstated else spec


def is_stated(revision: object) -> bool:
    return isinstance(revision, str) and not revision.startswith(_UNSTATED)


def how_to_state(revision: object) -> str:
    return (
        "a function's replies are resumed or reused only under a revision that you state. If it has not "
        f"changed, give load_model(function, revision={revision or '1'!r})"
    )


def _body(text: object) -> Json:
    if not isinstance(text, str):
        raise TypeError(f"it returned {type(text).__name__}, not text")
    if len(text) > MAX_REPLY_CHARACTERS:
        raise ValueError(f"its reply is past the limit of {MAX_REPLY_CHARACTERS:,} characters")
    # Read back, so that a surrogate pair is hashed as the one character that JSON makes of it.
    return {"text": decode(encode(text)), "finish_reason": "stop"}
