import json

import pytest

from eyechart import api
from tests.conftest import ROOT
from tests.support.studies import make_study

COUNTS = [{"kind": "count", "answer": n % 10, "factors": {"count": n % 10}} for n in range(60)]
SWEPT = {"toy": {"difficulty": "count"}}


def up_to_four(case, arm, rep):
    return str(min(case.answer, 4))


def strict(text):
    return json.loads(text, parse_constant=pytest.fail)


def test_findings_follow_the_id_and_lead_the_tables(eyechart, tmp_path):
    make_study(tmp_path / "s", COUNTS, up_to_four, probes=SWEPT)
    status, out, _ = eyechart("analyse", "s", "--all")
    marks = [
        "toy scores 50.0% (30 of 60).",
        "  id ",
        "unpinned",
        "1. toy, toy: falls under 50% at count 4.5",
        "\nThresholds",
        "\nErrors",
        "\nConfusion",
    ]
    places = [out.index(mark) for mark in marks]
    assert (status, places) == (0, sorted(places))
    assert eyechart("analyse", "s", "--all").out == out
    assert out.startswith(brief := eyechart("analyse", "s", "--brief").out)
    assert "Thresholds" not in brief


def test_several_studies_are_told_apart(eyechart, tmp_path):
    for name in ("one", "two"):
        make_study(tmp_path / name, COUNTS, up_to_four, probes=SWEPT)
    result = strict(eyechart("analyse", "one", "two", "--json").out)
    assert [finding["text"][:4] for finding in result["findings"][:2]] == ["one:", "two:"]
    assert result["groups"][1]["acuity"]["threshold"] == pytest.approx(4.5, abs=0.01)


def test_each_study_states_the_tests_that_it_was_corrected_for(eyechart, tmp_path):
    make_study(tmp_path / "one", COUNTS, up_to_four, probes=SWEPT)
    make_study(tmp_path / "two")
    one, two = (strict(eyechart("analyse", name, "--json").out)["tests"] for name in ("one", "two"))
    assert f"for {one} tests in one, {two} tests in two," in eyechart("analyse", "one", "two").out
    assert f"for {one} tests in each study," in eyechart("analyse", "one", "one").out
    assert [each["tests"] for each in strict(eyechart("analyse", "one", "two", "--json").out)["studies"]] == [
        one,
        two,
    ]


def test_partial_scores_of_different_kinds_stay_apart(eyechart, tmp_path):
    cases = [*COUNTS[:3], {"kind": "vqa", "answer": ["cat"] * 10}]
    make_study(tmp_path / "s", cases, lambda case, *_: "dog" if case.id == "case-3" else str(case.answer))
    assert "Closeness of counts VQA accuracy toy 100.0% 0.0%" in " ".join(
        eyechart("analyse", "s", "--all").out.split()
    )


def test_the_shipped_study_leads_with_its_clearest_result(eyechart):
    first, *others = strict(eyechart("analyse", ROOT / "evidence" / "three-small-models", "--json").out)[
        "findings"
    ]
    assert '(19 of 20) when the answer is "left" or "right", and in 0.0% (0 of 20)' in first["text"]
    assert not [each for each in others if each["probe"] == "negation" and "256M" in each["model"]]


def test_a_tiny_study_of_mixed_kinds_has_no_findings(eyechart, tmp_path):
    make_study(tmp_path / "s")
    status, out, _ = eyechart("analyse", "s")
    assert status == 0
    assert "None. That does not show that there is no effect" in out


@pytest.mark.parametrize("said", ["", "I cannot say"])
def test_replies_that_cannot_be_read_are_described(eyechart, tmp_path, said):
    make_study(tmp_path / "s", COUNTS, lambda *_: said, probes=SWEPT)
    result = strict(eyechart("analyse", "s", "--json").out)
    assert result["findings"] == []
    assert "100% unreadable" in result["observations"][-1]


def test_an_infinite_odds_ratio_is_null_in_json(eyechart, tmp_path):
    cases = [{"kind": "yes_no", "answer": "yes", "factors": {"lit": n < 5}} for n in range(10)]
    design = {"toy": {"design": {"effect": "lit"}}}
    make_study(tmp_path / "s", cases, lambda case, *_: "yes" if case.factors["lit"] else "no", probes=design)
    (effect,) = strict(eyechart("analyse", "s", "--json").out)["factorials"][0]["effects"]
    assert (effect["odds_ratio"], effect["interval"][1]) == (None, None)
    assert "infinity (2.3 to infinity)" in eyechart("analyse", "s", "--all").out


def test_an_incomplete_study_gets_ranges_and_no_tests(eyechart, tmp_path):
    def reply(case, arm, rep):
        return None if case.id == "case-0" else up_to_four(case, arm, rep)

    make_study(
        tmp_path / "s", COUNTS, reply, probes={"toy": {"difficulty": "count", "design": {"dose": "count"}}}
    )
    status, out, _ = eyechart("analyse", "s", "--json")
    result = strict(out)
    (group,) = result["groups"]
    assert (status, result["findings"], result["factorials"]) == (3, [], [])
    assert (group["accuracy"], group["acuity"]["threshold"]) == (None, None)
    assert "48.3% to 50.0%" in eyechart("analyse", "s", "--all").out


def test_cases_that_lack_a_factor_are_said_to_be_left_out(eyechart, tmp_path):
    make_study(tmp_path / "s", [*COUNTS, {"kind": "count", "answer": 1}])
    assert "Some cases have no count, and are not in those rows." in eyechart("analyse", "s", "--all").out


