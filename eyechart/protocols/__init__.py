"""Per API: build a request, and read a recorded request and reply. Standard library only, and no I/O."""

from __future__ import annotations

from functools import cache
from importlib import import_module

from eyechart.protocols.base import Protocol

# The name stored in a plan, and the module whose PROTOCOL reads it.
_MODULES = {
    "anthropic-messages/1": "anthropic",
    "caption-vqa/1": "caption_vqa",
    "gemini/1": "gemini",
    "local/1": "local",
    "openai-chat/1": "openai_chat",
    "openai-responses/1": "openai_responses",
    "sie/1": "sie",
    "vlm-perception-judgment/1": "vlm_perception_judgment",
    "vlm-perception-result/1": "vlm_perception_result",
}


@cache
def find_protocol(name: str) -> Protocol:
    """Raises KeyError for a name that this release does not know."""
    protocol: Protocol = import_module(f"{__name__}.{_MODULES[name]}").PROTOCOL
    return protocol
