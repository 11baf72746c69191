"""Asks a Python function: this says which conversations it can take, and how it is called.

Nothing can tell from outside whether a function has changed, since it may read weights, files or services. So
only its author's `revision` says so. Without one, each run plans it under a new revision of its own.
"""

from __future__ import annotations

import inspect
import json
import logging
import threading
import time
import uuid
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, is_dataclass
from datetime import date
from decimal import Decimal
from functools import cache, partial
from io import BytesIO
from typing import TYPE_CHECKING, Any

from eyechart.core.files import Json, decode
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Call, Conversation, Image, Model, Part, Registration, text_of
from eyechart.run.backend import InProcess, Pending, Rounds
from eyechart.run.faults import FAILED_CALLS
from eyechart.run.models import ModelSpec, load_model
from eyechart.run.secrets import environment_secrets
from eyechart.store.writing import encode
from eyechart.text import printable

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from eyechart.run.dispatch import Run

log = logging.getLogger(__name__)

MAX_REPLY_CHARACTERS = 1_000_000
_UNSTATED = "unstated-"
_KEYWORDS = {"system": "a system prompt", "examples": "worked examples", "schema": "a JSON schema"}
_starting_loop = threading.Lock()


@dataclass(frozen=True)
class Reply:
    """A function returns this to say what its answer took. `cost` takes the place of its tokens' price."""

    value: Any
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


class Function(InProcess):
    """Calls `function(image, prompt)`, with those of `system`, `examples` and `schema` that a call has.

    `unstated` is its revision if its author gave none.
    """

    def __init__(self, name: str, spec: ModelSpec, concurrency: int | None, unstated: str) -> None:
        super().__init__({name: spec})
        assert spec.function is not None
        self._name, self._function = name, spec.function
        self._stated: str | None = spec.settings.get("revision")
        self._revision = self._stated or unstated
        self._width: int = spec.settings.get("concurrency") or concurrency or 1
        try:
            parameters = list(inspect.signature(self._function).parameters.values())
        except (TypeError, ValueError):  # some builtins have no signature
            parameters = []
        keywords = [
            arg
            for place, arg in enumerate(parameters)
            if arg.name in _KEYWORDS
            and (arg.kind is arg.KEYWORD_ONLY or (arg.kind is arg.POSITIONAL_OR_KEYWORD and place > 1))
        ]
        takes_any = any(arg.kind is arg.VAR_KEYWORD for arg in parameters)
        self._accepted = set(_KEYWORDS) if takes_any else {arg.name for arg in keywords}
        self._required = {arg.name for arg in keywords if arg.default is arg.empty}
        # The last call's pictures are kept, since calls with the same images come together.
        self._pictures: dict[str, Any] = {}
        self._failures = 0  # in a row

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
        conversation = call.conversation
        parts = conversation.system, conversation.messages[:-1], conversation.schema
        for keyword, present in zip(_KEYWORDS, parts):
            if present and keyword not in self._accepted:
                return f"the study has {_KEYWORDS[keyword]}, and the function has no parameter `{keyword}`"
        return None

    def ask(self, rounds: Rounds, run: Run) -> None:
        taking = threading.Lock()

        def work(calls: Iterator[Pending]) -> None:
            while run.wants(self._name):
                with taking:
                    if (pending := next(calls, None)) is None:
                        return
                self._ask(pending, run)

        for calls in rounds:
            if self._width == 1:
                work(calls)
            else:
                run.side_by_side(partial(work, calls), self._width)
            if not run.wants(self._name):
                return

    def _ask(self, pending: Pending, run: Run) -> None:
        """An exception from the function becomes the call's error."""
        asked = pending.call.conversation
        image, keywords = self._arguments(asked, run.read_image)
        with run.in_flight() if run.budget.limit is None else run.sending(pending) as admitted:
            if admitted is False:
                return
            body: Json = {}
            error, started = None, time.time()
            try:
                _fill(body, _awaited(self._function(image, asked.text, **keywords)))
            except (Exception, SystemExit) as raised:  # its exit with status 0 must not pass for ours
                log.debug("the model raised", exc_info=True)
                error = printable(f"{type(raised).__name__}: {environment_secrets().scrub(str(raised))}", 400)
            self.keep(run, pending, body or None, error, started, time.time() - started)
            self._failures = failures = 0 if error is None else self._failures + 1
            if failures >= FAILED_CALLS:  # a function may pay for replies that it then loses
                run.stop(self._name, f"{failures} calls in a row failed ({error})")
            unpriced = "usage" in body and "cost" not in body["usage"] and self._name not in run.budget.prices
            if unpriced and run.budget.limit is not None:
                run.stop(self._name, "a budget needs the price of the tokens that it reports: give --price")

    def _arguments(self, asked: Conversation, read_image: Callable[[Image], bytes]) -> tuple[Any, Json]:
        """Returns the image and the keywords that the function is called with."""
        from PIL.Image import open as open_image

        self._pictures = pictures = {
            image.name: self._pictures.get(image.name)
            or open_image(BytesIO(read_image(image))).convert("RGB")
            for image in asked.images
        }

        def shown(parts: Sequence[Part]) -> Any:
            """Returns None, one picture or a list of several, as copies that the function may draw on."""
            copies = [pictures[part.name].copy() for part in parts if isinstance(part, Image)]
            return copies[0] if len(copies) == 1 else copies or None

        turns = zip(asked.messages[:-1:2], asked.messages[1::2])
        examples = [(shown(question), text_of(question), text_of(answer)) for question, answer in turns]
        offered = {"system": asked.system, "examples": examples, "schema": deepcopy(asked.schema)}
        keywords = {key: value for key, value in offered.items() if value or key in self._required}
        return shown(asked.messages[-1]), keywords


