"""`eyechart run --ray` on real clusters.

Each runs in Linux namespaces of its own: it has no network but loopback (Ray listens on every interface and
asks cloud metadata services where it is), and all its processes end with the test.
"""

from __future__ import annotations

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile

import pytest

from eyechart.errors import InputError
from eyechart.evidence.verify import verify
from eyechart.recording.local import Job, answer, resolve

pytest.importorskip("ray")

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
REPS = 40


@pytest.fixture
def isolated(pytestconfig):
    """Runs a Python module in the namespaces."""
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs Linux user namespaces")
    # Ray's socket paths must be short, and pytest's folders are not.
    with tempfile.TemporaryDirectory() as home:
        yield lambda *arguments: subprocess.run(
            [*ISOLATED, sys.executable, "-m", *map(str, arguments)],
            cwd=pytestconfig.rootpath,
            env={**os.environ, "HOME": home, "RAY_TMPDIR": home, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            encoding="utf-8",
            timeout=400,
        )


@pytest.mark.slow
def test_two_nodes_with_no_shared_disk_and_a_worker_killed(isolated, tiny, jobs, tmp_path):
    name = tiny("llava")
    for job in jobs:
        shutil.copy(job.image, tmp_path)
    cases = [
        {"image": job.image.name, "question": job.prompt, "answer": "one", "id": f"c{job.key}"}
        for job in jobs
    ]
    (tmp_path / "cases.json").write_text(json.dumps(cases), encoding="utf-8")

    asked = ["--cases", tmp_path / "cases.json", "--reps", REPS, "--model", f"hf:{name}", "--max-tokens", 6]
    done = isolated("tests.recording.local.two_nodes", tmp_path, *asked, "--dtype", "float32")

    assert done.returncode == 0, done.stderr
    assert "a Ray worker failed" in done.stderr
    assert "raylet" not in done.stdout
    # Verifying checks that each planned call is there exactly once.
    study = verify(tmp_path / "study")
    assert len(study.calls) == len(jobs) * REPS
    assert '"workers"' in (tmp_path / "study" / "manifest.json").read_text(encoding="utf-8")
    asked_here = [
        Job(key, study.registration.prompt(case, study.calls[0].arm.prompt), jobs[int(case["id"][1:])].image)
        for key, case in enumerate(study.registration.cases.values())
    ]
    here = answer(name, resolve(name, {"max_tokens": 6, "dtype": "float32"}), asked_here)
    case_ids = list(study.registration.cases)
    expected = {(case_ids[one.job.key], one.body["text"]) for one in here}
    assert {(call.case["id"], call.reply) for call in study.calls} == expected


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Ray cluster answers"):
            resolve("any/model", {}, ray=f"127.0.0.1:{deaf.getsockname()[1]}")


def test_ray_client_is_refused_before_any_connection():
    with pytest.raises(InputError, match="run on a node of the cluster"):
        resolve("any/model", {}, ray="ray://127.0.0.1:1")
