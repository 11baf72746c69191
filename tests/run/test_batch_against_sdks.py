"""Each maker's SDK takes eyechart's steps on one stand-in: the requests agree, and so do the readings."""

import io
import json
import math
from urllib.parse import urlsplit

import pytest

from eyechart.api import cancel
from eyechart.errors import IncompleteError
from tests.run.test_against_sdks import KEY, assert_typed
from tests.run.test_batch import batched, creates
from tests.support.batches import BatchService
from tests.support.providers import DROP, error
from tests.support.recording import counting, record, records


@pytest.fixture
def service(server, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    return BatchService(server.url)


def ours(folder, server, service, name):
    """Submit, lose the id, search, look, cancel, collect and delete. Returns the requests and the batch."""

    def losing(call):
        response = service(call)
        return DROP if creates(call) else error(401) if "/batches/" in call.path else response

    service.looks_needed, server.handler = 3 if "anthropic" in name else math.inf, losing
    if "anthropic" in name:  # a search would wait for its end, and leave nothing to cancel
        server.handler = lambda call: error(401) if "/batches/" in call.path else service(call)
    with pytest.raises(IncompleteError):
        record(counting(folder, 2), batched(server, name, api_key_env="TEST_KEY"))
    outputs = {}  # which eyechart deletes, and the SDK is to find again
    server.handler = lambda call: (outputs.update(service.outputs), service(call))[1]
    with pytest.raises(IncompleteError):
        cancel(folder, api_key_env="TEST_KEY")
    service.outputs, server.handler = outputs, service
    calls, server.calls = server.calls, []
    return calls, *service.jobs.values()


def routes(calls):
    return {(call.method, urlsplit(call.path).path.removeprefix("/download")) for call in calls}


def one(calls, wanted):
    return next(filter(wanted, calls))


def recorded(folder):
    return one(records(folder), lambda call: call["response"] and call["response"]["status"] == 200)[
        "response"
    ]


def test_openai(folder, server, service):
    openai = pytest.importorskip("openai")
    client = openai.OpenAI(api_key=KEY, base_url=server.url + "/v1", _strict_response_validation=True)
    calls, job = ours(folder, server, service, "openai:m")
    upload = one(calls, lambda call: call.data)
    service(upload)
    ((file, (name, data)),) = service.uploads.items()
    theirs = client.files.create(file=(name, data), purpose="batch")
    assert service.uploads[theirs.id] == service.uploads[file]
    service.uploads[file := job.facts["input_file_id"]] = name, data
    client.batches.create(input_file_id=file, endpoint="/v1/chat/completions", completion_window="24h")
    assert one(calls, creates).body == server.calls[-1].body
    assert job.id in [each.id for each in client.batches.list(limit=100)]
    assert name in [each.filename for each in client.files.list(purpose="batch", limit=100)]
    client.batches.cancel(job.id)
    ended = client.batches.retrieve(job.id)
    results = [client.files.content(each).json() for each in (ended.output_file_id, ended.error_file_id)]
    for each in (file, ended.output_file_id, ended.error_file_id):
        client.files.delete(each)
    assert (ended.status, results[0]["response"]["body"]) == ("cancelled", recorded(folder)["body"])
    assert routes(calls) | {("GET", "/v1/files")} == routes(server.calls)  # listed only after a lost upload
    assert {call.headers["authorization"] for call in calls + server.calls} == {f"Bearer {KEY}"}


def test_anthropic(folder, server, service):
    anthropic = pytest.importorskip("anthropic")
    client = anthropic.Anthropic(api_key=KEY, base_url=server.url, _strict_response_validation=True)
    batches = client.messages.batches
    calls, job = ours(folder, server, service, "anthropic:m")
    requests = [{"custom_id": key, "params": call.body} for key, call in job.calls.items()]
    assert_typed(list[anthropic.types.messages.batch_create_params.Request], requests)
    batches.create(requests=requests)
    sent = one(calls, creates)
    assert sent.body == server.calls[-1].body
    assert all(
        sent.headers[key] == server.calls[-1].headers[key] for key in ("anthropic-version", "content-type")
    )
    assert job.id in [each.id for each in batches.list(limit=100)]
    batches.cancel(job.id)
    results = {each.result.type: each.result for each in batches.results(job.id)}
    assert results.keys() == {"succeeded", "canceled"}
    assert results["succeeded"].message.to_dict() == recorded(folder)["body"]
    assert {(call.method, call.path) for call in calls} == {(call.method, call.path) for call in server.calls}
    assert {call.headers["x-api-key"] for call in calls} == {KEY}


def test_gemini(folder, server, service):
    genai = pytest.importorskip("google.genai")
    client = genai.Client(api_key=KEY, http_options={"base_url": server.url})
    calls, job = ours(folder, server, service, "gemini:m")
    name = job.facts["displayName"]
    file = client.files.upload(
        file=io.BytesIO(calls[1].data), config={"name": name, "mime_type": "application/jsonl"}
    )
    client.batches.create(model="m", src=file.name, config={"display_name": name})
    for own, theirs in zip(calls, server.calls):
        assert (own.method, own.path, own.data) == (theirs.method, theirs.path, theirs.data)
        uploading = [{k: v for k, v in call.headers.items() if "upload" in k} for call in (own, theirs)]
        assert uploading[0].items() <= uploading[1].items()  # it repeats the first request's in the second
    assert sum("upload" in key for call in calls[:2] for key in call.headers) == 6
    files = [genai.types.File.model_validate(each[0].body["file"]) for each in (calls, server.calls)]
    assert (files[0], calls[2].body) == (files[1], server.calls[2].body)
    assert name in [each.display_name for each in client.batches.list(config={"page_size": 100})]
    client.batches.cancel(name=f"batches/{job.id}")
    ended = client.batches.get(name=f"batches/{job.id}")
    lines = map(json.loads, client.files.download(file=ended.dest.file_name).splitlines())
    for each in (file.name, ended.dest.file_name):
        client.files.delete(name=each)
    assert ended.state.name == "JOB_STATE_CANCELLED"
    assert one(lines, lambda line: "response" in line)["response"] == recorded(folder)["body"]
    assert routes(calls) == routes(server.calls)
