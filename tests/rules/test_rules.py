"""Today's rules against labelled replies. Every file of replies here is model-labelled."""

from __future__ import annotations

import csv
import json
import re
import subprocess
import time
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eyechart.core.files import digest
from eyechart.core.kinds import KINDS as ALL_KINDS
from eyechart.core.score import read_reply
from eyechart.rules import CURRENT, kind_digests, name_of, released_rules

ROOT = Path(__file__).parents[2]
DATA, SHARED = ROOT / "tests" / "data", ROOT.parent / "shared" / "data"
RULES = released_rules()
KINDS = list(RULES["kinds"])
# A test on these models' replies would tune the rules on them.
HELD_OUT = ("GPT4V", "GPT4Turbo", "Gemini 2.5 Pro Preview", "Gemini 2.0 Flash Lite", "Gemma 3 27b")
HELD_OUT += ("OpenAI O1", "GPT-4.1 Mini")


def read(kind, reply, prompt="What is shown?", options=(), cut_off=False, rules=RULES):
    return read_reply(rules, kind, prompt, tuple(options), reply, cut_off).value


def labelled(path):
    if not path.exists():
        pytest.skip(f"{path.name} is not here")
    rows = (json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line)
    return [row for row in rows if row.get("model") not in HELD_OUT]


def arguments(row):
    return row["kind"], row["reply"], row["question"], row.get("options") or [], row.get("cut_off", False)


@pytest.mark.parametrize(
    ("path", "wrong", "missed"),
    [
        (DATA / "replies.jsonl", 0, 0),
        (DATA / "replies-unseen-1.jsonl", 4, 14),
        (DATA / "replies-unseen-2.jsonl", 4, 10),
        (DATA / "replies-unseen-3.jsonl", 6, 13),
        (DATA / "replies-development.jsonl", 166, 114),
        (DATA / "blind-replies.jsonl", 6, 15),
        (SHARED / "real-replies" / "faults.jsonl", 0, 0),
        (SHARED / "real-replies" / "labelled.jsonl", 1, 2),
    ],
    ids=lambda part: getattr(part, "stem", ""),
)
def test_labelled_replies_are_read_no_worse_than_the_manual_says(path, wrong, missed):
    rows = labelled(path)
    misread = [value for row in rows if (value := read(*arguments(row))) != row.get("reads", row.get("read"))]
    assert misread.count(None) <= missed
    assert len(misread) - misread.count(None) <= wrong


def test_every_kind_has_rules():
    assert set(KINDS) == set(ALL_KINDS) - {"code", "json", "graded"}


@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_other_pythons_read_the_same_with_nothing_installed(version):
    pythons = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    if not pythons:
        pytest.skip(f"pyenv has no Python {version}")
    calls = [arguments(row) for row in labelled(DATA / "blind-replies.jsonl")]
    calls += [(kind, "Ⱟ \U00010570 ẞ " + "9" * 5000, "Which?", ["ⱟ", "ß"], False) for kind in KINDS]
    script = (
        "import json, sys\n"
        "from eyechart.rules import released_rules\n"
        "from eyechart.core.score import read_reply\n"
        "rules = released_rules()\n"
        "calls = json.load(sys.stdin)\n"
        "print(json.dumps([read_reply(rules, k, p, o, r, c).value for k, r, p, o, c in calls]))"
    )
    command = [pythons[0], "-S", "-c", script]
    done = subprocess.run(
        command, input=json.dumps(calls).encode(), capture_output=True, cwd=ROOT, check=True
    )
    assert json.loads(done.stdout) == [read(*call) for call in calls]


@pytest.mark.parametrize("name", [CURRENT, "caption-vqa/1", "vlm-perception/1"])
def test_a_released_set_is_known_by_its_digests_and_the_manual_gives_its_own(name):
    rules = released_rules(name)
    assert json.loads((ROOT / "eyechart/rules/released.json").read_bytes())[name] == kind_digests(rules)
    assert name_of(rules) == name
    manual = (ROOT / "docs/spec/reading.md").read_text(encoding="utf-8")
    assert re.search(rf"^\| `{name}` .*`{digest(rules)}`", manual, re.MULTILINE)


