"""Whatever happens to the output, a command keeps its exit status and gives no traceback."""

import os
import subprocess
import sys

import pytest

from tests.conftest import ROOT
from tests.support.studies import make_study
from tests.support.tampering import replace

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")


@pytest.fixture
def score(tmp_path):
    make_study(tmp_path / "good", reps=400)
    replace(make_study(tmp_path / "tampered") / "calls.json", b'"text":"3"', b'"text":"4"')

    def run(words):
        command = ["bash", "-o", "pipefail", "-c", f'"$0" "$1" {words}', sys.executable, ROOT / "score.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode

    return run


@pytest.mark.parametrize("output", ["| head -1", "2>&1 | true", ">&-", ">&- 2>&-"])
def test_a_reader_that_has_gone_changes_no_status(score, output):
    assert [
        score(f"{studies} --calls {output}") for studies in ("good", "tampered good", "good tampered")
    ] == [0, 1, 1]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_results_that_cannot_be_written_are_no_success(score):
    assert score("good > /dev/full") == 2
