"""A Python function as a model: which conversations it can take, and how it is called."""

from __future__ import annotations

import inspect
import logging
import time
from collections.abc import Callable, Sequence
from copy import deepcopy
from io import BytesIO
from typing import Any

from eyechart.core.files import Json, decode
from eyechart.core.records import Conversation, Image, Part, text_of
from eyechart.run.local import Answer, Job
from eyechart.run.secrets import environment_secrets
from eyechart.store.writing import encode
from eyechart.text import printable

log = logging.getLogger(__name__)

MAX_REPLY_CHARACTERS = 1_000_000
_KEYWORDS = {"system": "a system prompt", "examples": "worked examples", "schema": "a JSON schema"}


class Function:
    """`function(image, prompt)`, with those of `system`, `examples` and `schema` that a call has."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function = function
        try:
            parameters = list(inspect.signature(function).parameters.values())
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

    def objection(self, asked: Conversation) -> str | None:
        """Why it cannot be asked this, if it cannot."""
        for keyword, present in zip(_KEYWORDS, (asked.system, asked.messages[:-1], asked.schema)):
            if present and keyword not in self._accepted:
                return f"the study has {_KEYWORDS[keyword]}, and the function has no parameter `{keyword}`"
        return None

    def answer(self, job: Job, read_image: Callable[[Image], bytes]) -> Answer:
        """An exception from the function becomes the answer's error."""
        from PIL.Image import open as open_image

        asked = job.conversation
        self._pictures = {
            image.name: self._pictures.get(image.name)
            or open_image(BytesIO(read_image(image))).convert("RGB")
            for image in asked.images
        }
        turns = zip(asked.messages[:-1:2], asked.messages[1::2])
        examples = [(self._shown(question), text_of(question), text_of(answer)) for question, answer in turns]
        offered = {"system": asked.system, "examples": examples, "schema": deepcopy(asked.schema)}
        keywords = {key: value for key, value in offered.items() if value or key in self._required}
        image, started = self._shown(asked.messages[-1]), time.time()
        try:
            body = _body(self._function(image, asked.text, **keywords))
        except Exception as error:
            log.debug("the model raised", exc_info=True)
            said = printable(f"{type(error).__name__}: {environment_secrets().scrub(str(error))}", 400)
            return Answer(job, None, said, started, time.time() - started)
        return Answer(job, body, None, started, time.time() - started)

    def _shown(self, parts: Sequence[Part]) -> Any:
        """None, one picture or a list of several. They are copies, since the function may draw on them."""
        pictures = [self._pictures[part.name].copy() for part in parts if isinstance(part, Image)]
        return pictures[0] if len(pictures) == 1 else pictures or None


def _body(text: object) -> Json:
    if not isinstance(text, str):
        raise TypeError(f"it returned {type(text).__name__}, not text")
    if len(text) > MAX_REPLY_CHARACTERS:
        raise ValueError(f"its reply is past the limit of {MAX_REPLY_CHARACTERS:,} characters")
    # Read back, so that a surrogate pair is hashed as the one character that JSON makes of it.
    return {"text": decode(encode(text)), "finish_reason": "stop"}
