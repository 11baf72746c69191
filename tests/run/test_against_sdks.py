"""Each maker's SDK and eyechart send one call to one stand-in: the requests agree, and so do the readings."""

import base64
import warnings

import pytest

from eyechart.recording.endpoint import Server, endpoint_for
from eyechart.recording.models import load_model
from eyechart.recording.transport import Client
from tests.support.providers import StandIn

KEY = "key-0123456789"
PROMPT = "How many “dots”?"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
DATA = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{DATA}"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with StandIn(lambda call: call.reply("3", reasoning="1, 2, 3", served="m-1")) as running:
        yield running


def ask(server, name, path="", reasoning=True, **settings):
    model = load_model(name, base_url=server.url + path, api_key_env="TEST_KEY", max_tokens=4000, **settings)
    where = Server(model)
    endpoint, client = endpoint_for(model, where, reasoning), Client(model, where, 1)
    reply = client.post(endpoint, endpoint.payload(PROMPT, "0" * 64 + ".png", PNG)).reply
    client.close()
    return reply


def assert_same_request(server, *headers):
    theirs, ours = server.calls
    assert (ours.method, ours.path, ours.body) == (theirs.method, theirs.path, theirs.body)
    for name in ("content-type", *headers):
        assert ours.headers[name] == theirs.headers[name]


def test_openai_chat(server):
    openai = pytest.importorskip("openai")
    client = openai.OpenAI(api_key=KEY, base_url=server.url + "/v1", _strict_response_validation=True)
    content = [{"type": "image_url", "image_url": {"url": URL}}, {"type": "text", "text": PROMPT}]
    theirs = client.chat.completions.create(
        model="gpt-5.4",
        messages=[{"role": "user", "content": content}],
        max_completion_tokens=4000,
        reasoning_effort="medium",
    )
    ours = ask(server, "gpt-5.4", "/v1")
    assert_same_request(server, "authorization")
    assert (ours.text, ours.served) == (theirs.choices[0].message.content, theirs.model)
    assert (ours.input_tokens, ours.output_tokens) == (
        theirs.usage.prompt_tokens,
        theirs.usage.completion_tokens,
    )


def test_openai_responses(server):
    openai = pytest.importorskip("openai")
    client = openai.OpenAI(api_key=KEY, base_url=server.url + "/v1", _strict_response_validation=True)
    content = [
        {"type": "input_image", "image_url": URL, "detail": "auto"},
        {"type": "input_text", "text": PROMPT},
    ]
    theirs = client.responses.create(
        model="gpt-5.4",
        input=[{"role": "user", "content": content}],
        max_output_tokens=4000,
        reasoning={"effort": "medium", "summary": "auto"},
    )
    ours = ask(server, "gpt-5.4", "/v1", api="responses")
    assert_same_request(server, "authorization")
    assert (ours.text, ours.reasoning) == (theirs.output_text, theirs.output[0].summary[0].text)
    assert (ours.input_tokens, ours.output_tokens) == (theirs.usage.input_tokens, theirs.usage.output_tokens)


@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        ("claude-haiku-4-5", {"type": "enabled", "budget_tokens": 2000}),
        ("claude-3-7-sonnet-20250219", {"type": "enabled", "budget_tokens": 2000}),
        ("claude-sonnet-4-20250514", {"type": "enabled", "budget_tokens": 2000}),
        ("claude-opus-4-6", {"type": "adaptive"}),
        ("claude-opus-4-7", {"type": "adaptive", "display": "summarized"}),
        ("claude-sonnet-5", {"type": "adaptive", "display": "summarized"}),
    ],
)
def test_anthropic(server, model, thinking):
    anthropic = pytest.importorskip("anthropic")
    client = anthropic.Anthropic(api_key=KEY, base_url=server.url, _strict_response_validation=True)
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": DATA}}
    messages = [{"role": "user", "content": [image, {"type": "text", "text": PROMPT}]}]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a model is retired
        theirs = client.messages.create(model=model, max_tokens=4000, thinking=thinking, messages=messages)
    ours = ask(server, model)
    assert_same_request(server, "anthropic-version")
    assert server.calls[1].headers["x-api-key"] == KEY
    assert (ours.text, ours.reasoning) == (theirs.content[1].text, theirs.content[0].thinking)
    assert (ours.input_tokens, ours.output_tokens) == (theirs.usage.input_tokens, theirs.usage.output_tokens)


@pytest.mark.parametrize(
    ("model", "depth"),
    [("gemini-2.5-pro", {"thinking_budget": -1}), ("gemini-3-pro", {"thinking_level": "HIGH"})],
)
def test_gemini(server, model, depth):
    genai = pytest.importorskip("google.genai")
    client = genai.Client(api_key=KEY, http_options={"base_url": server.url})
    theirs = client.models.generate_content(
        model=model,
        contents=[genai.types.Part.from_bytes(data=PNG, mime_type="image/png"), PROMPT],
        config={"max_output_tokens": 4000, "thinking_config": {"include_thoughts": True, **depth}},
    )
    ours = ask(server, model)
    # Protobuf's JSON takes either spelling of a name and either base64 alphabet, and the SDK mixes them.
    sdk, own = (call.body for call in server.calls)
    for parse, part in (
        (genai.types.Content.model_validate, lambda body: body["contents"][0]),
        (genai.types.GenerationConfig.model_validate, lambda body: body["generationConfig"]),
    ):
        assert parse(part(own)) == parse(part(sdk))
    assert own.keys() == sdk.keys()
    assert len({(call.path, call.headers["x-goog-api-key"]) for call in server.calls}) == 1
    assert (ours.text, ours.served, ours.reasoning) == (theirs.text, theirs.model_version, "1, 2, 3")
    usage = theirs.usage_metadata
    assert ours.output_tokens == usage.candidates_token_count + usage.thoughts_token_count


def test_sie(server):
    sie_sdk = pytest.importorskip("sie_sdk")
    server.handler = lambda call: call.reply("3", served="m-1")
    client = sie_sdk.SIEClient(server.url, api_key=KEY)
    theirs = client.generate(
        "Qwen/Qwen3.8-27B-FP8", PROMPT, max_new_tokens=4000, images=[{"data": PNG, "format": "png"}]
    )
    ours = ask(server, "sie:Qwen/Qwen3.8-27B-FP8", reasoning=False)
    assert_same_request(server, "authorization", "accept")
    assert (ours.text, ours.served) == (theirs["text"], theirs["model"])
    assert ours.output_tokens == theirs["usage"]["completion_tokens"]
