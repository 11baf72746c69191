import pytest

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
