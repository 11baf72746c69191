"""Ray: real clusters, and a stand-in in which workers fail on cue.

A real cluster runs in Linux namespaces of its own: it has no network but loopback (Ray listens on every
interface and asks cloud metadata services where it is), and all its processes end with the test.
"""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

import eyechart
from eyechart.core.records import Conversation
from eyechart.errors import IncompleteError, InputError
from eyechart.run.local import Answer, Job, resolve
from tests.support.tints import Tint

ray = pytest.importorskip("ray")
from eyechart.run.local import cluster  # noqa: E402

ISOLATED = ["unshare", "--map-root-user", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
JOBS = [Job(key, Conversation((("how many",),)), Path()) for key in range(50)]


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
def test_three_answers_on_two_nodes_with_no_shared_disk_and_a_worker_killed(isolated, tiny, tmp_path):
    lines = ["image,question,answer,options"]
    for number, sample in enumerate(Tint(levels=[120]).generate(120, 0)):
        sample.image.save(tmp_path / f"{number}.png")
        lines.append(f"{number}.png,is the square red{' one' * (number % 7)},{sample.answer},red|blue")
    (tmp_path / "cases.csv").write_text("\n".join(lines), encoding="utf-8")
    asked = {"cases": tmp_path / "cases.csv", "model": f"hf:{tiny('llava')}", "dtype": "float32"}
    asked["system"] = "yes"

    flags = [word for name, value in asked.items() for word in (f"--{name}", value)]
    done = isolated("tests.run.local.two_nodes", tmp_path, *flags, "--max-tokens", 4, "--why")

    assert done.returncode == 0, done.stderr
    assert "a Ray worker failed" in done.stderr
    assert "raylet" not in done.stdout
    assert '"workers"' in (tmp_path / "study" / "manifest.json").read_text(encoding="utf-8")
    # Opening checks that each planned call is there exactly once.
    there = eyechart.open(tmp_path / "study").calls()
    here = eyechart.run(**asked, max_tokens=4, why=True, output=tmp_path / "here").calls()
    assert there["model"].nunique() == 3
    assert there[["model", "case", "reply"]].equals(here[["model", "case", "reply"]])


@pytest.mark.slow
def test_with_no_cluster_running_none_is_started(isolated, tiny, tmp_path):
    asked = ["--probe", "counting", "--n", 1, "--model", f"hf:{tiny('llava')}", "-o", tmp_path / "study"]
    done = isolated("eyechart", "run", *asked, "--ray")
    assert done.returncode == 2
    assert "no Ray cluster runs on this machine; start one with `ray start --head" in done.stderr


@pytest.mark.parametrize(("address", "variable"), [("local", ""), ("auto", "local")])
def test_asking_for_a_new_cluster_says_how_to_start_one(monkeypatch, address, variable):
    monkeypatch.setenv("RAY_ADDRESS", variable)
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("Ray was started"))
    with pytest.raises(InputError, match=r"ray start --head.*then join it with --ray"):
        resolve("any/model", {}, ray=address)


def test_an_address_where_nothing_listens_is_refused():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="no Ray cluster answers"):
            resolve("any/model", {}, ray=f"127.0.0.1:{deaf.getsockname()[1]}")


def test_ray_client_is_refused_before_any_connection():
    with pytest.raises(InputError, match="run on a node of the cluster"):
        resolve("any/model", {}, ray="ray://127.0.0.1:1")


def node(alive=True, **resources):
    return {"NodeID": "ab" * 28, "Alive": alive, "Resources": resources}


def spread(monkeypatch, nodes, lifetimes, device="cpu"):
    """Each new worker gives as many answers as the next of `lifetimes`, and dies."""
    asked, turns = [], iter(range(10**6))

    def options(**resources):
        asked.append(resources)
        life = iter(range(next(lifetimes)))

        def answer(jobs, images):
            yield {"gpus": []}
            for job in jobs:
                if next(life, None) is None:
                    raise ray.exceptions.RayActorError
                yield Answer(job, {}, None, 0, 0)

        return SimpleNamespace(remote=lambda *model: SimpleNamespace(answer=SimpleNamespace(remote=answer)))

    stand_in = SimpleNamespace(
        exceptions=ray.exceptions,
        nodes=lambda: nodes,
        remote=lambda worker: SimpleNamespace(options=options),
        wait=lambda streams: ([streams[next(turns) % len(streams)]], []),
        get=lambda item: item,
        kill=lambda worker: None,
    )
    monkeypatch.setattr(cluster, "ray", stand_in)
    return cluster.Spread("any/model", {"device": device, "batch_size": 4}, []).answer(JOBS), asked


def test_each_job_is_answered_once_however_often_workers_die(monkeypatch):
    answers, _ = spread(monkeypatch, [node(CPU=2), node(CPU=2)], iter([0, 3, 1, 0, 7, 4] * 20))
    assert sorted(one.job for one in answers) == JOBS


def test_a_worker_for_each_gpu_of_each_live_node(monkeypatch):
    nodes = [node(CPU=8, GPU=2), node(CPU=4), node(CPU=4, GPU=1, alive=False)]
    answers, asked = spread(monkeypatch, nodes, iter([99, 99]), "cuda")
    assert len(list(answers)) == len(JOBS)
    assert [(one["num_cpus"], one["num_gpus"]) for one in asked] == [(4, 1), (4, 1)]


def test_the_run_stops_short_when_no_worker_survives(monkeypatch):
    answers, _ = spread(monkeypatch, [node(CPU=1)], iter([5, 0, 0]))
    kept = []
    with pytest.raises(IncompleteError, match="no Ray worker is left"):
        kept.extend(answers)
    assert len(kept) == 5
