import base64
import io
import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import pytest
from PIL import Image

import eyechart as package
from eyechart.analysis import gallery
from eyechart.analysis.analyse import analyse
from eyechart.analysis.frames import reason_of
from eyechart.analysis.gallery import build_gallery
from eyechart.analysis.overview import joint_card, overviews
from eyechart.cli import main
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Derived, Example, Mark, Model, Prompt, Scored, Target
from eyechart.store.layouts import verify_folder
from tests.analysis.reading import back, choose, follow
from tests.support import studies
from tests.support.observers import Told, observer
from tests.support.studies import THREE_CASES, make_score, make_study

MARKUP = '</script><!--<script>window.ran=1</script><img src=x onerror="window.ran=1">{{ 7*7 }}'
AWKWARD = f"{MARKUP}\ud800\u202e\0"
SHOWN = MARKUP + r"\ud800\u202e\x00"
SERVED = Model(
    "openai:m", PROTOCOLS["openai-chat/2"], {"url": "http://127.0.0.1/v1", "model": "m", "fields": {}}
)
CUT_CELLS = """[...document.querySelectorAll('td')].filter(cell => !cell.checkVisibility()
    || cell.scrollWidth > cell.clientWidth || cell.getBoundingClientRect().right > innerWidth).length"""
BROKEN_WORDS = """all('th').flatMap(({firstChild: node}) => [...node.data.matchAll(/[A-Za-z]+/g)]
    .filter(word => {
        const range = new Range();
        range.setStart(node, word.index);
        range.setEnd(node, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }))"""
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

    def answer(case, arm, rep):
        message = {
            "content": AWKWARD if MARKUP in case.question else "yes",
            "reasoning": "Let me look closely.",
        }
        return {"choices": [{"message": message, "finish_reason": "stop"}]}

    make_study(folder, CASES, answer, models=[SERVED])
    assert main(["report", str(folder), "-o", str(folder / "report.html")]) == 0
    return folder / "report.html"


@pytest.fixture
def opened(browser, page):
    browser.open(page)
    return browser


def test_the_answer_comes_first_then_the_evidence(page):
    html = page.read_text("utf-8")
    marks = [
        "m scores ",
        verify_folder(page.parent).id,
        "can and cannot see",
        "<h2>Findings",
        "exploratory",
        "<h2>Figures",
        "<table>",
        "<h2>Calls",
    ]
    assert sorted(marks, key=html.index) == marks
    assert "verified, unpinned" in html


def test_it_holds_no_path_of_this_machine_and_of_a_server_only_the_host(page):
    html = page.read_text("utf-8")
    assert "étude 1" in html
    assert page.parent.parent.name not in html
    assert "asked at 127.0.0.1," in html and "127.0.0.1/" not in html


def test_the_same_study_gives_the_same_bytes_wherever_it_lies(eyechart, page, tmp_path):
    copy = shutil.copytree(page.parent, tmp_path / page.parent.name)
    assert eyechart("report", copy, "-o", "again.html").out == "again.html\n"
    assert (tmp_path / "again.html").read_bytes() == page.read_bytes()


