from copy import copy
from itertools import product
from random import Random

import pytest

from benchmarks.calibration import falling, guess, probe_cases, seeing, simulate
from eyechart.analysis.analyse import analyse
from tests.support.studies import make_score


def analysed(model, probe, count=120, **design):
    return analyse([simulate(Random(0), [model], [probe], count, **design)])


def kinds(analysis):
    return [finding.kind for finding in analysis.findings]


def ignores_negation(rng, case):
    return "yes" if case.factors["present"] else "no"


def test_a_counting_cliff_is_put_in_plain_words():
    analysis = analysed(lambda rng, case: min(case.answer, 6), "counting")
    assert "counting: falls under 50% at count 6.5 (6 to 7)" in analysis.findings[0].text
    assert "miscount" in kinds(analysis)


def test_a_cliff_respects_which_way_is_harder():
    (finding,) = analysed(falling("font_px", 17, 5), "ocr").findings
    assert "falls under 50% at font_px 16.7" in finding.text


def test_doing_better_when_it_is_harder_is_no_cliff():
    analysis = analysed(falling("font_px", 17, -5), "ocr")
    assert kinds(analysis) == ["factor"]
    assert analysis.groups[0].curve.fit.threshold is None


@pytest.mark.parametrize(
    ("model", "beyond"),
    [(seeing(lambda factors: 1), "hardest"), (guess, "easiest")],
)
def test_all_right_and_all_wrong_have_no_threshold(model, beyond):
    analysis = analysed(model, "ocr")
    fit = analysis.groups[0].curve.fit
    assert (fit.threshold, fit.beyond, analysis.findings) == (None, beyond, ())


def test_ignored_negation_is_told_once():
    (finding,) = analysed(ignores_negation, "negation").findings
    assert (
        "gives the same answer to a question and its negation in 100.0% (60 of 60) of pairs" in finding.text
    )


@pytest.mark.parametrize(("probe", "answer"), [("presence", "yes"), ("spatial", "left"), ("counting", 1)])
def test_a_constant_answer_is_one_sided_and_no_effect_of_a_factor(probe, answer):
    assert kinds(analysed(lambda rng, case: answer, probe, 300)) == ["one-sided"]


def test_guessing_small_numbers_is_no_cliff_and_no_under_count():
    assert kinds(analysed(lambda rng, case: rng.randint(0, 4), "counting", 500)) == []


def test_a_rough_count_is_not_taken_for_the_familiar_answer():
    assert kinds(analysed(lambda rng, case: case.answer + rng.choice((-1, 1)), "altered_pattern", 300)) == []


def test_one_answer_taken_for_another_is_named():
    analysis = analysed(lambda rng, case: {"red": "blue"}.get(case.answer, case.answer), "color")
    assert any(
        'answers "blue" in 100.0% (20 of 20) of the calls whose answer is "red"' in f.text
        for f in analysis.findings
    )


def test_like_findings_are_folded_and_models_compared():
    models = [ignores_negation, ignores_negation, seeing(lambda factors: 1)]
    same, better = analyse([simulate(Random(0), models, ["negation"], 120)]).findings
    assert [other.model for other in same.also] == ["model-1"]
    assert same.text.endswith("Also model-1: 100.0%.")
    assert "model-2 scores 100.0% and model-0 50.0% on the same cases" in better.text


def test_hypotheses_come_first_whether_or_not_they_hold():
    stated = [
        {"probe": "occlusion", "factor": "colour_crisp", "claim": "red looks near"},
        {"probe": "occlusion", "factor": "crisp_on_top"},
        {"probe": "occlusion", "factor": "model"},
    ]
    analysis = analysed(lambda rng, case: case.factors["crisp_side"], "occlusion", hypotheses=stated)
    colour, depth, model = analysis.findings[:3]
    assert [(f.confirmatory, f.holds) for f in (colour, depth, model)] == [
        (True, False),
        (True, True),
        (True, False),
    ]
    assert '"red looks near". No effect was shown' in colour.text
    assert "depth-order bias" in depth.text
    assert model.standing == "registered, not tested"


def test_each_family_gets_half_of_the_error_rate():
    model = seeing(lambda factors: 0.5)
    (finding,) = analysed(
        model, "presence", hypotheses=[{"probe": "presence", "factor": "near_miss"}]
    ).findings
    assert finding.adjusted_p == min(1, 2 * finding.p)
    (finding,) = analysed(model, "presence", hypotheses=[{"probe": "presence", "factor": "chance"}]).findings
    assert finding.adjusted_p == pytest.approx(4 * finding.p)  # and a test for each side of chance


