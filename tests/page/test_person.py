"""A person as a model. Whoever answers here is a script."""

import io
import json
import signal
from contextlib import closing

import pytest
from PIL import Image

import eyechart
from eyechart.page.screen import Answer, choice_buttons
from eyechart.page.server import Page
from eyechart.probes.registry import BUILT_IN
from eyechart.store.layouts import stored_calls, stored_registration
from tests.support.browser import CHROMIUM, SHIFT, Browser
from tests.support.sitting import DESKTOP, PHONE

MARKUP = '</p><img src=x onerror="window.ran=1"><script>window.ran=1</script>'
PERSON = ("--model", "person:script", "-o", "study")


def by_picture(folder):
    return {case.images[0].name: case for case in stored_registration(folder).cases.values()}


def photo(path, shade, size=(400, 300)):
    Image.new("RGB", size, (shade, 120, 200)).save(path)
    return path.name


def test_an_exam_by_keyboard_lasts_through_a_reload_a_second_tab_and_a_killed_server(sit, browser, tmp_path):
    page = sit("exam", "--probe", "letter_size", "--n", "16", *PERSON).open(browser)
    cases = by_picture(tmp_path / "study")

    def answer():
        case = cases[page.picture]
        page.press(case.answer.lower() if case.factors.get("height_px", 99) > 5 else "e")

    page.look("intro")
    page.press("h", "Enter")  # no answer is taken before a picture is shown
    page.look("letter")
    answer()
    page.press("h", autoRepeat=True)
    second = page.picture
    browser.reload()
    page.settle().press("Enter")
    assert (page.picture, page.text("#count").split()[0]) == (second, "1")

    first_tab = browser.tab
    browser.new_tab()
    page.open(browser).press("Enter")
    answer()
    browser.tab = first_tab
    page.press("h")
    assert "another tab" in page.text("#problem") and page.text("#count").startswith("2 of at most")

    third = page.picture
    page.kill()
    answer()
    assert "not running" in page.text()
    page.look("gone")
    page = sit("exam", "--resume", "-o", "study").open(browser)
    page.press("Enter")
    assert (page.picture, page.text("#count").split()[0]) == (third, "2")
    page.press("Escape")
    assert "Show the picture" in page.text() and "Answer with" not in page.text()
    page.press("Enter")
    while page.picture:
        answer()
    assert "finished" in page.text()
    page.look("done")
    status, printed = page.end()
    assert status == 0 and "viewing distance" in printed
    study = eyechart.open(tmp_path / "study")
    assert all(each.outcome == "correct" for each in study.score.scored if each.call.case.practice)
    assert study.score.thresholds[0].verdict == "threshold"
    for call, record in stored_calls(study.verified):
        assert record["response"]["body"]["pixel_ratio"] == 1 and 0 <= call.duration_ms < 60_000


@pytest.mark.usefixtures("browser")
@pytest.mark.parametrize("ratio", [1.25, 3])
def test_a_picture_is_shown_pixel_for_pixel(sit, tmp_path, ratio):
    """In a browser of its own, since an emulated screen is laid out in other pixels than a real one."""
    page = sit("run", "--probe", "letter_noise", "--n", "1", *PERSON)
    flags = f"--force-device-scale-factor={ratio}", "--window-size=1001,803"
    with closing(Browser(CHROMIUM, tmp_path / "profile", *flags)) as page.browser:
        page.browser.go(page.address)
        page.settle().press("Enter")
        drawn = Image.open(tmp_path / "study/inputs/images" / page.picture).convert("RGB")
        screen = Image.open(io.BytesIO(page.browser.screenshot())).convert("RGB")
        left, top = (round(ratio * side) for side in page.place("document.images[0]")[:2])
    corners = [(left + x, top + y) for x in (-1, 0, 1) for y in (-1, 0, 1)]
    assert any(screen.crop((x, y, x + 512, y + 512)).tobytes() == drawn.tobytes() for x, y in corners)


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_each_way_to_answer_is_read_as_it_was_meant(sit, browser, tmp_path, size):
    rows = [
        {"question": "Point at it.", "answer": "90, 50, 110, 70", "kind": "point"},
        {"question": "Box it.", "answer": "100, 60, 300, 240", "kind": "box", "tolerance": "0.95"},
        {"question": "How many?", "answer": "12"},
        {"question": f"What is written? {MARKUP}", "answer": "secret code", "system": "Be brief."},
        {"question": "Which?", "answer": MARKUP, "options": [MARKUP, "other"]},
        {"question": "Is <image 2> like <image 1>?", "answer": "no"},
    ]
    for number, row in enumerate(rows):
        row["image"] = photo(tmp_path / f"answer-{number}.png", number * 40)
    rows[-1]["image"] += "|" + photo(tmp_path / "second.png", 255)
    (tmp_path / "cases.json").write_text(json.dumps(rows))
    page = sit("run", "--cases", "cases.json", *PERSON).open(browser, size)
    page.look("intro")
    page.tap("Show the picture")
    cases = by_picture(tmp_path / "study")
    while page.picture:
        target = cases[page.picture].targets[0]
        page.look(target.kind)
        held = browser.run("JSON.stringify(shown) + document.body.innerHTML")
        assert "secret code" not in held and "answer-" not in held and not browser.run("window.ran")
        if target.kind in ("point", "box"):
            page.drag(*([(0.25, 0.2)] if target.kind == "point" else [(0.75, 0.8), (0.5, 0.5), (0.25, 0.2)]))
        elif target.kind in ("count", "text"):
            page.type(str(target.answer))
        else:
            page.tap(target.answer)
    addresses = [each["request"]["url"] for each in browser.seen("Network.requestWillBeSent")]
    assert all(each.startswith((page.address, "data:")) for each in addresses)
    assert page.end()[0] == 0
    assert eyechart.open(tmp_path / "study").score.headline.accuracy == 1


