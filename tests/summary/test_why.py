"""Which stage is named, given three thresholds."""

import pytest

from eyechart.summary.thresholds import NO_READOUT, Threshold
from eyechart.summary.why import why_rows

FIT = Threshold(
    *("m", "p", "p", "default", "lines", "", None, None, 80, None, True),
    *([(level, 5, 6) for level in range(14)], [], 0.25, 1.0, "threshold", None, [], 1, False),
)
FAILED = [{"wording": wording, "correct": 1, "calls": 3, "followed": False} for wording in "ABC"]


def fit(found):
    if found == "nothing":
        return FIT._replace(verdict="no_fit", reason=NO_READOUT)
    if isinstance(found, list):
        return FIT._replace(verdict="not_followed", practice=found)
    return FIT._replace(threshold=found, interval=(found - 1, found + 1))


def why(**found):
    named = {"study": "s", "wire_name": "hf:m", "name": "m", "probe": "p", "prompt": "default"}
    rows = [
        {**named, "model": f"m ({answer})", "answer": answer, "ranked": answer == "said"}
        | {"fit": fit(own)._replace(answer=answer)}
        for answer, own in found.items()
    ]
    (row,) = why_rows(rows)
    return row


@pytest.mark.parametrize(
    ("encoder", "likeliest", "said", "lost"),
    [
        (11, 7, 3, ["in the language model", "in the reply"]),
        (11, 4, 4, ["in the language model"]),
        (9, 9, 3, ["in the reply"]),
        (7, 6, 5, ["after the encoder"]),
        (7, 6.5, 6, []),
        (9, 3, 9, []),
        (3, 9, 9, []),
        ("nothing", 9, 9, []),
        (9, FAILED, FAILED, ["in the language model"]),
        (9, 9, [{"wording": "A", "correct": 3, "calls": 5, "followed": False}], []),
        ("nothing", FAILED, FAILED, []),
    ],
)
def test_a_stage_is_named_only_where_two_answers_are_told_apart(encoder, likeliest, said, lost):
    assert why(said=said, likeliest=likeliest, encoder=encoder)["lost"] == lost


def test_a_readout_that_fails_or_falls_short_is_not_held_against_the_encoder():
    assert "proves nothing about the encoder" in why(said=9, encoder="nothing")["text"]
    assert "the encoder holds more than is read out" in why(said=9, encoder=3)["text"]
