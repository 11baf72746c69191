"""Which counts, of a flag, a model's entry, a study file and the journal of a run that is resumed."""

import json
import math
from pathlib import Path

import pytest

from eyechart import api, load_probe
from eyechart.errors import IncompleteError, InputError
from tests.support.batches import BatchService
from tests.support.providers import error

PRICE = {"input": 0, "output": 10_000}  # 0.1 for a single call of ten tokens


@pytest.fixture
def service(server):
    server.handler = BatchService(server.url, lambda call: call.reply("3"))
    return server.handler


@pytest.fixture
def write(eyechart, server):
    """Writes s.yaml, which asks six cases of the stand-in."""

    def written(**keys):
        study = {"probes": "counting", "n": 6, "models": "openai:m", "base_url": f"{server.url}/v1"}
        Path("s.yaml").write_text(json.dumps({**study, "max_tokens": 10, "price": PRICE, **keys}))

    return written


def leave_running(eyechart, server, service, *flags):
    server.handler = lambda call: error(401) if "/batches/" in call.path else service(call)
    stopped = eyechart("run", "-c", "s.yaml", "--batch", *flags)
    assert "is left running" in stopped.err
    server.handler = service
    return stopped


def test_a_flag_counts_before_a_model_s_own_setting_and_that_before_the_file_s(write):
    write(models=["openai:a", {"name": "openai:b", "max_tokens": 20}])
    assert [each.cost for each in api.estimate("s.yaml")[1]] == pytest.approx([0.6, 1.2])
    assert [each.cost for each in api.estimate("s.yaml", max_tokens=5)[1]] == pytest.approx([0.3, 0.3])


def test_a_shared_setting_need_not_apply_to_a_model_that_is_picked(write):
    write(tiling=False, models=["openai:m", "hf:x/y"])
    assert [each.model for each in api.estimate("s.yaml", models="openai:m")[1]] == ["openai:m"]
    write(tiling=False)
    with pytest.raises(InputError, match="tiling does not apply to openai:m"):
        api.estimate("s.yaml")


def test_on_resuming_only_a_flag_changes_a_control(eyechart, write, service):
    write(budget=100)
    assert eyechart("run", "-c", "s.yaml", "--budget", 0.25, "-o", "a").status == 3
    write(budget=99, price={"input": 0, "output": 100})
    for flags in (["-c", "s.yaml"], [], ["-c", "s.yaml"]):
        stopped = eyechart("run", "--resume", "-o", "a", *flags)
        assert (stopped.status, len(service.paid), "only a flag" in stopped.err) == (3, 2, bool(flags))
    assert "Spent 0.006 of" in eyechart("run", "--resume", "-o", "a", "--price", 0, 100).err


def test_a_file_adds_a_control_that_the_run_lacks(eyechart, write, server, service):
    write()
    server.handler = lambda call: service(call) if len(server.calls) == 1 else error(401)
    eyechart("run", "-c", "s.yaml", "-o", "a", "--concurrency", 1)
    write(budget=0.25)
    server.handler = service
    assert (eyechart("run", "--resume", "-c", "s.yaml", "-o", "a").status, len(service.paid)) == (3, 2)


@pytest.mark.parametrize("sealed", [False, True])
def test_a_table_is_fixed_by_its_bytes_wherever_it_lies(eyechart, write, service, sealed):
    table = "question,answer\n" + "".join(f"How many in {n}?,3\n" for n in range(6))
    Path("t.csv").write_text(table)
    write(probes=None, cases="t.csv")
    eyechart("run", "-c", "s.yaml", "-o", "a", "--budget", 9 if sealed else 0.25)
    Path("t.csv").write_text(table.replace(",3", ",4"))
    paid, again = len(service.paid), ("run", "--resume", "-c", "s.yaml", "-o", "a", "--budget", 9)
    refused = eyechart(*again)
    assert (refused.status, "cases has changed" in refused.err, len(service.paid)) == (2, True, paid)
    Path("moved.csv").write_text(table)
    write(probes=None, cases="moved.csv")
    assert (eyechart(*again).status, len(service.paid)) == (0, 6)


def test_a_probe_is_fixed_by_what_it_was_made_with(write, service):
    write()
    with pytest.raises(IncompleteError):
        api.run("s.yaml", probes=[load_probe("counting", levels=[2, 3])], output="a", budget=0.25)
    with pytest.raises(InputError, match="probes has changed"):
        api.run("s.yaml", probes=[load_probe("counting", levels=[2, 4])], output="a", resume=True)
    assert api.run(
        "s.yaml", probes=load_probe("counting", levels=[2, 3]), output="a", resume=True, budget=9
    ).id


