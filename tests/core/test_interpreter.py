"""The meaning of each operation of reader/1. These expectations hold for ever."""

from __future__ import annotations

import pytest

from eyechart.registration.rules.steps import fold, lookup, mark, read, replace, stop, when
from eyechart.scoring.interpreter import Reading
from eyechart.scoring.values import VALUES

EVERYTHING = read(r"(?s)\A(.+)")


def run(steps, reply, prompt="", options=(), cut_off=False, value_type="text"):
    reading = Reading(prompt, options, reply, cut_off, lambda pattern: None)
    reading.run(steps, value_type)
    return reading.value


def test_a_template_knows_only_numbered_groups():
    assert run([replace("(a)(x)?", r"[\0\1\2\n\g<1>]"), EVERYTHING], "bab") == r"b[aa\n\g<1>]b"


def test_lookup_leaves_words_that_are_not_in_the_table():
    assert run([lookup(r"\w+", {"one": "1"}), EVERYTHING], "one ones") == "1 ones"


def test_patterns_are_ascii():
    assert run([replace(r"\w|\d", "x"), EVERYTHING], "aé٣") == "xé٣"


def test_fold_leaves_characters_newer_than_unicode_3_2():
    assert run([fold(), EVERYTHING], "Ａß É Ⱟ") == "ass é Ⱟ"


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
    assert run([read("([0-9])", take), read("", "first", "9")], "1 2", value_type="integer") == value


def test_only_compares_values_and_not_their_spelling():
    assert run([read(r"([0-9.]+)")], "2 2.0", value_type="number") == 2


def test_a_match_that_is_no_value_ends_the_reading():
    assert run([read("(x)"), read("(1)")], "x 1", value_type="integer") is None


@pytest.mark.parametrize(("cut_off", "value"), [(True, None), (False, "a")])
def test_stop_ends_the_reading_from_inside_a_branch(cut_off, value):
    assert run([when("yes", stop(), source="cut_off"), EVERYTHING], "a", cut_off=cut_off) == value


@pytest.mark.parametrize(
    ("value_type", "text", "value"),
    [
        ("text", "", None),
        ("integer", "007", 7),
        ("integer", "9" * 16, None),
        ("integer", "9" * 5000, None),
        ("integer", "٣", None),
        ("number", "-.5", -0.5),
        ("number", "2.5e3", 2500),
        ("number", "1e999", None),
        ("number", "nan", None),
        ("time", "15:45", "3:45"),
        ("time", "1:-5", "12:55"),
        ("time", "3:60", None),
        ("yes_no", "Yes", None),
        ("option", "\ue001", "dog"),
        ("option", "\ue002", None),
        ("letter", "b", "B"),
        ("letter", "\ue000", "A"),
        ("letter", "C", None),
        ("labels", "\ue001+\ue000+\ue001-", {"cat": True, "dog": False}),
        ("labels", "x+", None),
    ],
    ids=lambda part: ascii(part)[:20],
)
def test_values(value_type, text, value):
    assert VALUES[value_type](text, ["cat", "dog"]) == value
