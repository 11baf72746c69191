"""Tests runs without answers, and the table that labelling writes. A script answers, without a server."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

from eyechart import api
from eyechart.errors import InputError
from eyechart.page.screen import FINISH, SKIP, UNDO, Answer
from eyechart.page.server import Page
from eyechart.run.models import load_model
from tests.conftest import ROOT

CRACKED = "Is it cracked?"


@pytest.fixture(autouse=True)
def photos(eyechart):
    """Makes four JPEGs that lie on their sides. Each is known by its shade."""
    Path("photos/more").mkdir(parents=True)
    turned = Image.Exif()
    turned[0x0112] = 6
    for number, name in enumerate(("0.jpg", "1.JPG", "2.jpg", "more/3.jpg")):
        Image.new("RGB", (200, 400), (number * 50,) * 3).save(f"photos/{name}", exif=turned)
    Path("photos/notes.txt").write_text("no image")


@pytest.fixture
def label(monkeypatch):
    """Gives the answers in turn, and then finishes. A number presses that button. Returns the screens."""

    def run(source, *answers, output="labels.csv", **settings):
        screens, left = [], iter(answers)

        def ask(page, screen):
            screens.append(screen)
            answer = next(left, FINISH)
            answer = answer() if callable(answer) else answer
            if answer in (UNDO, SKIP, FINISH):
                return Answer(None, answer, 1, 1)
            return Answer(screen.buttons[answer].value if type(answer) is int else answer, None, 1, 1)

        monkeypatch.setattr(Page, "ask", ask)
        api.label(source, output=output, **settings)
        return screens

    return run


def saying(name, *replies, asked=None):
    def model(image, prompt):
        (asked if asked is not None else []).append(name)
        return replies[round(image.getpixel((0, 0))[0] / 50)]

    return load_model(model, name=name, revision="1", coordinates="pixels")


def rows(name="labels.csv"):
    with open(name, encoding="utf-8-sig", newline="") as file:
        return {row["id"]: row for row in csv.DictReader(file)}


def cases_of(table, output):
    return api.register(cases=table, output=output).verified.registration.cases


def test_a_folder_is_run_unscored_then_labelled_and_scored_with_no_new_call(eyechart, label):
    asked = []
    models = [
        saying("a", "Yes.", "no", "no", "yes", asked=asked),
        saying("b", "yes", "No", "yes", "Eh", asked=asked),
    ]
    first = api.run(cases="photos", question=CRACKED, models=models, output="first")
    assert {scored.outcome for scored in first.score.scored} == {"unscored"} and not first.gate(0)
    printed = json.loads(eyechart("score", "first", "--json").out)
    assert printed["accuracy"] is None
    assert [row["case"] for row in printed["disagreements"]] == ["2.jpg", "more/3.jpg"]
    assert "disagree on 2 of the 4 cases" in eyechart("score", "first").out

    screens = label("first", "yes", "yes", "yes", "no")
    assert [screen.title for screen in screens[:4]] == ["2.jpg", "more/3.jpg", "0.jpg", "1.JPG"]
    assert [(button.text, button.note) for button in screens[0].buttons] == [("no", "a"), ("yes", "b")]
    second = api.run(cases="labels.csv", models=models, reuse=[first], output="second")
    assert len(asked) == 8 and [tally.correct for tally in second.score.models.values()] == [3, 3]
    assert any("after their replies were seen" in caveat for caveat in second.caveats)


@pytest.mark.parametrize(
    ("kind", "one", "same", "other"),
    [
        ("count", "3", "There are three.", "4"),
        ("text", "Acme", "ACME.", "Ajax"),
        ("contains", "Acme", "acme", "Ajax"),
        ("vqa", "a dog", "Dog", "cat"),
        ("amount", "€12.50", "12.5 EUR", "€13"),
        ("date", "2026-03-14", "14 March 2026", "15 March 2026"),
        ("time", "3:45", "a quarter to four", "4:45"),
        ("box", "[10, 10, 100, 100]", "[11, 10, 100, 101]", "[200, 10, 300, 100]"),
        ("boxes", "[[10, 10, 100, 100]]", "[[11, 10, 100, 101]]", "[]"),
        ("graded", "A dog.", "A dog.", "A cat."),
    ],
)
def test_replies_agree_as_a_reply_and_an_answer_would_and_one_key_accepts_one(
    eyechart, label, kind, one, same, other
):
    models = [saying("a", *[one] * 4), saying("b", same, other, same, same)]
    api.run(cases="photos", question="What?", kind=kind, models=models, output="first")
    printed = json.loads(eyechart("score", "first", "--json").out)
    assert [row["case"] for row in printed["disagreements"]] == ["1.JPG"]
    assert eyechart("score", "first").status == eyechart("report", "first", "-o", "table.md").status == 0
    assert label("first", 0)[0].buttons[0].key
    second = api.run(cases="labels.csv", models=models, reuse=["first"], output="second")
    assert [scored.outcome for scored in second.score.scored] == (
        ["correct", "wrong"] if kind != "graded" else ["unscored"] * 2
    )


def test_an_unscored_study_has_a_report_and_an_export(eyechart):
    api.run(
        cases="photos", question=CRACKED, control="blind", models=lambda image, prompt: "no", output="first"
    )
    for command in (
        ("report", "-o", "a.html"),
        ("report", "-o", "a.csv"),
        ("analyse",),
        ("plot", "-o", "figures"),
        ("verify",),
    ):
        assert eyechart(command[0], "first", *command[1:]).status == 0
    assert eyechart("compare", "first", "first", "--fail-if-worse").status == 3
    assert eyechart("judge", "first", "--rubric", "correct", "--dry-run").status == 2
    for flags in (("--degrade", "blur"), ("--circular",), ("--training", "2")):
        assert eyechart("register", "--cases", "photos", "--question", CRACKED, *flags, "-o", "x").status == 2


def test_a_table_whose_answers_may_be_under_another_header_is_told_so(eyechart):
    Path("cases.csv").write_text("image,question,truth\nphotos/0.jpg,How many?,3")
    assert "--column answer=HEADER" in eyechart("register", "--cases", "cases.csv", "-o", "study").err


def test_a_likely_typo_comes_first_and_the_other_rows_stay(label):
    typed = ("0.jpg,1", "1.JPG,2", "2.jpg,33", "more/3.jpg,4")
    Path("photos/cases.csv").write_text("\n".join(["image,answer", *typed]))
    models = [saying("a", "1", "2", "3", "4"), saying("b", "1", "5", "three", "4")]
    api.run(cases="photos/cases.csv", question="How many?", models=models, output="first")
    screens = label("first", 1)
    assert [screen.title for screen in screens] == ["2.jpg", "1.JPG"]
    assert [(button.text, button.note) for button in screens[0].buttons] == [
        ("33", "the table"),
        ("3", "a, b"),
    ]
    assert [(row["answer"], row["labelled"][:4]) for row in rows().values()] == [
        ("1", ""),
        ("2", ""),
        ("3", "seen"),
        ("4", ""),
    ]
    second = api.run(cases="labels.csv", models=models, reuse=["first"], output="second")
    assert any(caveat.endswith("were seen: 2.jpg") for caveat in second.caveats)


def test_each_answer_is_saved_at_once_and_can_be_undone_and_the_same_command_goes_on(label):
    saved = []

    def after_looking(answer):
        return lambda: saved.append([row["answer"] for row in rows().values()]) or answer

    label(
        "photos",
        "=1+1",
        after_looking("29,09"),
        after_looking(UNDO),
        after_looking(SKIP),
        "7",
        question="Total?",
    )
    assert saved == [[" =1+1"], [" =1+1", "29.09"], [" =1+1"]]
    screens = label("photos", '{"shop": "Acme", "total": 3.5}', question="Total?")
    assert [screen.title for screen in screens] == ["1.JPG", "more/3.jpg"]
    cases = cases_of("labels.csv", "study")
    assert [case.answer for case in cases.values()] == ["=1+1", {"shop": "Acme", "total": 3.5}, 7]
    assert rows()["0.jpg"]["image"] == "photos/0.jpg"


def test_what_is_no_answer_is_asked_again(label):
    screens = label("photos", "many", "3", question="How many?")
    assert screens[1].title == "0.jpg" and "many" in screens[1].problem and len(rows()) == 1


def test_a_box_is_written_in_the_pixels_of_the_upright_photograph(label):
    label("photos", [[0.25, 0.1, 0.5, 0.9]], question="Where?", kind="point", max_side=100)
    assert rows()["0.jpg"]["answer"] == "[100, 20, 200, 180]"


def test_the_empty_answers_of_a_table_come_first_and_half_a_pair_is_no_pair(eyechart, label):
    typed = ("photos/0.jpg,red,,north", "photos/1.JPG,,p,south", "photos/2.jpg,,p,south")
    Path("cases.csv").write_text("\n".join(["image,answer,pair,site", *typed]))
    assert eyechart("register", "--cases", "cases.csv", "--question", "Which?", "-o", "x").status == 2
    label("cases.csv", "blue", question="Which?", options="red|blue")
    cases = cases_of("labels.csv", "study").values()
    assert [(case.answer, case.pair, case.factors["site"]) for case in cases] == [
        ("red", None, "north"),
        ("blue", None, "south"),
    ]
    label("cases.csv", "red", question="Which?", options="red|blue")
    assert [row["pair"] for row in rows().values()] == ["", "p", "p"]


def test_it_overwrites_nothing_that_it_did_not_write(label):
    Path("mine.csv").write_text("id,image,question,answer,kind,labelled\n")
    label("photos", "yes", question=CRACKED)
    before = {path: path.read_bytes() for path in Path().glob("*.csv")}
    for output, question in (("mine.csv", CRACKED), ("labels.csv", "Is it red?"), ("labels.xlsx", CRACKED)):
        with pytest.raises(InputError):
            label("photos", "yes", question=question, output=output)
    assert before == {path: path.read_bytes() for path in Path().glob("*.csv")}
    with pytest.raises(InputError, match="changed by something else"):
        label("photos", lambda: Path("labels.csv").write_text("edited") and "no", question=CRACKED)
    assert Path("labels.csv").read_text() == "edited"


def test_going_on_follows_a_replaced_picture_and_a_corrected_answer(label):
    table = "image,question,answer\nphotos/0.jpg,How many?,1\nphotos/2.jpg,How many?,{}\n"
    Path("cases.csv").write_text(table.format(2))
    label("cases.csv", "7")
    assert [screen.title for screen in label("cases.csv")] == ["photos/2.jpg"]
    Path("cases.csv").write_text(table.format(22))
    Image.new("RGB", (9, 9)).save("photos/0.jpg")
    assert label("cases.csv", "8")[0].title == "photos/0.jpg"
    assert [row["answer"] for row in rows().values()] == ["8", "22"]


def test_labels_with_other_options_are_not_mixed(label):
    label("photos", "yes", question=CRACKED)
    with pytest.raises(InputError, match="other images or questions"):
        label("photos", "a", question=CRACKED, options="a|b")


ODD_ROWS = [
    {
        "question": "Which?",
        "answer": "B",
        "options": ["a|b", "c"],
        "kind": "letter",
        "hint": "Look.",
        "site": "north",
    },
    {"question": "Is <image 2> like <image 1>?", "answer": "no", "image": "photos/0.jpg|photos/2.jpg"},
    {"question": "-3 + 1?", "answer": -2, "tolerance": "2%", "image": "none", "system": "Be brief."},
    {"question": "Code?", "answer": ["a|b", "c"], "kind": "contains", "licence": "CC0"},
    {"question": "What?", "answer": ["dog", "dog", "pup", "hound"]},
    {"question": "Total?", "answer": "$8,340"},
    {"question": "What?", "pattern": "dog|pup"},
    {"question": "Date?", "answer": "03/04/2026", "date_order": "day-first"},
    {"question": "Box.", "answer": [100, 200, 300, 400], "kind": "box", "coordinates": "yx-1000"},
    {"question": "Boxes.", "answer": [[1, 2, 33, 44], [5.5, 6, 77, 88]], "kind": "boxes", "order": "fixed"},
    {
        "question": "JSON?",
        "answer": {"items": [{"id": "007", "price": "€3"}], "tags": [], "paid": True, "n": None},
    },
    {"question": "JSON list?", "answer": ["x", 2], "kind": "json", "order": "any"},
]


@pytest.mark.parametrize("table", ["odd.json", "receipts.csv"])
def test_a_study_s_table_gives_the_same_cases_again(label, table):
    Path("odd.json").write_text(json.dumps([{"image": "photos/0.jpg", **row} for row in ODD_ROWS]))
    if table == "receipts.csv":
        subprocess.run([sys.executable, ROOT / "examples/receipts.py", "2"], check=True)
    before = cases_of(table, "first")
    label("first", "B" if table == "odd.json" else 0)

    def essence(case):
        parts = [getattr(part, "name", part) for part in case.parts]
        return case._replace(parts=parts)

    assert list(map(essence, cases_of("labels.csv", "second").values())) == list(
        map(essence, before.values())
    )
