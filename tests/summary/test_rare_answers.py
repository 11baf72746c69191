"""A model that sees nothing earns nothing where one answer is common."""

import json

import pytest

import eyechart as package
from eyechart.analysis.analyse import analyse
from eyechart.summary.export import score_json
from eyechart.summary.results import Results
from tests.support.cracks import BLUR_LADDER, BLURRED, CRACKS, MODELS, cracks, number, sees_up_to


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return cracks(tmp_path_factory.mktemp("s"), no="no", finder="finder")


def test_the_model_that_finds_every_crack_ranks_first(study):
    shown = score_json(study)
    assert [row["model"] for row in shown["ranking"]] == ["python:finder", "python:no"]
    assert [row["accuracy"] for row in shown["models"]] == [277 / 300, 0.9]
    assert [row["balanced_accuracy"] for row in shown["models"]] == pytest.approx([0.5, (1 + 247 / 277) / 2])
    assert {(row["measure"]["basis"], row["measure"]["baseline"]) for row in shown["groups"]} == {
        ("balanced", 0.5)
    }


def test_each_class_has_its_recall_and_precision(study):
    never, finder = (group["classes"] for group in score_json(study)["groups"])
    assert never[1] == {"answer": "yes", "cases": 23, "recall": 0, "precision": None}
    assert finder == [
        {"answer": "no", "cases": 277, "recall": 247 / 277, "precision": 1},
        {"answer": "yes", "cases": 23, "recall": 1, "precision": 23 / 53},
    ]


def test_no_finding_or_comparison_calls_the_constant_answer_better(study, eyechart):
    (finding,) = (each for each in analyse([study]).findings if each.kind == "model")
    assert finding.text.index("finder scores 94.6%") < finding.text.index("no 50.0%")
    compared = json.loads(eyechart("compare", study.name, "--json").out)
    assert compared["balanced"] and compared["interval"][1] < 0


def test_many_rare_answers_are_one_class(tmp_path):
    serials = [
        {**case, "kind": "text", "answer": f"s{n}" if n < 30 else "none"} for n, case in enumerate(CRACKS)
    ]
    (row,) = Results([cracks(tmp_path, serials, m=lambda case: "none")]).groups
    assert [each["cases"] for each in row["classes"]] == [270, 30]
    assert (row["measure"].estimate, row["measure"].beats_baseline) == (0.5, False)


def test_a_mistyped_answer_does_not_count_as_much_as_a_class(tmp_path):
    cases = [{**case, "kind": "text"} for case in CRACKS[:-1]] + [
        {**CRACKS[-1], "kind": "text", "answer": "n0"}
    ]
    (row,) = Results([cracks(tmp_path, cases, m=lambda case: "yes" if number(case) < 23 else "no")]).groups
    assert [each["cases"] for each in row["classes"]] == [276, 23, 1]
    assert (row["measure"].estimate, row["measure"].baseline) == (pytest.approx((1 + 23 / 24) / 2), 0.5)


