import json
from copy import deepcopy

import pytest

from eyechart.core.records import Example, Prompt
from eyechart.rules import released_rules
from tests.support.studies import make_study, right_answer

CASES = [{"kind": "count", "answer": n % 5, "image": n} for n in range(40)]
TWO = ("python:org/good", "python:org/poor")


def poor(case, arm, rep):
    return "9" if case.answer == 0 else str(case.answer)


def by_name(case, arm, rep):
    return (poor if "poor" in arm.model.name + arm.prompt.id else right_answer)(case, arm, rep)


@pytest.fixture
def compared(eyechart):
    return lambda *argv: json.loads(eyechart("compare", *argv, "--json").out, parse_constant=pytest.fail)


def test_cases_are_paired_by_content_and_not_by_id(compared, tmp_path):
    make_study(tmp_path / "a", CASES)
    make_study(tmp_path / "b", [*CASES[::-1], {**CASES[0], "question": "Another?"}], poor)
    result = compared("a", "b")
    assert (result["cases"], result["a_better"], result["b_better"], result["b"]["unpaired"]) == (40, 8, 0, 1)
    assert (result["difference"], result["p"]) == pytest.approx((0.2, 2 / 2**8))
    assert 0 < result["interval"][0] < 0.2 < result["interval"][1]
    assert [(call["a"]["read"], call["b"]["read"]) for call in result["calls"]] == [(0, 9)] * 8


def test_equal_ids_with_other_images_are_not_paired(eyechart, tmp_path):
    make_study(tmp_path / "a", CASES)
    make_study(tmp_path / "b", [{**case, "image": 100 + case["image"]} for case in CASES])
    status, _, err = eyechart("compare", "a", "b")
    assert (status, "no case in common" in err) == (2, True)


def test_the_two_models_of_a_study_need_no_flags(eyechart, tmp_path):
    make_study(tmp_path / "s", CASES, by_name, models=TWO)
    status, out, _ = eyechart("compare", "s")
    assert status == 0
    assert "A is better. On 40 paired cases, A is right in 100.0% and B in 80.0%: +20.0 points" in out
    assert "B is better" in eyechart("compare", "s", "--model", "poor", "--model", "org/good").out


def test_a_side_whose_replies_cannot_be_read_says_so(eyechart, tmp_path):
    make_study(tmp_path / "a", CASES)
    make_study(tmp_path / "b", CASES, lambda *_: "I cannot tell")
    assert "B: b, python:toy; 100% of its replies could not be read" in eyechart("compare", "a", "b").out


def test_repeats_do_not_shrink_p(compared, tmp_path):
    make_study(tmp_path / "s", CASES, by_name, models=TWO, reps=4)
    assert compared("s")["p"] == pytest.approx(2 / 2**8)


def test_two_prompts_can_be_compared(compared, tmp_path):
    make_study(tmp_path / "s", CASES, by_name, prompts=("default", "poor"))
    result = compared("s", "--prompt", "default", "--prompt", "poor")
    assert result["difference"] == pytest.approx(0.2)
    assert result["changes"] == [{"what": "prompt.template", "a": "{question}", "b": "{question} (poor)"}]


def test_two_runs_are_paired_model_for_model(eyechart, tmp_path):
    make_study(tmp_path / "a", CASES, by_name, models=TWO)
    make_study(tmp_path / "b", CASES, by_name, models=TWO[::-1])
    out = eyechart("compare", "a", "b").out
    assert "No difference was shown. On 80 paired cases" in out
    assert "Nothing differed in settings, revision or rules.\n\nNo call differs." in out


def test_other_rules_reps_and_tolerances_are_named(compared, tmp_path):
    cases = [{"kind": "number", "answer": 3}]
    rules = deepcopy(released_rules())
    rules["kinds"]["number"]["read"].pop()
    make_study(tmp_path / "a", cases)
    make_study(tmp_path / "b", [{**cases[0], "tolerance": "1"}], reps=2, rules=rules)
    changed = [change["what"].split()[0] for change in compared("a", "b")["changes"]]
    assert changed == ["reading", "reps", "tolerance"]


def test_probes_are_corrected_for_their_number(compared, tmp_path):
    cases = [{**case, "probe": "ab"[case["answer"] > 0]} for case in CASES]
    make_study(tmp_path / "s", cases, by_name, models=TWO)
    assert [probe["adjusted_p"] for probe in compared("s")["probes"]] == pytest.approx([4 / 2**8, 1])


def test_calls_with_no_reply_leave_no_difference(eyechart, compared, tmp_path):
    make_study(tmp_path / "a", CASES)
    make_study(tmp_path / "b", CASES, lambda case, *_: str(case.answer) if case.answer else None)
    status, out, _ = eyechart("compare", "a", "b")
    assert (status, "B in 80.0% to 100.0%" in out) == (3, True)
    assert compared("a", "b")["difference"] is None


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["s"], "give --model or --prompt twice"),
        (["s", "s", "s"], "two sides"),
        (["s", "--model", "good", "--model", "python:org/pour"], "did you mean 'python:org/poor'"),
        (["s", "s", "--prompt", "cot"], "unknown prompt 'cot'"),
    ],
)
def test_unclear_sides_are_refused(eyechart, tmp_path, argv, message):
    make_study(tmp_path / "s", models=(*TWO, "python:third"))
    status, _, err = eyechart("compare", *argv)
    assert (status, message in err) == (2, True)


def test_a_system_prompt_and_worked_examples_are_named(compared, tmp_path):
    make_study(tmp_path / "a", CASES)
    prompt = Prompt("{question}", system="Be brief.", examples=[Example(("1 + 1?",), "2")])
    make_study(tmp_path / "b", CASES, prompts=[prompt])
    assert [change["what"] for change in compared("a", "b")["changes"]] == [
        "prompt.system",
        "prompt.examples",
    ]


def test_cases_are_paired_by_all_of_their_images_in_order(compared, tmp_path):
    for name, images in ("a", [[1, 2], [1, 3], None]), ("b", [[1, 2], [3, 1], None]):
        make_study(tmp_path / name, [{"kind": "count", "answer": 1, "image": each} for each in images])
    result = compared("a", "b")
    assert (result["cases"], result["a"]["unpaired"]) == (2, 1)
