"""The practice of a ladder, and its verdicts, against stand-ins that should and should not earn them."""

import json
from fractions import Fraction
from math import comb

import pytest

import eyechart as package
from eyechart.errors import EvidenceError, InputError
from eyechart.probes.base import Probe
from eyechart.sources.ladders import practice_rule
from tests.support.observers import Told, observer
from tests.support.tampering import edit_calls, edit_inputs, mend_manifest


class Unpractised(Told):
    practice = Probe.practice


def run(folder, model, probe=None, **settings):
    probes = [probe or Told(wordings="ABC")]
    return package.run(**{"adaptive": True, **settings}, probes=probes, models=[model], output=folder)


def ladder(*args, **settings):
    (found,) = run(*args, **settings).score.thresholds
    return found


@pytest.mark.parametrize("wording", "ABC")
def test_a_model_that_follows_one_wording_gets_its_threshold(tmp_path, wording):
    study = run(tmp_path / "s", observer(7.3, follows=wording))
    (found,) = study.score.thresholds
    assert found.verdict == "threshold" and abs(found.threshold - 7.3) < 1
    assert [each["wording"] for each in found.practice if each["followed"]] == [wording]
    asked = [call.case for call in study.verified.calls if not call.case.practice]
    assert {case.wording for case in asked} == {wording} and len(asked) == found.calls


@pytest.mark.parametrize("probe", [Told, Unpractised])
@pytest.mark.parametrize(("options", "reply"), [(0, "7"), (2, "red"), (3, "green"), (4, "blue")])
def test_a_fixed_answer_did_not_follow_the_question(tmp_path, probe, options, reply):
    study = run(tmp_path / "s", lambda image, prompt: reply, probe(options, "ABC"))
    (found,) = study.score.thresholds
    assert (found.verdict, found.threshold, found.beyond, found.reach) == ("not_followed", None, None, None)
    assert len(study.verified.calls) <= 32 and f'one answer throughout, "{reply}"' in found.reason


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (lambda prompt: {"A": "red", "B": "blue", "C": "pink"}[prompt[0]], "one answer to each wording"),
        (lambda prompt: f"Hmm, {len(prompt) * '?'}", "no answer that could be read"),
        (lambda prompt: "pink" if prompt.endswith(("red", "blue")) else "red", "right in 0 of 12"),
    ],
)
def test_the_reason_is_what_the_replies_show(eyechart, reply, reason):
    run("s", lambda image, prompt: reply(prompt))
    (found,) = json.loads(eyechart("score", "s", "--json").out)["thresholds"]
    assert (found["verdict"], found["answer"]) == ("not_followed", "said") and reason in found["reason"]
    printed = eyechart("score", "s").out
    assert "did not follow the question" in printed and reason in printed and "fails" not in printed


def test_only_a_model_that_passed_the_practice_fails_the_easiest_level(tmp_path):
    assert ladder(tmp_path / "blind", observer(-9)).verdict == "fails_easiest"
    assert ladder(tmp_path / "no practice", observer(-9), Unpractised()).verdict == "not_followed"
    assert ladder(tmp_path / "fixed", observer(-9), adaptive=False, n=280).verdict == "not_followed"
    assert ladder(tmp_path / "weak", observer(-1, 0.7), adaptive=False, n=1400).verdict == "fails_easiest"


def test_one_wording_passed_with_a_miss_does_not_show_that_the_question_was_followed(tmp_path):
    practised = []

    def lucky(image, prompt):
        _, level, answer = prompt.split()
        if prompt[0] == "A" and float(level) < 0:
            practised.append(prompt)
            return answer if len(practised) > 1 else "nothing"
        return "red"

    found = ladder(tmp_path / "s", lucky)
    assert [(each["correct"], each["calls"]) for each in found.practice if each["followed"]] == [(4, 5)]
    assert found.verdict == "not_followed" and "at the easiest level" in found.reason


@pytest.mark.parametrize("seed", range(4))
def test_a_model_that_fails_the_easy_levels_does_not_pass_the_hardest(tmp_path, seed):
    def backwards(image, prompt):
        _, level, answer = prompt.split()
        return "nothing" if 0 <= float(level) < 6 else answer

    found = ladder(tmp_path / "s", backwards, n=88, seed=seed)
    assert (found.verdict, found.beyond) == ("no_fit", None)


