import json

import pytest

from eyechart.core.score import tally_of
from tests.support.studies import make_score, make_study

CASES = [{"kind": "count", "answer": 3}, {"kind": "count", "answer": 5}]


@pytest.fixture
def pin(tmp_path):
    """Pins a study with one miss as `toy`, with the given changes to its tally."""
    result = make_score(tmp_path / "evidence/toy", CASES, lambda *_: "3")

    def write(**tally):
        entry = {
            "pins": {"manifest.json": f"sha256:{result.study.id}"},
            "tally": tally_of(result.scored) | tally,
        }
        (tmp_path / "manifest.json").write_text(json.dumps({"format": 1, "studies": {"toy": entry}}))

    write()
    return write


def test_with_no_arguments_the_pinned_studies_are_scored(eyechart, pin):
    status, out, _ = eyechart("score")
    assert status == 0
    assert "read 3, expected 5" in out
    assert "unpinned" not in out
    assert out.endswith("1 of 2 answers matched\n")


@pytest.mark.parametrize("tally", [{"correct": 2}, {"planned": 3}, {"outcomes_sha256": "0" * 64}])
@pytest.mark.parametrize("study", ["toy", "evidence/toy"])
def test_a_pinned_tally_that_does_not_hold_fails(eyechart, pin, tally, study):
    pin(**tally)
    status, out, err = eyechart("score", study)
    assert (status, out) == (1, "")
    assert f"{next(iter(tally))}: pinned" in err


def test_json_has_the_documented_keys(eyechart, pin):
    shown = json.loads(eyechart("score", "toy", "--json").out)
    assert (shown["study"], shown["pinned"], shown["complete"], shown["planned"]) == ("toy", True, True, 2)
    assert list(shown["outcomes"]) == ["correct", "wrong", "unreadable", "truncated", "refused", "error"]
    assert shown["groups"][0].keys() >= {
        "model",
        "probe",
        "prompt",
        "accuracy",
        "interval",
        "pair_consistency",
    }


def test_calls_are_a_json_line_each(eyechart, pin):
    calls = [json.loads(line) for line in eyechart("score", "toy", "--calls").out.splitlines()]
    assert [(call["reply"], call["read"], call["expected"], call["outcome"]) for call in calls] == [
        ("3", 3, 3, "correct"),
        ("3", 3, 5, "wrong"),
    ]


def test_a_folder_wins_over_a_pinned_name(eyechart, pin, tmp_path):
    make_study(tmp_path / "toy", CASES)
    out = eyechart("score", "toy").out
    assert "unpinned" in out
    assert "2 of 2 answers matched" in out


def test_a_study_scores_from_inside_its_own_folder(eyechart, tmp_path):
    make_study(tmp_path)
    assert eyechart("score", ".").status == 0


def test_an_incomplete_study_shows_a_range_and_exits_3(eyechart, tmp_path):
    status, out, _ = eyechart(
        "score", make_study(tmp_path / "s", CASES, lambda c, *_: "3" * (c.answer == 3) or None)
    )
    assert status == 3
    assert "50.0% to 100.0%" in out
    assert "matched" not in out


def test_a_large_study_gets_only_a_table(eyechart, tmp_path):
    out = eyechart("score", make_study(tmp_path / "s", CASES, reps=30)).out
    assert "case-0" not in out
    assert "60 of 60 answers matched" in out


def test_replies_cannot_drive_the_terminal(eyechart, tmp_path):
    study = make_study(tmp_path / "s", CASES, lambda *_: "\x1b[2J\x9b\u202e\ud800\n9 of 9")
    for flags in ([], ["--calls"]):
        assert all(line.isprintable() for line in eyechart("score", study, *flags).out.split("\n"))


@pytest.mark.parametrize(
    ("argv", "said"),
    [
        (["score", "tay"], "did you mean 'toy'?"),
        (["scor"], "did you mean 'score'?"),
        (["score", "toy", "--id", "abc"], "64 hex digits"),
        (["score", "--id", "0" * 64], "exactly one STUDY"),
        (["score", "--manifest", "none.json"], "no such pins file"),
        (["score", "evidence"], "is not a study"),
        (["verify", "--fast"], "unrecognized arguments"),
    ],
)
def test_bad_usage_gets_one_line(eyechart, pin, argv, said):
    status, out, err = eyechart(*argv)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert said in err
