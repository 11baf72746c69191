"""Tests who is ahead in the ranking of one study or of several."""

from copy import copy
from random import Random

import pytest

from benchmarks.calibration import guess, sees_to, simulate
from eyechart.analysis.analyse import analyse, analysis_json
from eyechart.core.records import Mark, Response
from eyechart.summary.export import score_json
from eyechart.summary.results import Results
from tests.support.studies import make_score

COUNTS = [{"kind": "count", "answer": n, "image": None, "question": f"{n}?"} for n in range(40)]
LADDERS = ["touching", "acuity"]


def sight(**levels):
    """It sees each ladder to its level, and guesses on one that has none."""
    return lambda rng, case: (sees_to(levels[case.source]) if case.source in levels else guess)(rng, case)


def exam(*models, name="simulated", probes=LADDERS, **header):
    score = simulate(Random(name), models, probes, 96, adaptive=True, **header)
    score.name = name
    return score


@pytest.fixture(scope="module")
def three():
    return exam(sight(touching=1, acuity=8), sight(touching=1, acuity=8), sight(touching=16, acuity=8))


def test_a_model_gains_nothing_by_timing_out_on_its_weak_ladder():
    score = exam(sight(touching=1, acuity=24), sight(touching=1, acuity=24))
    twin = [row for row in score.scored if row.call.model == "model-1"]
    cut = [
        row._replace(call=row.call._replace(response=Response()), outcome="error", marks=(Mark("error"),))
        if row.call.case.source == "acuity"
        else row
        for row in twin
    ]
    whole = [
        row._replace(
            call=row.call._replace(arm=score.scored[0].call.arm._replace(source=row.call.case.source))
        )
        for row in twin
    ]
    score.scored = cut + whole
    (ranking,) = Results([score]).rankings
    assert [row["model"] for row in ranking.rows] == ["model-0", "model-1"]
    assert ranking.rows[0]["reach"] == ranking.rows[1]["reach"]
    assert "cannot be ranked" in analyse([score]).answers[0]


def test_a_model_gains_nothing_by_not_following_its_weak_ladder():
    score = exam(sight(touching=1), sight(touching=2, acuity=4))
    assert [fit.verdict for fit in score.thresholds].count("not_followed") == 1
    assert [row["model"] for row in score_json(score)["ranking"]] == ["model-1", "model-0"]


def test_a_winner_is_named_only_after_a_test(three):
    for row in score_json(three)["models"]:
        assert row["reach_interval"][0] < row["reach"] < row["reach_interval"][1]
    assert "not told apart" in analyse([three]).answers[0]
    assert analyse([three], models=["model-1", "model-2"]).answers[0].startswith("model-1 sees furthest")


def test_any_two_models_have_a_standing_on_any_ladder(three):
    pairs = analysis_json(analyse([three]))["pairs"]
    standings = {(row["probe"], row["model"][-1], row["other_model"][-1]): row["standing"] for row in pairs}
    assert len(standings) == 2 * 3 * 2
    told = {key: standing for key, standing in standings.items() if standing != "not told apart"}
    assert told == {
        **{("touching", keen, "2"): "ahead" for keen in "01"},
        **{("touching", "2", keen): "behind" for keen in "01"},
    }


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        ({"factor": "model", "direction": "lower", "level": "model-2"}, "confirmed"),
        ({"factor": "model", "direction": "higher", "level": "model-2"}, "contradicted"),
        ({"factor": "model", "direction": "higher", "level": "model-2", "probe": "acuity"}, "not shown"),
        ({"factor": "chance", "direction": "higher"}, "confirmed"),
        ({"factor": "chance"}, "confirmed"),
        ({"factor": "gap_px", "direction": "higher"}, "confirmed"),
    ],
)
def test_a_hypothesis_about_an_exam_is_tested(three, stated, verdict):
    score = copy(three)
    registration = three.study.registration._replace(hypotheses=[{"probe": "touching", **stated}])
    score.study = three.study._replace(contents=three.study.contents._replace(registration=registration))
    assert analyse([score]).findings[0].verdict == verdict


def test_a_guess_is_not_shown_to_beat_chance_on_an_exam():
    stated = [{"probe": "touching", "factor": "chance", "direction": "higher"}]
    assert analyse([exam(guess, hypotheses=stated)]).findings[0].verdict == "not shown"


def test_prompts_are_ranked_apart(tmp_path):
    def reply(case, arm, rep):
        limit = {("a", "default"): 40, ("a", "cot"): 0}.get((arm.model.name[-1], arm.prompt.id), 28)
        return str(case.answer if case.answer < limit else 99)

    score = make_score(tmp_path, COUNTS, reply, models=["python:a", "python:b"], prompts=["default", "cot"])
    rows = [(row["model"][-1], row["prompt"], row["accuracy"]) for row in score_json(score)["ranking"]]
    assert rows == [("a", "default", 1), ("b", "default", 0.7), ("b", "cot", 0.7), ("a", "cot", 0)]
    assert analyse([score]).answers[0].startswith("a, prompt default scores highest")


def test_time_and_tokens_leave_out_the_blind_controls(tmp_path):
    def reply(case, arm, rep):
        return {"text": "1", "finish_reason": "stop", "usage": {"input_tokens": 900 if case.control else 10}}

    score = make_score(
        tmp_path, [*COUNTS, *({**case, "of": f"case-{n}"} for n, case in enumerate(COUNTS))], reply
    )
    score.scored = [
        row._replace(call=row.call._replace(duration_ms=900 if row.call.case.control else 10))
        for row in score.scored
    ]
    shown = score_json(score)
    assert shown["models"][0]["latency_ms"] == {"median": 10, "p95": 10}
    assert (shown["ranking"][0]["input_tokens"], shown["usage"]["python:toy"]["input_tokens"]) == (
        400,
        36_400,
    )


def test_exams_that_share_a_ladder_are_one_ranking():
    dim, keen = (
        exam(sight(touching=16, acuity=8), name="dim"),
        exam(sight(touching=1), name="keen", probes=["touching"]),
    )
    other = exam(guess, name="other", probes=["maze"])
    analysis = analyse([dim, other, keen])
    together, apart = analysis.results.rankings
    assert [(row["study"], row["ladders"]["shared"]) for row in together.rows] == [("keen", 1), ("dim", 1)]
    assert [row["study"] for row in apart.rows] == ["other"]
    assert analysis.answers[0].startswith("model-0 (keen) sees furthest")
    long = exam(guess, name="long", probes=["touching", "acuity", "maze"])
    assert len(analyse([long, keen]).results.rankings) == 2


def test_studies_of_the_same_cases_are_one_table(eyechart, tmp_path):
    for name, right, cases in ("poor", 10, COUNTS), ("good", 35, COUNTS), ("other", 40, COUNTS[1:]):
        reply = lambda case, *_, right=right: str(case.answer if case.answer < right else 99)  # noqa: E731
        make_score(tmp_path / name, cases, reply, models=[f"python:{name}-model"])
    joint = eyechart("score", "poor", "other", "good").out.partition("One ranking of poor, good\n")[2]
    assert [line.split()[0] for line in joint.splitlines()] == [
        "Model",
        "python:good-model",
        "python:poor-model",
    ]
    assert "It is ahead of poor-model" in " ".join(eyechart("analyse", "poor", "good").out.split())
    eyechart("report", "poor", "good", "-o", "t.md")
    assert (tmp_path / "t.md").read_text().count("| good-model | poor-model |") == 1
