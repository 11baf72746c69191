"""Estimates how many tokens a call is likely to take, and how many it can take at most."""

from __future__ import annotations

import math
import re
from functools import lru_cache

from eyechart.core.protocols import at, text_at
from eyechart.core.records import Call, Conversation, Image, Model, text_of
from eyechart.run.providers import cap_of, version_of
from eyechart.store.writing import encode
from eyechart.summary.costs import CACHE_WRITE

CHARACTERS_A_TOKEN = 4  # a rule of thumb, for estimates alone
# These bound the worst case of a call.
LONGEST_REPLY = 131_072  # where a plan has no cap; the makers' own limits are at about 128,000
LEAST_IMAGE_TOKENS = 1600  # some models enlarge a small image
MESSAGE_TOKENS = 32  # that a chat template adds to each message
LEAST_CACHED = 1024  # tokens, from which GPT-5.6 and later write a call's input to their cache
# The first pattern that fits an OpenAI model gives its tokens for a patch of 32 px, or else those for an
# image and for each of its tiles of 512 px. Any other has 1.2 for a patch.
_PER_PATCH = {r"gpt-4\.1-mini": 1.62, r"gpt-4\.1-nano": 2.46, "o4-mini": 1.72, "gpt-5-nano": 1.5}
_PER_TILE = {
    "gpt-4o-mini": (2833, 5667),
    r"gpt-4(?!\.1-(mini|nano))": (85, 170),
    r"gpt-5(\.1)?(?![.\d]|.*(mini|nano))": (70, 140),
    r"[:/]o[13]\b": (75, 150),
}
_GEMINI = {"low": 280, "medium": 560, "ultra_high": 2240}


def image_tokens(model: str, image: Image, detail: str | None = None) -> int:
    """Counts by the maker's published rule. A model of no known family is taken to see every 28 px patch."""
    return _image_tokens(model, *(image.size or (0, 0)), detail)


@lru_cache(1024)
def _image_tokens(model: str, width: int, height: int, detail: str | None) -> int:
    def patches(side: int, longest: float = math.inf, shortest: float = math.inf) -> int:
        """Counts the patches once the image is shrunk so that its sides are within these limits."""
        scale = min(1, longest / max(width, height, 1), shortest / max(min(width, height), 1))
        return math.ceil(round(width * scale) / side) * math.ceil(round(height * scale) / side)

    version = version_of(model) or (math.inf, 0)
    if "gemini" in model and version < (3, 0):
        return {"low": 64, "medium": 256}.get(detail or "", 258 * patches(768))
    if "gemini" in model:
        return _GEMINI.get(detail or "", 1120)
    if "claude" in model or model.startswith("anthropic:"):
        return min(patches(28, 1568), 1568) if version < (4, 7) else min(patches(28, 2576), 4784)
    if not re.search(r"gpt-\d|[:/]o[134]\b", model):
        return min(patches(28), 16_384)
    for pattern, (base, tile) in _PER_TILE.items():
        if re.search(pattern, model):
            return base + tile * patches(512, 2048, 768) * (detail != "low")
    if version < (5, 4):
        seen = min(patches(32, 2048), 1536)
    elif detail == "low":
        seen = patches(32, 512)
    elif detail == "high" or (version == (5, 4) and detail != "original"):
        seen = min(patches(32, 2048), 2500)
    else:
        seen = min(patches(32, 6000), 10_000) if version < (5, 6) else min(patches(32), 30_000)
    return int(seen * next((rate for pattern, rate in _PER_PATCH.items() if re.search(pattern, model)), 1.2))


def billed_as(model: Model, tokens: int) -> float:
    """Returns the input's cost in tokens at the input price, if all that can be is written to a cache."""
    writes = "gpt-" in model.wire_name and (version_of(model.wire_name) or (0, 0)) >= (5, 6)
    explicit = at(model.settings, "fields", "prompt_cache_options", "mode") == "explicit"
    return tokens * CACHE_WRITE if writes and not explicit and tokens >= LEAST_CACHED else tokens


def _detail(model: Model) -> str:
    return text_at(model.settings, "detail")


def _text(asked: Conversation) -> str:
    schema = encode(asked.schema).decode() if asked.schema else ""
    return "".join([asked.system or "", *map(text_of, asked.messages), schema])


def input_tokens(call: Call) -> int:
    asked, model = call.conversation, call.arm.model
    images = sum(image_tokens(model.wire_name, image, _detail(model)) for image in asked.images)
    return len(_text(asked)) // CHARACTERS_A_TOKEN + 1 + images


def most_input_tokens(call: Call) -> float:
    """No tokenizer makes more than a token of a byte. An image gets a quarter more than its estimate."""
    asked, model = call.conversation, call.arm.model
    # A server may ignore a `detail` that would lower the count.
    detail = _detail(model) if _detail(model) in ("original", "ultra_high") else None
    estimates = (image_tokens(model.wire_name, image, detail) for image in asked.images)
    images = sum(max(LEAST_IMAGE_TOKENS, tokens * 5 // 4) for tokens in estimates)
    text = len(_text(asked).encode(errors="replace")) + len(encode(model.settings.get("fields")))
    return billed_as(model, text + MESSAGE_TOKENS * len(asked.messages) + images)


def most_output_tokens(call: Call) -> int:
    return cap_of(call.arm.model.settings) or LONGEST_REPLY
