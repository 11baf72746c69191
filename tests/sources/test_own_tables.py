"""Features of a user's table that are built apart and used together."""

from pathlib import Path

import pytest
from PIL import Image

import eyechart as package
from eyechart.errors import InputError
from eyechart.summary.scorecard import call_table


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("L", (200, 100), 128).save("a.png")

    def write(header, rows):
        Path("t.csv").write_text("\n".join([f"image,{header}", *(f"a.png,{row}" for row in rows)]))
        return "t.csv"

    return write


def test_n_counts_the_calls_of_an_adaptive_table_and_not_its_rows(table):
    cases = table("question,answer,difficulty", [f"Word {n}?,x,{n // 10}" for n in range(40)])
    registration = package.register(cases=cases, adaptive=True, n=16, output="s").verified.registration
    ladder = registration.sources["cases"].ladder
    assert (len(registration.cases), list(ladder.levels), ladder.calls) == (40, [0, 1, 2, 3], 16)


def test_a_study_is_not_named_after_its_degraded_copies(table):
    study = package.register(cases=table("question,answer", ["Word?,x"]), degrade=["blur"], output="s")
    assert study.verified.registration.name == "cases"


def test_an_accepted_answer_has_no_character_errors(table):
    cases = table("question,answer,accepted", ["Paid how?,Visa,card", "And then?,Cash,cart"])
    study = package.run(cases=cases, models=[lambda image, prompt: "card"], output="s")
    assert study.score.headline.character_error_rate == (0 + 1 / 4) / 2


def test_a_missed_box_or_point_is_shown_in_pixels(table):
    cases = table("question,answer,kind", ['Box?,"20,10,60,50",box', 'Point?,"20,10,60,50",point'])
    replies = {"Box?": "[400, 100, 500, 500]", "Point?": "(900, 900)"}
    model = package.load_model(lambda image, prompt: replies[prompt], coordinates="xy-1000")
    score = package.run(cases=cases, models=[model], output="s").score
    listed = call_table(score, score.scored)
    assert "read [80, 10, 100, 50], expected [20, 10, 60, 50] px, overlap 0.0%" in listed
    assert "read [180, 90], expected [20, 10, 60, 50] px" in listed


def test_python_ranks_the_models_and_holds_them_to_a_minimum(table):
    models = [package.load_model(lambda image, prompt, said=said: said, name=said) for said in "yx"]
    cases = table("question,answer", ["A?,x", "B?,x", "C?,x", "D?,y"])
    study = package.run(cases=cases, models=models, output="s")
    assert study.ranking()[["model", "accuracy"]].values.tolist() == [["python:x", 0.75], ["python:y", 0.25]]
    assert study.reaches(0.25) is False  # each gives one answer, whatever it is asked
    seeing = package.run(cases=cases, models=[lambda image, prompt: "xy"[prompt == "D?"]], output="t")
    assert seeing.reaches(0.9) is True
    with pytest.raises(InputError, match="from 0 to 1"):
        study.reaches(90)


def test_a_missed_field_says_that_it_is_missing(table):
    cases = table("question,answer.total,accepted", ["As JSON?,5,"])
    score = package.run(cases=cases, models=[lambda image, prompt: '{"sum": 5}'], output="s").score
    assert "total: expected 5 (the field is missing)" in call_table(score, score.scored)


def test_an_empty_column_of_accepted_answers_is_no_factor(table, eyechart):
    registered = eyechart("register", "--cases", table("question,answer,accepted", ["A?,x,"]), "-o", "s")
    assert "answer, accepted" in registered.err and "factors" not in registered.err
