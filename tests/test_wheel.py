"""Installed, not cloned: the wheel carries all that eyechart needs, and no evidence."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.conftest import ROOT
from tests.support.providers import StandIn

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "build", "runs", "*.egg-info", "*.png")
    source = shutil.copytree(ROOT, folder / "source", ignore=unwanted)
    build = "from setuptools.build_meta import build_wheel; build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def files_of(package):
    paths = (path for path in package.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(package) for path in paths}


def test_it_holds_the_whole_package_and_nothing_else(installed):
    assert {path.name.partition("-")[0] for path in installed.iterdir()} == {"eyechart"}
    assert files_of(installed / "eyechart") == files_of(ROOT / "eyechart")


def test_the_main_job_runs_at_an_accented_path_in_an_ascii_locale(installed, tmp_path):
    locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}

    def eyechart(*words):
        environment = {**os.environ, **locale, "PYTHONPATH": str(installed)}
        command = [sys.executable, "-m", "eyechart", *words]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with StandIn(lambda call: call.reply("Sí, no.")) as server:
        said = eyechart(
            "run", "--model", "openai:m", "--base-url", server.url + "/v1", "-o", "première étude"
        )
    assert said.endswith(b" of 12 answers matched\n")
    eyechart("report", "première étude", "-o", "résumé.html")
    assert "Sí, no." in (tmp_path / "résumé.html").read_text(encoding="utf-8").replace("\\u00ed", "í")
