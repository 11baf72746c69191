"""What each service does that the others do not, as its SDK, its source or its users' reports have it."""

import pytest

from eyechart.errors import IncompleteError, InputError
from eyechart.run import pool
from eyechart.run.models import load_model
from eyechart.summary.score import Score
from tests.support.providers import Response, error
from tests.support.recording import (
    all_text,
    correct,
    counting,
    number_of,
    planned,
    record,
    rightly,
    served_by,
)
from tests.support.studies import make_registration


def quota(period):
    violations = [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}]
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": violations},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "34.5s"},
    ]
    return error(429, "You exceeded your current quota", code=429, details=details)


def finished(reason):
    return Response({"candidates": [{"finishReason": reason}]})


def test_geminis_wait_is_read_from_the_body_and_kept_to_while_other_calls_get_through(
    folder, server, monkeypatch
):
    waits = []

    def wait(self, call, seconds):
        waits.append(seconds)
        self._replied = pool.time.monotonic() + 1  # as if another thread had a reply meanwhile

    monkeypatch.setattr(pool.Pool, "_wait", wait)
    server.handler = lambda call: quota("Minute") if len(server.calls) <= 12 else rightly(call)
    record(counting(folder, 1), [served_by(server, "gemini:m")])
    assert [int(seconds) for seconds in waits] == [34] * 12


@pytest.mark.parametrize(
    ("name", "response", "said"),
    [
        ("gemini:m", quota("Day"), "the daily quota is spent"),
        ("gemini:m", finished("PUP_LIMITED_DISABLED"), "the account is limited"),
        (
            "anthropic:m",
            error(400, "You have reached your specified workspace API usage limits."),
            "is spent",
        ),
        (
            "anthropic:m",
            error(400, "must include the anthropic-workspace-id header"),
            "ANTHROPIC_WORKSPACE_ID",
        ),
        ("openai:m", error(429, code="billing_not_active"), "is spent"),
        ("openai:m", error(404, "This model is only supported in v1/responses"), "api: responses"),
        ("sie:o/m", error(400, "max_new_tokens (4096) exceeds model cap (2048)"), "lower --max-tokens"),
    ],
)
def test_what_will_fail_every_call_stops_at_the_first(folder, server, name, response, said):
    server.handler = lambda call: response
    with pytest.raises(IncompleteError, match=said):
        record(counting(folder), [served_by(server, name)], concurrency=1)
    assert len(server.calls) == 1


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("gemini:m", finished("ESCALATION")),
        ("openai:m", error(400, code="image_content_policy_violation")),
        ("openai:m", error(403, "Your input was flagged", code=403, metadata={"reasons": ["violence"]})),
    ],
)
def test_one_blocked_input_is_one_refusal(folder, server, name, response):
    server.handler = lambda call: rightly(call) if number_of(call) else response
    outcomes = Score(record(counting(folder), [served_by(server, name)])).headline.outcomes
    assert (outcomes["correct"], outcomes["refused"]) == (5, 1)


@pytest.mark.parametrize(
    ("name", "response", "said"),
    [
        ("gemini:m", finished("MALFORMED_RESPONSE"), "HTTP 200: MALFORMED_RESPONSE"),
        ("gemini:m", finished("OTHER"), "HTTP 200: OTHER"),
        ("openai:m", error(403, "Blocked by a guardrail"), "HTTP 403"),
    ],
)
def test_one_failed_input_is_one_error(folder, server, name, response, said):
    server.handler = lambda call: rightly(call) if number_of(call) else response
    with pytest.raises(IncompleteError, match=rf"(?s)1 of 6 calls.*{said}"):
        record(counting(folder), [served_by(server, name)], concurrency=1)


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("gemini-flash-latest", "/v1beta/models/gemini-flash-latest:generateContent"),
        ("gemini-3.8-flash", "/v1/models/gemini-3.8-flash:generateContent"),
        ("gpt-5.5-pro", "/responses"),
        ("openai:gemini-3-pro", "/chat/completions"),
    ],
)
def test_a_model_is_asked_where_it_is_served(folder, server, name, path):
    record(counting(folder, 1), [load_model(name, base_url=server.url)])
    assert server.calls[0].path == path
    assert server.calls[0].body.get("store") is (False if path == "/responses" else None)


@pytest.mark.parametrize(
    ("url", "field"),
    [
        ("https://mine.openai.azure.com/openai/v1", "max_completion_tokens"),
        ("http://localhost:1/openai/deployments/eyes?api-version=1", "max_completion_tokens"),
        ("http://localhost:11434/v1", "max_tokens"),
    ],
)
def test_an_azure_deployment_gets_the_new_name_of_the_cap(url, field):
    """Only planned. Nothing is sent."""
    assert load_model("eyes", base_url=url, max_tokens=9).server().planned(False).settings["fields"] == {
        field: 9
    }


@pytest.mark.parametrize("trusted", [True, False])
@pytest.mark.parametrize(
    ("provider", "variable", "header"),
    [
        ("openai", "OPENAI_ORG_ID", "openai-organization"),
        ("openai", "OPENAI_PROJECT_ID", "openai-project"),
        ("anthropic", "ANTHROPIC_WORKSPACE_ID", "anthropic-workspace-id"),
    ],
)
def test_an_account_goes_only_where_its_key_does(
    folder, server, monkeypatch, provider, variable, header, trusted
):
    monkeypatch.setenv(variable, "account-1")
    monkeypatch.setenv(f"{provider.upper()}_API_KEY", "key-0123456789")
    if trusted:
        monkeypatch.setenv(f"{provider.upper()}_BASE_URL", server.url)
    record(counting(folder, 1), [served_by(server, f"{provider}:m")])
    sent = server.calls[0].headers
    assert (sent.get(header) == "account-1", "key-0123456789" in str(sent)) == (trusted, trusted)
    assert "account-1" not in all_text(folder)


def test_sie_is_asked_through_chat_when_a_case_has_no_image(folder, server):
    registration = make_registration(
        folder, [{"kind": "count", "question": "#3", "answer": 3, "image": None}]
    )
    record(registration, [load_model("sie:o/m", base_url=server.url)])
    assert (server.calls[0].path, server.calls[0].model, correct(folder)) == (
        "/v1/chat/completions",
        "o/m",
        1,
    )


def test_sies_limit_on_an_image_is_checked_before_any_call(folder):
    registration, models = counting(folder, 1), [load_model("sie:o/m")]
    (folder / registration.image_file(registration.images()[0])).write_bytes(bytes(17 << 20))
    with pytest.raises(InputError, match="takes 16 MB"):
        planned(registration, models)
