import json
import math
import os
import random
import shlex
import signal
import tracemalloc
from collections import Counter

import pytest

import eyechart as package
from eyechart import api
from eyechart.errors import EvidenceError, IncompleteError, InputError
from eyechart.run import batch, batch_apis, dispatch
from eyechart.run.models import load_model
from eyechart.run.record import seal_run
from eyechart.store.journal import JOURNAL
from eyechart.store.layouts import verify_folder
from eyechart.summary.results import Results
from eyechart.summary.score import Score
from tests.run.test_crashes import DEFAULT_SIGNALS, finish, posix_only, start
from tests.support.batches import UNMADE, BatchService
from tests.support.observers import Told, observer
from tests.support.providers import DROP, Response, StandIn, error
from tests.support.recording import (
    all_text,
    correct,
    counting,
    number_of,
    record,
    records,
    rightly,
    served_by,
)

KEY = "key-0123456789abcdef"
PRICE = {"input": 0, "output": 10_000}  # 0.1 for a single call of ten tokens
every_provider = pytest.mark.parametrize("name", ["openai:m", "anthropic:m", "gemini:m"])


@pytest.fixture
def service(server, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    server.handler = BatchService(server.url)
    return server.handler


def batched(server, name="openai:m", **settings):
    return [served_by(server, name, batch=True, **settings)]


def sizes(service):
    return [len(job.calls) for job in service.jobs.values()]


def paid_once(service, cases):
    return sorted(map(number_of, service.paid)) == list(range(cases))


def creates(call):
    return call.method == "POST" and call.path.endswith(("/batches", ":batchGenerateContent"))


def left_running(folder, server, service, name="openai:m", cases=6, **options):
    """A run whose key is refused from its first look at the batch on."""
    server.handler = lambda call: error(401) if "/batches/" in call.path else service(call)
    registration = counting(folder, cases)
    with pytest.raises(IncompleteError, match="is left running"):
        record(registration, batched(server, name, **options.pop("settings", {})), **options)
    server.handler = service
    return registration


@pytest.mark.parametrize(
    ("name", "api"),
    [("openai:m", None), ("openai:m", "responses"), ("anthropic:m", None), ("gemini:m", None)],
)
def test_the_evidence_is_that_of_single_calls_at_half_the_cost(tmp_path, server, service, name, api):
    folders, settings = (tmp_path / "single", tmp_path / "batched"), {"price": PRICE, "api": api}
    single = record(counting(folders[0]), [served_by(server, name, **settings)])
    study = record(counting(folders[1]), batched(server, name, **settings))
    for alone, together in zip(*map(records, folders)):
        assert all(alone[key] == together[key] for key in ("request", "key"))
        assert all(alone["response"][key] == together["response"][key] for key in ("status", "body"))
    assert sorted(json.dumps(call.body) for call in service.paid[:6]) == sorted(
        json.dumps(call.body) for call in service.paid[6:]
    )
    assert (correct(folders[1]), sizes(service), service.uploads) == (6, [6], {})
    assert not service.outputs or name == "anthropic:m"  # whose results are no files
    assert {(call.batch, call.duration_ms) for call in study.calls} == {(*service.jobs, None)}
    assert "6 of the calls were sent in batches, and so have no latency" in study.caveats
    assert [Results([Score(each)]).models[0]["cost"] for each in (single, study)] == pytest.approx([0.6, 0.3])
    record(
        counting(tmp_path / "a", 8),
        batched(server, name, **settings),
        reuse=folders[0],
    )
    record(
        counting(tmp_path / "b"),
        [served_by(server, name, **settings)],
        reuse=folders[1],
    )
    assert len(service.paid) == 14


@every_provider
def test_it_splits_by_count_and_by_bytes(tmp_path, server, service, monkeypatch, name):
    api = batch_apis.APIS[name.partition(":")[0]]
    monkeypatch.setattr(api, "most_calls", 4)
    record(counting(tmp_path / "count", 10), batched(server, name))
    assert sizes(service) == [4, 4, 2]
    server.calls.clear()
    monkeypatch.setattr(api, "most_bytes", 1200)
    record(counting(tmp_path / "bytes", 10), batched(server, name))
    assert 700 < max(int(call.headers.get("content-length", 0)) for call in server.calls) <= 1200
    assert correct(tmp_path / "bytes") == sum(sizes(service)[3:]) == 10


@every_provider
def test_only_the_rest_of_an_expired_batch_is_sent_again(folder, server, service, name):
    service.answer = lambda call: UNMADE if len(service.paid) >= 4 * len(service.jobs) else rightly(call)
    record(counting(folder, 10), batched(server, name))
    assert (sizes(service), correct(folder), paid_once(service, 10)) == ([10, 6, 2], 10, True)


@every_provider
@pytest.mark.parametrize(("status", "attempts"), [(400, 1), (500, batch.ATTEMPTS)])
def test_a_call_that_fails_is_tried_as_its_fault_allows(folder, server, service, name, status, attempts):
    service.answer = lambda call: error(status, "Bad.") if number_of(call) == 2 else rightly(call)
    with pytest.raises(IncompleteError, match=f"1 call failed.*HTTP {status}: Bad"):
        record(counting(folder), batched(server, name))
    assert (sizes(service), correct(folder)) == ([6] + [1] * (attempts - 1), 5)


@pytest.mark.parametrize(("looks", "sent"), [(1, [6]), (math.inf, [6, 1])])
def test_a_result_that_is_missing_is_downloaded_again_and_not_asked_again(
    folder, server, service, looks, sent
):
    def short(call):
        response = service(call)
        downloads = sum(each.path.endswith("/content") for each in server.calls)
        cut = call.path.endswith("batch_1/content") and downloads <= looks
        return Response(response.body.partition(b"\n")[2]) if cut else response

    server.handler, registration = short, counting(folder)
    if looks > 1:
        with pytest.raises(IncompleteError, match="completed without its result"):
            record(registration, batched(server))
        assert (sizes(service), list(service.outputs)) == ([6], ["batch_1"])
    record(registration, batched(server), resume=True)
    assert (sizes(service), correct(folder)) == (sent, 6)


def test_a_failed_batch_stops_the_model(folder, server, service):
    service.failure = lambda job: "invalid_model"
    with pytest.raises(IncompleteError, match=r"failed: No\. \(invalid_model"):
        record(counting(folder), batched(server))
    assert (sizes(service), service.uploads) == ([6], {})


@every_provider
def test_a_batch_past_the_queue_is_cut_until_it_fits(folder, server, service, name):
    service.queue = 12
    record(counting(folder, 40), batched(server, name))
    assert (correct(folder), paid_once(service, 40), service.uploads) == (40, True, {})
    assert (service.refused[:2], len(service.refused) <= 5) == ([40, 20], True)
    assert len({call.batch for call in verify_folder(folder).calls}) == 4


def test_siblings_that_are_refused_together_cut_the_size_once(folder, server, service, monkeypatch):
    monkeypatch.setattr(batch_apis.OpenAI, "most_calls", 5)
    service.queue = 20
    record(counting(folder, 60), batched(server))
    assert (set(sizes(service)), correct(folder), paid_once(service, 60)) == ({5}, 60, True)


@pytest.mark.parametrize("name", ["openai:m", "gemini:m"])
def test_a_queue_that_other_work_fills_is_waited_for_and_the_size_grows_back(
    folder, server, service, monkeypatch, name
):
    def emptied_later(call):
        service.queue = math.inf if len(service.refused) == 10 else 0
        return service(call)

    monkeypatch.setattr(batch, "LONGEST_RETRY_AFTER", 0.002)
    server.handler = emptied_later
    study = record(counting(folder, 16), batched(server, name))
    assert service.refused == [16, 8, 4, 2] + [1] * 6
    assert sorted(Counter(call.batch for call in study.calls).values()) == [1, 15]


def test_a_queue_that_stays_full_stops_the_model_in_the_end(folder, server, service, monkeypatch):
    monkeypatch.setattr(batch, "FULL_QUEUE", 0.05)
    service.queue = 0
    with pytest.raises(IncompleteError, match="no room") as stopped:
        record(counting(folder), batched(server, "gemini:m"))
    assert (stopped.value.ending.to_cancel, service.uploads) == (None, {})


@every_provider
def test_a_refused_key_leaves_nothing_open(folder, server, name):
    server.handler = lambda call: error(401)
    with pytest.raises(IncompleteError, match="could not be submitted") as stopped:
        record(counting(folder), batched(server, name))
    assert (stopped.value.ending.to_cancel, len(server.calls)) == (None, 1)


@every_provider
def test_a_resume_from_after_any_step_pays_for_each_call_once(tmp_path, server, service, monkeypatch, name):
    """The run is ended before each of its requests and journal lines, and after each request."""
    monkeypatch.setattr(batch_apis.APIS[name.partition(":")[0]], "most_calls", 2)
    service.looks_needed, steps = 1, Counter()

    def step():
        steps["taken"] += 1
        if steps["taken"] >= steps["last"] > 0:
            raise RuntimeError("killed")

    def stepping(owner, method, after):
        def wrapped(*args, **options):
            step()
            result = original(*args, **options)
            after()
            return result

        original = getattr(owner, method)
        monkeypatch.setattr(owner, method, wrapped)

    stepping(batch.Client, "request", step)
    stepping(dispatch.Run, "note_batch", lambda: None)
    stepping(dispatch.Run, "keep", lambda: None)
    record(counting(tmp_path / "whole", 3), batched(server, name))
    for last in range(1, steps["taken"] + 1):
        service.paid, service.jobs = [], {}
        steps["taken"], steps["last"] = 0, last
        with pytest.raises(RuntimeError, match="killed"):
            record(registration := counting(tmp_path / str(last), 3), batched(server, name))
        steps["last"] = 0
        record(registration, batched(server, name), resume=True)
        assert (sum(sizes(service)), paid_once(service, 3), service.uploads) == (3, True, {}), last


def test_another_batch_of_the_same_size_is_neither_taken_nor_cancelled(tmp_path, server, service):
    """Anthropic's batches carry no label."""
    mine, service.looks_needed = counting(tmp_path / "mine"), math.inf
    server.handler = lambda call: DROP if creates(call) else error(401) if server.calls[1:] else service(call)
    with pytest.raises(IncompleteError, match="may be running"):
        record(mine, batched(server, "anthropic:m"))
    left_running(tmp_path / "other", server, service, "anthropic:m")
    with pytest.raises(IncompleteError, match="batch_0 may be this run's batch"):
        api.cancel(mine.folder)
    service.looks_needed = 5
    study = record(mine, batched(server, "anthropic:m"), resume=True)
    assert ({call.batch for call in study.calls}, service.jobs["batch_0"].cancelled) == ({"batch_1"}, False)


@every_provider
def test_a_batch_that_is_listed_late_is_waited_for(folder, server, service, monkeypatch, name):
    monkeypatch.setattr(batch, "APPEARING", 60)
    delayed = []

    def slow(call):
        if creates(call):
            delayed.extend([call, None, None, None])
            return error(504)
        if delayed and (request := delayed.pop()):
            service(request)
        return service(call)

    server.handler = slow
    record(counting(folder), batched(server, name))
    assert (sizes(service), correct(folder)) == ([6], 6)


@every_provider
def test_seeded_faults_tally_as_a_clean_run_and_pay_once(folder, server, service, monkeypatch, name):
    monkeypatch.setattr(batch_apis.APIS[name.partition(":")[0]], "most_calls", 10)
    requests, items, fates = random.Random(name), random.Random(0), Counter()

    def troubled(call):
        fates[fate := requests.randrange(36)] += 1
        if fate < 3:
            return [error(429), error(500), DROP][fate]
        response = service(call)
        data = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
        half = data[: len(data) // 2]
        torn = Response(half, headers={"content-length": len(data), "connection": "close"})
        return [error(502), DROP, torn, Response(iter([half]))][fate - 3] if fate < 7 else response

    server.handler = troubled
    service.answer = lambda call: items.choices([rightly(call), UNMADE, error(500)], [8, 1, 1])[0]
    registration = counting(folder, 150)
    for _ in range(5):
        try:
            record(registration, batched(server, name), resume=True)
            break
        except IncompleteError:
            continue
    assert (correct(folder), paid_once(service, 150), service.uploads) == (150, True, {})
    assert all(fates[fate] for fate in range(7))


@posix_only
def test_a_kill_during_submission_then_ctrl_c_then_cancel_then_single_calls(
    eyechart, folder, server, service
):
    counting(folder)
    service.looks_needed = math.inf
    server.handler = lambda call: (service(call), creates(call) and process.kill())[0]
    process = start(folder, server, "--batch")
    assert finish(process)[0] == -signal.SIGKILL
    server.handler = service
    process = start(folder, server, "--resume", setup=DEFAULT_SIGNALS)
    assert any("found the batch" in line for line in process.stderr)
    process.send_signal(signal.SIGINT)
    status, said = finish(process)
    assert (status, "of 6 calls, is left running" in said, "run --resume -o" in said) == (3, True, True)
    assert not any(job.cancelled for job in service.jobs.values())
    assert eyechart(*shlex.split(said.rpartition("instead: eyechart ")[2])).status == 3
    assert (correct(folder), service.uploads) == (3, {})
    assert "no batch to cancel" in eyechart("run", "--cancel", "-o", folder).err
    assert eyechart("run", "--resume", "--no-batch", "-o", folder).status == 0
    assert (sizes(service), correct(folder), paid_once(service, 6)) == ([6], 6, True)


@every_provider
def test_cancelling_keeps_what_finished(folder, server, service, name):
    service.looks_needed = math.inf
    registration = left_running(folder, server, service, name)
    with pytest.raises(IncompleteError, match="3 of 6 calls without a reply"):
        api.cancel(folder)
    service.looks_needed = 1
    record(registration, batched(server, name), resume=True)
    assert (sizes(service), paid_once(service, 6), service.uploads) == ([6, 3], True, {})


def test_a_running_batch_is_not_written_over_sealed_or_sent_as_single_calls(folder, server, service):
    registration = left_running(folder, server, service)
    with pytest.raises(InputError, match="unfinished run"):
        record(registration, batched(server))
    with pytest.raises(InputError, match="cannot be sealed yet"):
        seal_run(folder)
    with pytest.raises(InputError, match="paid for twice"):
        record(registration, [served_by(server, batch=False)], resume=True)
    service.jobs.clear()
    with pytest.raises(IncompleteError, match="does not have the batch"):
        record(registration, batched(server), resume=True)
    assert api.start_cancel(folder, None).to_cancel is None
    assert not (service.jobs or service.uploads)


def test_a_damaged_batch_line_is_refused(folder, server, service):
    left_running(folder, server, service)
    lines = (folder / JOURNAL).read_bytes().splitlines(keepends=True)
    (folder / JOURNAL).write_bytes(b"".join(lines[:3]).replace(b'"slots":[', b'"slots":[99,'))
    with pytest.raises(EvidenceError, match="not planned"):
        verify_folder(folder)


def test_the_budget_holds_at_the_batch_price_over_starts(folder, server, service):
    settings = {"price": PRICE, "max_tokens": 10}
    registration = left_running(folder, server, service, cases=20, budget=0.52, settings=settings)
    with pytest.raises(IncompleteError, match=r"budget of 0\.52 is reached"):
        record(registration, batched(server, **settings), resume=True)
    assert sizes(service) == [1, 9]


def test_a_dry_run_gives_half_the_cost_and_the_rounds(eyechart):
    asking = "run", "--dry-run", "--probe", "counting", "--model", "gpt-5.4", "--price", "0", "10000"
    assert "Estimated cost: 1.00" in eyechart(*asking, "--n", "4", "--batch").out
    assert "Estimated cost: 2.00" in eyechart(*asking, "--n", "4").out
    adaptive = eyechart(*asking, "--n", "40", "--batch", "--adaptive").out
    assert ("at most 52 calls" in adaptive, "up to 5 rounds" in adaptive) == (True, True)  # with the practice
    with pytest.raises(InputError, match="batch"):
        load_model("sie:m", batch=True)


def test_each_adaptive_round_of_all_probes_is_one_batch(tmp_path, server, service, caplog):
    class Other(Told):
        name = "other"

    service.answer = lambda call: call.reply(observer(6)(None, call.prompt))
    asking = {"probes": [Told(), Other()], "adaptive": True, "n": 48}
    with caplog.at_level("INFO"):
        study = package.run(models=batched(server), output=tmp_path / "a", **asking)
    single = package.run(models=[served_by(server)], output=tmp_path / "b", **asking)
    assert caplog.text.index("up to 5 rounds") < caplog.text.index("submitted the batch")
    assert sizes(service) == [8, 32, 32, 32]
    assert [call.key for call in study.verified.calls] == [call.key for call in single.verified.calls]


@every_provider
def test_the_key_goes_to_no_address_that_a_response_names(folder, server, service, monkeypatch, name):
    monkeypatch.setenv("TEST_KEY", KEY)
    service.answer = lambda call: rightly(call) if number_of(call) else error(400, f"{KEY} is bad")
    with StandIn() as elsewhere, pytest.raises(IncompleteError) as stopped:
        service.url = elsewhere.url
        record(counting(folder), batched(server, name, api_key_env="TEST_KEY"))
    assert (elsewhere.calls, correct(folder)) == ([], 5)
    assert all((KEY in str(call.headers)) != ("upload_id" in call.path) for call in server.calls)
    assert KEY not in all_text(folder) + str(stopped.value)


def test_memory_does_not_hold_the_images_of_a_batch(folder, server, monkeypatch):
    def discard(connection, address):
        with connection.makefile("rb") as request:
            head = b"".join(iter(request.readline, b"\r\n")).lower()
            left = int(head.partition(b"content-length: ")[2].split()[0])
            uploaded.append(left)
            while left:
                left -= len(request.read(min(left, 1 << 16)))
        connection.sendall(b"HTTP/1.1 401 No\r\ncontent-length: 0\r\n\r\n")

    uploaded, server.finish_request, registration = [], discard, counting(folder, 40)
    monkeypatch.setattr(dispatch.Run, "read_image", lambda self, image: bytes(500_000))
    tracemalloc.start()
    try:
        with pytest.raises(IncompleteError, match="HTTP 401"):
            record(registration, batched(server))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8e6 and uploaded[0] > 25e6


def test_a_run_with_an_open_batch_is_not_reused_for_that_model(tmp_path, server, service):
    left_running(tmp_path / "a", server, service)
    with pytest.raises(InputError, match="paid for twice"):
        package.run(
            inputs=tmp_path / "a", models=[served_by(server)], reuse=tmp_path / "a", output=tmp_path / "b"
        )
    assert not service.paid
