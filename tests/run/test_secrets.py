import base64
import json
import logging
from urllib.parse import quote, urlsplit

import pytest

from eyechart.errors import IncompleteError, InputError
from eyechart.run import http
from eyechart.run.models import load_model
from eyechart.run.providers import PROVIDERS, key_for
from eyechart.run.secrets import Secrets
from eyechart.store.layouts import verify_folder
from tests.support.providers import Response, StandIn, error
from tests.support.recording import all_text, counting, number_of, record, rightly, served_by

KEY = "sk-Zq9/x+Wv7Lm3Tt5Rr1="
CORE = "Wv7Lm3Tt5Rr1"


@pytest.mark.parametrize(
    "spelled",
    [
        KEY,
        quote(KEY, safe=""),
        KEY.replace("/", "\\/"),
        KEY.replace("/", "&#x2F;"),
        "".join(f"\\u{ord(char):04X}" for char in KEY),
        json.dumps(KEY.replace("+", "\\u002b"))[1:-1],
    ],
)
def test_a_key_is_found_however_it_is_spelled(spelled):
    assert Secrets([KEY]).scrub(f"bad key {spelled}.") == "bad key [redacted]."


@pytest.mark.parametrize("before", ["", "a", "Bearer  "])
def test_a_key_is_found_inside_base64(before):
    assert "[redacted]" in Secrets([KEY]).scrub(base64.b64encode(f"{before}{KEY}!".encode()).decode())


def test_an_echoed_key_reaches_no_file_log_or_message(folder, server, monkeypatch, caplog, capsys):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    caplog.set_level(logging.DEBUG, "eyechart")

    def echo(call):
        sent = call.headers["authorization"]
        headers = {"x-request-id": sent, "set-cookie": sent}
        return [
            call.reply(f"you sent {sent}")._replace(headers=headers),
            Response(b"<html>\xff" + sent.encode(), 400),
            Response(b"x" * 65520 + sent.encode(), 400),
            Response({sent: {"message": sent}}, 400),
            error(400, "." * 370 + sent),
        ][number_of(call)]

    server.handler = echo
    with pytest.raises(IncompleteError, match="4 of 5") as stopped:
        record(counting(folder, 5), [served_by(server)])
    assert "Zq9" not in all_text(folder) + caplog.text + str(stopped.value) + capsys.readouterr().err
    assert verify_folder(folder).calls[0].reply == "you sent Bearer [redacted]"


@pytest.mark.parametrize(
    "url",
    [
        "http://{host}/v1?api-version=1&code={key}",
        "http://me:{key}@{host}/v1",
        "http://{host}/v1?{key}",
        "http://{host}/{key}/v1",
    ],
)
def test_a_key_in_the_url_is_sent_and_not_kept(folder, server, url, caplog):
    caplog.set_level(logging.DEBUG)
    server.handler = lambda call: (
        error(400, f"{call.path} {call.headers}") if number_of(call) else rightly(call)
    )
    with pytest.raises(IncompleteError) as stopped:
        record(
            counting(folder, 2), [load_model("openai:m", base_url=url.format(host=server.url[7:], key=CORE))]
        )
    basic = base64.b64encode(f"me:{CORE}".encode()).decode()
    assert CORE in server.calls[0].path or basic in server.calls[0].headers["authorization"]
    kept = all_text(folder) + str(stopped.value) + caplog.text
    assert CORE not in kept
    assert basic not in kept
    assert stopped.value.ending.to_resume == ["--base-url", "URL"]
    server.handler, sent = rightly, server.calls[0]
    model = load_model("openai:m", base_url=url.format(host=server.url[7:], key=CORE))
    record(verify_folder(folder).registration, [model], resume=True)
    assert server.calls[-1].path == sent.path
    assert server.calls[-1].headers.get("authorization") == sent.headers.get("authorization")