def test_a_registered_factor_that_restates_the_answer_says_so():
    stated = [{"probe": "presence", "factor": "present"}]
    finding = analysed(lambda rng, case: "yes", "presence", hypotheses=stated).findings[0]
    assert "restates the expected answer" in finding.text


def test_a_dose_that_cuts_both_ways_is_found(tmp_path):
    cases = [
        {"kind": "yes_no", "answer": answer, "factors": {"on_top": top, "dose": dose}}
        for top in (True, False)
        for dose in (0, 1, 2, 3)
        for answer in ("yes", "no") * 6
    ]

    def reply(case, arm, rep):
        right = (case.factors["dose"] > 1) == case.factors["on_top"]
        return "yes" if right == (case.answer == "yes") else "no"

    design = {"toy": {"design": {"effect": "on_top", "dose": "dose"}}}
    analysis = analyse([make_score(tmp_path, cases, reply, probes=design)])
    (factorial,) = analysis.factorials
    assert kinds(analysis) == ["dose", "dose"]
    assert [dose.trend.statistic for dose in factorial.doses] == pytest.approx([6.13, -6.13], abs=0.01)
    assert [(test.name, test.p) for test in factorial.tests] == [("zero dose: binomial", 1)]


def test_questions_that_give_the_answer_away_are_found_by_the_blind_control(tmp_path):
    cases = [{"kind": "yes_no", "answer": answer} for answer in ("yes", "no") * 15]
    blind = [{**case, "image": 0, "of": f"case-{n}"} for n, case in enumerate(cases)]
    analysis = analyse([make_score(tmp_path, cases + blind)])
    assert kinds(analysis) == ["blind"]
    assert "toy is not distinguishably better than blind on toy (100% against 100%)." in analysis.observations


def test_each_miss_has_one_name(tmp_path):
    replies = ["5", "4", "6", "9", "1", "8", "I cannot tell"]
    cases = [{"kind": "count", "answer": 5, "question": said, "lures": {"familiar": [8]}} for said in replies]
    (group,) = analyse([make_score(tmp_path, cases, lambda case, arm, rep: case.question)]).groups
    assert set(group.taxonomy.values()) == {1}
    assert list(group.taxonomy) == [
        "off by one, under",
        "off by one, over",
        "over-count by 2 or more",
        "under-count by 2 or more",
        "familiar",
        "unreadable",
    ]
    assert group.confusion == {5: dict.fromkeys([5, 4, 6, 9, 1, 8, None], 1)}


def test_a_tables_factors_may_be_numbers_free_text_or_unique(tmp_path):
    def factors(row):
        always = {"lux": row * 1.5, "note": f"row {row}", "site": "a", "mixed": row % 2 or "n/a"}
        return {
            **always,
            "who": "Ada" if row % 4 < 2 else f"visitor {row}",
            **({"rare": row % 3} if row < 9 else {}),
        }

    cases = [{"kind": "text", "answer": f"word{row}", "factors": factors(row)} for row in range(100)]
    score = make_score(tmp_path, cases, lambda case, arm, rep: case.answer + "x" * (case.factors["lux"] < 60))
    analysis = analyse([score])
    levels = {name: list(split) for name, split in analysis.groups[0].factors.items()}
    assert levels == {
        "lux": ["0 to 28.5", "30 to 58.5", "60 to 88.5", "90 to 118.5", "120 to 148.5"],
        "mixed": ["1", "n/a"],
        "who": ["Ada", "(rarer values)"],
        "rare": [0, 1, 2],
    }
    (finding,) = analysis.findings
    assert "0.0% (0 of 40) when lux is 0 to 58.5" in finding.text


def test_a_factor_that_goes_with_the_number_of_options_is_no_effect(tmp_path):
    rng = Random(0)
    cases = [
        {
            "kind": "letter",
            "options": list("uvwxyz"[:many]),
            "answer": "AB"[row % 2],
            "factors": {"many": many},
        }
        for many in (2, 6)
        for row in range(150)
    ]
    score = make_score(tmp_path, cases, lambda case, *_: rng.choice("ABCDEF"[: len(case.targets[0].options)]))
    assert analyse([score]).findings == ()