def test_it_says_what_is_missing_and_what_it_leaves_out(eyechart, tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_CALLS", 2)
    study = make_study(
        tmp_path / "s", reply=lambda case, *_: None if case.targets[0].kind == "count" else "yes"
    )
    done = eyechart("report", study, "-o", "page.html", "--json")
    assert (done.status, json.loads(done.out)["calls_shown"]) == (3, 2)
    html = (tmp_path / "page.html").read_text("utf-8")
    assert "s is incomplete" in html
    assert "2 of 3 calls" in html


def test_it_opens_with_no_request_and_no_error(opened, page):
    addresses = {event["request"]["url"] for event in opened.seen("Network.requestWillBeSent")}
    assert {address for address in addresses if not address.startswith("data:")} == {page.as_uri()}
    assert opened.seen("Log.entryAdded") == opened.seen("Runtime.exceptionThrown") == []
    assert opened.run("[...document.images].every(image => image.naturalWidth > 0)")


def test_replies_stay_text(opened):
    choose(opened, "probe", MARKUP)
    texts = opened.run("[...document.querySelectorAll('#cards dd')].map(node => node.textContent)")
    assert texts.count(SHOWN) == 2  # the prompt and the reply
    assert "Let me look closely." in texts
    assert opened.run("[window.ran, document.scripts.length]") == [None, 2]


def test_the_policy_stops_any_other_script(opened):
    script = "Object.assign(document.createElement('script'), {text: 'window.ran = 1'})"
    assert opened.run(f"document.body.append({script}); window.ran") is None


def test_filters_combine_and_a_pair_stays_whole(opened):
    assert choose(opened, "outcome", "wrong") == "30 calls: 30 wrong. Showing 24."
    choose(opened, "factor", "size")
    assert choose(opened, "level", "0") == "10 calls: 10 wrong."


def test_another_probe_keeps_only_the_filters_that_leave_some_calls(opened):
    follow(opened, "#calls?outcome=wrong&factor=size&level=0&search=closely")
    assert choose(opened, "probe", MARKUP).startswith("2 calls: ")
    assert opened.run("[...filtersOf(location.hash).keys()].filter(key => key !== 'outcome')") == [
        "probe",
        "search",
    ]


def test_it_works_by_keyboard(opened):
    opened.run("document.querySelector('#tables details:last-of-type summary').focus()")
    opened.press("Tab")
    opened.press("Tab")
    opened.press("ArrowDown")
    assert opened.run("document.querySelectorAll('.card').length") == 2
    for control in ("clear", "more"):
        for _ in range(200):
            opened.press("Tab")
            if opened.run("document.activeElement.id") == control:
                break
        opened.press("Enter")
    assert opened.run("[...document.querySelectorAll('.card')].indexOf(document.activeElement)") == 24


def test_on_a_phone_nothing_overflows_and_pairs_are_side_by_side(browser, page):
    browser.open(page, 360, 740)
    browser.run("document.querySelectorAll('details').forEach(node => node.open = true)")
    browser.run("fitTables()")  # as the toggle event is about to
    assert browser.run("document.documentElement.scrollWidth") == 360
    assert browser.run(CUT_CELLS) == 0
    first, second = browser.run(
        "[...document.querySelector('.pair .halves').children].map(half => [half.offsetTop, half.offsetLeft])"
    )
    assert first[0] == second[0]
    assert first[1] < second[1]


def test_a_reply_that_is_no_option_is_told_the_options(tmp_path):
    case = {"kind": "choice", "answer": "red", "options": ["red", "blue"]}
    (scored,) = make_score(tmp_path, [case], lambda *_: "Gray.").scored
    unread = scored._replace(marks=(Mark("unreadable", reason="no answer was found in it"),))
    assert reason_of(unread, {}) == "it is not one of the options: red, blue"


PAIRS = [{"kind": "yes_no", "answer": "yes", "pair": f"p{number // 2}"} for number in range(40)]


def one_miss(case, arm, rep):
    return "no" if case.id == "case-31" else "yes"


@pytest.mark.parametrize(("limit", "value"), [("MOST_CALLS", 13), ("MOST_BYTES", 6000)])
def test_a_selection_keeps_pairs_whole_and_every_model_and_outcome(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(gallery, limit, value)
    built = build_gallery([make_score(tmp_path, PAIRS, one_miss, models=["python:a", "python:b"])])
    assert built.shown < built.planned == 80
    assert {len(card) for card in built.cards} == {2}
    seen = Counter((call["model"], call["outcome"]) for card in built.cards for call in card)
    assert len(seen) == 4
    assert abs(seen["python:a", "correct"] - seen["python:b", "correct"]) <= 2


def test_controls_come_last_and_apart_from_the_pair_that_they_repeat(tmp_path):
    controls = [{**PAIRS[n], "of": f"case-{n}"} for n in range(2)]
    built = build_gallery([make_score(tmp_path, [*PAIRS[:4], *controls])])
    kinds = [[built.cases[call["case"]]["role"] for call in card] for card in built.cards]
    assert kinds == [["original"] * 2, ["original"] * 2, ["control"] * 2]


def test_a_photograph_is_made_small_and_loses_its_metadata(tmp_path, monkeypatch):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x010F] = "private make"
    Image.new("RGB", (4000, 3000), "red").save(file, "JPEG", exif=exif, comment="private comment")
    monkeypatch.setattr(studies, "tiny_png", lambda _: file.getvalue())
    (picture,) = build_gallery([make_score(tmp_path)]).images.values()
    address = picture["src"]
    data = base64.b64decode(address.partition(",")[2])
    assert Image.open(io.BytesIO(data)).size == (1600, 1200)
    assert b"private" not in data


def test_bytes_that_are_no_picture_do_not_stop_the_page(tmp_path, monkeypatch):
    monkeypatch.setattr(studies, "tiny_png", lambda _: b"not a picture")
    assert build_gallery([make_score(tmp_path)]).images == {0: None}


def test_every_caveat_stands_under_the_headline_figure(eyechart, tmp_path):
    score = make_score(tmp_path / "s", imported={"source": "elsewhere"})
    eyechart("report", "s", "-o", "page.html")
    header = (tmp_path / "page.html").read_text("utf-8").partition("can and cannot see")[0]
    assert len(score.caveats) == 2
    assert all(caveat in header for caveat in score.caveats)
    assert "holds the results of elsewhere" in header


def test_a_call_shows_its_whole_conversation(eyechart, browser, tmp_path):
    prompt = Prompt("{question}", system="Be brief.", examples=[Example(("1 + 1?",), "2")])
    cases = [{"kind": "count", "answer": 1, "image": images} for images in ([1, 2, 1], [3, 2], None)]
    eyechart("report", make_study(tmp_path / "s", cases, prompts=[prompt]), "-o", "page.html")
    browser.open(tmp_path / "page.html")
    shown = browser.run(
        "[...document.querySelectorAll('#cards .call')].map(call => [call.querySelector('bdi').textContent,"
        "[...call.querySelectorAll('img')].map(image => image.naturalWidth), call.textContent])"
    )
    assert [widths for _, widths, _ in sorted(shown)] == [[4, 4, 4], [4, 4], []]
    assert all("Be brief." in text and "1 worked example came first" in text for _, _, text in shown)


@pytest.fixture(scope="module")
def counts(tmp_path_factory):
    """Reports on ten models that count up to four, with blind controls. The first also fails and mumbles."""
    folder = tmp_path_factory.mktemp("counts")
    cases = [{"kind": "count", "answer": n % 10, "factors": {"count": n % 10}} for n in range(40)]
    cases += [{**case, "of": f"case-{n}", "image": 0} for n, case in enumerate(cases[:10])]
    models = [f"hf:HuggingFaceTB/A-Long-Model-Name-{size}B" for size in range(10)]

    def reply(case, arm, rep):
        odd = {"case-0": None, "case-1": "Hm."} if arm.model.name == models[0] else {}
        return odd.get(case.id, str(min(case.answer, 4)))

    make_study(folder / "s", cases, reply, models=models, probes={"toy": {"difficulty": "count"}})
    assert main(["report", str(folder / "s"), "-o", str(folder / "page.html")]) == 3
    return folder / "page.html"


def test_a_finding_leads_to_its_calls_figure_and_table_and_a_reload_keeps_the_view(browser, counts):
    browser.open(counts)
    finding = "#finding-1"
    text, example = browser.run(
        f"['p', '.example'].map(s => document.querySelector('{finding} ' + s).textContent)"
    )
    assert "0.0% (0 of 20) when it is 5 to 9" in text
    assert "Reply4Expected5" in example
    curve, table = browser.run(
        f"[...document.querySelectorAll('{finding} .links a')].slice(1, 3)"
        ".map(link => document.querySelector(link.hash).textContent.trim())"
    )
    assert curve.startswith(text.partition(",")[0]) and table.startswith("Accuracy by factor: toy")
    assert follow(browser, f"{finding} .own") == "20 calls: 20 wrong."
    assert choose(browser, "miss", "off by one, under") == "4 calls: 4 wrong."
    browser.reload()
    assert browser.run("['status', 'from'].map(byId).map(n => n.value ?? n.textContent)") == [
        "4 calls: 4 wrong.",
        "5",
    ]
    assert follow(browser, "#cards .links a") == "10 calls: 10 wrong."
    assert follow(browser, "#cards h3 a") == "1 call: 1 wrong."


def test_the_counts_of_the_ranking_are_those_of_the_calls_and_each_failure_has_its_reason(browser, counts):
    browser.open(counts)
    assert follow(browser, ".ranking a[href$='outcome=wrong']") == "20 calls: 20 wrong."
    assert browser.run("byId('model').selectedOptions[0].text") == "A-Long-Model-Name-1B"
    for outcome, reason in ("unreadable", "no answer"), ("error", "no reply was recorded"):
        assert follow(browser, f".ranking a[href$='outcome={outcome}']") == f"1 call: 1 {outcome}."
        assert f"Reason{reason}" in browser.run("byId('cards').textContent")


def test_in_print_every_table_is_open_and_whole(browser, counts):
    browser.open(counts, 700)
    browser.send("Emulation.setEmulatedMedia", media="print")
    browser.run("dispatchEvent(new Event('beforeprint'))")
    cut, broken = browser.run(CUT_CELLS), browser.run(BROKEN_WORDS)
    browser.send("Emulation.setEmulatedMedia", media="")
    assert (cut, broken) == (0, [])


def test_calls_without_an_answer_are_kept_before_ordinary_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_CALLS", 25)
    cases = [{"kind": "count", "answer": 1, "image": None, "probe": f"p{n // 20}"} for n in range(60)]
    built = build_gallery([make_score(tmp_path, cases, lambda case, *_: "" if case.source == "p0" else "1")])
    assert Counter(card[0]["outcome"] for card in built.cards) == {"unreadable": 20, "correct": 5}


def test_calls_stay_when_there_is_no_room_for_their_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr(gallery, "PICTURES", ((4, 999, 1), (2, 0, 1)))
    built = build_gallery([make_score(tmp_path)])
    assert (built.shown, [picture["copy"] for picture in built.images.values()]) == (3, ["exact", "reduced"])


def test_a_failure_is_given_without_the_servers_address():
    record = {
        "failures": [{"error": "old"}, {"error": "HTTP 500 from https://inside.example/v1?key=1 twice"}]
    }
    assert reason_of(Scored(None, "error", ()), record) == "HTTP 500 from the server twice"


class Strips(Told):
    """A picture is wider than any photograph that the page holds, and its height tells its level."""

    def generate(self, n, seed):
        for sample in super().generate(n, seed):
            yield replace(sample, image=Image.new("L", (1700, 200 + sample.factors["level"]), 99))


@pytest.fixture(scope="module")
def exam(tmp_path_factory):
    """One model has a threshold, one fails the easiest level, and one does not follow the question."""
    observers = {"keen": observer(5, shape="step"), "dim": observer(-9), "rote": observer(5, follows="")}
    models = [package.load_model(sees, name=name) for name, sees in observers.items()]
    folder = tmp_path_factory.mktemp("exam")
    study = package.run(probes=[Strips()], models=models, adaptive=True, n=56, output=folder / "s")
    return study.report(folder / "page.html")


def texts(browser, selector):
    return browser.run(f"all({json.dumps(selector)}).map(node => node.innerText ?? node.textContent)")


def rectangles(browser, selector):
    return browser.run(f"all('{selector}').map(node => node.getBoundingClientRect().toJSON())")


def test_the_card_is_one_table_and_says_what_each_model_fails(browser, exam):
    browser.open(exam)
    assert texts(browser, ".abilities thead th") == ["Probe", "keen", "dim", "rote"]
    _, dim, rote = texts(browser, ".abilities td > .line > a")
    assert "fails the easiest" in dim and "did not follow" in rote
    assert [text.split()[:2] for text in texts(browser, ".weakest li")] == [["dim", "fails"], ["rote", "did"]]


def test_a_threshold_has_its_picture_beside_the_easiest_pixel_for_pixel(browser, exam):
    browser.open(exam)
    easiest, near = browser.run(
        "all('.chosen .levels img').map(img => [img.naturalWidth, img.width, img.height - 200, img.y])"
    )
    assert easiest[:3] == [1700, 1700, 0]
    assert near[:2] == [1700, 1700] and near[2] in (5, 6) and near[3] == easiest[3]


def test_a_threshold_leads_to_its_curve_and_a_point_to_its_calls(browser, exam):
    browser.open(exam)
    follow(browser, ".abilities td:nth-child(3) a")
    assert texts(browser, ".tab.chosen strong") == ["dim"]
    assert 0 < rectangles(browser, ".curves")[0]["top"] < 200
    follow(browser, ".abilities td a")
    title = texts(browser, ".chosen > .own-marks a:nth-of-type(6) title")[0]
    right, calls = re.fullmatch(r"level 5 steps: .* \((\d+) of (\d+)\)", title).groups()
    status = follow(browser, ".chosen > .own-marks a:nth-of-type(6)")
    assert status.startswith(f"{calls} calls: {right} correct")
    follow(browser, ".lane.chosen .own")
    levels = browser.run("matching.map(([call]) => call.hardness ?? -1)")
    assert levels == sorted(levels) and (levels[0], levels[-1]) == (-1, 13)


def test_a_verdict_without_a_threshold_shows_its_counts_and_replies(browser, exam):
    browser.open(exam)
    follow(browser, ".tab:last-of-type")
    (calls,) = re.findall(r"of (\d+) right, so not passed", texts(browser, ".lane.chosen ul")[0])
    assert texts(browser, ".chosen .replies dl > :first-child dd") == ["red"] * int(calls)
    follow(browser, ".tab:nth-of-type(2)")
    assert "At level 0 steps" in texts(browser, ".lane.chosen ul")[0]
    assert "wrong" in texts(browser, ".chosen .replies .outcome")


def test_an_enlarged_picture_keeps_its_call_zooms_where_it_is_clicked_and_closes_on_back(browser, exam):
    browser.open(exam)
    follow(browser, ".chosen .levels .zoom")
    assert texts(browser, "#said dt")[:5] == ["Level", "Prompt", "Reply", "Read", "Expected"]
    first = texts(browser, "#said")
    browser.press("ArrowRight")
    assert texts(browser, "#said") != first
    follow(browser, "#previous")
    assert texts(browser, "#said, #scale") == ["100%", *first]
    (image,) = rectangles(browser, "#stage img")
    browser.drag((image["left"] + 0.7 * image["width"], image["top"] + 100))
    stage, image = rectangles(browser, "#stage, #stage img")
    assert image["width"] == 3400
    assert image["left"] + 0.7 * 3400 == pytest.approx(stage["left"] + stage["width"] / 2, abs=10)
    back(browser)
    assert browser.run("[byId('enlarged').open, location.href]") == [False, exam.as_uri()]


def test_links_work_twice_and_back_returns_to_the_same_place(browser, exam):
    browser.open(exam)
    for _ in range(2):
        browser.run("scrollTo(0, 0)")
        wrong = follow(browser, ".lane.chosen .own") and choose(browser, "outcome", "wrong")
        assert rectangles(browser, "#calls")[0]["top"] < 100
    address = browser.run("location.hash")
    follow(browser, "nav a")
    assert (follow(browser, "#to-calls"), browser.run("location.hash")) == (wrong, address)
    follow(browser, "#clear")
    follow(browser, "#more")
    view = "[location.hash, scrollY, all('.card').length, byId('outcome').value]"
    before = browser.run(f"all('.card')[40].scrollIntoView(); {view}")
    follow(browser, ".card:nth-child(41) .links a")
    back(browser)
    assert browser.run(view) == before


def test_on_a_phone_the_card_and_the_first_call_are_on_the_first_screen(browser, exam):
    browser.open(exam, 360, 740)
    assert rectangles(browser, ".abilities")[0]["top"] < 600
    follow(browser, ".lane.chosen .own")
    assert rectangles(browser, ".card")[0]["top"] < 400
    assert browser.run("document.documentElement.scrollWidth") == 360


def test_a_range_may_be_given_from_either_end_and_other_roles_are_pointed_to(browser, counts):
    browser.open(counts)
    assert follow(browser, "#calls?factor=count&from=9&to=8").startswith("80 calls: ")
    assert follow(browser, "#elsewhere a").startswith("20 calls: ")
    assert texts(browser, "#role option:checked") == ["blind controls"]


@pytest.fixture(scope="module")
def receipts(tmp_path_factory):
    """Reports on two models, prompts and reps on a box, a blurred copy of it, and a JSON answer."""
    folder = tmp_path_factory.mktemp("receipts")
    box = {"kind": "box", "answer": [0.25, 0.25, 0.5, 0.75], "coordinates": "xy-100"}
    fields = (
        Target("count", 3, field="a.n"),
        Target("count", 7, field="b.n"),
        Target("text", "Ada", field="by"),
    )
    blurred = {"probe": "toy+blur", "derived": Derived("case-0", "blur", 2), "factors": {"blur": 2}}
    cases = [box, {**box, **blurred}, {"kind": "count", "targets": fields}]

    def reply(case, arm, rep):
        return '{"a": {"n": 3}, "b": {"n": 8}, "by": "Bo"}' if case.targets[0].field else "[50, 0, 100, 25]"

    options = {"models": ["python:a", "python:b"], "prompts": ["default", "terse"], "reps": 2}
    study = make_study(folder / "s", cases, reply, **options)
    assert main(["report", str(study), "-o", str(folder / "page.html")]) == 0
    return folder / "page.html"


def test_boxes_are_drawn_on_a_copy_that_stands_beside_its_clean_picture(browser, receipts):
    browser.open(receipts)
    follow(browser, "#calls?role=copy")
    clean, copy, *boxes = rectangles(browser, ".card:first-child :is(img, .place)")
    assert clean["top"] == copy["top"] and clean["right"] <= copy["left"]
    edges = {"left": "left", "top": "top", "right": "left", "bottom": "top"}
    shares = [(box[edge] - copy[start]) / copy["width"] for box in boxes for edge, start in edges.items()]
    assert shares == pytest.approx([0.25, 0.25, 0.5, 0.75, 0.5, 0, 1, 0.25], abs=0.01)


def test_search_finds_an_expected_answer_and_its_wrong_fields_are_marked(browser, receipts):
    browser.open(receipts)
    assert follow(browser, "#calls?search=ada") == "8 calls: 8 wrong."
    assert texts(browser, ".card:first-child mark") == [
        *('"n": 8', '"by": "Bo"'),
        *("b.n: 8 (wrong)", "by: Bo (wrong)"),
        *("b.n: 7", "by: Ada"),
    ]


def test_one_case_has_a_column_for_each_model_whatever_the_prompts_and_reps(browser, receipts):
    browser.open(receipts)
    follow(browser, "#cards .links a")
    assert texts(browser, ".case thead th") == ["a", "b"]
    lefts = [call["left"] for call in rectangles(browser, ".case .call")]
    assert sorted(Counter(lefts).values()) == [4, 4]


def test_a_findings_bars_are_of_what_it_says(opened):
    text, *bars = texts(opened, "#finding-1 :is(.finding > div > p:first-child, .bars span)")
    assert "same answer to both halves in 100.0%" in text
    assert bars == ["same answer to both", "100.0%", "both right", "0.0%"]
    assert texts(opened, "#finding-1 .links a")[:2] == ["Calls", "Table"]  # and no figure of something else


def test_an_unscored_call_is_no_miss_and_a_graded_one_says_so(eyechart, browser, tmp_path):
    study = make_study(tmp_path / "s", [{"kind": "graded", "answer": "a dog"}])
    browser.open(package.open(study).report(tmp_path / "unscored.html"))
    assert texts(browser, ".abilities .more") == ["1 call without a score"]
    assert choose(browser, "outcome", "any miss") == "No call on this page matches."
    package.judge(study, output="grades", rubric="correct", models=lambda *_: '{"correct": false}')
    browser.open(package.open(study, graded_by=["grades"]).report(tmp_path / "graded.html"))
    assert "by the rules alone it is unscored" in texts(browser, "#cards dd")


def test_a_sentence_names_the_weakest_abilities_and_never_the_only_one(tmp_path):
    right = {"best": 40, "fair": 30, "poor": 20, "blind": 0}
    cases = [
        {"kind": "count", "answer": n, "probe": name, "image": None} for name in right for n in range(40)
    ]

    def sentence(name, cases):
        score = make_score(
            tmp_path / name, cases, lambda c, *_: str(c.answer + (c.answer >= right[c.source]))
        )
        return joint_card(list(overviews(analyse([score])))).weakest("toy")

    assert re.findall("|".join(right), sentence("all", cases)) == ["blind", "poor"]
    assert sentence("one", cases[40:80]) == ""


def test_cases_without_an_answer_are_listed_where_the_models_disagree(eyechart, browser, tmp_path):
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    (tmp_path / "new.csv").write_text("image,question\na.png,Is it dark?\n")
    models = [package.load_model(lambda *_, said=said: said, name=said) for said in ("yes", "no")]
    browser.open(package.run(cases="new.csv", models=models, output="s").report(tmp_path / "page.html"))
    assert texts(browser, ".abilities tbody th")[0].startswith("new.csv")
    assert follow(browser, ".disagreements a") == "2 calls: 2 unscored."


def test_studies_that_are_ranked_apart_share_the_card(tmp_path):
    few, many = THREE_CASES[:1], [*THREE_CASES, {**THREE_CASES[0], "probe": "more"}]
    scores = [make_score(tmp_path / "a", few, models=["a"]), make_score(tmp_path / "b", many, models=["b"])]
    rankings = list(overviews(analyse(scores)))
    cells = {task: list(map(bool, lines)) for task, lines in joint_card(rankings).abilities.items()}
    assert (len(rankings), cells) == (2, {"toy": [True, True], "more": [False, True]})
