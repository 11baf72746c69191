from __future__ import annotations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.core.kinds import KINDS
from eyechart.core.records import Case, Target
from eyechart.rules import released_rules
from eyechart.summary.baselines import chance, edit_distance, error_rate, matches

RULES = released_rules()


def credit_of(kind, answer, read):
    return KINDS[kind].credit(Target(kind, answer), read, RULES["kinds"][kind])


def check_problem(given):
    try:
        KINDS[given["kind"]].validate(Target(**given))
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize(
    ("kind", "answer", "tolerance", "value", "correct"),
    [
        ("number", 1.1, "0.1", 1.2, True),
        ("number", 1.1, "0.1", 1.21, False),
        ("number", -200, "2%", -204, True),
        ("number", -200, "2%", -204.1, False),
        ("number", 3, None, 3.0, True),
        ("number", 3, None, 3.001, False),
        ("time", "11:58", "5", "12:03", True),
        ("time", "11:58", "5", "12:04", False),
        ("time", "15:45", None, "3:45", True),
        ("count", 1, None, True, False),
        ("count", 1, None, None, False),
        ("text", "Don't  walk", None, "DON’T\nWALK.", True),
        ("text", "0042", None, "42", False),
        ("text", "?", None, "!", False),
        ("vqa", ["t-shirt"], None, "The T shirt.", True),
        ("vqa", ["two"] * 10, None, "2", True),
        ("vqa", ["a"] * 10, None, "the", False),
        ("regex", "240", None, "240", False),
    ],
)
def test_matches(kind, answer, tolerance, value, correct):
    assert matches(RULES, Target(kind, answer, tolerance=tolerance), value) is correct


@pytest.mark.parametrize(
    ("answer", "read", "credit"), [(4, 4, 1), (4, 3, 0.75), (4, 9, 0), (0, 1, 0), (0, 0, 1), (4, None, 0)]
)
def test_a_near_count_earns_part_credit(answer, read, credit):
    assert credit_of("count", answer, read) == credit


@pytest.mark.parametrize(("people", "credit"), [(0, 0), (1, 0.3), (2, 0.6), (3, 0.9), (4, 1), (10, 1)])
def test_vqa_accuracy_leaves_each_person_out_in_turn(people, credit):
    answers = ["red"] * people + ["blue"] * (10 - people)
    assert (credit_of("vqa", answers, "Red"), matches(RULES, Target("vqa", answers), "Red")) == (
        credit,
        people >= 3,
    )


@pytest.mark.parametrize(("read", "rate"), [("form", 0), ("FARM", 0.25), ("x" * 99, 1), (None, 1)])
def test_character_error_rate(read, rate):
    assert error_rate(RULES, Target("text", "Form"), read) == rate


@settings(derandomize=True, deadline=None)
@given(st.text("abc", max_size=12), st.text("abc", max_size=12))
def test_edit_distance_agrees_with_the_full_table(text, target):
    row = list(range(len(target) + 1))
    for done, char in enumerate(text, 1):
        above, row = row, [done]
        for place, other in enumerate(target):
            row.append(min(row[-1] + 1, above[place + 1] + 1, above[place] + (char != other)))
    assert edit_distance(text, target) == row[-1]


def test_chance():
    targets = Target("letter", "A", tuple("wxyz")), Target("yes_no", "no"), Target("count", 1)
    assert [chance(Case("a", "b", (), (target,))) for target in targets] == [0.25, 0.5, None]


@pytest.mark.parametrize(
    ("case", "problem"),
    [
        ({"kind": "count", "answer": 3, "options": [3]}, "list of texts"),
        ({"kind": "choice", "answer": "a", "options": ["a", " "]}, "each option"),
        ({"kind": "count", "answer": "3"}, "whole number"),
        ({"kind": "count", "answer": 3, "tolerance": "1"}, "takes a tolerance"),
        ({"kind": "count", "answer": 3, "checks": [{"pattern": "3"}]}, "only a regex case"),
        ({"kind": "number", "answer": float("nan")}, "finite"),
        ({"kind": "number", "answer": 10**400}, "finite"),
        ({"kind": "number", "answer": 3, "tolerance": "-1"}, "5 or 2%"),
        ({"kind": "time", "answer": "3:45", "tolerance": "2%"}, "minutes"),
        ({"kind": "time", "answer": "25:00"}, "a time"),
        ({"kind": "yes_no", "answer": True}, "yes, no"),
        ({"kind": "choice", "answer": "a", "options": ["a"]}, "needs 2 to"),
        ({"kind": "choice", "answer": "a", "options": ["a", "a"]}, "twice"),
        ({"kind": "choice", "answer": "c", "options": ["a", "b"]}, "one of a, b"),
        ({"kind": "letter", "answer": "C", "options": ["a", "b"]}, "capital letter"),
        ({"kind": "text", "answer": " "}, "text of"),
        ({"kind": "vqa", "answer": "red"}, "a list"),
        ({"kind": "regex", "checks": []}, "at least one check"),
        ({"kind": "regex", "checks": [{"label": "x"}]}, "needs a pattern"),
        ({"kind": "regex", "checks": [{"pattern": "x", "must": "no"}]}, "true or false"),
    ],
)
def test_a_case_without_a_usable_check_is_explained(case, problem):
    assert problem in check_problem(case)


@pytest.mark.parametrize(
    "case",
    [
        {"kind": "code", "answer": {"any": "thing"}},
        {"kind": "labels", "options": ["hedges"]},
        {"kind": "regex", "checks": [{"label": "x", "pattern": "x"}]},
        {"kind": "number", "answer": 0, "tolerance": "2.5%"},
    ],
)
def test_usable_cases(case):
    assert check_problem(case) is None


PLAIN = st.sampled_from([None, True, 0, 3, -1.5, "", "A", "yes", "3:45", "5", "2%", {}, {"pattern": "a"}])
ANY = PLAIN | st.lists(PLAIN, max_size=3)
KEYS = {
    **dict.fromkeys(["answer", "tolerance"], ANY),
    **dict.fromkeys(["options", "checks"], st.lists(PLAIN)),
}


@settings(derandomize=True, deadline=None, max_examples=400)
@given(st.fixed_dictionaries({"kind": st.sampled_from(list(KINDS))}, optional=KEYS), PLAIN)
def test_a_case_that_passes_can_be_checked_against_anything(case, value):
    assert check_problem(case) or matches(RULES, Target(**case), value) in (True, False)
