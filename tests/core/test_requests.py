"""What a model is shown, and the key of a call. The SDK tests hold the requests against their makers'."""

import json

import pytest

from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Arm, Call, Case, Example, Image, Model, Prompt, Target

A, B, C = (Image(f"{letter * 64}.png") for letter in "abc")
URLS = {"gemini": "http://h/v1/models/m:generateContent", "sie": "http://h/v1/generate/m"}
HOSTED = ["openai-chat", "openai-responses", "anthropic-messages", "gemini"]
WHOLE = Prompt(
    "Q: {question}", system="Be brief.", examples=[Example((C, "How many?"), "2")], schema={"x": 1}
)


def call(protocol, parts=(A, "What?"), prompt=Prompt("{question}"), **settings):  # noqa: B008
    settings = {"url": URLS.get(protocol[:-2], "http://h"), "fields": {}, **settings}
    return Call(
        Case("c", "s", parts, (Target("count", 1),)),
        Arm(Model("p:m", PROTOCOLS[protocol], settings), "s", prompt),
    )


@pytest.mark.parametrize(
    ("template", "parts", "filled"),
    [
        ("<{question}>", (A, "x"), (A, "<x>")),
        ("<{question}>", ("x",), ("<x>",)),
        ("<{question}>", (A, "x ", B, " y"), (A, "<x ", B, " y>")),
        ("{question}", ("x", A), ("x", A)),
        ("{question}{question}", (A, "{question}"), (A, "{question}{question}")),
        ("fixed", (A, "x", B), (A, B, "fixed")),
    ],
)
def test_a_template_wraps_the_text_and_drops_no_image(template, parts, filled):
    assert Prompt(template).filled(parts) == filled


def test_a_case_s_system_prompt_follows_the_prompt_s():
    case = Case("c", "s", ("x",), (), system="Use metres.")
    assert WHOLE.conversation(case).system == "Be brief.\n\nUse metres."


@pytest.mark.parametrize("name", [*HOSTED, "local"])
def test_all_of_a_conversation_is_in_the_request_and_in_order(name):
    sent = json.dumps(call(f"{name}/2", (A, "left ", B, " right"), WHOLE).request)
    places = [
        sent.index(piece)
        for piece in (C.digest, "Q: How many?", '"2"', A.digest, "Q: left ", B.digest, " right")
    ]
    assert places == sorted(places)
    assert "Be brief." in sent
    assert '{"x": 1}' in sent


@pytest.mark.parametrize("name", [*HOSTED, "sie", "local"])
@pytest.mark.parametrize("more", [{"parts": (A, B, "x")}, {"prompt": Prompt("{question}", system="s")}])
def test_the_first_protocols_carry_one_question(name, more):
    with pytest.raises(ValueError, match="only one text"):
        call(f"{name}/1", **more).request  # noqa: B018


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ({"prompt": Prompt("{question}", system="s")}, "system prompt"),
        ({"prompt": WHOLE._replace(system=None)}, "worked examples"),
        ({"parts": ("x", A)}, "before the text"),
    ],
)
def test_sie_refuses_what_it_cannot_carry(more, cause):
    with pytest.raises(ValueError, match=cause):
        call("sie/2", **more).request  # noqa: B018


@pytest.mark.parametrize("name", ["gemini", "sie"])
def test_a_url_that_names_another_model_is_refused(name):
    with pytest.raises(ValueError, match="another model"):
        call(f"{name}/2", url=URLS[name].replace("/m", "/better")).request  # noqa: B018


def test_a_schema_goes_beside_the_fields_that_share_its_key():
    body = call("anthropic-messages/2", prompt=WHOLE, fields={"output_config": {"effort": "low"}}).request[
        "body"
    ]
    assert body["output_config"].keys() == {"effort", "format"}


def test_the_key_changes_with_all_that_could_change_the_reply_and_nothing_else():
    plain = call("openai-chat/2")
    ordered = [Prompt("{question}", schema=dict.fromkeys(order, 1)) for order in ("ab", "ba")]
    prompts = [Prompt("{question}!"), Prompt("{question}", True), Prompt("{question}", system="s"), *ordered]
    others = [
        plain._replace(rep=1),
        plain._replace(arm=plain.arm._replace(model=plain.arm.model._replace(name="p:n"))),
        call("openai-chat/2", (B, "What?")),
        call("openai-chat/2", revision="2"),
        *(call("openai-chat/2", prompt=prompt) for prompt in prompts),
    ]
    assert len({each.key for each in [plain, *others]}) == len(others) + 1
    renamed = plain._replace(case=plain.case._replace(id="other", targets=(Target("count", 2),)))
    assert plain.key == renamed.key == call("openai-chat/1").key
