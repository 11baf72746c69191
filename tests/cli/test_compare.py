import json
from copy import deepcopy

import pytest

from eyechart import api
from eyechart.core.files import sha256
from eyechart.core.records import Derived, Example, Image, Prompt
from eyechart.rules import released_rules
from tests.support import studies
from tests.support.studies import make_study, right_answer, tiny_png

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
    assert (
        "A is better. On 40 paired cases, A is right in 100.0% and B in 80.0%: A less B is +20.0 points"
        in out
    )
    assert "B is better" in eyechart("compare", "s", "--model", "poor", "--model", "org/good").out


def test_a_side_whose_replies_cannot_be_read_says_so(eyechart, tmp_path):
    make_study(tmp_path / "a", CASES)
    make_study(tmp_path / "b", CASES, lambda *_: "I cannot tell")
    assert "B: b, python:toy; 100% of its replies could not be read" in eyechart("compare", "a", "b").out


def test_unread_replies_are_named_only_where_they_could_reverse_the_difference(eyechart, compared, tmp_path):
    make_study(tmp_path / "a", CASES, lambda case, *_: "9" if case.id == "case-1" else str(case.answer))
    make_study(tmp_path / "b", CASES, lambda case, *_: str(case.answer) if case.answer else "I cannot tell")
    make_study(
        tmp_path / "c", CASES, lambda *call: "I cannot tell" if call[0].id == "case-0" else poor(*call)
    )
    assert "(20% of B's) could reverse this" in " ".join(eyechart("compare", "a", "b").out.split())
    assert [compared(*sides)["reversible"] for sides in ("ab", "ba", "ac")] == [True, True, False]


@pytest.mark.parametrize("tie", ["cluster", "circular"])
def test_variants_of_one_photo_count_once(compared, tmp_path, tie):
    def variant(photo, n):
        rotated = {"derived": Derived(f"case-{16 * photo}", "circular", n)} if n else {}
        tied = {"cluster": str(photo)} if tie == "cluster" else rotated
        return {"kind": "count", "answer": photo, "image": None, "question": f"{photo} {n}", **tied}

    make_study(tmp_path / "s", [variant(p, n) for p in range(10) for n in range(16)], by_name, models=TWO)
    assert compared("s")["p"] == 1


def test_studies_of_other_models_are_paired(compared, tmp_path):
    make_study(tmp_path / "a", CASES, by_name, models=["python:good", "python:fine"])
    make_study(tmp_path / "b", CASES, by_name, models=["python:poor"])
    make_study(tmp_path / "c", CASES, by_name, models=["python:poor", "python:good"])
    assert [compared("a", other)["difference"] for other in "bc"] == pytest.approx([0.2, 0.1])


@pytest.mark.parametrize("how", ["pixels", "original"])
def test_one_picture_is_paired_however_it_was_stored(compared, tmp_path, monkeypatch, how):
    def stored(case):
        data = studies.tiny_png(case["image"])
        image = Image(
            f"{sha256(data)}.png", original=(how == "original" and sha256(tiny_png(case["image"]))) or None
        )
        return {**case, "id": f"{case['image']}.jpg", "parts": (image, "What?")}

    make_study(tmp_path / "a", CASES)
    monkeypatch.setattr(
        studies, "tiny_png", lambda n: tiny_png(n) + b"\0" if how == "pixels" else tiny_png(n + 99)
    )
    make_study(tmp_path / "b", list(map(stored, CASES[::-1])), poor)
    result = compared("a", "b")
    assert (result["cases"], result["a_better"]) == (40, 8)


@pytest.mark.parametrize(
    ("question", "name", "paired"), [("{}?", "q{}", 40), ("Answer {}", "case-{}", 40), ("{}", "q{}", None)]
)
def test_an_import_is_paired_by_id_or_by_a_question_that_is_unique(
    eyechart, tmp_path, question, name, paired
):
    make_study(tmp_path / "a", [{**case, "question": f"{n}?"} for n, case in enumerate(CASES)])
    rows = [
        {
            "kind": "text",
            "answer": str(case["answer"]),
            "image": None,
            "question": question.format(n),
            "id": name.format(n),
        }
        for n, case in enumerate(CASES)
    ]
    make_study(tmp_path / "b", rows[::-1], imported={"source": "elsewhere"})
    assert json.loads(eyechart("compare", "a", "b", "--json").out or "{}").get("cases") == paired


def test_what_an_import_does_not_record_is_no_difference(eyechart, compared, tmp_path):
    make_study(tmp_path / "a", [{**case, "question": f"{n}?"} for n, case in enumerate(CASES)])
    (tmp_path / "b.csv").write_text("question,answer,kind,reply\n0?,0,count,0\n1?,1,count,2\n")
    eyechart("import", "b.csv", "--model", "people", "-o", "b")
    assert {change["what"] for change in compared("a", "b")["changes"]} == {"model", "protocol"}


def test_an_unreadable_reply_that_both_sides_gave_closes_no_gap(compared, tmp_path):
    make_study(tmp_path / "a", CASES, lambda case, *_: str(case.answer) if case.answer else "I cannot tell")
    for name, unread in ("same", "I cannot tell"), ("other", "Hard to say"):
        replies = [unread, "9", "2", "3", "4"]
        make_study(tmp_path / name, CASES, lambda case, *_, replies=replies: replies[case.answer])
    assert [compared("a", name)["reversible"] for name in ("same", "other")] == [False, True]


def test_the_gate_lists_what_broke_and_says_when_it_cannot_tell(eyechart, compared, tmp_path):
    make_study(tmp_path / "a", CASES)
    make_study(tmp_path / "b", CASES, poor)
    status, out, _ = eyechart("compare", "a", "b", "--fail-if-worse")
    assert (status, "Calls that broke: 8" in out, "case-35" in out, "FAILED. toy is worse" in out) == (
        4,
        *[True] * 3,
    )
    status, out, _ = eyechart("compare", "a", "a", "--fail-if-worse")
    assert (status, "too small to tell" in out, "It takes 72" in " ".join(out.split())) == (4, True, True)
    assert "changed by 0.0 points" in " ".join(out.split())
    assert [eyechart("compare", "a", "a", "--fail-if-worse", m).status for m in ("0.1", "10%")] == [0, 0]
    assert eyechart("compare", "b", "a", "--fail-if-worse", "0").status == 0
    gate = compared("a", "b", "--fail-if-worse")["gate"]
    assert (gate["passed"], gate["models"][0]["result"], len(gate["broke"])) == (False, "worse", 8)
    make_study(tmp_path / "c", CASES, lambda case, *_: str(case.answer + (int(case.id[5:]) < 8)))
    assert [api.compare("a", "c", fail_if_worse=margin).passed for margin in (None, True, 0.4)] == [
        None,
        False,
        True,
    ]
    assert {eyechart("compare", "a", "b", "--fail-if-worse", bad).status for bad in ("5", "nan", "x")} == {2}


def test_one_models_gain_does_not_hide_anothers_loss(compared, tmp_path):
    make_study(tmp_path / "a", CASES, by_name, models=TWO)
    make_study(
        tmp_path / "b",
        CASES,
        lambda c, arm, r: (poor if "good" in arm.model.name else right_answer)(c, arm, r),
        models=TWO,
    )
    result = compared("a", "b", "--fail-if-worse", "0.2")
    assert (result["difference"], [each["result"] for each in result["gate"]["models"]]) == (
        0,
        ["worse", "passed"],
    )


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
