"""Each step of today's rules has an example, which must fire that step and be read as it says."""

from __future__ import annotations

import json
import re
from pathlib import Path

import pytest

from eyechart.core.reader import Reading
from eyechart.core.score import read_reply
from eyechart.rules import released_rules

RULES = released_rules()
PHRASINGS = (Path(__file__).parents[1] / "data/phrasings.txt").read_text(encoding="utf-8").splitlines()
EXAMPLE = re.compile(r"(\w+)( cut off| field)?(?: \[(.*?)\])?(?: \((.*?)\))?: (.*) => (.*)", re.DOTALL)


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


def check(example):
    kind, how, options, question, reply, wanted = EXAMPLE.fullmatch(example).groups()
    options = options or "red|green|blue" * (kind in ("choice", "letter", "labels"))
    listed = tuple(options.split("|")) if options else ()
    reply = reply.replace("{filler}", "They are round. " * 200)
    read = read_reply(RULES, kind, question or "", listed, reply, how == " cut off", how == " field")
    if read.value is None:
        assert wanted == ("outside" if read.outside else "nothing")
    else:
        as_json = json.loads(json.dumps(read.value))
        assert as_json == (wanted if isinstance(read.value, str) else json.loads(wanted))


@pytest.mark.parametrize("example", [line for line in PHRASINGS if not line.startswith("#")])
def test_a_phrasing_is_read_as_it_says(example):
    check(example.replace("\\n", "\n"))


def test_the_rules_do_not_grow():
    assert len(STEPS) <= 192


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step["name"])
def test_the_example_fires_its_step(step, fired):
    check(step["example"])
    assert step["name"] in fired


def test_no_two_steps_share_a_name():
    assert len({step["name"] for step in STEPS}) == len(STEPS)


def test_every_list_of_steps_is_used():
    used = {name for entry in RULES["kinds"].values() for name in entry["read"]}
    assert used | {step["steps"] for step in STEPS if step["op"] == "use"} == set(RULES["steps"])
