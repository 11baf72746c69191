"""Each maker's SDK and eyechart send one call to one stand-in: the requests agree, and so do the readings."""

import base64
import warnings
from typing import NamedTuple

import pytest

from eyechart.run.models import load_model
from eyechart.settings import DETAILS
from eyechart.store.layouts import stored_calls
from tests.support.providers import StandIn
from tests.support.recording import SCHEMA, conversation, record
from tests.support.studies import tiny_png

KEY = "key-0123456789"
PROMPT = "Which? #3"


class Shape(NamedTuple):
    images: tuple = (1,)
    system: str = None
    examples: bool = False
    schema: dict = None

    def turns(self, image, text):
        """Each turn's role and content, as OpenAI's and Anthropic's SDKs take them."""
        example = [("user", [image(9), text("Example?")]), ("assistant", "7")] * self.examples
        turns = [*example, ("user", [*map(image, self.images), text(PROMPT)])]
        return [{"role": role, "content": content} for role, content in turns]


SHAPES = {"one image": Shape(), "no image": Shape(()), "whole": Shape((1, 2), "Be “brief”.", True, SCHEMA)}
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=list(SHAPES))


def data(number):
    return base64.b64encode(tiny_png(number)).decode()


def url(number):
    return f"data:image/png;base64,{data(number)}"


def given(**keywords):
    return {key: value for key, value in keywords.items() if value}


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with StandIn(lambda call: call.reply("3", reasoning="1, 2, 3", served="m-1")) as running:
        yield running


@pytest.fixture
def ask(folder, server):
    def ask(shape, name, path="", reasoning=True, **settings):
        model = load_model(
            name, base_url=server.url + path, api_key_env="TEST_KEY", max_tokens=4000, **settings
        )
        ((call, _),) = stored_calls(
            record(conversation(folder, reasoning=reasoning, **shape._asdict()), [model])
        )
        return call.response

    return ask


def assert_same_request(server, *headers):
    theirs, ours = server.calls
    assert (ours.method, ours.path, ours.body) == (theirs.method, theirs.path, theirs.body)
    for name in ("content-type", *headers):
        assert ours.headers[name] == theirs.headers[name]


def assert_typed(kind, value):
    """These SDKs send whatever they are given, so the value is also held to the type that they declare."""
    adapter = pytest.importorskip("pydantic").TypeAdapter(kind)
    assert adapter.dump_python(adapter.validate_python(value), mode="json", warnings=False) == value


@every_shape
def test_openai_chat(server, ask, shape):
    openai = pytest.importorskip("openai")
    client = openai.OpenAI(api_key=KEY, base_url=server.url + "/v1", _strict_response_validation=True)
    turns = shape.turns(
        lambda n: {"type": "image_url", "image_url": {"url": url(n)}},
        lambda text: {"type": "text", "text": text},
    )
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": SCHEMA, "strict": True}}
    assert_typed(openai.types.shared_params.ResponseFormatJSONSchema, form)
    theirs = client.chat.completions.create(
        model="gpt-5.4",
        messages=[{"role": "system", "content": shape.system}] * bool(shape.system) + turns,
        max_completion_tokens=4000,
        reasoning_effort="medium",
        **given(response_format=shape.schema and form),
    )
    ours = ask(shape, "gpt-5.4", "/v1")
    assert_same_request(server, "authorization")
    assert (ours.reply, ours.served) == (theirs.choices[0].message.content, theirs.model)
    usage = theirs.usage
    assert (ours.input_tokens, ours.output_tokens) == (usage.prompt_tokens, usage.completion_tokens)


@every_shape
def test_openai_responses(server, ask, shape):
    openai = pytest.importorskip("openai")
    client = openai.OpenAI(api_key=KEY, base_url=server.url + "/v1", _strict_response_validation=True)
    turns = shape.turns(
        lambda n: {"type": "input_image", "image_url": url(n), "detail": "auto"},
        lambda text: {"type": "input_text", "text": text},
    )
    form = {"format": {"type": "json_schema", "name": "answer", "schema": SCHEMA, "strict": True}}
    assert_typed(openai.types.responses.ResponseTextConfigParam, form)
    assert_typed(list[openai.types.responses.EasyInputMessageParam], turns)
    theirs = client.responses.create(
        model="gpt-5.4",
        input=turns,
        max_output_tokens=4000,
        store=False,
        reasoning={"effort": "medium", "summary": "auto"},
        **given(instructions=shape.system, text=shape.schema and form),
    )
    ours = ask(shape, "gpt-5.4", "/v1", api="responses")
    assert_same_request(server, "authorization")
    assert (ours.reply, ours.reasoning) == (theirs.output_text, theirs.output[0].summary[0].text)
    assert (ours.input_tokens, ours.output_tokens) == (theirs.usage.input_tokens, theirs.usage.output_tokens)


@pytest.mark.parametrize("detail", DETAILS["openai"])
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_openai_takes_each_detail(server, ask, api, detail):
    types = pytest.importorskip("openai").types
    ask(Shape(), "gpt-5.4", "/v1", api=api, detail=detail)
    part = server.calls[0].body["messages" if api == "chat" else "input"][0]["content"][0]
    chat, responses = types.chat.ChatCompletionContentPartImageParam, types.responses.ResponseInputImageParam
    assert_typed(chat if api == "chat" else responses, part)
    assert (part["image_url"] if api == "chat" else part)["detail"] == detail


