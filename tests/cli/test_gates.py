"""Each gate, against a stand-in that should not pass it and one that should."""

import json

import numpy as np
import pytest

import eyechart as package
from eyechart.core.records import Derived
from tests.support.cracks import BLURRED, CRACKS, cracks, number, sees_up_to
from tests.support.observers import Told, observer
from tests.support.studies import make_study

COUNTS = [{"kind": "count", "answer": n, "image": None, "question": f"{n}?"} for n in range(120)]
ROTATED = [
    {
        "id": f"{n}-{turn}",
        "kind": "letter",
        "answer": "ABC"[(n + turn) % 3],
        "options": "xyz",
        "image": None,
        "question": f"{n} {turn}",
        "derived": Derived(f"{n}-0", "circular", turn) if turn else None,
    }
    for n in range(90)
    for turn in range(3)
]


def right_in(**shares):
    """Each model, or else each prompt, is right in its share of the cases."""

    def reply(case, arm, rep):
        share = shares.get(arm.model.name.removeprefix("python:"), shares.get(arm.prompt.id))
        return str(case.answer if case.answer % 10 < 10 * share else 999)

    return reply


def by_rote(case, arm, rep):
    return "ABC"[int(case.id.split("-")[0]) % 3]


@pytest.fixture
def held(eyechart):
    """The results of `--fail-if-worse`, which agree with its exit status."""

    def results(*argv):
        status, out, _ = eyechart("compare", *argv[:2], "--json", "--fail-if-worse", *argv[2:])
        found = [each["result"] for each in json.loads(out)["gate"]["models"]]
        assert (status == 0) == (set(found) == {"passed"})
        return found

    return results


@pytest.mark.parametrize(
    ("model", "flags", "status"),
    [
        ("no", ["--min-accuracy", "0.9"], 4),
        ("no", ["--min-accuracy", "0.4"], 4),
        ("coin", ["--min-accuracy", "0.4"], 4),
        ("finder", ["--min-accuracy", "0.85"], 0),
        ("finder", ["--min-accuracy", "0.92"], 4),  # balanced it has 94.6%, and over all cases 90%
        ("misses", ["--min-accuracy", "0.9"], 4),  # the other way round: 73.9% and 96%
        ("misses", ["--min-recall", "yes=0.8"], 4),
        ("misses", ["--min-recall", "Yes=40%", "--min-recall", "no=1"], 0),
        ("finder", ["--min-recall", "yes=1", "--min-recall", "no=0.95"], 4),
        ("finder", ["--min-recall", "crack=0.5"], 2),
        ("finder", ["--min-recall", "0.5"], 2),
        ("finder", ["--min-reach", "0.1"], 2),
    ],
)
def test_rare_answers(eyechart, tmp_path, model, flags, status):
    cracks(tmp_path / "s", m=model)
    assert eyechart("score", "s", *flags).status == status


def test_a_lost_class_fails_though_accuracy_is_within_the_margin(held, tmp_path):
    for name in "perfect", "misses", "no":
        cracks(tmp_path / name, m=name)
    assert [held("perfect", new, "0.2") for new in ("perfect", "misses", "no")] == [
        ["passed"],
        ["worse"],
        ["worse"],
    ]
    for name in "perfect", "no":
        cracks(tmp_path / f"few-{name}", CRACKS[19:], m=name)
    assert held("few-perfect", "few-no") == ["worse"]


def test_the_gate_holds_the_balanced_accuracy_that_the_ranking_shows(held, tmp_path):
    for found in 23, 22, 19, 17:
        cracks(tmp_path / f"s{found}", m=lambda case, found=found: "yes" if number(case) < found else "no")
    results = [held("s23", f"s{found}")[0] for found in (23, 22, 19, 17)]
    assert results == ["passed", "passed", "too small to tell", "worse"]


def test_false_alarms_do_not_fail_a_model_that_is_shown_to_be_better(held, tmp_path):
    for name in "no", "finder", "perfect":
        cracks(tmp_path / name, m=name)
    assert (held("no", "finder"), held("perfect", "finder")) == (["passed"], ["worse"])


