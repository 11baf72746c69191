"""What a service refuses, drops or sends in place of a reply is never scored as poor sight."""

import pytest

from eyechart.core.protocols import PROTOCOLS
from eyechart.errors import InputError
from eyechart.run.models import load_model
from eyechart.run.schemas import schema_objection
from eyechart.summary.score import Score
from tests.support.providers import Response, reply_body
from tests.support.recording import SCHEMA, StoppedError, conversation, counting, planned, record, served_by
from tests.support.studies import make_registration

APIS = {
    "chat": "openai-chat",
    "responses": "openai-responses",
    "anthropic": "anthropic-messages",
    "gemini": "gemini",
}


def tool_call(api, text=""):
    body = reply_body(api, text)
    if api == "chat":
        body["choices"][0]["message"]["tool_calls"] = [{"id": "1", "function": {"name": "zoom"}}]
    elif api == "responses":
        body["output"].append({"type": "function_call", "name": "zoom"})
    elif api == "anthropic":
        body["stop_reason"] = "tool_use"
    else:
        body["candidates"][0]["content"]["parts"].append({"functionCall": {"name": "zoom"}})
    return body


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("text", ["", "Let me zoom in 2 times."])
def test_a_tool_call_is_no_reply_but_in_a_study_that_was_stored_with_one(api, text):
    old, new = (
        PROTOCOLS[f"{APIS[api]}/{n}"].read({"status": 200, "body": tool_call(api, text)}, {}) for n in "23"
    )
    assert (old.reply, new.reply, new.input_tokens) == (text, None, 100)


def test_a_tool_that_the_server_ran_itself_leaves_a_reply():
    body = reply_body("responses", "3")
    body["output"].insert(0, {"type": "code_interpreter_call"})
    assert PROTOCOLS["openai-responses/3"].read({"status": 200, "body": body}, {}).reply == "3"


def test_a_tool_call_is_an_error_that_is_paid_for_once(folder, server):
    server.handler = lambda call: Response(tool_call("chat"))
    with pytest.raises(StoppedError, match="replied with a tool call"):
        record(counting(folder, 3), [served_by(server)])
    assert len(server.calls) == 3


def with_count(**count):
    return {**SCHEMA, "properties": {"count": count}}


LINE = {"$ref": "#/$defs/line"}


@pytest.mark.parametrize(
    ("schema", "refusing"),
    [
        (SCHEMA, []),
        (with_count(type="integer", minimum=0), ["anthropic"]),
        (with_count(type="array", items={"type": "string"}, minItems=1), []),
        (with_count(type="array", items={"type": "string"}, minItems=4), ["anthropic"]),
        (with_count(anyOf=[{"type": "array", "maxItems": 4}, {"type": "null"}]), ["anthropic"]),
        (with_count(type="array", items={"type": ["object", "null"]}), ["openai", "anthropic"]),
        (with_count(oneOf=[{"type": "string"}]), ["openai", "anthropic"]),
        (with_count(allOf=[{"type": "string"}]), ["openai"]),
        ({**SCHEMA, "required": []}, ["openai"]),
        ({**SCHEMA, "properties": {"minimum": {"const": {"not": 1}}}, "required": ["minimum"]}, []),
        ({**with_count(**LINE), "$defs": {"line": SCHEMA, "lines": {"type": "array", "items": LINE}}}, []),
        ({**with_count(**LINE), "$defs": {"line": with_count(**LINE)}}, ["anthropic"]),
        (with_count(**{"$ref": "#"}), ["anthropic"]),
    ],
)
def test_each_provider_has_its_own_rules_for_a_schema(schema, refusing):
    assert [name for name in ("openai", "anthropic", "gemini") if schema_objection(name, schema)] == refusing


def test_such_a_schema_is_refused_before_any_call_but_for_a_compatible_server(folder, server):
    registration = conversation(folder, schema={**with_count(type="integer", minimum=0), "required": []})
    with pytest.raises(InputError, match="take minimum out of #/properties/count"):
        record(registration, [served_by(server), served_by(server, "claude-haiku-4-5")])
    assert not server.calls
    assert planned(registration, [served_by(server)]).models


@pytest.mark.parametrize(
    ("name", "detail"), [("gpt-5.4", "medium"), ("gemini-3", "original"), ("claude-5", "low")]
)
def test_a_detail_that_the_provider_lacks_is_refused(folder, name, detail):
    with pytest.raises(InputError, match="detail"):
        planned(counting(folder), [load_model(name, detail=detail)])


def test_a_detail_is_in_the_key_only_where_it_is_set(folder):
    plain, low = planned(
        counting(folder), [load_model("gpt-5.4"), load_model("gpt-5.4", detail="low")]
    ).models
    assert low.settings == {**plain.settings, "detail": "low"} and "detail" not in plain.settings


@pytest.mark.parametrize(
    ("images", "context", "fingerprint", "marked"),
    [
        (5, 4096, "fp_ollama", False),
        (8, 4096, "fp_ollama", True),
        (8, 8192, "fp_ollama", False),
        (12, 8192, "fp_ollama", True),
        (8, 4096, "fp_other", False),
    ],
)
def test_a_caveat_counts_the_calls_whose_images_ollama_dropped(
    folder, server, images, context, fingerprint, marked
):
    def ollama(call):
        kept = min(len(call.images), (context - 20) // 768)
        return Response(
            {**call.reply("1", usage=(768 * kept + 20, 1)).body, "system_fingerprint": fingerprint}
        )

    server.handler = ollama
    cases = [{"kind": "count", "question": "?", "answer": 1, "image": list(range(n))} for n in (1, images)]
    caveats = Score(record(make_registration(folder, cases), [served_by(server)])).caveats
    assert any("all the images in 1 of its calls" in note for note in caveats) is marked