def test_empty_replies_to_the_hard_cases_are_no_limit_of_sight(tmp_path):
    def falls_silent(image, prompt):
        return prompt.split()[2] if float(prompt.split()[1]) < 6 else ""

    found = ladder(tmp_path / "s", falls_silent)
    assert (found.verdict, found.threshold) == ("no_fit", None) and "empty" in found.reason


@pytest.mark.parametrize("options", [2, 3, 4, 5, 6, 10])
def test_a_guesser_follows_a_wording_once_in_fifty_times_at_most(options):
    guess = Fraction(1, options)
    right, misses = practice_rule(guess)
    chances = (
        comb(right - 1 + missed, missed) * guess**right * (1 - guess) ** missed for missed in range(misses)
    )
    assert sum(chances) <= Fraction(1, 50)


def test_the_easiest_rung_stands_in_for_a_practice_with_other_cases(tmp_path):
    study = run(tmp_path / "s", observer(6), Unpractised())
    cases = study.verified.registration.cases.values()
    assert {case.question.split()[1] for case in cases if case.practice} == {"0"}
    assert not any("level" in case.factors for case in cases if case.practice)
    (found,) = study.score.thresholds
    assert sum(planned for _, _, planned in found.levels) == len(study.verified.calls) - 4


def test_a_wording_with_nothing_to_practise_on_is_refused(tmp_path):
    class Partly(Told):
        def practice(self, n, seed):
            return (sample for sample in super().practice(n, seed) if sample.factors["wording"] != "B")

    with pytest.raises(InputError, match="wording B"):
        run(tmp_path / "s", observer(6), Partly(wordings="AB"))


def test_the_verifier_replays_the_choice_of_wordings(tmp_path):
    folder = run(tmp_path / "s", observer(6, follows="A")).path
    edit_calls(folder, lambda calls: calls.remove(next(call for call in calls if "practice" in call["case"])))
    mend_manifest(folder)
    with pytest.raises(EvidenceError, match=r"practice.*missing"):
        package.verify(folder)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda inputs: inputs["sources"]["told"]["ladder"].pop("practice"), "has not the practice"),
        (lambda inputs: inputs["cases"].pop(0), "has not the practice"),
        (lambda inputs: inputs["sources"]["told"]["ladder"].update(practice=[0, 2]), "a practice needs"),
    ],
)
def test_a_practice_that_cannot_be_replayed_is_refused(tmp_path, change, said):
    folder = run(tmp_path / "s", observer(6), n=16).path
    edit_inputs(folder, change)
    mend_manifest(folder)
    with pytest.raises(EvidenceError, match=said):
        package.verify(folder)


def test_practice_cases_cannot_be_part_of_a_fixed_design(tmp_path):
    folder = package.register(probes=[Told()], adaptive=True, output=tmp_path / "s").path
    edit_inputs(folder, lambda inputs: inputs["sources"]["told"].pop("ladder"))
    with pytest.raises(EvidenceError, match="its source is not adaptive"):
        package.verify(folder)


def test_a_practice_cannot_be_planned_away(tmp_path):
    folder = run(tmp_path / "s", observer(6), n=16).path
    mend_manifest(folder, lambda manifest: manifest["plan"]["schedule"].update(name="adaptive/1"))
    with pytest.raises(EvidenceError, match="the plan has none"):
        package.verify(folder)


@pytest.mark.parametrize("adaptive", [True, False])
def test_only_a_call_of_a_ladder_without_a_reply_can_have_been_given_up(tmp_path, adaptive):
    folder = run(tmp_path / "s", observer(6), n=16, adaptive=adaptive).path

    def give_up(calls):
        calls[-1]["given_up"] = True
        if not adaptive:
            calls[-1].update(response=None, response_sha256=package.core.files.digest(None))

    edit_calls(folder, give_up)
    mend_manifest(folder)
    with pytest.raises(EvidenceError, match="cannot have been given up"):
        package.verify(folder)


def test_six_calls_give_no_threshold(tmp_path):
    found = ladder(tmp_path / "s", observer(2.5, 9), Told(0, levels=range(6)), adaptive=False, n=6)
    assert (found.verdict, found.threshold, found.beyond) == ("no_fit", None, None)


def test_a_model_that_fails_its_hard_calls_has_no_threshold(tmp_path):
    def times_out(image, prompt):
        if float(prompt.split()[1]) > 5:
            raise TimeoutError
        return prompt.split()[2]

    with pytest.raises(package.EyechartError):
        run(tmp_path / "s", times_out)
    (found,) = package.open(tmp_path / "s").score.thresholds
    assert (found.verdict, found.threshold, found.reach) == ("incomplete", None, None)
