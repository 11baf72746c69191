from __future__ import annotations

import pytest

from eyechart.core.records import Case, Derived, Target
from eyechart.errors import InputError
from eyechart.sources.circular import rotations


def lettered(question, *options, **more):
    return Case("c", "s", (question,), (Target("letter", "B", options, **more),), cluster="k")


def test_the_answer_follows_its_option_through_every_rotation():
    case = lettered("Which? (A) 1, (B) 10 or (C) 1.5. Be brief.", "1", "10", "1.5", lures={"near": ["C"]})
    once, twice = rotations([case, case._replace(targets=(Target("count", 1),))])
    assert once == case._replace(
        id="c-circular-1",
        parts=("Which? (A) 10, (B) 1.5 or (C) 1. Be brief.",),
        targets=(Target("letter", "A", ("10", "1.5", "1"), lures={"near": ["B"]}),),
        derived=Derived("c", "circular", 1),
    )
    assert (twice.question, twice.answer) == ("Which? (A) 1.5, (B) 1 or (C) 10. Be brief.", "C")


def test_an_image_moves_with_its_option(table):
    [case] = table("image,question,A,B,answer\nphotos/a.png|photos/b.png,Which?,<image 2>,neither,A")
    [turned] = rotations([case])
    assert (turned.parts, turned.answer) == ((case.images[0], "Which?\nA. neither\nB. ", case.images[1]), "B")


@pytest.mark.parametrize("options", ["A|B|C|D", "red|blue|Both A and B", "red|blue|None of the above"])
def test_options_that_depend_on_their_place_are_not_rotated(table, caplog, options):
    assert (
        rotations(table(f"image,question,options,answer,kind\nphotos/a.png,Which?,{options},B,letter")) == []
    )
    assert "1 case not rotated" in caplog.text


@pytest.mark.parametrize(
    ("question", "cause"),
    [("Is it (a) red or (b) blue?\nA. red\nB. blue", "holds the options too"), ("Which?", "does not list")],
)
def test_options_that_cannot_be_rewritten_are_refused(question, cause):
    with pytest.raises(InputError, match=f"c: its question.* {cause}"):
        rotations([lettered(question, "red", "blue")])
