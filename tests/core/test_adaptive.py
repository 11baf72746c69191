import json
from fractions import Fraction
from pathlib import Path

import pytest
from PIL import Image

import eyechart as package
from eyechart.core.adaptive import Belief
from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Arm, Ladder, Model
from eyechart.errors import EvidenceError, IncompleteError, InputError
from eyechart.store.layouts import stored_registration
from eyechart.store.writing import plan_of
from tests.support.observers import RUNGS, Told, observer
from tests.support.studies import make_registration
from tests.support.tampering import edit_calls, edit_inputs, mend_call_digests, mend_manifest


class Flat(Told):
    difficulty = None


def run(folder, model, **settings):
    return package.run(**{"probes": [Told()], "adaptive": True, **settings}, models=[model], output=folder)


def test_the_rule_s_choices_never_change():
    belief, rounds = Belief([32] * RUNGS, Fraction(1, 4), Fraction(1)), []
    for _ in range(3):
        rounds.append(belief.choose(16))
        belief.learn([(rung, rung < 6) for rung in rounds[-1]])
    assert rounds == [
        [0, 1, 2, 3, 3, 4, 5, 6, 7, 8, 9, 10, 10, 11, 12, 13],
        [5, 5, 5, 5, 4, 5, 5, 4, 5, 4, 5, 6, 4, 6, 0, 5],
        [6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 6, 10, 1],
    ]


def test_a_rung_without_cases_passes_its_turn_to_another():
    belief = Belief([2] * 5, Fraction(0), Fraction(1))
    first = belief.choose(8)
    belief.learn([(rung, rung < 2) for rung in first])
    assert sorted(first + belief.choose(8)) == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    assert belief.choose(8) == []


def test_calls_go_near_the_threshold_and_no_accuracy_is_shown(eyechart):
    (found,) = run("study", observer(8.3)).score.thresholds
    assert found.interval[0] <= 8.3 <= found.interval[1]
    assert found.calls <= 128
    assert sum(planned for level, _, planned in found.levels if abs(level - 8.3) < 2.5) > found.calls / 2
    shown, text = json.loads(eyechart("score", "study", "--json").out), eyechart("score", "study").out
    assert {shown["accuracy"], shown["groups"][0]["accuracy"], shown["models"][0]["accuracy"]} == {None}
    assert shown["thresholds"][0]["threshold"] == found.threshold
    assert "matched" not in text and "Accuracy" not in text and f"{found.threshold:g} (" in text
    assert eyechart("score", "study", "--min-accuracy", "0.5").status == 2


@pytest.mark.parametrize(("threshold", "beyond"), [(-9, "easiest"), (30, "hardest")])
def test_a_model_off_the_ladder_stops_early(tmp_path, threshold, beyond):
    (found,) = run(tmp_path / "s", observer(threshold)).score.thresholds
    assert (found.beyond, found.threshold) == (beyond, None)
    assert found.calls <= 64


def test_a_resumed_run_asks_what_an_unbroken_one_does(tmp_path):
    sound, asked = observer(5), []

    def observe(image, prompt):
        asked.append(prompt)
        if 25 <= len(asked) <= 30:
            raise OSError("no answer")
        return sound(image, prompt)

    model = package.load_model(observe, revision="1")
    with pytest.raises(IncompleteError):
        run(tmp_path / "broken", model)
    assert len(asked) == len(package.verify(tmp_path / "broken").verified.calls) == 4 + 32
    resumed, whole = run(tmp_path / "broken", model, resume=True), run(tmp_path / "whole", sound)
    assert [call.case.id for call in resumed.verified.calls] == [
        call.case.id for call in whole.verified.calls
    ]
    assert len(asked) == len(whole.verified.calls) + 6


def test_an_author_cannot_drop_add_or_improve_a_call(tmp_path):
    other = json.loads((run(tmp_path / "other", observer(1)).path / "calls.json").read_text())["calls"]

    def add(calls):
        calls.append(next(call for call in other if call["case"] not in {each["case"] for each in calls}))
        calls.sort(key=lambda call: ("practice" not in call["case"], call["case"]))

    def improve(calls):
        for call in calls:
            call["response"]["body"]["text"] = call["request"]["body"]["messages"][0][0].split()[2]

    for name, change, named in [
        ("drop", lambda calls: calls.pop(0), "missing"),
        ("add", add, "did not choose"),
        ("improve", improve, ""),
    ]:
        folder = run(tmp_path / name, observer(9)).path
        edit_calls(folder, change)
        mend_call_digests(folder)
        mend_manifest(folder)
        if name == "add":  # the other run's model has another fingerprint, which is in the key
            edit_calls(folder, lambda calls: [call.pop("key") for call in calls])
            mend_manifest(folder)
        with pytest.raises(EvidenceError, match=named or "missing|did not choose"):
            package.verify(folder)


def test_a_pool_cannot_be_planned_as_a_fixed_design(tmp_path):
    folder = run(tmp_path / "s", observer(9)).path
    mend_manifest(folder, lambda manifest: manifest["plan"]["schedule"].update(name="fixed/1"))
    with pytest.raises(EvidenceError, match="registered as adaptive"):
        package.verify(folder)


