"""A user's own function as the model: how it is named, called and paid for."""

import asyncio
import json
import re
import shlex
import sys
import threading
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path

import numpy as np
import pytest

from eyechart import Reply, load_model
from eyechart.errors import InputError
from eyechart.run import apps
from eyechart.run.models import ModelSpec
from eyechart.run.resume import _bare
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from tests.support.recording import StoppedError, correct, counting, record
from tests.support.studies import make_registration

ASK = ("run", "--probe", "counting", "--n", "4")


def number(prompt):
    return int(re.search(r"#(\d+)", prompt)[1]) % 10


def row_of(study):
    return Results([Score(study)]).models[0]


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(apps, "_folders", set())
    yield
    for name in ("shop_helpers", "shop_app"):
        sys.modules.pop(name, None)


def write_app(folder, answer=3):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "shop_helpers.py").write_text(f"ANSWER = {answer}\n")
    Path(folder, "shop_app.py").write_text(
        "import os\nfrom shop_helpers import ANSWER\n"
        "open('loads', 'a').write('x')\n"
        "def count(image, prompt):\n"
        "    open('calls', 'a').write('x')\n"
        "    if os.path.exists('broken') and os.path.getsize('calls') > 2: raise OSError('down')\n"
        "    return ANSWER\n"
        "async def other(image, prompt):\n    return ANSWER + 1\n"
    )


def replies(eyechart, study):
    lines = map(json.loads, eyechart("score", study, "--calls").out.splitlines())
    return {(line["model"], line["reply"]) for line in lines}


@pytest.mark.parametrize("source", ["shop_app.py", "shop_app"])
def test_a_command_names_functions_and_runs_their_file_once(eyechart, source):
    write_app(".")
    assert eyechart(*ASK, "--model", f"{source}:count", "--model", f"{source}:other", "-o", "s").status == 0
    assert replies(eyechart, "s") == {(f"python:{source}:count", "3"), (f"python:{source}:other", "4")}
    assert Path("loads").read_text() == "x"


def test_a_study_file_names_one_beside_it_and_no_path_is_recorded(eyechart):
    write_app("private")
    Path("private/study.yaml").write_text(
        "probes: [counting]\nn: 2\nmodel: {name: 'shop_app.py:count', revision: 2}"
    )
    assert eyechart("run", "-c", "private/study.yaml", "-o", "s").status == 0
    assert replies(eyechart, "s") == {("python:shop_app.py:count", "3")}
    assert "private" not in Path("s/manifest.json").read_text()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("shop_app.py", "name the function too"),
        ("missing.py:count", "there is no file"),
        ("shop_app.py:cuont", "the file has no attribute 'cuont'"),
        ("shop_app.py:ANSWER", "not a function"),
        ("exits.py:count", "SystemExit"),
        ("opnai:gpt", "did you mean 'openai'"),
    ],
)
def test_a_wrong_name_gets_one_line(eyechart, name, said):
    write_app(".")
    Path("exits.py").write_text("raise SystemExit(2)")
    finished = eyechart(*ASK, "--model", name, "-o", "s")
    assert finished.status == 2 and said in finished.err and not Path("s").exists()


def test_a_served_model_is_not_taken_for_a_module():
    assert load_model("json:latest", base_url="http://localhost:1/v1").name == "openai:json:latest"


def test_two_copies_of_an_app_never_share_a_module(eyechart):
    write_app("old", 3)
    write_app("new", 4)
    finished = eyechart(*ASK, "--model", "old/shop_app.py:count", "--model", "new/shop_app.py:count")
    assert finished.status == 2 and "both have a module shop_helpers" in finished.err


def test_a_journal_alone_runs_no_code_and_the_printed_command_goes_on(eyechart):
    write_app(".")
    Path("broken").touch()
    stopped = eyechart(*ASK, "--model", "shop_app.py:count", "--revision", "v1", "-o", "s")
    assert stopped.status == 3
    Path("broken").unlink()
    Path("loads").unlink()
    refused = eyechart("run", "--resume", "-o", "s")
    assert refused.status == 2 and "never runs code" in refused.err
    assert _bare({"name": "./shop_app.py:count"}) == ModelSpec("hf:./shop_app.py:count")
    assert not Path("loads").exists()
    assert eyechart(*shlex.split(stopped.err.rpartition("To go on: eyechart")[2])).status == 0
    assert len(Path("calls").read_text()) == 4 + 2


@pytest.mark.parametrize("is_async", [False, True])
def test_it_reaches_the_concurrency_that_is_given(folder, is_async):
    """No call returns until six are in flight."""
    together, inside, most = threading.Barrier(6, timeout=20), [], []

    def plain(image, prompt):
        together.wait()
        return number(prompt)

    async def waiting(image, prompt):
        inside.append(released := asyncio.Event())
        most.append(len(inside))
        if len(inside) == 6:
            for _ in range(6):
                inside.pop().set()
        await asyncio.wait_for(released.wait(), 20)
        return number(prompt)

    record(counting(folder, 18), [waiting if is_async else plain], concurrency=6)
    assert correct(folder) == 18 and max(most, default=6) == 6


def test_without_one_or_with_its_own_of_one_it_is_called_in_the_callers_thread(tmp_path):
    threads = set()

    def model(image, prompt):
        threads.add(threading.current_thread())
        return "1"

    record(counting(tmp_path / "a"), [model])
    record(counting(tmp_path / "b"), [load_model(model, concurrency=1)], concurrency=8)
    assert threads == {threading.current_thread()}


