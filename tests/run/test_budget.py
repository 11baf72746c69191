import logging
import threading

import pytest

from eyechart.api import estimate
from eyechart.core.records import Image
from eyechart.errors import IncompleteError, InputError
from eyechart.run.models import full_name
from eyechart.run.tokens import image_tokens
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from tests.support.providers import DROP, Response, error
from tests.support.recording import counting, record, rightly, served_by

PRICE = {"input": 0, "output": 10_000}  # 0.1 a call of the stand-in's 10 tokens


def priced(server, max_tokens=10, price=PRICE):
    return [served_by(server, price=price, max_tokens=max_tokens)]


@pytest.mark.parametrize("concurrency", [10, 64])
def test_a_budget_holds_when_replies_grow_dear(folder, server, caplog, concurrency):
    caplog.set_level(logging.INFO, "eyechart")
    billed, lock = [], threading.Lock()

    def cheap_at_first(call):
        with lock:
            billed.append(tokens := 100 if billed else 1)
        threading.Event().wait(0.02)
        return call.reply("1", usage=(100, tokens))

    server.handler = cheap_at_first
    with pytest.raises(IncompleteError, match="budget of 20 is reached"):
        record(counting(folder, 100), priced(server, 100), budget=20, concurrency=concurrency)
    assert sum(billed) == 1901
    assert "Spent 19.01 of the budget of 20." in caplog.messages


def test_a_budget_counts_every_start_and_is_not_lifted_by_leaving_it_out(folder, server, caplog):
    caplog.set_level(logging.INFO, "eyechart")
    registration = counting(folder, 30)
    for budget, calls in ((0.05, 0), (0.55, 5), (None, 5), (1.05, 10)):
        with pytest.raises(IncompleteError, match="budget") as stopped:
            record(registration, priced(server), budget=budget, resume=True)
        assert ("--budget" in stopped.value.ending.to_resume, len(server.calls)) == (True, calls)
    assert record(registration, priced(server), budget=9, resume=True).contents.run["prices"] == {
        "openai:m": PRICE
    }
    assert "Spent 3 of the budget of 9." in caplog.messages


@pytest.mark.parametrize(
    ("response", "said"),
    [
        (
            Response({"choices": [{"finish_reason": "error"}], "usage": {"completion_tokens": 10}}),
            "Spent 0.4 ",
        ),
        (DROP, "up to 0.4 more"),
        (error(504), "up to 0.4 more"),
    ],
)
def test_failures_that_may_be_billed_count_in_every_start(folder, server, caplog, response, said):
    caplog.set_level(logging.INFO, "eyechart")
    server.handler, registration = lambda call: response, counting(folder)
    for _ in range(2):
        caplog.clear()
        with pytest.raises(IncompleteError, match="budget"):
            record(registration, priced(server), budget=0.45, resume=True)
        assert (len(server.calls), said in caplog.text) == (4, True)


def test_a_refused_attempt_is_free(folder, server):
    server.handler = lambda call: error(429) if len(server.calls) < 4 else rightly(call)
    assert record(counting(folder, 1), priced(server), budget=0.15).id


def test_a_server_that_counts_more_input_than_expected_is_learnt_from_its_first_bill(folder, server):
    server.handler = lambda call: call.reply("1", usage=(50_000, 1))
    with pytest.raises(IncompleteError, match="budget"):
        record(counting(folder, 30), priced(server, price={"input": 20, "output": 0}), budget=3.5)
    assert len(server.calls) == 3


def test_a_server_that_reports_no_usage_does_not_escape_the_budget(folder, server):
    server.handler = lambda call: call.reply("1" * 36, usage=(0, 0))
    with pytest.raises(IncompleteError, match="budget"):
        record(counting(folder, 30), priced(server), budget=0.55)
    assert len(server.calls) == 5


def test_a_budget_needs_prices(folder, server):
    with pytest.raises(InputError, match="price of openai:m"):
        record(counting(folder), [served_by(server)], budget=1)