def new_revision() -> str:
    return f"{_UNSTATED}{uuid.uuid4().hex[:12]}"


def under_one_revision(spec: ModelSpec) -> ModelSpec:
    """Returns the model for several runs that begin together, so that one revision resumes them all."""
    unstated = spec.function is not None and "revision" not in spec.settings
    return load_model(spec, revision=new_revision()) if unstated else spec


def is_stated(revision: object) -> bool:
    return isinstance(revision, str) and not revision.startswith(_UNSTATED)


def how_to_state(revision: object) -> str:
    return (
        "a function's replies are resumed or reused only under a revision that you state. If it has not "
        f"changed, give --revision {revision or 1}, or load_model(function, revision={revision or '1'!r})"
    )


@cache
def _event_loop() -> AbstractEventLoop:
    """Returns the process's one loop, since an async client stays bound to the loop of its first use."""
    import asyncio

    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop


def _awaited(result: Any) -> Any:
    """Returns what an `async` function gives in the end, and any other result as it is."""
    if not inspect.isawaitable(result):
        return result
    import asyncio

    async def outcome(awaitable: Awaitable[Any]) -> tuple[Any, BaseException | None]:
        try:
            return await awaitable, None
        except (KeyboardInterrupt, SystemExit) as ending:  # either would stop the loop for good
            return None, ending

    with _starting_loop:
        future = asyncio.run_coroutine_threadsafe(outcome(result), _event_loop())
    value, ending = future.result()
    if ending:
        raise ending
    return value


def _fill(body: Json, result: object) -> None:
    """The usage goes in first, since it was paid for even if the value turns out to be no reply."""
    if result is None:  # more often a missing `return` than an answer
        raise TypeError("it returned None; for the answer null, return eyechart.Reply(None)")
    reply = result if isinstance(result, Reply) else Reply(result)
    for name, kind in (("input_tokens", int), ("output_tokens", int), ("cost", float)):
        if (amount := getattr(reply, name)) is not None:
            if not 0 <= kind(amount) < 1e12:
                raise ValueError(f"its {name} is {amount}, which is no amount")
            body.setdefault("usage", {})[name] = kind(amount)
    text = reply.value
    if not isinstance(text, str):
        plain = json.loads(json.dumps(text, allow_nan=False, default=_as_json))
        text = plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)
    if len(text) > MAX_REPLY_CHARACTERS:
        raise ValueError(f"its reply is past the limit of {MAX_REPLY_CHARACTERS:,} characters")
    # Read back, so that a surrogate pair is hashed as the one character that JSON makes of it.
    body.update(text=decode(encode(text)), finish_reason="stop")


def _as_json(value: Any) -> Any:
    """Returns the JSON form of a value that `json` does not know, if it has one obvious form."""
    if hasattr(value, "model_dump"):  # pydantic
        return value.model_dump(mode="json")
    if hasattr(value, "tolist"):  # NumPy and torch
        return value.tolist()
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, (date, Decimal)):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it returned {type(value).__name__}, which JSON cannot hold")