def test_an_async_function_keeps_one_loop_even_when_the_caller_has_its_own(tmp_path):
    loops = set()

    async def model(image, prompt):
        loops.add(asyncio.get_running_loop())
        return "1"

    async def notebook():
        record(counting(tmp_path / "a"), [model])

    asyncio.run(notebook())
    record(counting(tmp_path / "b"), [model], concurrency=3)
    assert len(loops) == 1


def test_an_exit_is_the_error_of_its_call(folder):
    async def model(image, prompt):
        if number(prompt) == 3:
            sys.exit(0)
        return number(prompt)

    registration = counting(folder)
    with pytest.raises(StoppedError, match="SystemExit"):
        record(registration, [load_model(model, revision="1")], concurrency=2)
    mended = load_model(lambda image, prompt: number(prompt), name="model", revision="1")
    record(registration, [mended], resume=True)
    assert correct(folder) == 6


@dataclass
class Receipt:
    total: Decimal
    day: date


@pytest.mark.parametrize(
    ("case", "value", "text"),
    [
        ({"kind": "count", "answer": 3}, 3, "3"),
        ({"kind": "count", "answer": 3}, np.int64(3), "3"),
        ({"kind": "count", "answer": 3}, 3.0, "3.0"),
        ({"kind": "yes_no", "answer": "yes"}, True, "true"),
        ({"kind": "yes_no", "answer": "no"}, np.False_, "false"),
        ({"kind": "number", "answer": 0.00001}, 1e-5, "1e-05"),
        ({"kind": "number", "answer": 2.5}, Decimal("2.50"), "2.50"),
        ({"kind": "count", "field": "é", "answer": 2}, {"é": 2, "b": (1,)}, '{"é": 2, "b": [1]}'),
        (
            {"kind": "number", "field": "total", "answer": 2.5},
            Receipt(Decimal("2.50"), date(2026, 1, 21)),
            '{"total": "2.50", "day": "2026-01-21"}',
        ),
    ],
)
def test_a_value_that_json_can_hold_is_a_reply(folder, case, value, text):
    study = record(make_registration(folder, [{"question": "?", "image": 0, **case}]), [lambda *_: value])
    assert study.calls[0].reply == text and correct(folder) == 1


@pytest.mark.parametrize("value", [None, float("nan"), {1, 2}, b"3", Reply("3", cost=-1), Reply("3", "many")])
def test_any_other_value_is_an_error(folder, value):
    with pytest.raises(StoppedError, match="1 of 1 call without a reply"):
        record(counting(folder, 1), [lambda *_: value])


def test_what_it_reports_counts_in_the_ranking(tmp_path):
    def cost_of(name, reply, **settings):
        study = record(counting(tmp_path / name, 4), [load_model(lambda *_: reply, **settings)])
        return row_of(study)["cost_per_thousand"]

    price = {"input": 2, "output": 10}
    assert cost_of("stated", Reply(1, cost=0.002)) == pytest.approx(2)
    assert cost_of("priced", Reply(1, 1000, 100), price=price) == pytest.approx(3)
    assert cost_of("both", Reply(1, 1000, 100, cost=0.002), price=price) == pytest.approx(2)
    assert cost_of("unpriced", Reply(1, 1000, 100)) is None
    assert cost_of("silent", 1, price=price) is None


@pytest.mark.parametrize("concurrency", [1, 8])
@pytest.mark.parametrize("usage", [{"cost": 0.1}, {"input_tokens": 100_000}])
def test_a_budget_holds_over_all_starts(folder, concurrency, usage):
    asked, registration = [], counting(folder, 12)

    def model(image, prompt):
        asked.append(prompt)
        return Reply(number(prompt), **usage)

    priced = load_model(model, revision="1", price={"input": 1, "output": 1})
    for budget, calls in (0.35, 3), (0.35, 3), (0.75, 7):
        with pytest.raises(StoppedError, match="budget"):
            record(registration, [priced], resume=True, budget=budget, concurrency=concurrency)
        assert len(asked) == calls
    assert row_of(record(registration, [priced], resume=True, budget=2))["cost"] == pytest.approx(1.2)


def test_a_first_reply_from_a_cache_does_not_open_the_budget_to_every_thread(folder):
    costs = []

    async def cached(image, prompt):
        costs.append(cost := min(len(costs), 1))
        await asyncio.sleep(0.02)
        return Reply(1, cost=cost)

    with pytest.raises(StoppedError, match="budget"):
        record(counting(folder, 12), [cached], budget=2, concurrency=10)
    assert sum(costs) == 2


def test_a_budget_counts_a_call_whose_value_was_no_reply_and_needs_a_price_for_tokens(tmp_path):
    asked = []
    with pytest.raises(StoppedError, match="is reached"):
        record(counting(tmp_path / "a"), [lambda *_: asked.append(1) or Reply(b"", cost=1)], budget=2.5)
    assert len(asked) == 2
    with pytest.raises(StoppedError, match="needs the price"):
        record(counting(tmp_path / "b"), [lambda *_: Reply(1, 500)], budget=1)


def test_two_functions_of_one_name_need_revisions_of_their_own(tmp_path):
    old, new = (lambda *_: "1"), (lambda *_: "2")
    study = record(counting(tmp_path / "a"), [load_model(old, revision="1"), load_model(new, revision="2")])
    assert [model.name for model in study.plan.models] == [f"python:<lambda> (revision={n})" for n in "12"]
    with pytest.raises(InputError, match="two functions"):
        same = [load_model(each, revision="1", label=label) for each, label in ((old, "a"), (new, "b"))]
        record(counting(tmp_path / "b"), same)
