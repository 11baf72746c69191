"""Running a manual's examples as a reader would, in a scratch copy of the checkout's data."""

import os
import shlex
import shutil
import subprocess
import sys

from tests.conftest import ROOT


def run_script(script, folder):
    shutil.copytree(ROOT / "inputs", folder / "inputs")
    if "score.py" in script or "three-small-models" in script or "quickstart" in script:
        shutil.copytree(ROOT / "evidence", folder / "evidence")
        for name in ("manifest.json", "fetch.py", "run.py", "score.py", "verify.py"):
            shutil.copy(ROOT / name, folder)
    if "eyechart/core" in script:
        shutil.copytree(ROOT / "eyechart/core", folder / "eyechart/core")
    commands = f"""
        python() {{ {shlex.quote(sys.executable)} "$@"; }}
        python3() {{ python "$@"; }}
        eyechart() {{ python -m eyechart "$@"; }}
    """
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        ["sh", "-ec", commands + script], cwd=folder, env=environment, capture_output=True, encoding="utf-8"
    )
