"""What today's rules make of a reply in a study, and what older rules go on making of it."""

from __future__ import annotations

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Arm, Call, Case, Model, Prompt, Response, Target
from eyechart.core.score import score
from eyechart.rules import released_rules

RULES = released_rules()
ARM = Arm(Model("toy", next(iter(PROTOCOLS.values())), {}), "toy", Prompt("{question}"))
COLOUR = Target("choice", "red", ("red", "blue"))
OLD = {
    "interpreter": "reader/1",
    "kinds": {
        "text": {"read": ["last word"], "ignore_case": True, "characters": {}, "trim": "."},
        "choice": {"read": ["last word"]},
    },
    "steps": {"last word": [{"op": "read", "pattern": r"\S+", "value": r"\0", "take": "last"}]},
}


def mark(target, reply, rules=RULES, ending="stop"):
    call = Call(Case("one", "toy", ("What is shown?",), (target,)), ARM, response=Response(reply, ending))
    return score([call], rules)[0].marks[0]


PIECES = ["It is ", "The sign says ", "Answer: ", "<think>", "I can't read ", '{"a": 1}', "```", '"', "\n"]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=5), max_size=5).map("".join).filter(str.strip)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(TEXTS)
@example("It is forbidden to smoke")
@example('{"total": 58}')
def test_a_reply_that_is_the_expected_text_is_correct(text):
    for target in (Target("text", text), Target("vqa", [text]), Target("choice", text, (text + "!", text))):
        assert mark(target, text).outcome == "correct"


def test_it_is_correct_after_reasoning_too_and_is_shown_whole():
    text = "It is forbidden to smoke"
    assert mark(Target("text", text), f"<think>A sign.</think>{text}")[:2] == ("correct", text)


@pytest.mark.parametrize(
    ("target", "reply", "outcome"),
    [
        (Target("text", "102"), "10²", "wrong"),
        (Target("vqa", ["102"]), "10²", "wrong"),
        (Target("contains", "102"), "It is 10²", "wrong"),
        (Target("text", "5"), ".5", "wrong"),
        (Target("text", "fin 12"), "\ufb01N \uff11\uff12.", "correct"),
        (Target("number", 102), "10²", "unreadable"),
    ],
)
def test_folding_is_narrow(target, reply, outcome):
    assert mark(target, reply).outcome == outcome


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("Gray.", "wrong"),
        ("Answer: gray", "wrong"),
        ("Not sure.", "unreadable"),
        ("Red or blue", "unreadable"),
    ],
)
def test_a_plain_answer_outside_the_options_is_wrong(reply, outcome):
    assert mark(COLOUR, reply)[:2] == (outcome, None)


def test_older_rules_keep_their_outcomes():
    assert mark(Target("text", "102"), "10²", OLD).outcome == "correct"
    assert mark(Target("text", "a b"), "a b", OLD).outcome == "wrong"
    assert mark(COLOUR, "Gray.", OLD).outcome == mark(COLOUR, "#0", OLD).outcome == "unreadable"


@pytest.mark.parametrize(
    ("reply", "ending", "rules", "reason"),
    [
        (" ", "stop", RULES, "it is empty"),
        ("It has a round shape.", "stop", RULES, "no answer was found in it"),
        ("One is red and one is blue.", "stop", RULES, "it names several values and settles on none"),
        ("<think>Red, or", "length", RULES, "it was cut off before its answer"),
        ("Gray.", "stop", OLD, "no answer was found in it"),
    ],
    ids=["empty", "no value", "several", "cut off", "reader/1"],
)
def test_a_reply_that_is_not_read_has_a_reason(reply, ending, rules, reason):
    assert mark(COLOUR, reply, rules, ending).reason == reason


@pytest.mark.parametrize(
    ("reply", "prose"),
    [("Red.", False), ("Hm. Answer: red", False), ('{"answer": "red"}', False), ("The ball is red.", True)],
)
def test_an_answer_says_whether_it_rests_on_prose(reply, prose):
    assert mark(COLOUR, reply) == ("correct", "red", None, None, prose)


def test_json_in_the_reasoning_is_not_the_reply():
    assert mark(Target("count", 3, field="n"), '<think>{"n": 3}?</think>No idea.').outcome == "unreadable"
