"""How many tokens a call is likely to take, and how many it can take at most."""

from __future__ import annotations

import math
import re

from eyechart.core.records import Call, Conversation, Image, text_of
from eyechart.run.providers import cap_of, version_of
from eyechart.store.writing import encode

CHARACTERS_A_TOKEN = 4  # a rule of thumb, for estimates alone
# For the worst case of a call.
LONGEST_REPLY = 131_072  # where a plan has no cap; the makers' own limits are at about 128,000
LEAST_IMAGE_TOKENS = 1600  # some models enlarge a small image
MESSAGE_TOKENS = 32  # that a chat template adds to each message


def image_tokens(model: str, image: Image) -> int:
    """By its maker's published rule. A model of no known family is taken to see every patch of 28 px."""
    width, height = image.size or (0, 0)

    def patches(side: int) -> int:
        return math.ceil(width / side) * math.ceil(height / side)

    version = version_of(model) or (math.inf, 0)
    if "gemini" in model:
        return 258 * patches(768) if version < (3, 0) else 1120
    if "claude" in model or model.startswith("anthropic:"):
        return min(patches(28), 1568 if version < (4, 7) else 4784)
    if re.search(r"gpt-\d", model):
        most = 2500 if version < (5, 5) else 10_000 if version == (5, 5) else 30_000
        return min(patches(32), most) * 6 // 5
    return min(patches(28), 16_384)


def _text(asked: Conversation) -> str:
    schema = encode(asked.schema).decode() if asked.schema else ""
    return "".join([asked.system or "", *map(text_of, asked.messages), schema])


def input_tokens(call: Call) -> int:
    asked = call.conversation
    images = sum(image_tokens(call.arm.model.wire_name, image) for image in asked.images)
    return len(_text(asked)) // CHARACTERS_A_TOKEN + 1 + images


def most_input_tokens(call: Call) -> int:
    """No tokenizer makes more than a token of a byte. An image gets a quarter more than its estimate."""
    asked = call.conversation
    name = call.arm.model.wire_name
    images = sum(max(LEAST_IMAGE_TOKENS, image_tokens(name, image) * 5 // 4) for image in asked.images)
    text = len(_text(asked).encode(errors="replace")) + len(encode(call.arm.model.settings.get("fields")))
    return text + MESSAGE_TOKENS * len(asked.messages) + images


def most_output_tokens(call: Call) -> int:
    return cap_of(call.arm.model.settings) or LONGEST_REPLY