def test_a_box_can_be_drawn_by_keyboard_and_ctrl_c_says_how_to_go_on(sit, browser, tmp_path):
    rows = [f"{photo(tmp_path / f'{n}.png', n)},Box it.,box,200 150 229 170,0.99" for n in (1, 2)]
    (tmp_path / "cases.csv").write_text("\n".join(["image,question,kind,answer,tolerance", *rows]))
    page = sit("run", "--cases", "cases.csv", *PERSON).open(browser)
    page.press("Enter", "ArrowUp", "ArrowDown", " ", *["ArrowRight"] * 3, *["ArrowDown"] * 2)
    page.press("ArrowLeft", modifiers=SHIFT)
    page.look("box-by-keys")
    page.press(" ")
    page.process.send_signal(signal.SIGINT)
    status, printed = page.end()
    assert status == 3 and "--resume" in printed
    assert eyechart.open(tmp_path / "study").score.headline.correct == 1


@pytest.fixture
def screens(monkeypatch):
    """Those that were asked. Each is answered with its first button, without a server."""
    asked = []

    def ask(page, screen):
        asked.append(screen)
        return Answer(screen.buttons[0].value, None, 1.0, 1)

    monkeypatch.setattr(Page, "ask", ask)
    return asked


def test_nobody_is_shown_a_case_twice_in_a_row(screens, tmp_path):
    asked = {"probes": "letter_size", "n": 3, "reps": 2, "degrade": "blur", "control": "blind"}
    study = eyechart.run(**asked, models="person:script", output=tmp_path / "study")
    journalled = [screen.images[0].name for screen in screens if screen.images]
    cases = study.verified.registration.cases.values()
    original = {c.images[0].name: c.derived.of if c.derived else c.id for c in cases if not c.control}
    order = [original.get(name, place) for place, name in enumerate(journalled)]
    assert len(order) == len(study.verified.calls) and all(a != b for a, b in zip(order, order[1:]))
    assert any("remembered" in caveat for caveat in study.caveats)


def test_a_person_stands_beside_a_model_and_is_not_asked_again_on_reuse(screens, tmp_path):
    asked = {"probes": "letter_size", "n": 4}
    first = eyechart.run(**asked, models="person:script", output=tmp_path / "first")
    both = ["person:script", lambda image, prompt: "E"]
    second = eyechart.run(**asked, models=both, reuse=[first], output=tmp_path / "second")
    assert len(screens) == 4 and len(second.score.models) == 2
    assert not any("remembered" in caveat for caveat in second.caveats)


@pytest.mark.parametrize("name", BUILT_IN)
def test_each_button_of_a_probe_is_read_as_its_option(name):
    probe = eyechart.load_probe(name)
    sample = probe.completed(next(iter(probe.generate(2, 0))))
    options = sample.options if sample.kind == "choice" else ("yes", "no") * (sample.kind == "yes_no")
    buttons = choice_buttons(sorted(options))
    assert len({button.key for button in buttons}) == len(options)
    for button in buttons:
        assert eyechart.check(sample, button.value) == (
            "correct" if button.text == sample.answer else "wrong"
        )