@pytest.mark.parametrize(
    ("usual", "rare", "said"),
    [
        ({"kind": "text", "answer": "OK"}, "Fault", "ok"),
        ({"kind": "number", "answer": 0.1, "tolerance": "0.5"}, 7, "0"),
    ],
)
def test_a_common_right_answer_spelled_otherwise_is_not_one_sided(tmp_path, usual, rare, said):
    cases = [usual] * 50 + [{**usual, "answer": rare}] * 10
    score = make_score(tmp_path, cases, lambda case, *_: str(rare) if case.answer == rare else said)
    assert score.headline.accuracy == 1
    assert analyse([score]).findings == ()


def test_a_constant_answer_to_each_kind_of_question_is_guessing(tmp_path):
    cases = [{"kind": "yes_no", "answer": answer} for answer in ("yes", "no") * 30]
    cases += [{"kind": "count", "answer": answer} for answer in (1, 2) * 30]
    blind = [{**case, "image": 0, "of": f"case-{n}"} for n, case in enumerate(cases)]
    score = make_score(
        tmp_path, cases + blind, lambda case, *_: "1" if case.targets[0].kind == "count" else "yes"
    )
    analysis = analyse([score])
    assert "blind" not in kinds(analysis)
    assert "not distinguishably better than guessing on toy (50% against 50%)" in analysis.observations[0]


@pytest.mark.parametrize("name", ["model", "prompt", "chance"])
def test_a_hypothesis_on_a_tables_own_factor_is_about_that_factor(tmp_path, name):
    cases = [
        {"kind": "yes_no", "answer": answer, "factors": {name: camera} if camera else {}}
        for camera in ("Canon", "Nikon", None)
        for answer in ("yes", "no") * 10
    ]

    def reply(case, arm, rep):
        return case.answer if arm.model.name == "python:good" and arm.prompt.id == "default" else "no"

    design = {"models": ["python:good", "python:poor"], "prompts": ["default", "cot"]}
    score = make_score(tmp_path, cases, reply, hypotheses=[{"probe": "toy", "factor": name}], **design)
    stated, *others = analyse([score]).findings
    assert (stated.holds, f"when {name} is" in stated.text) == (False, True)
    assert f"accuracy depends on {name}" in stated.text
    assert {"model", "prompt"} <= {finding.kind for finding in others}


@pytest.mark.parametrize("answer", [lambda case: "no", lambda case: Random(case.pair).choice(["yes", "no"])])
def test_negation_is_not_blamed_where_the_plain_questions_fail_too(answer):
    analysis = analysed(lambda rng, case: answer(case), "negation")
    assert set(kinds(analysis)) <= {"one-sided"}
    assert "it fails the plain questions too" in analysis.observations[-1]


@pytest.mark.parametrize("probe", ["spatial", "color", "color_binding", "path_tracing"])
def test_a_model_that_sees_only_some_answers_is_told_from_one_that_favours_them(probe):
    seen = sorted({case.answer for case in probe_cases(probe, 120)[1]})[::2]

    def favours(rng, case):
        return rng.choice([each for each in seen if each in case.targets[0].options] or seen)

    assert "some answers" in kinds(
        analysed(lambda r, c: c.answer if c.answer in seen else favours(r, c), probe)
    )
    assert "some answers" not in kinds(analysed(favours, probe))


@pytest.mark.parametrize("listed", [True, False])
def test_a_guess_among_what_is_shown_takes_no_lure(tmp_path, listed):
    """The simplest pictures show two of the colours, whether or not the options say so."""
    colours, rng = ["red", "green", "blue", "pink"], Random(0)
    cases = [
        {
            "kind": "choice",
            "options": sorted(shown) if listed else colours,
            "question": " ".join(shown),
            "answer": shown[0],
            "lures": {"nearest": shown[1:2]},
            "factors": {"objects": objects},
            "image": None,
        }
        for objects in (2, 4, 8) * 100
        for shown in [rng.sample(colours, min(objects, 4))]
    ]

    def reply(case, arm, rep):
        shown = case.question.split()
        return rng.choice(shown if "guesses" in arm.model.name else shown[:2])

    design = {"models": ["python:guesses", "python:lured"], "probes": {"toy": {"difficulty": "objects"}}}
    found = analyse([make_score(tmp_path, cases, reply, **design)]).findings
    assert [(each.model, each.also) for each in found if each.kind == "lure"] == [("python:lured", ())]