@pytest.mark.parametrize(
    ("model", "size", "tokens"),
    [
        ("gemini:gemini-3.8-flash", (320, 320), 1120),
        ("openai:google/gemini-flash-latest", (4000, 3000), 1120),
        ("openai:gpt-5.6-sol", (4000, 3000), 14_100),
        ("openai:gpt-5.4", (4000, 3000), 3000),
        ("anthropic:claude-haiku-4-5", (4000, 3000), 1568),
        ("anthropic:claude-opus-5", (4000, 3000), 4784),
    ],
)
def test_an_image_is_counted_as_its_models_maker_counts_it(model, size, tokens):
    assert image_tokens(model, Image("", size)) == tokens


@pytest.mark.parametrize(
    ("model", "size", "detail", "tokens"),
    [
        ("gpt-4o-mini", (384, 384), None, 8500),
        ("gpt-4o-mini-2024-07-18", (4000, 3000), "low", 2833),
        ("gpt-4o", (1024, 1024), None, 765),
        ("gpt-4.1", (2048, 4096), "high", 1105),
        ("gpt-4.1-mini", (1024, 1024), None, 1658),
        ("gpt-5-2025-08-07", (1024, 1024), None, 630),
        ("gpt-5-mini", (1024, 1024), "low", 1228),
        ("o3", (1024, 1024), None, 675),
        ("o4-mini", (1024, 1024), None, 1761),
        ("gpt-5.4", (2048, 2048), "low", 307),
        ("gpt-5.4", (2048, 2048), "original", 4915),
        ("gpt-5.6-sol", (2048, 2048), "high", 3000),
        ("gemini-3.8-flash", (64, 64), "low", 280),
        ("gemini-3.8-flash", (64, 64), "ultra_high", 2240),
        ("claude-haiku-4-5", (3136, 280), None, 56 * 5),
    ],
)
def test_so_it_is_by_tiles_and_at_each_detail(model, size, detail, tokens):
    assert image_tokens(full_name(model), Image("", size), detail) == tokens


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_cache_writes_count_in_the_budget_and_the_cost(folder, server, api):
    def writing(call):
        body = call.reply("1", usage=(2000, 0)).body
        details = "prompt_tokens_details" if api == "chat" else "input_tokens_details"
        body["usage"][details] = {"cache_write_tokens": 2000}
        return Response(body)

    server.handler, registration = writing, counting(folder, 12)
    models = [served_by(server, "gpt-5.6", api=api, price={"input": 400, "output": 0})]  # 1 a call, not 0.8
    with pytest.raises(IncompleteError):
        record(registration, models, budget=9.5)
    assert len(server.calls) == 9
    study = record(registration, models, resume=True, budget=20)
    assert Results([Score(study)]).models[0]["cost"] == pytest.approx(12)


def test_a_dry_run_expects_cache_writes_unless_they_are_turned_off():
    def cost_of(name, **settings):
        model = {"name": name, "price": {"input": 1e6, "output": 0}, **settings}
        (found,) = estimate(probes=["counting"], n=1, system="word " * 900, models=[model])[1]
        return found.cost / found.input_tokens

    assert cost_of("gpt-5.6-sol") == pytest.approx(1.25, abs=0.001)
    assert cost_of("gpt-5.5") == cost_of("gpt-6", fields={"prompt_cache_options": {"mode": "explicit"}}) == 1


def test_a_dry_run_says_when_the_budget_admits_no_call(eyechart, folder, server):
    counting(folder, 2)
    asking = "run", "--inputs", folder, "--model", "m", "--base-url", server.url, "--price", 3, 10
    assert "admits none" in eyechart(*asking, "--budget", 0.2, "--dry-run").err
    assert "admits none" not in eyechart(*asking, "--budget", 0.2, "--max-tokens", 99, "--dry-run").err
