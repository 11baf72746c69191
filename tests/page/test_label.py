"""Labelling in the browser. Whoever answers here is a script."""

import pytest
from PIL import Image

import eyechart
from eyechart.run.models import load_model
from tests.support.browser import CTRL
from tests.support.sitting import DESKTOP, PHONE

MARKUP = '<img src=x onerror="window.ran=1">'


@pytest.fixture(autouse=True)
def photos(tmp_path):
    (tmp_path / "photos").mkdir()
    for number in range(4):
        Image.new("RGB", (2000, 1000), (number * 50, 120, 200)).save(tmp_path / f"photos/{number}.jpg")


def run_two(tmp_path, first, second, **asked):
    models = [
        load_model(lambda *_, r=reply: r, name=name) for name, reply in (("one", first), ("two", second))
    ]
    eyechart.run(cases=tmp_path / "photos", models=models, output=tmp_path / "study", **asked)


def answers(tmp_path):
    study = eyechart.register(cases=tmp_path / "labels.csv", output=tmp_path / "labelled")
    return [case.answer for case in study.verified.registration.cases.values()]


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_labelling_lasts_through_a_reload_a_second_tab_and_a_killed_server(sit, browser, tmp_path, size):
    def act(button, key, **options):
        return page.tap(button) if size is PHONE else page.press(key, **options)

    run_two(tmp_path, MARKUP, "Ajax", question="Which maker is named?")
    page = sit("label", "study", "-o", "labels.csv").open(browser, size)
    page.look("label-text")
    act("Ajax", "ArrowRight")
    act("Undo", "z", modifiers=CTRL)
    act("<img", "ArrowLeft")
    browser.reload()
    assert page.settle().text("h1") == "1.jpg" and not browser.run("window.ran")
    first_tab = browser.tab
    browser.new_tab()
    page.open(browser, size).type("Acme")
    browser.tab = first_tab
    browser.send("Page.bringToFront")
    act("Ajax", "ArrowRight")
    assert "another tab" in page.text("#problem")
    page.kill()
    page = sit("label", "study", "-o", "labels.csv").open(browser, size)
    assert page.text("#count") == "2 of 4"
    act("Skip", "Escape")
    act("Ajax", "ArrowRight")
    page.look("label-last")
    act("Finish", "Enter")
    assert page.end()[0] == 0 and answers(tmp_path) == [MARKUP, "Acme", "Ajax"]


@pytest.mark.parametrize("size", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_boxes_are_accepted_or_drawn(sit, browser, tmp_path, size):
    offered = "[[100, 100, 500, 500]]", "[[900, 200, 1500, 800], [100, 600, 300, 900]]"
    run_two(tmp_path, *offered, question="Where are the cracks?", kind="boxes", coordinates="pixels")
    page = sit("label", "study", "-o", "labels.csv").open(browser, size)
    page.press("1")
    page.drag((0.1, 0.1), (0.2, 0.2), (0.3, 0.9))
    page.press("Backspace")
    page.drag((0.8, 0.2), (0.85, 0.3), (0.9, 0.6))
    page.look("label-boxes")
    page.tap("Answer")
    page.press("Enter")
    page.tap("Finish")
    assert page.end()[0] == 0
    accepted, drawn, none = answers(tmp_path)
    assert (accepted, none) == ([[0.05, 0.1, 0.25, 0.5]], [])
    assert drawn == [pytest.approx([0.8, 0.2, 0.9, 0.6], abs=0.01)]


def test_a_folder_is_labelled_with_one_key_and_ctrl_c_keeps_the_table(sit, browser, tmp_path):
    page = sit("label", "photos", "--question", "Is it cracked?", "-o", "labels.csv").open(browser)
    page.look("label-choice")
    page.press("y", "N")
    page.process.send_signal(2)
    assert page.end()[0] == 0 and answers(tmp_path) == ["yes", "no"]
