import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.core.protocols import PROTOCOLS, shallow
from eyechart.core.records import Response
from tests.support.providers import reply_body

NAMES = {
    "chat": "openai-chat",
    "responses": "openai-responses",
    "anthropic": "anthropic-messages",
    "gemini": "gemini",
    "sie": "sie",
}


def response(body, status=200, **headers):
    stored = {"body_base64": base64.b64encode(body).decode()} if isinstance(body, bytes) else {"body": body}
    return {"status": status, "headers": {k.replace("_", "-"): v for k, v in headers.items()}, **stored}


def read(api, body, status=200, **headers):
    """What both versions of the protocol read, or None for no reply."""
    old, new = (PROTOCOLS[f"{NAMES[api]}/{n}"].read(response(body, status, **headers), {}) for n in (1, 2))
    assert old == new
    return None if new.reply is None else new


def choice(finish="stop", **message):
    return {"choices": [{"message": message, "finish_reason": finish}]}


@pytest.mark.parametrize("api", NAMES)
def test_a_reply_is_read_apart_from_its_reasoning(api):
    assert read(api, reply_body(api, "3", reasoning="maybe 4")) == Response(
        "3", "stop", "maybe 4", "m", 100, 10
    )
    assert read(api, reply_body(api, "I count", cut_off=True)).ending == "length"


@pytest.mark.parametrize("api", NAMES)
def test_an_error_is_no_reply_whatever_else_the_response_holds(api):
    assert read(api, reply_body(api, "3"), 500) is None
    assert read(api, {**reply_body(api, "3"), "error": {"code": 502}}) is None
    assert read(api, {}) is None


@pytest.mark.parametrize(
    ("api", "body", "status", "text", "ending"),
    [
        ("chat", choice("length", content=None, reasoning_content="hm"), 200, "", "length"),
        ("chat", choice("length", content="<think>it is 3"), 200, "", "length"),
        (
            "chat",
            choice(content=[{"type": "thinking", "text": "4"}, {"type": "text", "text": "3"}]),
            200,
            "3",
            "stop",
        ),
        ("chat", choice(content=None, refusal="I can't"), 200, "I can't", "refused"),
        ("chat", choice("content_filter", content=None), 200, "", "refused"),
        ("chat", choice("brand_new", content="3"), 200, "3", "stop"),
        ("chat", {"error": {"code": "content_policy_violation"}}, 400, "", "refused"),
        ("responses", {"error": {"code": "invalid_prompt"}}, 400, "", "refused"),
        (
            "responses",
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}},
            200,
            "",
            "refused",
        ),
        ("anthropic", {"content": [], "stop_reason": "refusal"}, 200, "", "refused"),
        ("gemini", {"promptFeedback": {"blockReason": "SAFETY"}}, 200, "", "refused"),
        ("gemini", {"candidates": [{"finishReason": "MAX_TOKENS"}]}, 200, "", "length"),
        ("gemini", {"candidates": [{"finishReason": "RECITATION"}]}, 200, "", "refused"),
        ("sie", {"text": "", "finish_reason": "content_filter"}, 200, "", "refused"),
    ],
)
def test_poor_replies_are_replies(api, body, status, text, ending):
    assert read(api, body, status)[:2] == (text, ending)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("chat", choice("error", content="half a")),
        ("chat", {"choices": [{"message": {"content": ""}, "error": {"code": 502}}]}),
        ("chat", choice(None, content=None)),
        ("responses", {**reply_body("responses", "3"), "status": "failed"}),
        ("sie", {"text": "half a", "finish_reason": "cancelled"}),
        ("chat", json.dumps(reply_body("chat", "3")).encode()[:-20]),
    ],
)
def test_a_generation_that_broke_off_is_no_reply(api, body):
    assert read(api, body) is None


@pytest.mark.parametrize(
    "flaw",
    [
        b'"x":NaN',
        b'"x":"\xff"',
        b'"id":1,"id":2',
        b'"x":"a\nb"',
        b'"x":' + b"9" * 5000,
        b'"x":' + b"[" * 5000 + b"]" * 5000,
    ],
    ids=["nan", "bad utf-8", "duplicate key", "raw newline", "huge integer", "deep nesting"],
)
def test_a_reply_is_found_in_a_body_that_is_not_strict_json(flaw):
    body = b"\xef\xbb\xbf{" + flaw + b"," + json.dumps(reply_body("chat", "3")).encode()[1:]
    assert read("chat", body).reply == "3"


