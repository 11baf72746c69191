import itertools
import json
import socket
import threading
import time
from email.utils import formatdate

import pytest

from eyechart.core.records import Response as Read
from eyechart.errors import IncompleteError
from eyechart.run import http, pool
from eyechart.run.faults import Fault
from eyechart.run.http import Result
from tests.support.providers import DROP, Response, StandIn, error, reply_body
from tests.support.recording import correct, counting, number_of, record, records, rightly, served_by
from tests.support.studies import make_registration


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
    assert (correct(folder), call["attempts"], len(call["failures"])) == (1, 2, 1)


def test_the_timeout_covers_a_response_that_trickles(folder, server):
    first_then_right(server, Response(trickle()))
    record(counting(folder, 1), [served_by(server, timeout=0.5)])
    assert "within 0.5 s" in records(folder)[0]["failures"][0]["error"]


def test_the_timeout_covers_headers_that_trickle(folder, server):
    serve, slow = server.finish_request, [True]

    def trickle_headers(connection, address):
        if not (slow and slow.pop()):
            return serve(connection, address)
        connection.sendall(b"HTTP/1.1 200 OK\r\nx-slow: ")
        return [connection.sendall(piece) for piece in trickle()]

    server.finish_request = trickle_headers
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
    monkeypatch.setattr(pool.Pool, "_wait", lambda self, call, seconds: waits.append(seconds))
    first_then_right(
        server, error(429, headers=headers or {"retry-after": formatdate(time.time() + 200, usegmt=True)})
    )
    record(counting(folder, 1), [served_by(server)])
    assert least <= waits[0] <= 2.01 * least


@pytest.mark.parametrize(
    ("response", "said", "calls"),
    [
        (error(401), "no key was sent: name its variable", 1),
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
    problem, *_ = stopped.value.problems
    assert problem.startswith("openai:bad: ")
    assert said in problem
    assert len(server.calls) == 30 + calls


def test_an_upload_that_outlasts_the_connect_timeout_is_one_attempt(folder, server, monkeypatch):
    monkeypatch.setattr(http, "CONNECT_TIMEOUT", 0.1)
    server.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    serve, connections = server.finish_request, []
    server.finish_request = lambda *args: (connections.append(1), time.sleep(0.5), serve(*args))
    case = {"kind": "count", "question": "." * 8_000_000 + "#3", "answer": 3}
    record(make_registration(folder, [case]), [served_by(server, "sie:o/m")])
    assert (len(connections), len(server.calls), records(folder)[0]["attempts"]) == (2, 1, 1)


def test_a_connection_is_used_again(folder, server):
    serve, connections = server.finish_request, []
    server.finish_request = lambda *args: (connections.append(1), serve(*args))
    record(counting(folder), [served_by(server)], concurrency=1)
    assert len(connections) == 1


def test_a_server_that_is_gone_stops_the_run(folder):
    with StandIn() as gone:
        model = served_by(gone)
    with pytest.raises(IncompleteError, match="cannot connect"):
        record(counting(folder, 100), [model], concurrency=1)
    assert [call["attempts"] for call in records(folder)] == [6]


def test_a_server_that_hangs_stops_the_run_and_one_that_thinks_does_not(tmp_path, server, monkeypatch):
    monkeypatch.setattr(pool, "SILENCE", 0.3)
    probed, released = threading.Event(), threading.Event()
    server.handler = lambda call: (
        (probed.set(), error(404))[1] if call.method == "GET" else probed.wait(20) and rightly(call)
    )
    with monkeypatch.context() as patch:
        alive = http.Client.is_alive
        patch.setattr(http.Client, "is_alive", lambda self, seconds: alive(self, 20))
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
    assert correct(folder) == len(server.calls) == 1


def test_a_response_without_end_is_an_error(folder, server):
    server.handler = lambda call: Response(itertools.repeat(b" " * 65536))
    with pytest.raises(IncompleteError, match="past the limit of 8 MB"):
        record(counting(folder, 1), [served_by(server)])


def test_a_reply_too_long_to_read_does_not_spoil_the_study(folder, server):
    server.handler = lambda call: rightly(call) if number_of(call) else call.reply("a " * 600_000)
    record(counting(folder, 2), [served_by(server)])
    assert correct(folder) == 1


def test_the_limit_halves_once_for_a_burst_and_comes_back():
    limiter = pool.Limiter(8)
    for ticket in [limiter.enter() for _ in range(8)]:
        limiter.leave(ticket, Result(None, fault=Fault("slow", "")))
    assert limiter.limit == 4
    for _ in range(40):
        limiter.leave(limiter.enter(), Result({}, Read("")))
    assert limiter.limit == 8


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
