"""Stored studies hold their calls' keys, so these digests never change."""

import pytest

from eyechart.core.protocols import PROTOCOLS
from eyechart.core.records import Arm, Call, Case, Example, Image, Model, Prompt, Target

IMAGE = Image("a" * 64 + ".png", (4, 4))
CASE = Case("c", "toy", (IMAGE, "How many?"), (Target("count", 3),))
HOSTED = Model("openai:m", PROTOCOLS["openai-chat/2"], {"url": "http://localhost/v1", "fields": {"seed": 1}})
FUNCTION = Model("python:f", PROTOCOLS["local/2"], {"revision": "1"})
PLAIN = Prompt("{question}")
WHOLE = Prompt(
    "{question} Brièvement.", True, "Be brief.", [Example((IMAGE, "Example?"), "7")], {"b": 1, "a": 2}
)


@pytest.mark.parametrize(
    ("model", "prompt", "rep", "key"),
    [
        (HOSTED, PLAIN, 0, "fe2204ca414ec69c5e4dd7cc1798e08cd7888f856110e519875e43422e45828b"),
        (HOSTED, PLAIN, 1, "1e7f690516dbaa9f5a4bba479948f3a14f3ef83e85f8a6d628eae505b3e292f4"),
        (HOSTED, WHOLE, 0, "2c2630ef5e4e0698322810a66ea6fbc814ace1b20b678e128773af5560cd6303"),
        (FUNCTION, PLAIN, 0, "49ced212c89a85d0eaa58cf09d1ad3f97e744ad1b5ada0ac230e40c017ed42cf"),
    ],
)
def test_a_key_is_its_golden_digest(model, prompt, rep, key):
    assert Call(CASE, Arm(model, "toy", prompt), rep).key == key


def test_what_only_names_or_checks_a_call_is_not_in_its_key():
    case = CASE._replace(id="d", source="other", targets=(Target("count", 4),), factors={"size": 1})
    arm = Arm(
        HOSTED._replace(coordinates="pixels", factors={"step": 1}, name="a", labelled=HOSTED.name),
        "other",
        PLAIN._replace(id="plain"),
        reps=3,
    )
    assert Call(case, arm).key == Call(CASE, Arm(HOSTED, "toy", PLAIN)).key