@pytest.mark.parametrize("key", ["x", "EMPTY", "anything", "stop", "1234", "content"])
def test_a_placeholder_key_mangles_no_reply(folder, server, monkeypatch, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.handler = lambda call: call.reply(f"The box is {key}")
    record(counting(folder, 1), [served_by(server)])
    assert verify_folder(folder).calls[0].reply == f"The box is {key}"


def test_a_short_key_is_still_kept_out_of_everything_but_the_reply(folder, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "hunter2")
    server.handler = lambda call: (
        error(400, "hunter2?") if number_of(call) else Response({**rightly(call).body, "key": "hunter2"})
    )
    with pytest.raises(IncompleteError):
        record(counting(folder, 2), [served_by(server)])
    assert "hunter2" not in all_text(folder)


@pytest.mark.parametrize(
    ("url", "variable", "sent"),
    [
        ("https://api.openai.com/v1", None, True),
        ("http://localhost:8000/v1", None, False),
        ("http://api.openai.com/v1", None, False),
        ("https://api.openai.com.example/v1", None, False),
        ("https://api.openai.com@other.example/v1", None, False),
        ("https://other.example/v1", "OPENAI_API_KEY", True),
        ("https://gateway.example/v1", None, True),
    ],
)
def test_where_a_providers_key_may_go(monkeypatch, url, variable, sent):
    """Only the decision is made here. Nothing is sent."""
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_BASE_URL", "https://gateway.example/v1")
    assert key_for(PROVIDERS["openai"], urlsplit(url), variable) == (KEY if sent else None)


@pytest.mark.parametrize(("value", "said"), [("", "set OPENAI_API_KEY"), (f"{KEY}\nx", "line break")])
def test_a_missing_or_broken_key_is_named_and_not_quoted(monkeypatch, value, said):
    monkeypatch.setenv("OPENAI_API_KEY", value)
    with pytest.raises(InputError, match=said) as refusal:
        key_for(PROVIDERS["openai"], urlsplit(PROVIDERS["openai"].url), None)
    assert CORE not in str(refusal.value)


@pytest.mark.parametrize(("name", "status"), [("openai:m", 307), ("sie:o/m", 303)])
def test_a_redirect_elsewhere_is_not_followed(folder, server, name, status):
    with StandIn() as elsewhere:
        server.handler = lambda call: Response(
            b"", status, {"location": f"{elsewhere.url}/?__modal_attempt_token=t"}
        )
        with pytest.raises(IncompleteError, match="redirects"):
            record(counting(folder, 1), [served_by(server, name)])
    assert not elsewhere.calls


@pytest.mark.parametrize("remote", [False, True])
def test_a_proxy_is_used_for_any_server_but_this_machine(folder, server, monkeypatch, remote):
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(http, "is_this_machine", lambda url: not remote)
    with StandIn(rightly) as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        record(counting(folder, 1), [served_by(server)])
    assert (len(proxy.calls), len(server.calls)) == (remote, not remote)


def test_the_ca_bundle_of_the_environment_is_used(folder, server, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(folder / "absent.pem"))
    with pytest.raises(IncompleteError, match=r"absent\.pem"):
        record(counting(folder, 1), [load_model("openai:m", base_url=server.url.replace("http", "https"))])


@pytest.mark.parametrize(
    "path", ["/v1beta/openai", "/compatible-mode/v1", "/openai/deployments/my-gpt-5-east"]
)
def test_an_ordinary_path_is_recorded_as_it_is(path):
    assert load_model("openai:m", base_url=f"http://localhost:1{path}").server().public_url.endswith(path)


def test_a_journal_alone_sends_no_key(eyechart, folder, server, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEY)
    server.handler = lambda call: error(400) if number_of(call) else rightly(call)
    with pytest.raises(IncompleteError) as stopped:
        record(counting(folder, 2), [served_by(server, api_key_env="MY_KEY")])
    server.handler, server.calls = rightly, []
    refused = eyechart("run", "--resume", "-o", folder)
    assert (refused.status, server.calls) == (2, [])
    assert f"the key in MY_KEY to {server.url}/v1" in refused.err
    assert eyechart("run", "--resume", "-o", folder, *stopped.value.ending.to_resume).status == 0
    assert server.calls[0].headers["authorization"] == f"Bearer {KEY}"


def test_a_journal_alone_joins_no_cluster(eyechart, folder, server):
    server.handler = lambda call: error(400)
    with pytest.raises(IncompleteError):
        record(counting(folder, 1), [served_by(server)], ray=server.url[7:])
    assert "if you trust it, give --ray" in eyechart("run", "--resume", "-o", folder).err
