import json

import pytest

from eyechart import load_probe
from eyechart.errors import InputError
from tests.support.studies import make_study
from tests.support.tampering import sha256

SOURCE = b"""
from pathlib import Path
Path("ran").touch()

class Parity:
    def score(self, sample, reply):
        return int(reply) % 2 == sample.answer if reply.isdigit() else None
"""


@pytest.fixture
def study(tmp_path):
    code = {"class": "Parity", "file": "parity.py", "sha256": sha256(SOURCE)}
    replies = iter(["3", "4", "odd"])
    cases = [{"kind": "code", "answer": 1}] * 3
    folder = make_study(tmp_path / "study", cases, lambda *_: next(replies), probes={"toy": {"code": code}})
    (folder / "parity.py").write_bytes(SOURCE)
    return folder


def test_code_that_came_with_the_evidence_is_never_run(eyechart, study, tmp_path):
    status, _, err = eyechart("score", study)
    assert status == 2
    assert "--code" in err
    assert not (tmp_path / "ran").exists()


def test_a_copy_with_another_digest_is_never_run(eyechart, study, tmp_path):
    (tmp_path / "mine.py").write_bytes(SOURCE + b"# edited")
    assert eyechart("score", study, "--code", "mine.py").status == 2
    assert not (tmp_path / "ran").exists()


def test_the_named_copy_scores(eyechart, study, tmp_path):
    (tmp_path / "mine.py").write_bytes(SOURCE)
    out = eyechart("score", study, "--code", "mine.py", "--json").out
    assert '"correct": 1, "wrong": 1, "unreadable": 1' in out


@pytest.mark.parametrize("name", ["Path", "Missing"])
def test_the_evidence_can_name_only_a_scorer_of_the_file(eyechart, tmp_path, name):
    code = {"class": name, "file": "parity.py", "sha256": sha256(SOURCE)}
    make_study(
        tmp_path / "s", [{"kind": "code", "answer": 1}], lambda *_: "1", probes={"toy": {"code": code}}
    )
    (tmp_path / "mine.py").write_bytes(SOURCE)
    refused = eyechart("score", "s", "--code", "mine.py")
    assert (refused.status, f"defines no class {name}" in refused.err) == (2, True)


NEAR = b"""
from PIL import Image
from eyechart import Probe, Sample

class Near(Probe):
    name = "near"

    def __init__(self, slack=0, extra=None):
        self.slack = slack

    def generate(self, n, seed):
        return [Sample(Image.new("L", (4, 4)), "How many?", answer) for answer in range(n)]

    def score(self, sample, reply):
        if reply == "one" or reply.isdigit():
            return abs(int(reply) - sample.answer) <= self.slack
"""


@pytest.fixture
def near(tmp_path):
    (tmp_path / "near.py").write_bytes(NEAR)
    return type(load_probe(f"{tmp_path / 'near.py'}:Near"))


@pytest.mark.parametrize(("positional", "named"), [((2,), {}), ((), {"slack": 2})])
def test_a_reader_scores_with_the_options_that_the_author_gave(eyechart, near, positional, named):
    result = near(*positional, **named).evaluate(lambda image, prompt: "0", n=4, output="s")
    reader = json.loads(eyechart("score", "s", "--code", "near.py", "--json").out)
    assert result.outcomes["correct"] == reader["outcomes"]["correct"] == 3


def test_what_a_reader_could_not_rebuild_is_refused_before_any_call(near, tmp_path):
    class Local(near):
        pass

    changed = near()
    changed.slack = 2
    for probe, cause in ((changed, "'slack'"), (near(extra=print), "'extra'"), (Local(), "top level")):
        with pytest.raises(InputError, match=cause):
            probe.evaluate(lambda image, prompt: pytest.fail("asked"), n=1, output=tmp_path / "s")


def test_a_reply_that_breaks_the_scorer_can_still_be_exported(eyechart, tmp_path):
    (tmp_path / "near.py").write_bytes(NEAR)
    code = {"class": "Near", "file": "near.py", "sha256": sha256(NEAR)}
    replies = iter(["1", "one"])
    make_study(
        tmp_path / "s",
        [{"kind": "code", "answer": 1}] * 2,
        lambda *_: next(replies),
        probes={"toy": {"code": code}},
    )
    for flags, outcomes in ((["--code", "near.py"], ["correct", "unscored"]), ([], ["unscored"] * 2)):
        status, out, _ = eyechart("score", "s", "--calls", *flags)
        calls = [json.loads(line) for line in out.splitlines()]
        assert (status, [(call["reply"], call["outcome"]) for call in calls]) == (
            2,
            list(zip(["1", "one"], outcomes)),
        )
