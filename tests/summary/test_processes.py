import sys

import pytest

from eyechart.core.score import read_reply
from eyechart.summary import processes, score
from tests.support.studies import make_score

REPLIES = ["So there are 4.", "The answer is 5.", "I cannot tell \ud800.", None]


@pytest.fixture
def study(tmp_path):
    def reply(case, arm, rep):
        return REPLIES[rep % 4] and f"Look {'again and ' * (20 + rep)}again.\n{REPLIES[rep % 4]}"

    return make_score(tmp_path / "s", [{"kind": "count", "answer": 4}], reply, reps=24).study


@pytest.mark.parametrize(
    ("told", "read_here"),
    [
        ({}, 0),
        ({"executable": "false"}, 18),
        ({"executable": "no-such-python"}, 18),
        ({"executable": None}, 18),
        ({"frozen": True}, 18),
    ],
)
def test_long_replies_get_the_same_marks_on_several_cores_or_else_are_read_here(
    study, monkeypatch, told, read_here
):
    alone, here = score.Score(study).scored, []
    monkeypatch.setattr(score, "read_reply", lambda *asked: here.append(asked) or read_reply(*asked))
    monkeypatch.setattr(score, "MOST_ON_ONE_CORE", 0)
    monkeypatch.setattr(score.os, "cpu_count", lambda: 2)
    monkeypatch.setattr(processes, "SHARE", 12)
    monkeypatch.setattr(processes, "FEWEST", 2)
    for name, value in told.items():
        monkeypatch.setattr(sys, name, value, raising=False)
    assert score.Score(study).scored == alone
    assert [each.outcome for each in alone[:4]] == ["correct", "wrong", "unreadable", "error"]
    assert len(here) == read_here
