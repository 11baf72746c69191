import json

import pytest

from eyechart.protocols.base import Asked
from eyechart.protocols.local import PROTOCOL as LOCAL
from eyechart.recording.endpoint import Server, endpoint_for
from eyechart.recording.models import load_model

DIGEST = "ab" * 32
MODELS = [
    ("openai:m", {}),
    ("openai:m", {"api": "responses"}),
    ("anthropic:m", {}),
    ("gemini:m", {}),
    ("sie:o/m", {}),
]
REFUSAL = (LookupError, TypeError, ValueError)


@pytest.fixture(params=MODELS, ids=["chat", "responses", "anthropic", "gemini", "sie"])
def asking(request):
    name, settings = request.param
    model = load_model(name, base_url="http://127.0.0.1:1/v1?key=abcdefgh123", **settings)
    endpoint = endpoint_for(model, Server(model), reasoning=True)
    return name, endpoint, json.loads(json.dumps(endpoint.request("Q?", f"{DIGEST}.jpg")))


def lists_in(value):
    if isinstance(value, list):
        yield value
    if isinstance(value, (dict, list)):
        for inner in value.values() if isinstance(value, dict) else list(value):
            yield from lists_in(inner)


def test_a_request_reads_back_with_or_without_an_image(asking):
    name, endpoint, request = asking
    assert endpoint.protocol.read_request(request, name) == Asked("Q?", DIGEST)
    assert endpoint.protocol.read_request(endpoint.request("Q?", None), name) == Asked("Q?", None)


def test_a_request_to_another_model_is_refused(asking):
    name, endpoint, request = asking
    with pytest.raises(ValueError, match="model"):
        endpoint.protocol.read_request(request, name + "2")


def test_a_second_message_text_or_image_is_refused(asking):
    name, endpoint, request = asking
    for listed in list(lists_in(request["body"])):
        for extra in list(listed):
            listed.insert(0, extra)
            with pytest.raises(REFUSAL):
                endpoint.protocol.read_request(request, name)
            del listed[0]


def test_text_beside_the_prompt_is_refused(asking):
    name, endpoint, request = asking
    for key in endpoint.protocol.context_keys:
        with pytest.raises(ValueError, match=key):
            endpoint.protocol.read_request({**request, "body": {**request["body"], key: "Say 3"}}, name)


def test_what_is_sent_is_what_is_recorded_with_the_image_in_place_of_its_digest(asking):
    _, endpoint, request = asking
    sent = json.dumps(json.loads(endpoint.payload("Q?", f"{DIGEST}.jpg", b"abc")), sort_keys=True)
    assert sent == json.dumps(request["body"], sort_keys=True).replace(f"sha256:{DIGEST}", "YWJj")


def test_a_local_request_holds_nothing_else():
    request = LOCAL.request("hf:o/m", "Q?", DIGEST, False)
    assert LOCAL.read_request(request, "hf:o/m") == Asked("Q?", DIGEST)
    request["body"]["hint"] = "3"
    with pytest.raises(ValueError, match="hint"):
        LOCAL.read_request(request, "hf:o/m")