def test_changed_evidence_is_not_analysed(eyechart, tmp_path):
    calls = make_study(tmp_path / "s") / "calls.json"
    calls.write_bytes(calls.read_bytes().replace(b'"yes"', b'"no"'))
    assert eyechart("analyse", "s")[:2] == (1, "")


def test_a_users_text_cannot_drive_the_terminal(eyechart, tmp_path):
    cases = [{"kind": "text", "answer": f"w{n}", "factors": {"a\x1b[2J": f"\x1b{n % 2}"}} for n in range(40)]
    make_study(tmp_path / "s", cases, lambda case, *_: case.answer if int(case.answer[1:]) % 2 else "no")
    out = eyechart("analyse", "s", "--all").out
    assert "when a\\x1b[2J is" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    "argv",
    [
        ["analyse"],
        ["compare", "s", "--fail-if-worse=0.1"],
        ["plot", "-o", "figures"],
        ["report", "-o", "page.html"],
    ],
)
def test_a_judgment_has_no_accuracy(eyechart, tmp_path, argv):
    make_study(tmp_path / "s", [{"kind": "labels", "image": None, "options": ["sure"]}])
    status, _, err = eyechart(*argv, "s")
    assert (status, "use analyse-judgments" in err) == (2, True)


def test_a_missing_library_names_the_extra(eyechart, tmp_path, monkeypatch):
    make_study(tmp_path / "s")
    monkeypatch.setattr("eyechart.errors.find_spec", lambda name: None)
    status, _, err = eyechart("analyse", "s")
    assert (status, '".[report]"' in err) == (2, True)


@pytest.mark.slow
def test_the_vlm_perception_figures_are_reproduced(eyechart, shared_data):
    assert eyechart("import", shared_data / "vlm-perception" / "results.csv", "-o", "s").status == 0
    result = strict(eyechart("analyse", "s", "--json").out)
    (design,) = result["factorials"]
    effect, models = design["effects"][0], design["pooled_tests"][0]
    sonnet = {g["prompt"]: g for g in result["groups"] if g["model"].endswith("claude-sonnet-4-6")}

    def both(tally):
        return [round(100 * tally[key], 1) for key in ("accuracy", "equal_weight_accuracy")]

    assert "depth-order bias" in result["findings"][0]["text"]
    assert "odds ratio 199.7 (168.2 to 238.1)" in result["findings"][0]["text"]
    assert (design["correct"], design["planned"]) == (5131, 9000)
    assert [(level["correct"], level["planned"]) for level in effect["levels"]] == [(4745, 4969), (386, 4031)]
    assert (models["name"], round(models["statistic"], 2), models["df"]) == ("model: chi-square", 39.47, 5)
    assert [tuple(cells.values()) for cells in design["cells"]] == [(2, 469), (3, 2062), (4, 469)]
    assert (both(design), both(sonnet["foreground"])) == ([57.0, 52.5], [66.4, 50.0])
    assert (sonnet["cot"]["outcomes"]["correct"], sonnet["cot"]["planned"]) == (190, 360)
    rows = api.analyse("s", models=["claude-sonnet-4-6"]).rows
    (found,) = (row["measure"] for row in rows if row["prompt"] == "foreground")
    assert (found.estimate, found.beats_baseline) == (pytest.approx(0.5), False)  # as it is drawn
    # Its 66.4% comes from unequal trials alone, and is not to be told as better than chance.
    assert any(
        text.startswith("claude-sonnet-4-6 is not") and "any probe" in text for text in result["observations"]
    )


def test_the_shipped_study_begins_with_the_answer_and_is_short(eyechart):
    out = eyechart("analyse", ROOT / "evidence" / "three-small-models").out
    assert out.startswith("SmolVLM-500M-Instruct scores highest, at 55.3% (354 of 640). It is ahead of")
    assert len(out.splitlines()) < 80


def test_a_probe_or_model_is_chosen_after_the_correction(eyechart, tmp_path):
    cases = [{**case, "probe": probe} for probe in ("dots", "cases") for case in COUNTS]
    swept = dict.fromkeys(("dots", "cases"), SWEPT["toy"])
    make_study(tmp_path / "s", cases, up_to_four, probes=swept, models=["hf:o/a", "hf:o/b"])
    whole = strict(eyechart("analyse", "s", "--json").out)
    part = strict(eyechart("analyse", "s", "--json", "--probe", "table", "--model", "b").out)
    assert {(each["model"], each["probe"]) for each in part["groups"] + part["findings"]} == {
        ("hf:o/b", "cases")
    }
    assert (part["tested"], len(whole["tested"])) == (whole["tested"], whole["tests"])
    tested = {(each["kind"], each["p"], each["adjusted_p"]) for each in whole["tested"]}
    assert {(each["kind"], each["p"], each["adjusted_p"]) for each in part["findings"]} < tested
    assert {"eyechart", "python", "numpy", "scipy", "statsmodels"} <= set(whole["versions"])
    out = eyechart("analyse", "s", "--probe", "table", "--model", "b").out
    assert "b, the table: falls under" in out
    assert "Confusion: the table" in out
    assert not {"dots", "Probe", "cases"} & set(out.replace(":", " ").replace("same cases", "").split())
    assert "did you mean 'dots'?" in eyechart("analyse", "s", "--probe", "dot").err
    assert eyechart("analyse", "s", "--model", "c").status == 2
