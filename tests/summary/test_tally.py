import pytest

from eyechart.core.score import tally_of
from eyechart.summary.export import score_json
from tests.support.studies import make_score

COUNT = {"kind": "count", "answer": 4}


def scripted(*replies):
    return lambda case, arm, rep: replies[int(case.id.split("-")[1])]


def test_each_reply_has_its_outcome(tmp_path):
    replies = ["4", "5", "I cannot tell.", {"text": "Let me look at", "finish_reason": "length"}, None]
    result = make_score(tmp_path, [COUNT] * 5, scripted(*replies))
    outcomes = [each.outcome for each in result.scored]
    assert outcomes == ["correct", "wrong", "unreadable", "truncated", "error"]


def test_an_error_leaves_a_range_and_no_figure(tmp_path):
    shown = score_json(make_score(tmp_path, [COUNT] * 4, scripted("4", "4", "3", None)))
    group = shown["groups"][0]
    assert (shown["complete"], shown["accuracy"], shown["accuracy_range"]) == (False, None, (0.5, 0.75))
    assert group["accuracy"] is group["interval"] is group["soft_score"] is None


def test_unreadable_replies_count_against_accuracy(tmp_path):
    assert make_score(tmp_path, [COUNT] * 2, scripted("4", "Hmm.")).headline.accuracy == 0.5


def test_pairs(tmp_path):
    cases = [
        {"kind": "yes_no", "answer": answer, "pair": pair} for pair in "abcd" for answer in ("yes", "no")
    ]
    tally = make_score(tmp_path, cases, scripted("yes", "no", "yes", "yes", "no", "no", "?", "?")).headline
    assert (tally.pair_consistency, tally.pair_unchanged) == (0.25, 0.5)


def test_controls_are_tallied_apart(tmp_path):
    cases = [COUNT, {**COUNT, "of": "case-0"}]
    shown = score_json(make_score(tmp_path, cases, scripted("4", "0")))
    assert (shown["planned"], shown["accuracy"]) == (1, 1.0)
    assert shown["controls"][0]["accuracy"] == 0.0


def test_chance_and_best_constant(tmp_path):
    cases = [
        {"kind": "choice", "options": ["red", "tan", "blue", "pink"], "answer": a}
        for a in ("red", "tan", "tan")
    ]
    tally = make_score(tmp_path, cases).headline
    assert (tally.chance, tally.best_constant) == (0.25, ("tan", pytest.approx(2 / 3)))


def test_best_constant_allows_for_tolerance(tmp_path):
    cases = [{"kind": "number", "answer": answer, "tolerance": "1"} for answer in (50, 50, 1, 2, 3)]
    assert make_score(tmp_path, cases).headline.best_constant == (2, 0.6)


def test_the_familiar_answer_has_a_rate(tmp_path):
    cases = [{"kind": "count", "answer": 9, "lures": {"familiar answer": [8]}}] * 4
    assert make_score(tmp_path, cases, scripted("8", "9", "7", "8")).headline.lure_rates == {
        "familiar answer": 0.5
    }


def test_two_changes_that_cancel_change_the_pinned_form(tmp_path):
    first = tally_of(make_score(tmp_path / "a", [COUNT] * 2, scripted("4", "5")).scored)
    second = tally_of(make_score(tmp_path / "b", [COUNT] * 2, scripted("5", "4")).scored)
    assert first["correct"] == second["correct"]
    assert first["outcomes_sha256"] != second["outcomes_sha256"]


def test_a_mixed_table_keeps_each_kind_s_partial_score_apart(tmp_path, eyechart):
    make_score(tmp_path / "s", [{"kind": "vqa", "answer": ["red"]}, COUNT, COUNT], scripted("blue", "4", "3"))
    assert "VQA accuracy 0.0% closeness of counts 87.5%" in " ".join(eyechart("score", "s").out.split())