def test_brackets_in_a_string_are_not_nesting():
    text = json.dumps({"text": '\\"' + "[{" * 100})
    assert shallow(text) == text


@pytest.mark.parametrize(
    ("text", "answer", "trace"),
    [
        ("\n<think>4?</think>\n\n3", "3", "4?"),
        ("<thought>4?</thought>3", "3", "4?"),
        ("4?</think>3", "3", "4?"),
        ("3 < 4", "3 < 4", ""),
        ("It reads <think>x</think>", "It reads <think>x</think>", ""),
    ],
)
def test_inline_thinking(text, answer, trace):
    assert read("chat", choice(content=text))[:3:2] == (answer, trace)


def test_sie_and_local_replies_name_their_revision():
    assert read("sie", reply_body("sie", "3"), x_sie_model_revision="ab").served == "m@ab"
    body = {"text": "3", "model": "m", "revision": "ab", "usage": {"input_tokens": 7, "output_tokens": 1}}
    assert PROTOCOLS["local/1"].read(response(body), {}) == Response("3", "stop", "", "m@ab", 7, 1)


JUNK = st.sampled_from([None, True, -1, 1.5, 10**30, "", "x", [], [None], [[]], [{}], {}, {"type": []}])


def mutated(data, value):
    if not isinstance(value, (dict, list)) or not value or data.draw(st.integers(0, 5)) == 5:
        return data.draw(JUNK)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = mutated(data, value[key])
    return copy


@settings(max_examples=300)
@given(st.data(), st.sampled_from(list(NAMES)), st.sampled_from([200, 400, 503]))
def test_no_shape_of_response_raises(data, api, status):
    protocol = PROTOCOLS[f"{NAMES[api]}/2"]
    body = reply_body(api, "3", reasoning="r") if status == 200 else {"error": {"message": "m", "code": "c"}}
    odd = response(mutated(data, body), status)
    assert isinstance(protocol.read(odd, {}).reply, (str, type(None)))
    for key in ("status", "headers", "body_base64"):
        protocol.read({**odd, key: data.draw(JUNK)}, {})


def finished(reason):
    return {"candidates": [{"finishReason": reason}]}


FLAGGED = {"error": {"code": 403, "metadata": {"reasons": ["violence"], "flagged_input": "…"}}}
THOUGHT = "<|channel>thought\n4?<channel|>3"


@pytest.mark.parametrize(
    ("api", "body", "status", "first", "second"),
    [
        ("gemini", finished("ESCALATION"), 200, ("", "stop"), ("", "refused")),
        ("gemini", finished("PUP_LIMITED_DISABLED"), 200, ("", "stop"), (None, "stop")),
        ("gemini", finished("MALFORMED_RESPONSE"), 200, ("", "stop"), (None, "stop")),
        ("gemini", finished("OTHER"), 200, ("", "stop"), (None, "stop")),
        ("chat", {"error": {"code": "image_content_policy_violation"}}, 400, (None, "stop"), ("", "refused")),
        (
            "responses",
            {"error": {"code": "image_content_policy_violation"}},
            200,
            (None, "stop"),
            ("", "refused"),
        ),
        ("chat", FLAGGED, 403, (None, "stop"), ("", "refused")),
        ("chat", {"error": {"code": 403}}, 403, (None, "stop"), (None, "stop")),
        ("chat", choice(content=THOUGHT), 200, (THOUGHT, "stop"), ("3", "stop")),
        (
            "anthropic",
            {"content": [], "stop_reason": "schema_enforcement_failed"},
            200,
            ("", "stop"),
            (None, "stop"),
        ),
    ],
)
def test_a_changed_reading_has_a_new_name(api, body, status, first, second):
    found = [PROTOCOLS[f"{NAMES[api]}/{n}"].read(response(body, status), {})[:2] for n in (1, 2)]
    assert found == [first, second]


def test_reasoning_that_a_server_leaves_out_of_its_completion_tokens_is_counted():
    body = {
        **choice(content="3"),
        "usage": {"prompt_tokens": 9, "completion_tokens": 8, "total_tokens": 20_017},
    }
    assert [PROTOCOLS[f"openai-chat/{n}"].read(response(body), {}).output_tokens for n in (1, 2)] == [
        8,
        20_008,
    ]
