import json
from pathlib import Path

import pytest

from eyechart.core.records import Derived, Target
from eyechart.summary.circular import circular
from eyechart.summary.ranking import cost
from tests.support.studies import make_score, make_study


def test_a_gate_lists_the_misses_and_says_when_the_study_is_too_small(eyechart):
    make_study(Path("s"), [{"kind": "count", "answer": 1 + (n == 3)} for n in range(50)], lambda *_: "1")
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
        out.index("python:m1  50 of 50") < out.index("python:m2   0 of 50") < out.index("eyechart report s")
    )
