"""docs/adding-a-probe.md works as written."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.slow
def test_the_page_runs_from_top_to_bottom(tmp_path):
    page = (ROOT / "docs" / "adding-a-probe.md").read_text(encoding="utf-8")
    commands = (
        f'python() {{ {shlex.quote(sys.executable)} "$@"; }}\neyechart() {{ python -m eyechart "$@"; }}\n'
    )
    script = commands + "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    finished = subprocess.run(["sh", "-ec", script], cwd=tmp_path, env=environment, capture_output=True)
    assert finished.returncode == 0, finished.stderr
    assert (tmp_path / "look" / "longer.png").is_file()
    assert (tmp_path / "digits-study" / "manifest.json").is_file()
