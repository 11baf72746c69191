import itertools
import json
import threading
import time
from email.utils import formatdate

import pytest

from eyechart.errors import IncompleteError, InputError
from eyechart.evidence.verify import verify
from eyechart.protocols.base import Reply
from eyechart.protocols.hosted import Fault
from eyechart.recording import lane, transport
from eyechart.recording.run import record
from eyechart.recording.transport import Result
from eyechart.scoring.tally import score
from tests.support.providers import DROP, Response, StandIn, error, reply_body
from tests.support.recording import counting, number_of, records, rightly, served_by

PRICE = {"input": 1000, "output": 10_000}  # 0.2 a call


def first_then_right(server, response):
    server.handler = lambda call: response if len(server.calls) == 1 else rightly(call)


def trickle():
    for _ in range(200):
        time.sleep(0.02)
        yield b" "


@pytest.mark.parametrize(
    "response",
    [
        error(500),
        error(429),
        DROP,
        Response(b'{"choices": [{'),
        error(200, code=502),
        Response(b"{}", headers={"content-length": 9, "connection": "close"}),
    ],
)
def test_a_passing_fault_is_retried_and_stays_on_record(folder, server, response):
    first_then_right(server, response)
    record(counting(folder, 1), [served_by(server)])
    (call,) = records(folder)
    assert (call["status"], call["attempts"], len(call["failures"])) == ("replied", 2, 1)


def test_the_timeout_covers_a_response_that_trickles(folder, server):
    first_then_right(server, Response(trickle()))
    record(counting(folder, 1), [served_by(server, timeout=0.5)])
    assert "within 0.5 s" in records(folder)[0]["failures"][0]["error"]


@pytest.mark.parametrize("body", [b"<h1>No\nimages</h1>", {"detail": [{"msg": "No images"}]}])
def test_an_error_in_no_usual_place_is_quoted(folder, server, body):
    server.handler = lambda call: Response(body, 422)
    with pytest.raises(IncompleteError, match=r"HTTP 422.*No images"):
        record(counting(folder, 1), [served_by(server)])


def test_retries_are_bounded(folder, server):
    server.handler = lambda call: error(500) if number_of(call) == 0 else rightly(call)
    with pytest.raises(IncompleteError, match="1 call failed; the last was case case-0: HTTP 500"):
        record(counting(folder), [served_by(server)])
    assert len(server.calls) == 5 + 6


@pytest.mark.parametrize(
    ("headers", "least"),
    [({"retry-after": "7"}, 7), ({"retry-after-ms": "2500", "retry-after": "7"}, 2.5), (None, 100)],
)
def test_retry_after_is_honoured(folder, server, monkeypatch, headers, least):
    waits = []
    monkeypatch.setattr(lane.Lane, "_wait", lambda self, call, seconds: waits.append(seconds))
    first_then_right(
        server, error(429, headers=headers or {"retry-after": formatdate(time.time() + 200, usegmt=True)})
    )
    record(counting(folder, 1), [served_by(server)])
    assert least <= waits[0] <= 2.01 * least


@pytest.mark.parametrize(
    ("response", "said", "calls"),
    [
        (error(401), "no key was sent: set OPENAI_API_KEY", 1),
        (error(404), "no such model", 1),
        (error(429, type="insufficient_quota"), "credit is spent", 1),
        (error(429, headers={"retry-after": "86400"}), "a wait of 86,400 s", 1),
        (error(400), "20 calls in a row failed", 20),
        (error(503), "3 calls in a row failed", 18),
    ],
)
def test_a_lasting_fault_stops_that_model_alone(folder, server, response, said, calls):
    server.handler = lambda call: response if call.model == "bad" else rightly(call)
    with pytest.raises(IncompleteError, match="30 of 60") as stopped:
        record(counting(folder, 30), [served_by(server), served_by(server, "openai:bad")], concurrency=1)
    (problem,) = stopped.value.problems
    assert problem.startswith("openai:bad: ")
    assert said in problem
    assert len(server.calls) == 30 + calls


def test_a_server_that_is_gone_stops_the_run(folder):
    with StandIn() as gone:
        model = served_by(gone)
    with pytest.raises(IncompleteError, match="cannot connect"):
        record(counting(folder, 100), [model], concurrency=1)
    assert len(records(folder)) == 6


