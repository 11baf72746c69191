"""Each step of today's rules has an example, which must fire that step and be read as it says."""

from __future__ import annotations

import json
import re

import pytest

from eyechart.core.reader import Reading
from eyechart.core.score import read_reply
from eyechart.rules import released_rules

RULES = released_rules()
EXAMPLE = re.compile(r"(\w+)( cut off)?(?: \[(.*?)\])?(?: \((.*?)\))?: (.*) => (.*)", re.DOTALL)


def nested(steps):
    return [each for step in steps for each in (step, *nested(step.get("then", ())))]


STEPS = [step for steps in RULES["steps"].values() for step in nested(steps)]


@pytest.fixture
def fired(monkeypatch):
    """The names of the steps that changed a text, offered one or ended the reading."""
    names, run = set(), Reading.run

    def one_by_one(reading, steps, *where):
        for step in steps:
            before = dict(reading.texts), reading.read
            ended = run(reading, [step], *where)
            if ended or before != (reading.texts, reading.read):
                names.add(step["name"])
            if ended:
                return True
        return False

    monkeypatch.setattr(Reading, "run", one_by_one)
    return names


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step["name"])
def test_the_example_fires_its_step(step, fired):
    kind, cut_off, options, question, reply, wanted = EXAMPLE.fullmatch(step["example"]).groups()
    listed = tuple((options or "red|green|blue").split("|")) if kind in ("choice", "letter", "labels") else ()
    reply = reply.replace("{filler}", "They are round. " * 200)
    read = read_reply(RULES, kind, question or "", listed, reply, bool(cut_off))
    if read.value is None:
        assert wanted == ("outside" if read.outside else "nothing")
    else:
        assert read.value == (wanted if isinstance(read.value, str) else json.loads(wanted))
    assert step["name"] in fired


def test_no_two_steps_share_a_name():
    assert len({step["name"] for step in STEPS}) == len(STEPS)


def test_every_list_of_steps_is_used():
    used = {name for entry in RULES["kinds"].values() for name in entry["read"]}
    assert used | {step["steps"] for step in STEPS if step["op"] == "use"} == set(RULES["steps"])
