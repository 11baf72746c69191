"""The reader's path: a fresh checkout, a bare Python, no network."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

SHIPPED = ["evidence/quickstart", "evidence/three-small-models", "evidence/exam"]
NEEDED = [".gitattributes", "eyechart", "manifest.json", *SHIPPED]
COMMANDS = [["fetch.py"], ["verify.py"], ["score.py"], ["run.py", "--show", "counting-0000"]]


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """As Git for Windows makes one, at a path with a space and an accent."""
    folder = tmp_path_factory.mktemp("reader")
    git = ["git", "--git-dir", folder / "git", "-c", "core.autocrlf=true"]
    subprocess.run([*git, "init", "--quiet"], check=True, cwd=folder)
    launchers = [command[0] for command in COMMANDS]
    subprocess.run([*git, "--work-tree", ROOT, "add", *NEEDED, *launchers], check=True, cwd=ROOT)
    (folder / "café table").mkdir()
    subprocess.run(
        [*git, "--work-tree", ".", "checkout-index", "--all"], check=True, cwd=folder / "café table"
    )
    return folder / "café table"


def printed(python, checkout):
    """What the reader's commands print, run from another folder in an ASCII locale."""
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    environment = {**os.environ, **locale, "HF_ENDPOINT": "http://127.0.0.1:9"}
    outputs = []
    for launcher, *flags in COMMANDS:
        command = [python, "-S", checkout / launcher, *flags]
        done = subprocess.run(command, cwd=checkout.parent, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        outputs.append(done.stdout.decode("ascii"))
    return outputs


@pytest.fixture(scope="module")
def expected(checkout):
    return printed(sys.executable, checkout)


def test_every_study_that_ships_is_re_derived(expected):
    pinned = json.loads((ROOT / "manifest.json").read_bytes())["studies"].values()
    *tallies, exam = [entry["tally"] for entry in pinned if not entry.get("on_request")]
    assert f"ladders asked in {exam['planned']:,} calls" in expected[2]
    matched = re.findall(r"^(\d+) of (\d+) answers matched$", expected[2], re.MULTILINE)
    assert matched == [(str(tally["correct"]), str(tally["planned"])) for tally in tallies]
    assert "How many" in expected[3]


def test_the_earlier_exam_still_verifies_against_its_pin(eyechart):
    status, out, _ = eyechart("score", "exam-1", "--json", "--manifest", ROOT / "manifest.json")
    assert (status, json.loads(out)["pinned"], json.loads(out)["planned"]) == (0, True, 1344)


@pytest.mark.parametrize("version", ["3.9", "3.13"])
def test_other_pythons_print_the_same(checkout, expected, version):
    pythons = sorted(Path.home().glob(f".pyenv/versions/{version}.*/bin/python"))
    python = pythons[0] if pythons else shutil.which(f"python{version}")
    if not python:
        pytest.skip(f"Python {version} is not here")
    assert printed(python, checkout) == expected


def test_a_command_that_needs_the_libraries_says_how_to_install_them(checkout):
    done = subprocess.run([sys.executable, "-S", "run.py"], cwd=checkout, capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
    assert b"pip install" in done.stderr


def test_every_help_page_needs_nothing_installed():
    script = "from eyechart.cli import *; print(sum(bool(parser_for(c).format_help()) for c in COMMANDS))"
    done = subprocess.run([sys.executable, "-S", "-c", script], cwd=ROOT, capture_output=True)
    assert done.stdout.strip() == b"18", done.stderr