def test_a_server_that_hangs_stops_the_run_and_one_that_thinks_does_not(tmp_path, server, monkeypatch):
    monkeypatch.setattr(lane, "SILENCE", 0.3)
    probed, released = threading.Event(), threading.Event()
    server.handler = lambda call: (
        (probed.set(), error(404))[1] if call.method == "GET" else probed.wait(20) and rightly(call)
    )
    with monkeypatch.context() as patch:
        alive = transport.Client.is_alive
        patch.setattr(transport.Client, "is_alive", lambda self, seconds: alive(self, 20))
        record(counting(tmp_path / "thinks", 2), [served_by(server)])
    server.handler = lambda call: released.wait(20) and DROP
    with pytest.raises(IncompleteError, match="gone silent"):
        record(counting(tmp_path / "hangs", 2), [served_by(server)])
    released.set()


def test_sie_is_not_asked_again_when_it_may_have_billed(folder, server):
    server.handler = lambda call: DROP if number_of(call) else error(504)
    with pytest.raises(IncompleteError):
        record(counting(folder, 2), [served_by(server, "sie:o/m")])
    assert len(server.calls) == 2


def test_sie_is_followed_to_its_result_without_posting_again(folder, server):
    onward = Response(b"", 303, {"location": "/result?__modal_attempt_token=t"})
    server.handler = lambda call: onward if len(server.calls) < 3 else Response(reply_body("sie", "0"))
    record(counting(folder, 1), [served_by(server, "sie:o/m")])
    assert [call.method for call in server.calls] == ["POST", "GET", "GET"]


@pytest.mark.parametrize("flaw", [b'"x":NaN', b'"x":"\xff"', b'"id":1', b'"x":' + b"[" * 99 + b"]" * 99])
def test_a_paid_reply_in_a_flawed_body_is_kept_and_scored(folder, server, flaw):
    server.handler = lambda call: Response(b"{" + flaw + b"," + json.dumps(rightly(call).body).encode()[1:])
    record(counting(folder, 1), [served_by(server)])
    assert "body_base64" in records(folder)[0]["response"]
    assert score(verify(folder)).headline.correct == len(server.calls) == 1


def test_a_response_without_end_is_an_error(folder, server):
    server.handler = lambda call: Response(itertools.repeat(b" " * 65536))
    with pytest.raises(IncompleteError, match="past the limit of 8 MB"):
        record(counting(folder, 1), [served_by(server)])


def test_a_reply_too_long_to_read_does_not_spoil_the_study(folder, server):
    server.handler = lambda call: rightly(call) if number_of(call) else call.reply("a " * 600_000)
    record(counting(folder, 2), [served_by(server)])
    assert score(verify(folder)).headline.correct == 1


def test_the_limit_halves_once_for_a_burst_and_comes_back():
    gate = lane.Gate(8)
    for ticket in [gate.enter() for _ in range(8)]:
        gate.leave(ticket, Result(None, fault=Fault("slow", "")))
    assert gate.limit == 4
    for _ in range(40):
        gate.leave(gate.enter(), Result({}, Reply("")))
    assert gate.limit == 8


def test_each_provider_has_its_own_limit_and_a_stuck_one_holds_up_no_other(folder, server):
    together, done, inside = threading.Barrier(3, timeout=20), threading.Event(), []

    def stuck(call):
        inside.append(done.is_set())
        return rightly(call) if done.wait(20) else error(400)

    def quick(call):
        together.wait()
        if len(server.calls) == 6:
            done.set()
        return rightly(call)

    server.handler = quick
    with StandIn(stuck) as slow:
        record(counting(folder), [served_by(slow, "openai:slow"), served_by(server)], concurrency=3)
    assert inside.count(False) <= 3


def test_a_budget_stops_the_run_within_one_call_and_counts_every_sitting(folder, server):
    registration, models = counting(folder, 30), [served_by(server, price=PRICE)]
    for budget, calls in ((0.9, 5), (0.9, 5), (1.9, 10)):
        with pytest.raises(IncompleteError, match=f"budget of {budget} is reached"):
            record(registration, models, budget=budget, resume=True)
        assert len(server.calls) == calls
    record(registration, models, budget=5.9, resume=True)
    assert verify(folder).usage["openai:m"].input_tokens == 3000


def test_a_server_that_reports_no_usage_does_not_escape_the_budget(folder, server):
    server.handler = lambda call: call.reply("1", usage=(0, 0))
    with pytest.raises(IncompleteError, match="budget"):
        record(counting(folder, 30), [served_by(server, price=PRICE)], budget=0.05)


def test_a_budget_needs_prices(folder, server):
    with pytest.raises(InputError, match="price of openai:m"):
        record(counting(folder), [served_by(server)], budget=1)
