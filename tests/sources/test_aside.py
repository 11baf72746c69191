"""The cases that are set aside for a habit and a readout."""

from collections import Counter

import eyechart
from eyechart.core.records import Case, Image, Target
from eyechart.sources.aside import held_out


def row(number, answer, picture=None):
    image = Image(f"{number if picture is None else picture:064}.png")
    return Case(str(number), "cases", (image, "Cracked?"), (Target("yes_no", answer),))


def test_a_table_keeps_two_thirds_of_each_answer_and_its_habit_is_balanced():
    parts = held_out(0, [row(number, "no" if number > 5 else "yes") for number in range(96)], 70)
    assert Counter(case.answer for case in parts.scored) == {"yes": 4, "no": 60}
    assert Counter(case.answer for case in parts.habit) == {"yes": 2, "no": 2}
    assert len(parts.training) == 28


def test_rows_of_one_picture_are_never_on_both_sides():
    parts = held_out(0, [row(number, ("yes", "no")[number % 2], number // 3) for number in range(90)], 0)
    assert 10 <= len(parts.habit) <= 14
    assert {case.shown for case in parts.scored}.isdisjoint(c.shown for c in [*parts.habit, *parts.training])


def test_a_table_with_too_few_rows_of_an_answer_gives_none_up_for_a_habit():
    assert held_out(0, [row(number, "no" if number > 1 else "yes") for number in range(30)], 0).habit == []


def test_an_option_that_is_never_the_answer_does_not_stop_the_habit():
    options = ("blue", "green", "red")
    cases = [row(n, "")._replace(targets=(Target("choice", options[n % 2], options),)) for n in range(60)]
    assert Counter(case.answer for case in held_out(0, cases, 0).habit) == {"blue": 5, "green": 5}


def test_a_common_question_has_its_own_habit_and_the_others_share_one():
    questions = ["Cracked?"] * 30 + ["Rusty?"] * 30 + [f"Is there a {n}?" for n in range(30)]
    cases = [row(n, ("yes", "no")[n % 2]) for n in range(90)]
    cases = [case._replace(parts=(case.parts[0], question)) for case, question in zip(cases, questions)]
    assert Counter(case.wording for case in held_out(0, cases, 0).habit) == {
        "Cracked?": 10,
        "Rusty?": 10,
        None: 10,
    }


def test_setting_cases_aside_changes_none_of_a_probes_own(tmp_path):
    plain, fuller = (
        eyechart.register(probes=["letter_size"], n=14, training=training, output=tmp_path / str(training))
        for training in (None, 5)
    )
    cases = fuller.verified.registration.cases
    assert {id_: case for id_, case in cases.items() if not case.aside} == plain.verified.registration.cases
    habit = [case for case in cases.values() if case.aside == "habit"]
    assert set(Counter((case.wording, case.answer) for case in habit).values()) == {1}
    assert (len(habit), {case.factors["height_px"] for case in habit}) == (30, {48})
    assert sum(case.aside == "training" for case in cases.values()) == 5
    assert fuller.redraw().cases == len(cases)


def test_a_sealed_study_needs_no_training_image_and_draws_them_again_to_be_asked_anew(tmp_path):
    first = eyechart.run(
        probes=["contrast"], n=3, training=4, model=lambda *_: "a", output=tmp_path / "a"
    ).verified
    for image in set(first.registration.images()) - set(first.images()):
        (tmp_path / "a" / first.registration.image_file(image)).unlink()
    assert len(list((tmp_path / "a/inputs/images").iterdir())) == 3
    eyechart.run(inputs=tmp_path / "a", model=lambda *_: "a", output=tmp_path / "b")
    assert len(list((tmp_path / "b/inputs/images").iterdir())) == 3 + 36 + 4