@pytest.mark.parametrize(
    ("stated", "verdict"),
    [
        ({"factor": "blur", "direction": "lower"}, "confirmed"),
        ({"factor": "blur", "direction": "higher"}, "contradicted"),
        ({"factor": "blur"}, "no direction"),
        ({"factor": "blur", "direction": "higher", "level": "0.0"}, "confirmed"),
        ({"factor": "blur", "direction": "higher", "level": "7"}, "not tested"),
        ({"factor": "sharp", "direction": "higher"}, "confirmed"),
        ({"factor": "sharp", "direction": "higher", "level": "False"}, "contradicted"),
        ({"factor": "lens", "direction": "lower", "level": "wide"}, "confirmed"),
        ({"factor": "lens", "direction": "lower"}, "not tested"),
        ({"factor": "side", "direction": "lower"}, "not shown"),
        ({"factor": "chance", "direction": "higher"}, "mixed"),
        ({"factor": "model", "direction": "higher", "level": "good"}, "confirmed"),
        ({"factor": "model", "direction": "higher", "level": "python:poor"}, "contradicted"),
    ],
)
def test_a_hypothesis_holds_only_in_its_direction(blurred, stated, verdict):
    hypotheses = [{"probe": "toy", "claim": "Blur improves accuracy.", **stated}]
    score = copy(blurred)
    registration = blurred.study.registration._replace(hypotheses=hypotheses)
    score.study = blurred.study._replace(contents=blurred.study.contents._replace(registration=registration))
    finding = analyse([score]).findings[0]
    assert (finding.verdict, finding.holds) == (verdict, verdict == "confirmed")
    assert ("confirm" in finding.standing + finding.text) == finding.holds


@pytest.fixture(scope="module")
def blurred(tmp_path_factory):
    def reply(case, arm, rep):
        right = case.factors["blur"] < {"python:good": 3, "python:poor": 1}[arm.model.name]
        return "yes" if right == (case.answer == "yes") else "no"

    def factors(blur, side):
        return {"blur": blur, "sharp": blur < 2, "lens": "wide" if blur == 3 else "long", "side": side}

    cases = [
        {"kind": "yes_no", "answer": answer, "factors": factors(blur, side), "image": None}
        for blur, side, answer in product(range(4), (0, 1), ("yes", "no") * 5)
    ]
    return make_score(tmp_path_factory.mktemp("s"), cases, reply, models=["python:good", "python:poor"])


@pytest.mark.parametrize(("missed", "said"), [("I cannot tell", True), ("9", False)])
def test_an_effect_of_a_factor_says_if_unread_replies_could_reverse_it(tmp_path, missed, said):
    def reply(case, arm, rep):
        return missed if case.factors["dark"] else "8" if case.id == "case-0" else str(case.answer)

    cases = [{"kind": "count", "answer": n % 3, "factors": {"dark": n >= 30}} for n in range(60)]
    (finding,) = (f for f in analyse([make_score(tmp_path, cases, reply)]).findings if f.kind == "factor")
    assert ("unreadable or cut-off replies (100% of the weaker side's) could reverse" in finding.text) == said


def test_a_difference_says_if_unread_replies_are_behind_it(tmp_path):
    def reply(case, arm, rep):
        return "I cannot tell" if "mute" in arm.model.name else case.answer

    cases = [{"kind": "yes_no", "answer": answer} for answer in ("yes", "no") * 10]
    models = ["python:good", "python:mute", "python:other"]
    (finding,) = analyse([make_score(tmp_path, cases, reply, models=models)]).findings
    assert (
        "3 comparisons; unreadable or cut-off replies (100% of the weaker one's) could erase" in finding.text
    )


def test_too_few_pairs_for_a_finding_are_still_described():
    analysis = analysed(ignores_negation, "negation", 6)
    assert analysis.findings == ()
    assert analysis.observations[-1].endswith("both halves of a pair one answer on negation (3 of 3 pairs).")


def test_what_a_model_can_do_is_observed_too():
    (observation,) = analysed(seeing(lambda factors: 0.6), "color").observations
    assert observation.startswith("model-0 scores above guessing, but under 90%, on color")


def test_names_that_differ_only_after_a_nul_or_a_lone_surrogate_stay_apart(tmp_path):
    probes = ["a\0b", "a\0c", "a\ud800"]
    cases = [{"kind": "text", "answer": "x", "probe": probe} for probe in probes]
    assert [group.probe for group in analyse([make_score(tmp_path, cases)]).groups] == probes
