import json
import os
import shutil

import pytest

from eyechart.analysis.report import gallery
from eyechart.cli import main
from eyechart.evidence.verify import verify
from eyechart.recording.models import load_model
from eyechart.recording.run import record
from tests.analysis.report.browser import Browser
from tests.support.providers import StandIn
from tests.support.studies import make_registration, make_study

MARKUP = '</script><!--<script>window.ran=1</script><img src=x onerror="window.ran=1">{{ 7*7 }}'
AWKWARD = f"{MARKUP}\ud800\u202e\0"
SHOWN = MARKUP + r"\ud800\u202e\x00"
CASES = [
    {
        "id": AWKWARD,
        "probe": MARKUP,
        "kind": "count",
        "answer": 1,
        "question": AWKWARD,
        "factors": {AWKWARD: 1},
    },
    {"probe": MARKUP, "kind": "count", "answer": 1, "question": "w" * 250, "factors": {AWKWARD: 2}},
    *(
        {"kind": "yes_no", "answer": answer, "pair": f"p{pair}", "factors": {"size": pair % 3}}
        for pair in range(30)
        for answer in ("yes", "no")
    ),
]


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("private") / "étude 1"

    def answer(call):
        return call.reply(AWKWARD if MARKUP in call.prompt else "yes", reasoning="Let me look closely.")

    with StandIn(answer) as server:
        record(make_registration(folder, CASES), [load_model("openai:m", base_url=server.url + "/v1")])
    assert main(["report", str(folder), "-o", str(folder / "report.html")]) == 0
    return folder / "report.html"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program or os.name != "posix":
        pytest.skip("Chromium is not on PATH")
    started = Browser(program, tmp_path_factory.mktemp("profile"))
    yield started
    started.close()


@pytest.fixture
def opened(browser, page):
    browser.open(page)
    return browser


def choose(browser, name, text):
    browser.run(
        f"{{ const select = document.getElementById('{name}');"
        f"[...select.options].find(option => option.text === {json.dumps(text)}).selected = true;"
        "select.dispatchEvent(new Event('change')); }"
    )
    return browser.run("document.getElementById('status').textContent")


def test_findings_come_first_then_the_evidence(page):
    html = page.read_text("utf-8")
    marks = ["<h2>Findings", "exploratory", verify(page.parent).id, "<h2>Figures", "<table>", "<h2>Calls"]
    assert sorted(marks, key=html.index) == marks
    assert "verified, unpinned" in html


def test_it_holds_no_path_or_server_of_this_machine(page):
    html = page.read_text("utf-8")
    assert "étude 1" in html
    assert page.parent.parent.name not in html
    assert "127.0.0.1" not in html


def test_the_same_study_gives_the_same_bytes_wherever_it_lies(eyechart, page, tmp_path):
    copy = shutil.copytree(page.parent, tmp_path / page.parent.name)
    assert eyechart("report", copy, "-o", "again.html").out == "again.html\n"
    assert (tmp_path / "again.html").read_bytes() == page.read_bytes()


def test_it_says_what_is_missing_and_what_it_leaves_out(eyechart, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_CALLS", 2)
    study = make_study(tmp_path / "s", reply=lambda case, *_: None if case["kind"] == "count" else "yes")
    done = eyechart("report", study, "-o", "page.html", "--json")
    assert (done.status, json.loads(done.out)["calls_shown"]) == (3, 2)
    html = (tmp_path / "page.html").read_text("utf-8")
    assert "s is incomplete" in html
    assert "2 of 3 calls" in html
    assert "answers matched" not in html


def test_it_opens_with_no_request_and_no_error(opened, page):
    addresses = {event["request"]["url"] for event in opened.seen("Network.requestWillBeSent")}
    assert {address for address in addresses if not address.startswith("data:")} == {page.as_uri()}
    assert opened.seen("Log.entryAdded") == opened.seen("Runtime.exceptionThrown") == []
    assert opened.run("[...document.images].every(image => image.naturalWidth > 0)")


def test_replies_stay_text(opened):
    choose(opened, "probe", MARKUP)
    texts = opened.run("[...document.querySelectorAll('.call dd')].map(node => node.textContent)")
    assert texts.count(SHOWN) == 2  # the prompt and the reply
    assert "Let me look closely." in texts
    assert opened.run("[window.ran, document.scripts.length]") == [None, 2]


def test_the_policy_stops_any_other_script(opened):
    script = "Object.assign(document.createElement('script'), {text: 'window.ran = 1'})"
    assert opened.run(f"document.body.append({script}); window.ran") is None


def test_filters_combine_and_a_pair_stays_whole(opened):
    assert choose(opened, "outcome", "wrong") == "Showing 48 of 60 calls"
    choose(opened, "factor", "size")
    assert choose(opened, "level", "0") == "Showing 20 of 20 calls"
    assert choose(opened, "probe", MARKUP) == "No call on this page matches."


def test_it_works_by_keyboard(opened):
    for _ in range(40):
        opened.press("Tab")
        if opened.run("document.activeElement.id") == "probe":
            break
    opened.press("ArrowDown")
    assert opened.run("document.querySelectorAll('.card').length") == 2
    for control in ("clear", "more"):
        for _ in range(40):
            opened.press("Tab")
            if opened.run("document.activeElement.id") == control:
                break
        opened.press("Enter")
    assert opened.run("[...document.querySelectorAll('.card')].indexOf(document.activeElement)") == 24


def test_on_a_phone_nothing_overflows_and_pairs_are_side_by_side(browser, page):
    browser.open(page, 360, 740)
    browser.run("document.querySelectorAll('details').forEach(node => node.open = true)")
    assert browser.run("document.documentElement.scrollWidth") == 360
    first, second = browser.run(
        "[...document.querySelector('.pair .halves').children].map(half => [half.offsetTop, half.offsetLeft])"
    )
    assert first[0] == second[0]
    assert first[1] < second[1]