def test_a_change_to_any_step_makes_the_rules_custom():
    rules = released_rules()
    rules["steps"]["content words"][0]["with"] = "yes"  # a list that only `use` steps name
    assert name_of(rules) is None


def test_each_caller_gets_its_own_copy():
    released_rules()["steps"]["chat"].clear()
    assert released_rules() == RULES


ANSWERS = {"time": "3:45", "date": "2020-01-31", "box": "[1, 2, 3, 4]", "point": "(1, 2)", "yes_no": "yes"}
ANSWERS |= {"time_of_day": "3:45", "boxes": "[1, 2, 3, 4]"}


@pytest.mark.parametrize("kind", sorted({*KINDS} - {"items"}))
def test_long_reasoning_changes_nothing(kind):
    answer, options = ANSWERS.get(kind, "left: yes, 3"), ["left", "right"]
    long = "<think>" + "right? no, 4 " * 20_000 + "</think>" + answer
    assert read(kind, long, options=options) == read(kind, answer, options=options) is not None


@pytest.mark.parametrize("kind", ["number", "letter", "yes_no", "point", "text", "amount", "boxes"])
def test_no_repetition_takes_quadratic_time(kind):
    start = time.process_time()
    for piece in (" ", "a", "1,", "{", '{"', "<", '"', "answer: ", "\\boxed{", "A.\n"):
        read(kind, "The " + piece * (100_000 // len(piece)) + "x", options=["left", "right"])
    assert time.process_time() - start < 3  # a quadratic pattern takes over ten seconds on one of these


PIECES = ["1", "2.5", "a", "A", "yes", "no", "left", " ", "\n", ".", ",", ":", '"', "*", "{", "}", "\\boxed{"]
PIECES += [
    "<think>",
    "</think>",
    "answer",
    "wait",
    " or ",
    "«",
    "»",
    "#0",
    "\ue000",
    "\ud800",
    "\0",
    "½",
    "-",
]
NOISE = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(NOISE, NOISE, st.lists(NOISE, min_size=2, max_size=3), st.booleans())
def test_any_reply_gives_a_value_of_its_kind_or_none(reply, prompt, options, cut_off):
    values = {kind: read(kind, reply, prompt, options, cut_off) for kind in KINDS}
    assert values["choice"] in [None, *options]
    assert values["yes_no"] in [None, "yes", "no"]


def test_a_reply_cannot_forge_the_marks_that_the_rules_use():
    assert read("choice", "\ue000", options=["left", "right"]) is None
    assert read("choice", "It is «#0»", options=["left", "right"]) is None


@settings(derandomize=True, deadline=None)
@given(st.text(" \t\n\r\x0b\x1c\x1f\x85\xa0\u2028\u3000a<>", max_size=10))
def test_the_first_line_is_the_one_that_python_would_take(reply):
    line = next(filter(None, map(str.strip, reply.splitlines())), None)
    assert read("regex", reply, rules=released_rules("caption-vqa/1")) == line


def test_a_regex_case_sees_the_reply_without_its_reasoning():
    assert read("regex", "<think>12?</think>\n```\n240 psi\n```") == "```\n240 psi\n```"


def test_the_first_line_is_read_after_the_reasoning_and_only_if_it_was_finished():
    assert read("first_line", "<think>\n12?\n</think>\n240 psi\nIt is", cut_off=True) == "240 psi"
    assert read("first_line", "The gauge reads 24", cut_off=True) is None


def test_vlm_perception_is_reproduced_and_only_its_self_corrections_move():
    path = SHARED / "vlm-perception" / "results.csv"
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


def test_the_manual_shows_rules_that_work():
    manual = (ROOT / "docs/spec/reading.md").read_text(encoding="utf-8")
    shown = [json.loads(block) for block in re.findall(r"```json\n(.*?)```", manual, re.DOTALL)]
    assert read("count", "12 of 20", rules=shown[0]) == 12
    assert shown[1] in RULES["steps"]["doubts"]
