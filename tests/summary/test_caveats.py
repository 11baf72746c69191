import pytest

from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Model
from tests.support.studies import make_score

REPLY = {"choices": [{"message": {"content": "3"}, "finish_reason": "stop"}]}


@pytest.mark.parametrize(
    ("url", "host"),
    [
        ("https://api.openai.com/v1/chat/completions", None),
        ("http://127.0.0.1:8000/v1/chat/completions", "127.0.0.1"),
        ("https://api.openai.com.example/v1/chat/completions", "api.openai.com.example"),
        ("https://api.anthropic.com/v1/chat/completions", "api.anthropic.com"),
        ("http://[broken/v1", "an unknown host"),
    ],
)
def test_a_host_that_is_not_the_providers_is_named(eyechart, tmp_path, url, host):
    model = Model("openai:gpt-5.4", PROTOCOLS["openai-chat/2"], {"url": url, "fields": {}})
    _, *caveats = make_score(tmp_path / "s", reply=lambda *_: REPLY, models=[model]).caveats
    assert [f" at {host}," in caveat for caveat in caveats] == [True] * bool(host)
    assert all(caveat in eyechart("verify", "s").out for caveat in caveats)


@pytest.mark.parametrize(
    ("systems", "noted"),
    [(("Be brief.",) * 2, False), (("Say 1.", "Say 2."), True), (("Say 1.", None), True)],
)
def test_a_system_prompt_that_differs_by_case_is_mentioned(tmp_path, systems, noted):
    cases = [{"kind": "count", "answer": n, "system": system} for n, system in enumerate(systems, 1)]
    assert any("system prompt" in caveat for caveat in make_score(tmp_path, cases).caveats) == noted
