import json
from pathlib import Path
from random import Random

import pytest

from benchmarks.calibration import guess, sees_to, simulate
from eyechart.core.records import Derived, Target
from eyechart.summary.circular import circular
from eyechart.summary.costs import cost
from eyechart.summary.export import score_json
from eyechart.summary.results import Results
from eyechart.summary.scorecard import scorecard
from tests.support.studies import make_score, make_study


def ranked(*scores):
    (ranking,) = Results(scores).rankings
    return ranking.rows


def test_a_gate_lists_the_misses_and_says_when_the_study_is_too_small(eyechart):
    make_study(
        Path("s"),
        [{"kind": "count", "answer": n} for n in range(50)],
        lambda case, *_: str(case.answer + (case.answer == 3)),
    )
    failed = eyechart("score", "s", "--min-accuracy", "99%")
    assert failed.status == 4 and "case-3" in failed.out and "too small to tell" in failed.out
    passed = eyechart("score", "s", "--min-accuracy", "0.5", "--json")
    assert passed.status == 0 and "too small" not in passed.err
    assert json.loads(passed.out)["models"][0]["accuracy"] == 0.98
    assert eyechart("score", "s", "--min-accuracy", "90").status == 2


@pytest.mark.parametrize("price", [None, "1", {"input": "1", "output": 2}, {"input": -1, "output": 2}])
def test_a_price_that_is_none_gives_no_cost(price):
    assert cost(price, 10, 10) is None
    assert cost({"input": 2, "output": 10}, 1_000_000, 100_000) == 3


@pytest.mark.parametrize(
    ("reply", "share", "liked"), [(lambda case, *_: case.answer, 1, None), (lambda *_: "B", 0, "B")]
)
def test_rotations_show_a_liking_for_a_position(tmp_path, reply, share, liked):
    cases = [
        {
            "id": f"{number}-{turn}",
            "targets": (Target("letter", "ABC"[turn], ("x", "y", "z")),),
            "kind": "letter",
            "derived": Derived(f"{number}-0", "circular", turn) if turn else None,
        }
        for number in range(12)
        for turn in range(3)
    ]
    score = make_score(tmp_path, cases, reply)
    found = circular(score, ("python:toy", "toy", "default"))
    assert (score.headline.planned, found.accuracy, found.liked) == (12, share, liked)


def test_a_study_is_found_by_the_start_of_its_id(eyechart):
    make_study(Path("runs/one"))
    study_id = json.loads(eyechart("score", "runs/one", "--json").out)["id"]
    short, whole = (json.loads(eyechart("score", name, "--json").out) for name in (study_id[:12], study_id))
    assert [(each["id"], each["pinned"]) for each in (short, whole)] == [(study_id, False), (study_id, True)]
    assert "no study" in eyechart("score", "0" * 12).err


def test_the_best_model_comes_first(eyechart):
    cases = [{"kind": "count", "answer": 1}] * 50
    make_study(Path("s"), cases, lambda case, arm, rep: arm.model.name[-1], models=("python:m2", "python:m1"))
    out = eyechart("score", "s").out
    assert (
        out.index("python:m1    100.0%") < out.index("python:m2      0.0%") < out.index("eyechart report s")
    )


def test_an_adaptive_study_is_ranked_by_reach():
    score = simulate(Random(0), [guess, sees_to(0.9), sees_to(14)], ["touching"], 128, adaptive=True)
    assert [row["model"][-1] for row in ranked(score)] == ["1", "2", "0"]
    dim, keen, middling = (model["reach"] for model in score_json(score)["models"])
    assert dim is None and 0 < middling < keen < 1
    printed = "\n".join(scorecard(score))
    assert printed.index("Reach") < printed.index("model-1") < printed.index("model-2")


def test_unequal_trials_are_ranked_with_equal_weights(tmp_path):
    cases = [{"kind": "count", "answer": 1, "probe": probe} for probe in ("often", "once", "once")]

    def reply(case, arm, rep):
        return str(int(arm.model.name == f"python:{case.source}"))

    score = make_score(tmp_path, cases, reply, models=("python:often", "python:once"))
    repeated = [
        each._replace(call=each.call._replace(arm=each.call.arm._replace(reps=5), rep=rep))
        for each in score.scored
        if each.call.case.source == "often"
        for rep in range(5)
    ]
    score.scored = repeated + [each for each in score.scored if each.call.case.source == "once"]
    assert [model["accuracy"] for model in score_json(score)["models"]] == [5 / 7, 2 / 7]
    assert [model["equal_weight_accuracy"] for model in score_json(score)["models"]] == [1 / 3, 2 / 3]
    assert [(row["model"], row["measure"].estimate) for row in ranked(score)] == [
        ("python:once", 2 / 3),
        ("python:often", 1 / 3),
    ]
