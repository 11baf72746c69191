"""Today's rules against labelled replies. Every file of replies here is model-labelled."""

from __future__ import annotations

import csv
import json
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.core.score import read_reply
from eyechart.rules import kind_digests, name_of, released_rules

ROOT = Path(__file__).parents[2]
FILES = sorted((ROOT / "tests" / "data").glob("replies*.jsonl"))
RULES = released_rules()
KINDS = list(RULES["kinds"])
# These answer in a roundabout way. Unreadable is allowed for them; a wrong value never is.
BEYOND_THE_RULES = {
    "yes_no-h104",
    "yes_no-h112",
    "yes_no-h117",
    "yes_no-h219",
    "choice-h219",
    "letter-h206",
    "letter-h215",
    "text-h207",
    "count-h315",
    "count-h317",
    "yes_no-h309",
    "choice-h309",
    "letter-h317",
    "text-h315",
}


def read(kind, reply, prompt="What is shown?", options=(), cut_off=False, rules=RULES):
    return read_reply(rules, kind, prompt, tuple(options), reply, cut_off)


def labelled(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def arguments(row):
    return row["kind"], row["reply"], row["question"], row.get("options", []), row.get("cut_off", False)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_labelled_replies(path):
    misread = {
        row["id"]: (row["reply"], value)
        for row in labelled(path)
        if (value := read(*arguments(row))) != row["reads"]
        and (value is not None or row["id"] not in BEYOND_THE_RULES)
    }
    assert not misread


def test_replies_that_the_rules_were_not_tuned_on_meet_the_aims():
    rows = labelled(ROOT / "tests" / "data" / "blind-replies.jsonl")
    misread = {row["id"]: value for row in rows if (value := read(*arguments(row))) != row["reads"]}
    assert sum("-o" in name for name in misread) <= 0.04 * sum("-o" in row["id"] for row in rows)
    assert sum(value is not None for value in misread.values()) <= 0.02 * len(rows)


@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_other_pythons_read_the_same_with_nothing_installed(version):
    pythons = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    if not pythons:
        pytest.skip(f"pyenv has no Python {version}")
    calls = [arguments(row) for path in FILES for row in labelled(path)]
    calls += [(kind, "Ⱟ \U00010570 ẞ " + "9" * 5000, "Which?", ["ⱟ", "ß"], False) for kind in KINDS]
    script = (
        "import json, sys\n"
        "from eyechart.rules import released_rules\n"
        "from eyechart.core.score import read_reply\n"
        "rules = released_rules()\n"
        "print(json.dumps([read_reply(rules, k, p, o, r, c) for k, r, p, o, c in json.load(sys.stdin)]))"
    )
    command = [pythons[0], "-S", "-c", script]
    done = subprocess.run(
        command, input=json.dumps(calls).encode(), capture_output=True, cwd=ROOT, check=True
    )
    assert json.loads(done.stdout) == [read(*call) for call in calls]


@pytest.mark.parametrize(
    "path", sorted((ROOT / "eyechart/rules").glob("*-*.json")), ids=lambda path: path.stem
)
def test_a_released_set_is_known_by_its_digests(path):
    name = "/".join(path.stem.rsplit("-", 1))
    assert json.loads(path.with_name("released.json").read_bytes())[name] == kind_digests(
        released_rules(name)
    )
    assert name_of(released_rules(name)) == name


def test_each_caller_gets_its_own_copy():
    released_rules()["steps"]["clean"].clear()
    assert released_rules() == RULES


@pytest.mark.parametrize("kind", KINDS)
def test_a_million_characters_of_reasoning_change_nothing(kind):
    answer, options = "left: yes, 3" if kind != "time" else "3:45", ["left", "right"]
    long = "<think>" + "right? no, 4 " * 77_000 + "</think>" + answer
    assert read(kind, long, options=options) == read(kind, answer, options=options) is not None


PIECES = ["1", "2.5", "a", "A", "yes", "no", "left", " ", "\n", ".", ",", ":", '"', "*", "{", "}", "\\boxed{"]
PIECES += ["<think>", "</think>", "answer", "wait", " or ", "⟦", "⟧", "¦", "\ue000", "\ud800", "\0", "½", "-"]
NOISE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(NOISE, NOISE, st.lists(NOISE, min_size=2, max_size=3), st.booleans())
def test_any_reply_gives_a_value_of_its_kind_or_none(reply, prompt, options, cut_off):
    values = {kind: read(kind, reply, prompt, options, cut_off) for kind in KINDS}
    assert values["choice"] in [None, *options]
    assert values["yes_no"] in [None, "yes", "no"]


def test_a_reply_cannot_forge_the_marks_that_the_rules_use():
    assert read("choice", "\ue000", options=["left", "right"]) is None
    assert read("count", "3 apples and ‼⟦4⟧ pears") is None


@settings(derandomize=True, deadline=None)
@given(st.text(" \t\n\r\x0b\x1c\x1f\x85\xa0\u2028\u3000a<>", max_size=10))
def test_the_first_line_is_the_one_that_python_would_take(reply):
    line = next(filter(None, map(str.strip, reply.splitlines())), None)
    assert read("regex", reply, rules=released_rules("caption-vqa/1")) == line


def test_a_regex_case_is_read_after_its_reasoning_and_only_from_a_finished_line():
    assert read("regex", "<think>\n12?\n</think>\n240 psi\nIt is", cut_off=True) == "240 psi"
    assert read("regex", "The gauge reads 24", cut_off=True) is None


def test_vlm_perception_is_reproduced_and_only_its_self_corrections_move():
    path = ROOT.parent / "shared" / "data" / "vlm-perception" / "results.csv"
    if not path.exists():
        pytest.skip("vlm-perception's results are not here")
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    published, today = (
        [read("choice", row["raw_response"], row["prompt"], ["left", "right"], rules=rules) for row in rows]
        for rules in (released_rules("vlm-perception/1"), RULES)
    )
    assert published == [row["parsed_answer"] for row in rows]
    correct = [
        sum(value == row["correct_answer"] for value, row in zip(each, rows)) for each in (published, today)
    ]
    assert correct == [5131, 5136]
    assert sum(old != new for old, new in zip(published, today)) == 5


def test_the_manual_shows_the_published_rules_as_they_are():
    manual = (ROOT / "docs" / "reading.md").read_text(encoding="utf-8")
    shown = [json.loads(block) for block in re.findall(r"```json\n(.*?)```", manual, re.DOTALL)]
    assert shown[1:] == [released_rules("caption-vqa/1"), released_rules("vlm-perception/1")]
    assert read("count", "12 of 20", rules=shown[0]) == 12
