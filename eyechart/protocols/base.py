"""What every protocol offers the verifier: what a recorded request asked, and what its response replied.

A protocol's name is stored in studies, so its reading never changes meaning. A new meaning gets a new name.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Literal, NamedTuple

Json = dict[str, Any]
Ending = Literal["stop", "length", "refused"]


class Asked(NamedTuple):
    """All that a request shows the model."""

    prompt: str
    image: str | None  # its sha256, in hex


class Reply(NamedTuple):
    text: str
    ending: Ending = "stop"
    reasoning: str = ""  # kept for people and the judge; never read as the answer
    served: str | None = None  # the model and revision that the server says it used
    input_tokens: int = 0
    output_tokens: int = 0  # reasoning included


class Protocol(ABC):
    name: str

    @abstractmethod
    def read_request(self, request: Json, model: str) -> Asked:
        """Raise LookupError, TypeError or ValueError unless this puts one question to `model`."""

    @abstractmethod
    def read_reply(self, response: Json) -> Reply | None:
        """None if the response, whatever its shape, holds no reply."""
