"""Tests adaptive sources and degradations through every output."""

from random import Random

import pytest
from matplotlib.text import Text

from benchmarks.calibration import guess, probe_cases, sees_to, simulate
from eyechart.analysis.analyse import analyse, analysis_json
from eyechart.analysis.compare import compare, comparison_json
from eyechart.analysis.figures import error_bars, heat_maps, prompt_invariance, trade_offs
from eyechart.analysis.frames import summary_frame
from eyechart.analysis.overview import overviews
from eyechart.analysis.sections import sections
from eyechart.analysis.threshold_figures import cards, difficulty_curves
from eyechart.core.records import Derived, Ladder
from eyechart.summary.wording import fitted_text
from tests.support.studies import make_score

WORDINGS = sorted({case.factors["wording"] for case in probe_cases("touching", 30)[1]})


def worded(rng, case):
    """It sees to 3 px, but only guesses at one of the wordings."""
    return (guess if case.factors["wording"] == WORDINGS[0] else sees_to(3))(rng, case)


@pytest.fixture(scope="module")
def exam():
    return simulate(Random(0), [sees_to(0.9), sees_to(14), guess], ["touching"], 128, adaptive=True)


def words(drawing):
    return [text.get_text() for text in drawing.figure.findobj(Text)]


def test_an_adaptive_source_has_thresholds_and_no_accuracy(exam):
    analysis = analyse([exam])
    assert [table.title for table in sections(analysis)] == [
        "Thresholds",
        "Each model against each other one",
        "Accuracy by level: touching",
    ]
    assert {finding.kind for finding in analysis.findings} == {"cliff", "model"}
    assert not any(
        " is right in " in text or " scores " in text
        for text in (*analysis.observations, *(f.text for f in analysis.findings))
    )
    assert [
        drawing
        for kind in (heat_maps, prompt_invariance, error_bars, trade_offs)
        for drawing in kind(analysis)
    ] == []
    assert {group["accuracy"] for group in analysis_json(analysis)["groups"]} == {None}
    assert summary_frame([exam]).accuracy.isna().all()


def test_the_card_gives_each_threshold_or_says_that_the_question_was_not_followed(exam):
    (card,) = cards(analyse([exam]))
    keen, dim, _ = exam.thresholds
    assert {"gap (px)", fitted_text(keen.threshold), fitted_text(dim.threshold)} <= set(words(card))
    assert words(card).count("did not follow the question") == 1
    lines = [line.get_xdata() for line in card.figure.axes[0].lines]
    assert lines[0][0] < lines[1][0] < lines[0][1]
    assert lines[1][0] > lines[3][0] and len(lines) == 4


def test_adaptive_runs_are_compared_by_their_thresholds(exam):
    result = comparison_json(compare([exam], ["model-1", "model-0"]))
    assert (result["accuracy_a"], result["difference"], result["calls"]) == (None, None, [])
    assert [pair["better"] for pair in result["thresholds"]] == ["B"]
    assert [pair.better for pair in compare([exam, exam]).thresholds] == [None] * 3


def test_of_two_models_that_follow_no_question_neither_sees_furthest():
    (overview,) = overviews(analyse([simulate(Random(0), [guess, guess], ["acuity"], 32, adaptive=True)]))
    assert overview.answer == "No threshold could be measured."


def test_a_wording_is_tested_within_levels():
    analysis = analyse([simulate(Random(0), [worded], ["touching"], 384, adaptive=True)])
    (text,) = (finding.text for finding in analysis.findings if "wording" in finding.text)
    assert "points when wording is" in text
    assert "%" not in text


def test_a_degradation_is_held_against_the_clean_accuracy(tmp_path):
    clean = [{"kind": "text", "answer": f"w{n}", "image": None, "question": str(n)} for n in range(20)]
    copies = [
        {
            **case,
            "probe": "toy+blur",
            "derived": Derived(f"case-{n}", "blur", blur),
            "factors": {"blur": blur},
        }
        for n, case in enumerate(clean)
        for blur in (1, 2, 4, 8, 16)
    ]

    def reply(case, arm, rep):
        return case.answer if int(case.question) < 12 and case.factors.get("blur", 0) < 8 else "no"

    blurred = {"difficulty": "blur", "ladder": Ladder([1, 2, 4, 8, 16], "px", of="toy")}
    analysis = analyse([make_score(tmp_path, clean + copies, reply, probes={"toy+blur": blurred})])
    (cliff,) = (finding for finding in analysis.findings if finding.kind == "cliff")
    assert "toy+blur: falls under 32% at blur 5." in cliff.text
    tables = {table.title: table.rows for table in sections(analysis)}
    assert [row[0] for row in tables["Accuracy"]] == ["toy"]
    assert tables["Accuracy by level: toy+blur"][0] == ("clean", "60.0% (12 of 20)")
    (drawing,) = difficulty_curves(analysis)
    assert (drawing.name, list(drawing.figure.axes[0].lines[-2].get_ydata())) == ("degradation", [0.6, 0.6])
    assert list(drawing.figure.axes[0].lines[-1].get_ydata()) == [0.05, 0.05]  # the baseline
