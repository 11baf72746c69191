"""The server answers only its own page, and serves only the page and the images that it has shown."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from queue import Queue

import pytest

from eyechart.core.records import Image
from eyechart.page import server
from eyechart.page.screen import Button, Screen

PICTURE = Image("a" * 64 + ".png")
GOOD = {"number": 1, "seconds": 1, "pixel_ratio": 1, "button": 0}


@pytest.fixture
def request_of(monkeypatch):
    """Sends a request to a page that waits for one answer. `{own}` stands for the secret path."""
    opened = Queue()
    monkeypatch.setenv("BROWSER", "true")
    monkeypatch.setattr(server.webbrowser, "open", opened.put)

    def ask():
        with server.Page("Answer", lambda image: b"pixels") as page:
            return page.ask(Screen("", [], [PICTURE], entry="point", buttons=[Button("y", "yes", "kept")]))

    def request(path, body=None, **headers):
        connection = HTTPConnection("127.0.0.1", int(port), timeout=30)
        own = {"Origin": f"http://127.0.0.1:{port}"} if body is not None else {}
        headers = {key: value for key, value in {**own, **headers}.items() if value}
        sent = body if body is None else json.dumps(body)
        connection.request("GET" if body is None else "POST", path.format(own=secret), sent, headers)
        with connection.getresponse() as response:
            return response.status, response.read()

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(ask)
        port, secret = re.fullmatch(r"http://127\.0\.0\.1:(\d+)(/.+)/", opened.get(timeout=30)).groups()
        yield request
        request("{own}/screen", GOOD)
        assert answer.result().value == "kept"


def test_it_needs_the_secret_and_its_own_host_and_origin(request_of):
    assert request_of(f"{{own}}/{PICTURE.name}") == (200, b"pixels")
    for path in ("/", "/screen", "{own}", "{own}x/screen", f"/{PICTURE.name}"):
        assert request_of(path)[0] == 403
    assert request_of("{own}/screen", Host="other.example")[0] == 403
    point = {"number": 1, "seconds": 1, "pixel_ratio": 1, "places": [[0, 0]]}
    for origin in ("http://other.example", "http://127.0.0.1", "null", None):
        assert request_of("{own}/screen", point, Origin=origin)[0] == 403


def test_it_serves_no_other_file_and_no_value_of_a_button(request_of):
    for name in ("server.py", "../errors.py", "%2e%2e/errors.py", "b" * 64 + ".png", "inputs/inputs.json"):
        assert request_of(f"{{own}}/{name}")[0] == 404
    assert b"kept" not in request_of("{own}/screen")[1]


def test_an_answer_that_the_screen_does_not_offer_is_not_taken(request_of):
    bare = {key: value for key, value in GOOD.items() if key != "button"}
    bad = [
        {"button": 1},
        {"button": -1},
        {"action": "undo"},
        {"text": "x"},
        {"places": [[2, 0]]},
        {"places": []},
    ]
    for body in ([], {}, {**GOOD, "seconds": -1}, *({**bare, **each} for each in bad)):
        assert request_of("{own}/screen", body)[0] == 400
    assert json.loads(request_of("{own}/screen", {**bare, "number": 0, "places": [[0, 0]]})[1])["late"]
