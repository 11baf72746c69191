"""The meaning of each operation of reader/1 and reader/2. These expectations hold for ever."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor

import pytest

from eyechart.core.kinds import KINDS
from eyechart.core.reader import Read, check_rules
from eyechart.core.score import read_reply
from eyechart.core.verify import verify
from eyechart.errors import EvidenceError
from eyechart.summary.score import Score
from tests.support.steps import count_rules, lookup, mark, read, replace, step, when
from tests.support.studies import make_score, make_study

EVERYTHING = read(r"(?s)\A(.+)")


def run(steps, reply, prompt="", options=(), cut_off=False, kind="text"):
    rules = {"interpreter": "reader/1", "kinds": {kind: {"read": ["all"]}}, "steps": {"all": steps}}
    return read_reply(rules, kind, prompt, options, reply, cut_off).value


def test_a_template_knows_only_numbered_groups():
    assert run([replace("(a)(x)?", r"[\0\1\2\n\g<1>]"), EVERYTHING], "bab") == r"b[aa\n\g<1>]b"


def test_lookup_leaves_words_that_are_not_in_the_table():
    assert run([lookup(r"\w+", {"one": "1"}), EVERYTHING], "one ones") == "1 ones"


def test_patterns_are_ascii():
    assert run([replace(r"\w|\d", "x"), EVERYTHING], "aé٣") == "xé٣"


def test_fold_leaves_characters_newer_than_unicode_3_2():
    assert run([step("fold"), EVERYTHING], "Ａß É Ⱟ") == "ass é Ⱟ"


def test_out_leaves_the_source_as_it_was():
    assert run([replace("a", "b", out="copy"), when("b", EVERYTHING, source="copy")], "a") == "a"


def test_a_text_that_was_never_written_is_empty():
    assert run([when(r"\A\Z", EVERYTHING, source="nothing")], "a") == "a"


def test_mark_takes_the_longest_phrase_and_numbers_the_entries():
    steps = [mark("options", "A", r"\b", r"\b"), EVERYTHING]
    assert run(steps, "light blue, blue, blues", options=["blue", "light blue"]) == "B, A, blues"


def test_mark_leaves_a_phrase_that_two_entries_share():
    steps = [replace(" ", "\x1f", "options"), mark("options", "A"), EVERYTHING]
    assert run(steps, "red dot blue", options=["red dot", "blue dot"]) == "A dot B"


@pytest.mark.parametrize(("take", "value"), [("first", 1), ("last", 2), ("only", 9)])
def test_read_takes_the_first_the_last_or_the_only_value(take, value):
    assert run([read("([0-9])", take), read("", "first", "9")], "1 2", kind="count") == value


def test_only_compares_values_and_not_their_spelling():
    assert run([read(r"([0-9.]+)")], "2 2.0", kind="number") == 2


def test_a_match_that_is_no_value_ends_the_reading():
    assert run([read("(x)"), read("(1)")], "x 1", kind="count") is None


@pytest.mark.parametrize(("cut_off", "value"), [(True, None), (False, "a")])
def test_stop_ends_the_reading_from_inside_a_branch(cut_off, value):
    assert run([when("yes", step("stop"), source="cut_off"), EVERYTHING], "a", cut_off=cut_off) == value


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        ("text", "", None),
        ("count", "007", 7),
        ("count", "9" * 16, None),
        ("count", "9" * 5000, None),
        ("count", "٣", None),
        ("number", "-.5", -0.5),
        ("number", "2.5e3", 2500),
        ("number", "1e999", None),
        ("number", "nan", None),
        ("time", "15:45", "3:45"),
        ("time", "1:-5", "12:55"),
        ("time", "3:60", None),
        ("yes_no", "Yes", None),
        ("choice", "\ue001", "dog"),
        ("choice", "\ue002", None),
        ("letter", "b", "B"),
        ("letter", "\ue000", "A"),
        ("letter", "C", None),
        ("labels", "\ue001+\ue000+\ue001-", {"cat": True, "dog": False}),
        ("labels", "x+", None),
    ],
    ids=lambda part: ascii(part)[:20],
)
def test_values(kind, text, value):
    assert KINDS[kind].value(text, ["cat", "dog"]) == value


def nested(depth):
    return when("", nested(depth - 1)) if depth else read("(3)")


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        ({**count_rules(), "kinds": []}, "'kinds' has the wrong type"),
        ({**count_rules(), "interpreter": "count"}, "unknown interpreter 'count'"),
        ({**count_rules(), "steps": {}}, "steps that are not there"),
        ({**count_rules(), "steps": {"all": 3}}, "'all' has the wrong type"),
        ({**count_rules(), "kinds": {}}, "no rule reads its kind"),
        ({**count_rules(), "kinds": {"text": {"read": []}}}, "lacks '(ignore_case|characters|trim)'"),
        (count_rules({"op": "exec"}), "unknown operation 'exec'"),
        (count_rules("stop"), "not a JSON object"),
        (count_rules({"op": "stop", "unless": "x"}), "unknown key 'unless'"),
        (count_rules({"op": "replace", "pattern": 3, "with": ""}), "'pattern' has the wrong type"),
        (count_rules({"op": "lookup", "pattern": "3", "table": {"3": 3}}), "needs strings"),
        (count_rules(read("3", "best")), "unknown 'take'"),
        (count_rules(mark("options", "AB")), "one character"),
        ({**count_rules(), "kinds": {"essay": {"read": []}}}, "unknown kind 'essay'"),
        (count_rules(nested(20)), "nests"),
        (count_rules(*[{"op": "fold"}] * 2001), "over 2000 steps"),
        (count_rules(read("(")), r"'\(' cannot be used"),
        (count_rules(read("3", value=r"\5")), "no such group"),
        (count_rules(*[replace(".+", r"\0" * 50)] * 9), "grows the text"),
        (count_rules(read("3", value="3" * 5000)), "longer than the reply"),
    ],
)
def test_malformed_rules_are_refused(tmp_path, rules, problem):
    with pytest.raises(EvidenceError, match=problem):
        make_score(tmp_path, [{"kind": "count", "answer": 3}], rules=rules)


def test_the_same_reply_is_read_afresh_under_another_question(tmp_path):
    cases = [
        {"kind": "count", "answer": 2, "question": f"How many {pets} are there?"} for pets in ("cats", "dogs")
    ]
    assert [
        each.read for each in make_score(tmp_path, cases, lambda *_: "I see 2 cats and 3 dogs.").scored
    ] == [2, 3]


RUNAWAY = [{"kind": "regex", "checks": [{"pattern": "(a+)+b"}]}]


@pytest.mark.parametrize("rules", [{}, {"rules": count_rules(read("(a+)+b"))}], ids=["check", "rule"])
def test_a_pattern_that_runs_away_is_stopped_and_named(tmp_path, monkeypatch, rules):
    monkeypatch.setattr("eyechart.core.score.MAX_SECONDS", 0.1)
    cases = [{"kind": "count", "answer": 3}] if rules else RUNAWAY
    with pytest.raises(EvidenceError, match=r"'\(a\+\)\+b'.*stopped"):
        make_score(tmp_path, cases, lambda *_: "a" * 26, **rules)


@pytest.mark.slow
def test_it_is_stopped_off_the_main_thread_too(tmp_path):
    study = verify(make_study(tmp_path, RUNAWAY, lambda *_: "a" * 60))
    with ThreadPoolExecutor(1) as pool, pytest.raises(EvidenceError, match="stopped"):
        pool.submit(Score, study).result()


def described(op, **keys):
    return {"op": op, "name": "", "note": "", "example": "", **keys}


def second(*steps, **lists):
    return {
        "interpreter": "reader/2",
        "kinds": {"text": {"read": ["all"]}},
        "steps": {"all": [*steps], **lists},
    }


@pytest.mark.parametrize(
    ("first", "reply", "value"),
    [
        (described("fold"), "\ufb01 10² ½ ①", "fi 10² ½ ①"),
        (described("pick", pattern="[0-9]", **{"with": r"<\0>"}), "1 2", "<2>"),
        (described("pick", pattern="[0-9]", **{"with": r"<\0>"}), "a", None),
        (described("calculate", pattern=r"\S+", **{"with": r"\0"}), "2*100++1/2 6/3 1/0 x", "200.5 2 ? ?"),
        (described("json"), 'So {"a": {"b": 1.50}, "c": "x\\ny"}', "a.b: 1.50\nc: x y"),
        (described("mark", phrases="options", before="", after="", **{"with": "<{n}>"}), "b a", "<1> <0>"),
    ],
)
def test_the_operations_of_reader_2(first, reply, value):
    rules = second(first, described(**EVERYTHING))
    check_rules(rules)
    assert read_reply(rules, "text", "", ("a", "b"), reply, False).value == value


def test_use_takes_a_list_on_another_text_and_labels_its_ending():
    rules = second(
        described("use", steps="inner", prose=True, **{"in": "prompt"}), inner=[described(**EVERYTHING)]
    )
    assert read_reply(rules, "text", "asked", (), "said", False) == Read("asked", prose=True)


@pytest.mark.parametrize(
    ("rules", "problem"),
    [
        (second({"op": "fold"}), "lacks '(name|note|example)'"),
        (second(described("use", steps="gone")), "lacks 'gone'"),
        (second(described("use", steps="all")), "nests"),
        (second(*[described("use", steps="b")] * 50, b=[described("fold")] * 50), "over 2000 steps"),
        (count_rules({"op": "offer"}), "unknown operation 'offer'"),
        (count_rules({"op": "stop", "outside": True}), "unknown key 'outside'"),
    ],
)
def test_each_interpreter_refuses_what_it_does_not_know(rules, problem):
    with pytest.raises(ValueError, match=problem):
        check_rules(rules)