def ranked(tmp_path, rows, *models):
    """The ranking's rows and the groups of a table of these rows."""
    (tmp_path / "t.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    study = package.run(cases=tmp_path / "t.jsonl", models=list(models), output=tmp_path / "s")
    return study, score_json(study.score)


def test_a_rare_value_of_a_true_or_false_field_is_a_class(tmp_path):
    def never(image, prompt):
        return json.dumps({"id": int(prompt.split("?")[0]), "crack": False})

    def finder(image, prompt):
        return json.dumps({"id": (n := int(prompt.split("?")[0])), "crack": n < 14})

    rows = [{"question": f"{n}?", "answer": {"id": n, "crack": n < 6}} for n in range(80)]
    study, shown = ranked(tmp_path, rows, never, finder)
    assert [row["model"] for row in shown["ranking"]] == ["python:finder", "python:never"]
    assert shown["groups"][1]["classes"][1] == {
        "answer": {"crack": True},
        "cases": 6,
        "recall": 1,
        "precision": 6 / 14,
    }
    assert shown["groups"][0]["measure"]["baseline"] is None  # nobody guesses the id
    assert [each.result for each in study.gate(min_recall={'{"crack": true}': 1}).checks] == [
        "passed",
        "failed",
    ]


def test_a_letter_stands_for_its_option_where_the_options_are_shuffled(tmp_path):
    def always_fine(image, prompt):
        return "AB"[int(prompt.split("?")[0]) % 2]

    orders = ["fine", "cracked"], ["cracked", "fine"]
    rows = [
        {"question": f"{n}?", "kind": "letter", "options": orders[n % 2], "answer": "AB"[n % 2 ^ (n < 8)]}
        for n in range(80)
    ]
    study, shown = ranked(tmp_path, rows, always_fine)
    assert [(each["answer"], each["recall"]) for each in shown["groups"][0]["classes"]] == [
        ("fine", 1),
        ("cracked", 0),
    ]
    assert study.ranking().estimate[0] == 0.5 and not study.gate(min_recall={"cracked": 0.1})


def test_each_common_question_has_its_own_constant_answer(tmp_path):
    painted = [{**case, "answer": {"yes": "no", "no": "yes"}[case["answer"]]} for case in CRACKS]
    cases = [{**case, "question": asked} for asked, own in (("A?", CRACKS), ("B?", painted)) for case in own]
    score = cracks(tmp_path, cases, m=lambda case: "no" if case.question == "A?" else "yes")
    (row,) = Results([score]).groups
    assert row["measure"].estimate == pytest.approx(row["measure"].baseline)


def test_a_threshold_is_taken_on_balanced_accuracy(tmp_path):
    models = {
        "blind": sees_up_to(0),
        "dim": sees_up_to(4),
        "mute": sees_up_to(4, "Hm."),
        "keen": sees_up_to(16),
    }
    blind, dim, mute, keen = cracks(tmp_path, CRACKS + BLURRED, **models).thresholds
    assert (blind.verdict, keen.verdict, blind.floor, blind.basis) == (
        "fails_easiest",
        "passes_hardest",
        0.5,
        "balanced",
    )
    assert 4 < dim.threshold < 8 and 4 < mute.threshold < 8


def test_the_loss_of_the_rare_answer_is_a_cliff_though_accuracy_rises(tmp_path):
    def finder(case):
        return MODELS["finder" if case.factors.get("blur", 0) <= 4 else "no"](case)

    findings = analyse([cracks(tmp_path, CRACKS + BLURRED, finder=finder, no="no")]).findings
    assert [(each.model, each.also) for each in findings if each.kind == "cliff"] == [("python:finder", ())]


def test_a_threshold_falls_towards_the_baseline_where_no_answer_dominates(tmp_path):
    def worded(case):
        return {
            **case,
            "kind": "text",
            "answer": "OK" if (n := int(case["question"][:-1])) % 5 < 3 else f"w{n}",
        }

    cases = [worded(case) for case in CRACKS + BLURRED]
    plain = {"cases+blur": {"difficulty": "blur", "ladder": BLUR_LADDER._replace(guess=(0, 1))}}
    score = cracks(
        tmp_path,
        cases,
        probes=plain,
        blind=sees_up_to(0, "OK"),
        dim=sees_up_to(4, "OK"),
        off=sees_up_to(4, "?"),
    )
    blind, dim, off = score.thresholds
    assert blind.floor == Results([score]).groups[0]["measure"].baseline == 0.6
    assert blind.verdict == "fails_easiest"
    assert 4 < dim.threshold < 8 and 4 <= off.threshold < 8


def test_a_ladder_that_only_the_rare_class_is_on_keeps_its_threshold(tmp_path):
    cases = [{**case, "factors": {"width": 1 + n % 6} if n < 23 else {}} for n, case in enumerate(CRACKS)]
    probes = {"cases": {"difficulty": "width", "harder": "lower"}}

    def wide_ones(case):
        return "yes" if number(case) < 23 and case.factors["width"] > 3 else "no"

    (found,) = cracks(tmp_path, cases, probes=probes, m=wide_ones).thresholds
    assert (found.basis, 3 <= found.threshold <= 4) == ("pooled", True)