def test_a_pinned_study_keeps_only_the_images_that_were_asked(eyechart):
    study = package.exam(probes=["maze"], n=16, models=[lambda image, prompt: "A"], output="exam")
    assert eyechart("pin", "exam").status == 0
    assert (
        len(list(Path("evidence/exam/inputs/images").iterdir()))
        == 12
        < len(study.verified.registration.cases)
    )
    assert eyechart("score", "evidence/exam").status == 0
    again = package.run(inputs="evidence/exam", models=[lambda image, prompt: "B"], output="again").verified
    assert again.registration.pin == study.verified.registration.pin
    assert len(list(Path("again/inputs/images").iterdir())) == len(again.registration.images())
    assert eyechart("run", "--inputs", "evidence/exam", "--model", "claude-5", "--dry-run").status == 0
    next(Path("evidence/exam/inputs/images").iterdir()).unlink()
    assert eyechart("score", "evidence/exam").status == 1


@pytest.mark.parametrize("settings", [{"reps": 2}, {"control": "blind"}, {"n": 5000}, {"probes": [Flat()]}])
def test_what_an_adaptive_run_cannot_do_is_refused(tmp_path, settings):
    with pytest.raises(InputError, match="an adaptive run"):
        run(tmp_path / "s", observer(5), **settings)
    assert not (tmp_path / "s").exists()


LADDER = Ladder([1, 2, 3], calls=8)
POOL = [{"kind": "count", "answer": 1, "factors": {"x": x}} for x in (1, 2, 3)]


@pytest.mark.parametrize(
    ("ladder", "cases", "arm", "said"),
    [
        (LADDER._replace(levels=[1, 1, 2]), POOL, {}, "different numbers"),
        (LADDER._replace(guess=(2, 2)), POOL, {}, "no fraction under 1"),
        (LADDER._replace(of="other"), POOL, {}, "which is not registered"),
        (LADDER._replace(round_size=0), POOL, {}, "in rounds of"),
        (LADDER._replace(levels=[1, 2]), POOL, {}, "on no rung"),
        (LADDER._replace(of="toy"), POOL, {}, "a copy of a pool"),
        (LADDER, POOL, {"reps": 2}, "cannot be picked"),
        (LADDER, POOL, {"cases": ["case-0"]}, "cannot be picked"),
        (LADDER, [{**POOL[0], "kind": "code"}], {}, "scored by Python"),
        (LADDER, [{**POOL[0], "coordinates": "polar"}], {}, "unknown coordinates"),
    ],
)
def test_a_ladder_that_cannot_be_replayed_is_refused(tmp_path, ladder, cases, arm, said):
    make_registration(tmp_path, cases, probes={"toy": {"difficulty": "x", "ladder": ladder}})
    with pytest.raises((ValueError, EvidenceError), match=said):
        registration = stored_registration(tmp_path)
        model, prompt = (
            Model("python:m", PROTOCOLS["local/2"], {}),
            registration.sources["toy"].prompts["default"],
        )
        next(
            plan_of(registration, [Arm(model, "toy", prompt)._replace(**arm)]).schedule.rounds(lambda _: None)
        )


def test_degraded_copies_are_asked_after_the_clean_cases_and_held_against_them(tmp_path):
    def squint(image, prompt):
        darkest, lightest = image.convert("L").getextrema()
        return "red" if lightest - darkest > 30 and not prompt.startswith("0") else "pink"

    rows = []
    for number in range(20):
        picture = Image.new("RGB", (32, 32), "white")
        picture.paste("black", (0, 0, 4 + number, 32))
        picture.save(tmp_path / f"{number}.png")
        rows.append(f"{number}.png,{number % 4} Which?,red\n")
    (tmp_path / "t.csv").write_text("image,question,answer\n" + "".join(rows))
    score = run(tmp_path / "s", squint, probes=None, cases=tmp_path / "t.csv", degrade=["contrast"]).score
    (found,) = score.thresholds
    assert (score.headline.planned, found.ceiling, found.difficulty) == (20, 0.75, "contrast")
    assert found.interval[0] <= 100 * 30 / 255 <= found.interval[1]
    assert package.report(tmp_path / "s", output=tmp_path / "s.csv") == 20 + found.calls


def test_any_case_of_a_pool_can_be_shown():
    (request,) = package.show("told-0003", probes=[Told()], adaptive=True, models=["gpt-5.4"]).values()
    assert request["body"]["model"] == "gpt-5.4"


def test_the_core_itself_says_that_levels_were_chosen_adaptively(tmp_path):
    assert "chosen adaptively" in run(tmp_path / "s", observer(5), n=16).verified.caveats[-1]


def test_evaluating_adaptively_gives_no_accuracy(tmp_path):
    result = Told().evaluate(observer(5), n=16, adaptive=True, output=tmp_path / "s")
    assert (result.accuracy, result.interval, sum(result.outcomes.values())) == (None, None, 4 + 16)
    assert set(result.per_bucket) <= set(range(RUNGS))


def test_the_exam_shows_its_own_cases(eyechart, monkeypatch):
    monkeypatch.setattr("eyechart.probes.registry.EXAM", ["touching"])
    shown = eyechart("exam", "--show", "touching-0001", "--model", "gpt-5.4", "--n", 1)
    assert json.loads(shown.out)["body"]["model"] == "gpt-5.4"


def test_a_finished_run_has_nothing_left_to_estimate(eyechart):
    run("s", observer(5), n=16)
    assert "finished study" in eyechart("run", "--resume", "--dry-run", "-o", "s").err


def test_an_unchecked_case_is_not_scored_in_the_replay(tmp_path):
    folder = run(tmp_path / "s", observer(9)).path
    edit_inputs(
        folder, lambda inputs: [case["targets"][0].update(kind="unknown") for case in inputs["cases"]]
    )
    with pytest.raises(EvidenceError, match="no rule reads its kind"):
        package.verify(folder)
