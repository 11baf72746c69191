import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.protocols import find_protocol
from eyechart.protocols.base import Reply
from eyechart.protocols.parts import shallow, split_thinking
from tests.support.providers import reply_body

NAMES = {
    "chat": "openai-chat/1",
    "responses": "openai-responses/1",
    "anthropic": "anthropic-messages/1",
    "gemini": "gemini/1",
    "sie": "sie/1",
}


def response(body, status=200, **headers):
    stored = {"body_base64": base64.b64encode(body).decode()} if isinstance(body, bytes) else {"body": body}
    return {"status": status, "headers": {k.replace("_", "-"): v for k, v in headers.items()}, **stored}


def read(api, body, status=200, **headers):
    return find_protocol(NAMES[api]).read_reply(response(body, status, **headers))


def choice(finish="stop", **message):
    return {"choices": [{"message": message, "finish_reason": finish}]}


@pytest.mark.parametrize("api", NAMES)
def test_a_reply_is_read_apart_from_its_reasoning(api):
    assert read(api, reply_body(api, "3", reasoning="maybe 4")) == Reply("3", "stop", "maybe 4", "m", 100, 10)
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
    assert read("chat", body).text == "3"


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
    assert split_thinking(text) == (answer, trace)


def test_sie_and_local_replies_name_their_revision():
    assert read("sie", reply_body("sie", "3"), x_sie_model_revision="ab").served == "m@ab"
    body = {"text": "3", "model": "m", "revision": "ab", "usage": {"input_tokens": 7, "output_tokens": 1}}
    assert find_protocol("local/1").read_reply(response(body)) == Reply("3", "stop", "", "m@ab", 7, 1)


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
    protocol = find_protocol(NAMES[api])
    body = reply_body(api, "3", reasoning="r") if status == 200 else {"error": {"message": "m", "code": "c"}}
    odd = response(mutated(data, body), status)
    reply = protocol.read_reply(odd)
    assert isinstance(reply.text if reply else protocol.fault(odd).message, str)
    for key in ("status", "headers", "body_base64"):
        protocol.read_reply({**odd, key: data.draw(JUNK)})


@pytest.mark.parametrize(
    ("api", "status", "body", "headers", "action"),
    [
        ("chat", 429, {"error": {"code": "rate_limit_exceeded"}}, {}, "slow"),
        ("chat", 429, {"error": {"type": "insufficient_quota"}}, {}, "stop"),
        ("chat", 429, {"error": {"code": "project_spend_limit_exceeded"}}, {}, "stop"),
        ("chat", 401, b"<html>", {}, "stop"),
        ("chat", 404, {"detail": "Not Found"}, {}, "stop"),
        ("chat", 402, {}, {}, "stop"),
        ("chat", 402, {}, {"retry_after": "1"}, "slow"),
        ("chat", 200, {"error": {"code": 429}}, {}, "slow"),
        ("chat", 200, {"error": {"code": 402}}, {}, "stop"),
        ("chat", 200, {"error": "out of memory"}, {}, "retry"),
        ("chat", 200, b"{broken", {}, "retry"),
        ("chat", 422, {"detail": [{"msg": "extra"}]}, {}, "skip"),
        ("chat", 409, {}, {}, "retry"),
        ("chat", 500, {}, {"x_should_retry": "false"}, "skip"),
        ("chat", 400, {}, {"x_should_retry": "true"}, "retry"),
        ("chat", 400, [{"error": {"message": "API key not valid."}}], {}, "stop"),
        ("anthropic", 529, {"error": {"type": "overloaded_error"}}, {}, "retry"),
        (
            "anthropic",
            429,
            {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}},
            {},
            "stop",
        ),
        ("sie", 503, {"detail": {"code": "MODEL_LOADING"}}, {}, "slow"),
        ("sie", 503, {}, {"x_sie_error_code": "PROVISIONING"}, "slow"),
        ("sie", 503, {"error": {"code": "QUEUE_UNAVAILABLE"}}, {}, "skip"),
        ("sie", 502, {"error": {"code": "MODEL_LOAD_FAILED"}}, {}, "stop"),
        ("sie", 504, {}, {}, "skip"),
        ("sie", 402, {}, {"retry_after": "1"}, "stop"),
    ],
)
def test_what_follows_from_a_fault(api, status, body, headers, action):
    assert find_protocol(NAMES[api]).fault(response(body, status, **headers)).action == action