@pytest.mark.parametrize("keys", [{"price": None}, {"price": {"input": 0, "output": 1}, "batch": False}])
def test_resuming_with_the_file_keeps_the_batches_and_price_that_flags_gave(eyechart, write, service, keys):
    write(**keys)
    flags = ["-c", "s.yaml", "-o", "a"]
    assert eyechart("run", *flags, "--batch", "--price", 0, 10_000, "--budget", 0.12).status == 3
    assert "Spent 0.3 of" in eyechart("run", "--resume", *flags, "--budget", 1).err
    assert all(call.batch for call in api.verify("a").verified.calls)


def test_a_run_with_two_keys_is_cancelled_with_its_file(eyechart, write, server, service, monkeypatch):
    keys = {"openai:m": "KEY_A", "anthropic:m": "KEY_B"}
    for variable in keys.values():
        monkeypatch.setenv(variable, f"{variable}-0123456789abcdef")
    write(models=[{"name": name, "api_key_env": variable} for name, variable in keys.items()])
    service.looks_needed, flags = math.inf, ["--n", 4, "-o", "a"]
    assert "add the study file" in leave_running(eyechart, server, service, *flags).err
    assert "give the study file again" in eyechart("run", "--cancel", "-o", "a").err
    assert eyechart("run", "-c", "s.yaml", "-o", "a", "--cancel").status == 3
    assert [job.cancelled for job in service.jobs.values()] == [True, True]
    assert not any("KEY_A" in call.headers.get("x-api-key", "") for call in server.calls)


def test_a_run_that_has_a_function_too_is_cancelled_with_its_file(eyechart, write, server, service):
    write()
    models = ["openai:m", lambda image, prompt: "3"]
    server.handler = lambda call: error(401) if "/batches/" in call.path else service(call)
    with pytest.raises(IncompleteError, match="is left running"):
        api.run("s.yaml", output="a", models=models, batch=True)
    server.handler, service.looks_needed = service, math.inf
    with pytest.raises(IncompleteError):
        api.cancel("a", "s.yaml")
    assert [job.cancelled for job in service.jobs.values()] == [True]


def test_cancelling_with_an_edited_file_keeps_the_budget(eyechart, write, server, service):
    write(budget=100)
    leave_running(eyechart, server, service, "-o", "a", "--budget", 0.25)
    write(budget=50, n=9, reuse="gone")
    assert eyechart("run", "-c", "s.yaml", "-o", "a", "--cancel").status == 3
    assert "of the budget of 0.25" in eyechart("run", "--resume", "--no-batch", "-o", "a").err


def test_a_study_that_is_added_on_resuming_is_reused_beside_the_earlier_ones(eyechart, write, service):
    write()
    eyechart("run", "-c", "s.yaml", "-o", "other", "--model", "openai:other")
    assert eyechart("run", "-c", "s.yaml", "-o", "old", "--budget", 0.25).status == 3
    assert eyechart("run", "-c", "s.yaml", "-o", "a", "--reuse", "old", "--budget", 0.01).status == 3
    assert eyechart("run", "--resume", "-o", "old", "--budget", 5).status == 0
    assert eyechart("run", "--resume", "-o", "a", "--reuse", "other", "--budget", 5).status == 0
    assert len(service.paid) == 12


def test_an_empty_list_overrides_the_studies_that_a_file_reuses(write):
    write(reuse="gone")
    assert api.estimate("s.yaml", reuse=[])[1][0].calls == 6


def test_resuming_does_not_reuse_a_journal_with_an_open_batch(eyechart, write, server, service):
    write()
    leave_running(eyechart, server, service, "-o", "a")
    assert eyechart("run", "-c", "s.yaml", "-o", "b", "--budget", 0.01).status == 3
    refused = eyechart("run", "--resume", "-o", "b", "--budget", 5, "--reuse", "a")
    assert (refused.status, "paid for twice" in refused.err, service.paid) == (2, True, [])
    assert eyechart("run", "--resume", "-o", "a", "--reuse", "a").status == 0


def test_a_dry_run_of_resuming_follows_the_stored_plan_and_prices_what_is_due(eyechart, write, server):
    write(price=None, max_tokens=None)
    server.handler = lambda call: call.reply("3") if len(server.calls) == 1 else error(401)
    assert eyechart("run", "-c", "s.yaml", "-o", "a", "--concurrency", 1).status == 3
    [estimate] = api.estimate(output="a", resume=True, price={"input": 0, "output": 1e6})[1]
    assert estimate.cost_at_cap == 5 * 131_072
    with pytest.raises(InputError, match="cannot resume"):
        api.estimate("s.yaml", output="a", resume=True, n=5)