@pytest.mark.parametrize("detail", DETAILS["gemini"])
def test_gemini_takes_each_detail(server, ask, detail):
    types = pytest.importorskip("google.genai").types
    ask(SHAPES["whole"], "gemini-3-pro", detail=detail)
    (call,) = server.calls
    config = types.GenerationConfig.model_validate(call.body["generationConfig"])
    own = types.Part.model_validate(call.body["contents"][-1]["parts"][0]).media_resolution
    name = f"MEDIA_RESOLUTION_{detail.upper()}"
    if detail == "ultra_high":
        assert own.level is types.PartMediaResolutionLevel[name] and "/v1beta/" in call.path
    else:
        assert config.media_resolution is types.MediaResolution[name] and own is None
    assert config.response_json_schema == SCHEMA and config.max_output_tokens == 4000


@pytest.mark.parametrize(
    ("model", "thinking", "shape"),
    [
        ("claude-haiku-4-5", {"type": "enabled", "budget_tokens": 2000}, Shape()),
        ("claude-3-7-sonnet-20250219", {"type": "enabled", "budget_tokens": 2000}, Shape()),
        ("claude-sonnet-4-20250514", {"type": "enabled", "budget_tokens": 2000}, Shape()),
        ("claude-opus-4-6", {"type": "adaptive"}, Shape()),
        ("claude-opus-4-7", {"type": "adaptive", "display": "summarized"}, SHAPES["no image"]),
        ("claude-sonnet-5", {"type": "adaptive", "display": "summarized"}, SHAPES["whole"]),
    ],
)
def test_anthropic(server, ask, model, thinking, shape):
    anthropic = pytest.importorskip("anthropic")
    client = anthropic.Anthropic(api_key=KEY, base_url=server.url, _strict_response_validation=True)
    turns = shape.turns(
        lambda n: {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data(n)}},
        lambda text: {"type": "text", "text": text},
    )
    form = {"format": {"type": "json_schema", "schema": SCHEMA}}
    assert_typed(anthropic.types.OutputConfigParam, form)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that a model is retired
        theirs = client.messages.create(
            model=model,
            max_tokens=4000,
            thinking=thinking,
            messages=turns,
            **given(system=shape.system, output_config=shape.schema and form),
        )
    ours = ask(shape, model)
    assert_same_request(server, "anthropic-version")
    assert server.calls[1].headers["x-api-key"] == KEY
    assert (ours.reply, ours.reasoning) == (theirs.content[1].text, theirs.content[0].thinking)
    assert (ours.input_tokens, ours.output_tokens) == (theirs.usage.input_tokens, theirs.usage.output_tokens)


@every_shape
@pytest.mark.parametrize(
    ("model", "depth"),
    [("gemini-2.5-pro", {"thinking_budget": -1}), ("gemini-3-pro", {"thinking_level": "HIGH"})],
)
def test_gemini(server, ask, model, depth, shape):
    genai = pytest.importorskip("google.genai")
    types, client = genai.types, genai.Client(api_key=KEY, http_options={"base_url": server.url})
    turns = shape.turns(lambda n: types.Part.from_bytes(data=tiny_png(n), mime_type="image/png"), str)
    kinds = {"user": types.UserContent, "assistant": types.ModelContent}
    theirs = client.models.generate_content(
        model=model,
        contents=[kinds[turn["role"]](turn["content"]) for turn in turns],
        config=given(
            max_output_tokens=4000,
            thinking_config={"include_thoughts": True, **depth},
            system_instruction=shape.system,
            response_mime_type=shape.schema and "application/json",
            response_json_schema=shape.schema,
        ),
    )
    ours = ask(shape, model)

    def parsed(body):
        """Protobuf's JSON takes either spelling of a name and either base64 alphabet. The SDK mixes them."""
        system = types.Content.model_validate(body.get("systemInstruction", {})).parts  # its role is ignored
        contents = list(map(types.Content.model_validate, body["contents"]))
        return body.keys(), system, contents, types.GenerationConfig.model_validate(body["generationConfig"])

    assert parsed(server.calls[1].body) == parsed(server.calls[0].body)
    assert len({(call.path, call.headers["x-goog-api-key"]) for call in server.calls}) == 1
    assert (ours.reply, ours.served, ours.reasoning) == (theirs.text, theirs.model_version, "1, 2, 3")
    usage = theirs.usage_metadata
    assert ours.output_tokens == usage.candidates_token_count + usage.thoughts_token_count


@pytest.mark.parametrize("shape", [Shape(), Shape((1, 2), schema=SCHEMA)])
def test_sie(server, ask, shape):
    sie_sdk = pytest.importorskip("sie_sdk")
    server.handler = lambda call: call.reply("3", served="m-1")
    client = sie_sdk.SIEClient(server.url, api_key=KEY)
    images = [{"data": tiny_png(number), "format": "png"} for number in shape.images]
    theirs = client.generate(
        "Qwen/Qwen3.8-27B-FP8",
        PROMPT,
        max_new_tokens=4000,
        **given(images=images, grammar=shape.schema and {"json_schema": shape.schema}),
    )
    ours = ask(shape, "sie:Qwen/Qwen3.8-27B-FP8", reasoning=False)
    assert_same_request(server, "authorization", "accept")
    assert (ours.reply, ours.served) == (theirs["text"], theirs["model"])
    assert ours.output_tokens == theirs["usage"]["completion_tokens"]


def test_sie_without_an_image(server, ask):
    client = pytest.importorskip("sie_sdk").SIEClient(server.url, api_key=KEY)
    turns = Shape(()).turns(url, lambda text: {"type": "text", "text": text})
    theirs = client.chat_completions("Qwen/Qwen3.8-27B-FP8", turns, max_tokens=4000)
    ours = ask(Shape(()), "sie:Qwen/Qwen3.8-27B-FP8", reasoning=False)
    assert_same_request(server, "authorization")
    assert ours.reply == theirs["choices"][0]["message"]["content"]
