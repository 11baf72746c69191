"""The handing out of jobs, on a stand-in for Ray in which workers fail on cue."""

from __future__ import annotations

from types import SimpleNamespace

import pytest

from eyechart.errors import IncompleteError
from eyechart.recording.local import Answer, Job

ray = pytest.importorskip("ray")
from eyechart.recording.local import cluster  # noqa: E402

JOBS = [Job(key, "how many", None) for key in range(50)]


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