def test_a_small_class_that_is_never_found_is_lost_though_none_dominates(held, tmp_path):
    answers = ["crack"] * 5 + ["ok", "dirty"] * 147
    cases = [{**case, "kind": "text", "answer": answer} for case, answer in zip(CRACKS, answers)]
    cracks(tmp_path / "old", cases, m="perfect")
    cracks(tmp_path / "new", cases, m=lambda case: case.answer.replace("crack", "ok"))
    assert held("old", "new") == ["worse"]


def test_a_ladder_without_a_threshold_on_side_a_cannot_be_checked(held, tmp_path):
    def wobbly(case):
        return "no" if case.factors.get("blur") in (1, 2) else case.answer

    cracks(tmp_path / "old", CRACKS + BLURRED, m=wobbly)
    cracks(tmp_path / "new", CRACKS + BLURRED, m=sees_up_to(0))
    assert held("old", "new") == ["not checked"]


def test_the_json_holds_the_gate(eyechart, tmp_path):
    cracks(tmp_path / "s", m="misses")
    found = json.loads(eyechart("score", "s", "--json", "--min-recall", "yes=0.9").out)["gate"]
    assert (found["passed"], [each["result"] for each in found["checks"]]) == (False, ["failed"])


def test_a_minimum_holds_each_prompt_and_the_weighted_figure(eyechart, tmp_path):
    make_study(tmp_path / "s", COUNTS, right_in(default=1, cot=0.6), prompts=("default", "cot"))
    assert [eyechart("score", "s", "--min-accuracy", least).status for least in ("0.55", "0.75")] == [0, 4]
    rows = [f"{n}?,{n},count,{n}" for n in range(20)] * 5 + [f"{n}?,{n},count,999" for n in range(20, 40)]
    (tmp_path / "t.csv").write_text("\n".join(["question,answer,kind,reply", *rows]))
    eyechart("import", "t.csv", "--model", "m", "-o", "t")
    (row,) = json.loads(eyechart("score", "t", "--json").out)["models"]
    assert (row["accuracy"], row["equal_weight_accuracy"]) == (100 / 120, 0.5)
    assert eyechart("score", "t", "--min-accuracy", "0.52").status == 4


def test_both_gates_hold_the_rotations(eyechart, held, tmp_path):
    make_study(tmp_path / "sound", ROTATED)
    make_study(tmp_path / "rote", ROTATED, by_rote)
    make_study(tmp_path / "unturned", ROTATED[::3])
    assert [eyechart("score", name, "--min-accuracy", "0.9").status for name in ("sound", "rote")] == [0, 4]
    assert [held("sound", new) for new in ("sound", "rote", "unturned")] == [
        ["passed"],
        ["worse"],
        ["not checked"],
    ]


def test_a_judgment_has_no_accuracy_to_pass_on(eyechart, tmp_path):
    cases = [{"kind": "labels", "image": None, "options": ["sure"]}]
    make_study(tmp_path / "s", cases, lambda *_: '{"sure": true}')
    assert eyechart("score", "s", "--min-accuracy", "0").status == 2


def test_replies_that_were_not_asked_anew_show_nothing(held, tmp_path):
    (tmp_path / "t.csv").write_text("question,answer\n" + "".join(f"{n}?,{n}\n" for n in range(80)))

    def run(output, reply, reuse=()):
        model = package.load_model(reply, name="m", revision="1")
        package.run(cases="t.csv", models=[model], reuse=list(reuse), output=output)

    run("first", lambda image, prompt: prompt[:-1])
    run("baseline", lambda *_: "", ["first"])
    run("fresh", lambda image, prompt: prompt[:-1])
    run("drifted", lambda *_: "999", ["baseline"])
    run("from-fresh", lambda *_: "", ["fresh"])
    assert held("baseline", "drifted") == held("first", "drifted") == ["not checked"]
    assert held("baseline", "from-fresh") == held("baseline", "first") == ["not checked"]
    assert held("baseline", "fresh") == ["passed"]


def test_cases_that_the_new_run_lacks_fail_and_added_ones_do_not(held, eyechart, tmp_path):
    reworded = [{**case, "question": "Now?" + case["question"]} for case in COUNTS[:40]] + COUNTS[40:]
    make_study(tmp_path / "old", COUNTS)
    make_study(
        tmp_path / "new", reworded, lambda case, *_: "999" if "Now" in case.question else str(case.answer)
    )
    make_study(tmp_path / "fewer", COUNTS[40:])
    assert (held("old", "new"), held("fewer", "old")) == (["not checked"], ["passed"])
    assert "No call broke" not in eyechart("compare", "old", "new", "--fail-if-worse").out


