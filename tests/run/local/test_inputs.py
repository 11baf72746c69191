"""What `check` accepts and refuses before the first call."""

from __future__ import annotations

import pytest
import transformers

from eyechart.core.records import Conversation, Image
from eyechart.errors import InputError
from eyechart.run.local import check, resolve
from tests.run.local.tiny import TEMPLATE, loaded

PICTURE = Image("0" * 64 + ".png")
QUESTION = (PICTURE, "how many")
SIMPLE = Conversation((QUESTION,))
SYSTEM = SIMPLE._replace(system="yes")
EXAMPLES = Conversation((QUESTION, ("one",), QUESTION))
TWO_IMAGES = Conversation(((PICTURE, *QUESTION),))
INTERLEAVED = Conversation((("is", *QUESTION),))
NO_IMAGE = Conversation((("how many",),))

MESSAGES, PARTS = "message in messages", "part in message.content"
RAISES = "{{ raise_exception('Roles must alternate') if messages[0].role == 'system' else '' }}"
PRINTS_A_LIST = "{{ messages[0].content if messages[0].role == 'system' else '' }}"
NO_SYSTEM = TEMPLATE.replace(MESSAGES, f"{MESSAGES} if message.role != 'system'")


def checked(model, *conversations):
    check(model, resolve(model, {}), iter([SIMPLE, *conversations]))


@pytest.fixture
def with_template(tiny):
    def pair(template):
        model, processor = loaded(tiny("llava"))
        processor.chat_template = template
        return model, processor

    return pair


@pytest.mark.parametrize("architecture", ["blip", "blip2", "instructblip"])
@pytest.mark.parametrize(
    ("conversation", "cause"),
    [
        (SYSTEM, "a system prompt"),
        (EXAMPLES, "worked examples"),
        (TWO_IMAGES, "2 images"),
        (INTERLEAVED, "text before an image"),
        (NO_IMAGE, "a question without an image"),
    ],
)
def test_blip_and_its_kin_take_one_image_and_one_question(tiny, architecture, conversation, cause):
    with pytest.raises(InputError, match=f"only one image and then one question, not {cause}$"):
        checked(tiny(architecture), conversation)


@pytest.mark.parametrize(
    ("template", "conversation", "cause"),
    [
        (NO_SYSTEM, SYSTEM, "drops the system prompt"),
        (PRINTS_A_LIST + NO_SYSTEM, SYSTEM, "drops the system prompt"),
        (RAISES + TEMPLATE, SYSTEM, "refuses a system prompt: Roles must alternate"),
        (TEMPLATE.replace(MESSAGES, f"{MESSAGES}[-1:]"), EXAMPLES, "drops .* with worked examples"),
        (TEMPLATE.replace(PARTS, f"{PARTS}[-2:]"), TWO_IMAGES, "drops .* with 2 images"),
        (
            TEMPLATE.replace(PARTS, f"{PARTS} | sort(attribute='type')"),
            INTERLEAVED,
            "reorders .* text before",
        ),
    ],
)
def test_a_template_that_loses_part_of_a_conversation(with_template, template, conversation, cause):
    checked(with_template(template), NO_IMAGE)
    with pytest.raises(InputError, match=f"cannot use model 'llava': its chat template {cause}"):
        checked(with_template(template), conversation)


@pytest.mark.parametrize(("template", "cause"), [(None, "has no chat template"), ("<image>", "drops")])
def test_a_template_that_cannot_ask_one_question_is_refused_for_the_plan(with_template, template, cause):
    with pytest.raises(InputError, match=cause):
        resolve(with_template(template), {})


def test_a_processor_that_refuses_is_quoted(tiny, monkeypatch):
    def one_image(self, images, **_):
        raise ValueError("one image at a time")

    monkeypatch.setattr(transformers.LlavaProcessor, "__call__", one_image)
    with pytest.raises(InputError, match="its processor refuses 2 images: one image at a time"):
        checked(tiny("llava"), TWO_IMAGES)


@pytest.mark.parametrize("architecture", ["llava", "blip"])
def test_a_schema_is_refused(tiny, architecture):
    with pytest.raises(InputError, match="cannot be held to a JSON schema"):
        checked(tiny(architecture), SIMPLE._replace(schema={}))


@pytest.mark.parametrize(
    ("switch", "warned"), [("", True), ("{{ ' yes' if enable_thinking else '' }}", False)]
)
def test_reasoning_that_cannot_be_turned_on_is_reported(with_template, caplog, switch, warned):
    checked(with_template(TEMPLATE + switch), SIMPLE._replace(reasoning=True))
    assert ("llava has no switch for reasoning" in caplog.text) is warned