def test_no_gate_averages_over_models_or_prompts(held, tmp_path):
    make_study(tmp_path / "two", COUNTS, right_in(a=1, b=0.2), models=["python:a", "python:b"])
    make_study(tmp_path / "new", COUNTS, right_in(c=0.7), models=["python:c"])
    make_study(tmp_path / "one", COUNTS, right_in(a=1), models=["python:a"])
    make_study(tmp_path / "added", COUNTS, right_in(a=1, c=0.7), models=["python:a", "python:c"])
    assert held("two", "new") == ["worse", "passed"]
    assert (held("two", "one"), held("one", "added")) == (["passed"], ["passed", "worse"])
    make_study(tmp_path / "before", COUNTS, right_in(default=1, cot=0.2), prompts=("default", "cot"))
    make_study(tmp_path / "after", COUNTS, right_in(default=0.7, cot=0.9), prompts=("default", "cot"))
    assert sorted(held("before", "after")) == ["passed", "worse"]


def test_a_threshold_that_fell_fails_though_the_clean_cases_are_as_they_were(held, tmp_path):
    cases = [case for case in CRACKS + BLURRED if 3 <= int(case["question"][:-1]) < 83]
    cases = [{**case, "id": None if "derived" in case else f"case-{case['question'][:-1]}"} for case in cases]
    cases = [{**case, "id": case["id"] or f"copy-{n}"} for n, case in enumerate(cases)]
    cracks(tmp_path / "keen", cases, m=sees_up_to(16))
    cracks(tmp_path / "blind", cases, m=sees_up_to(0))
    cracks(tmp_path / "clean", cases[:80], m=sees_up_to(16))
    assert [held("keen", new) for new in ("keen", "blind", "clean")] == [
        ["passed"],
        ["worse"],
        ["not checked"],
    ]
    assert held("blind", "keen") == ["passed"]


def test_the_gates_work_on_an_exam(eyechart, held):
    models = {
        "old": observer(9),
        "again": observer(9, seed=1),
        "dimmer": observer(3),
        "deaf": observer(9, follows=""),
    }
    for name, model in models.items():
        package.run(probes=[Told()], models=[model], adaptive=True, n=64, output=name)
    assert [held("old", new) for new in ("again", "dimmer", "deaf")] == [["passed"], ["worse"], ["worse"]]
    assert (held("dimmer", "old"), held("deaf", "deaf")) == (["passed"], ["not checked"])
    assert [eyechart("score", name, "--min-reach", "0.5").status for name in models] == [0, 0, 4, 4]


def test_a_noisy_pair_of_runs_is_told_what_it_would_need(eyechart, tmp_path):
    for side in "ab":
        replies = {
            n: str(n + (draw < 0.1)) for n, draw in enumerate(np.random.default_rng(ord(side)).random(80))
        }
        make_study(tmp_path / side, COUNTS[:80], lambda case, *_, replies=replies: replies[case.answer])
    (check,) = json.loads(eyechart("compare", "a", "b", "--json", "--fail-if-worse").out)["gate"]["models"]
    assert (check["result"], check["needs"]["cases"] > 300, check["needs"]["reps"] > 4) == (
        "too small to tell",
        True,
        True,
    )
    assert all(f" {number:,} " in check["text"] for number in check["needs"].values())


def test_in_python_a_failed_gate_shows_the_cases_that_broke(tmp_path, caplog):
    cracks(tmp_path / "old", m="perfect")
    cracks(
        tmp_path / "new", m=lambda case: "no" if number(case) in (7, 8, 9, 10, 11, 12, 13) else case.answer
    )
    study, compared = (
        package.open(tmp_path / "new"),
        package.compare(tmp_path / "old", tmp_path / "new", fail_if_worse=True),
    )
    for gate in study.gate(0.9), study.gate(min_recall={"yes": 0.9}), compared.gate:
        assert not gate
        assert "case-13" in repr(gate) and "case-14" not in repr(gate)
    assert study.gate(0.8) and not caplog.text
    assert (study.reaches(0.9), compared.passed) == (False, False)
    assert caplog.text.count("case-13") == 2
