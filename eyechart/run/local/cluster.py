"""Spreads jobs over a Ray cluster: a worker for each GPU, or for each node when the model runs on CPUs.

Nodes share no disk: eyechart's code and the images travel through Ray, and answers stream back one by one
to this process, which alone writes. One worker has a job at a time, and it goes to another only after
that worker has failed, so it is answered exactly once.
"""

from __future__ import annotations

import logging
import os
import socket
import sys
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from eyechart.core.files import Json
from eyechart.errors import IncompleteError, InputError
from eyechart.run.local import loading
from eyechart.run.local.engine import Engine
from eyechart.run.local.jobs import Answer, Job, by_length, reason, windows

log = logging.getLogger(__name__)

# A place is given up once this many workers in a row have failed there without an answer.
FAILURES = 3
# Ray's head node asks cloud metadata services where it runs, and no public option stops that. So starting a
# cluster is left to the user.
START_ONE = (
    "start one with `ray start --head --disable-usage-stats`, then join it with --ray or --ray HOST:PORT"
)


def connect(address: str) -> None:
    """Join the cluster at `address`, or for "auto" the one that runs on this machine. Never starts one."""
    if ray.is_initialized():
        return
    if address == "auto":  # Ray would read this variable too, and start a cluster if it says "local".
        address = os.environ.get("RAY_ADDRESS") or address
    if address == "local":
        raise InputError(f"eyechart does not start a Ray cluster; {START_ONE}")
    if address != "auto":
        _require_listener(address)
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    package = sys.modules["eyechart"]  # sent to every node
    try:
        ray.init(address, runtime_env={"py_modules": [package]}, log_to_driver=False, logging_level="ERROR")
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        if address == "auto" and isinstance(error, ConnectionError):
            raise InputError(f"no Ray cluster runs on this machine; {START_ONE}") from error
        raise InputError(f"cannot join the Ray cluster at {address!a}: {reason(error)}") from error


def _require_listener(address: str) -> None:
    """Ray would keep trying a wrong address for many minutes."""
    if "://" in address:
        raise InputError(
            "Ray Client cannot stream answers; run on a node of the cluster, with --ray HOST:PORT"
        )
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address!a}; give its head node's HOST:PORT") from error


def choose(device: str | None, dtype: str | None) -> tuple[str, str]:
    """Returns the device and dtype as a worker finds them, since this machine may have no GPU."""
    if device not in (None, "auto", "cpu", "cuda"):
        raise InputError(f"with Ray the device is cuda or cpu, not {device!a}")
    gpu = device != "cpu" and "GPU" in ray.cluster_resources()
    try:
        task = ray.remote(loading.choose).options(num_gpus=int(gpu))
        chosen: tuple[str, str] = ray.get(task.remote("cuda" if gpu or device == "cuda" else "cpu", dtype))
    except ray.exceptions.RayError as error:
        raise InputError(f"on the Ray cluster: {_cause(error)}") from error
    return chosen


class Worker:
    """This Ray actor loads the model in its first call, so that a failure comes back with its reason."""

    def __init__(self, name: str, resolved: Mapping[str, Any]) -> None:
        self._model = name, resolved
        self._engine: Engine | None = None

    def answer(self, jobs: list[Job], images: Mapping[str, bytes]) -> Iterator[Answer | Json]:
        if self._engine is None:
            self._engine = Engine(*self._model)
            yield loading.describe()
        with tempfile.TemporaryDirectory(prefix="eyechart-") as folder:
            for name, content in images.items():
                Path(folder, name).write_bytes(content)
            yield from self._engine.answer(job._replace(images=Path(folder)) for job in jobs)


@dataclass
class _Place:
    """Stands for a GPU or a node, with its present worker and the jobs that it has yet to answer."""

    resources: Json
    worker: Any = None
    jobs: dict[int, Job] = field(default_factory=dict)
    failures: int = 0


class Spread:
    """Runs one model on every place in the cluster. `workers` gains a description of each kind of worker."""

    def __init__(self, name: str, resolved: Mapping[str, Any], workers: list[Json]) -> None:
        self._model = str(Path(name).resolve()) if Path(name).is_dir() else name, dict(resolved)
        self._workers = workers
        on_gpu = resolved["device"] != "cpu"
        self._places = [_Place(resources) for resources in _resources(on_gpu)]
        # A GPU is given several batches at once, so that it can prepare one while it runs another.
        self._share: int = resolved["batch_size"] * (4 if on_gpu else 1)
        self._streams: dict[Any, _Place] = {}
        self._idle: list[_Place] = []
        self._waiting: deque[list[Job]] = deque()
        self._last_failure = f"the cluster has no {'GPU' if on_gpu else 'CPU'}"

    def answer(self, jobs: Iterable[Job], later: Iterable[Iterable[Job]] = ()) -> Iterator[Answer]:
        try:
            for place in self._places:
                self._start(place)
            for round_jobs in chain([jobs], later):
                shares = windows(by_length(round_jobs), self._share)
                while self._hand_out(shares):
                    if not self._streams:
                        raise IncompleteError(f"no Ray worker is left: {self._last_failure}")
                    [stream], _ = ray.wait(list(self._streams))
                    yield from self._take(stream)
        finally:
            for place in self._places:
                if place.worker is not None:
                    ray.kill(place.worker)

    def _start(self, place: _Place) -> None:
        """A worker's first share is empty, so no job waits on one that is loading or never scheduled."""
        place.worker = ray.remote(Worker).options(**place.resources).remote(*self._model)
        self._send(place, [])

    def _send(self, place: _Place, jobs: list[Job]) -> None:
        place.jobs = {job.key: job for job in jobs}
        # A missing file is the worker's to report, as an error of its jobs alone.
        shown = chain(jobs, (example for job in jobs for example, _ in job.training))
        paths = filter(Path.is_file, {path for job in shown for path in job.files})
        images = {path.name: path.read_bytes() for path in paths}
        self._streams[place.worker.answer.remote(jobs, images)] = place

    def _hand_out(self, shares: Iterator[list[Job]]) -> bool:
        """Give each idle worker a share. Returns whether any job is still unanswered."""
        while True:
            if not self._waiting and (share := next(shares, None)):
                self._waiting.append(share)
            if not (self._waiting and self._idle):
                return bool(self._waiting) or any(place.jobs for place in self._places)
            self._send(self._idle.pop(), self._waiting.popleft())

    def _take(self, stream: Any) -> Iterator[Answer]:
        place = self._streams[stream]
        try:
            item = ray.get(next(stream))
        except StopIteration:
            self._idle.append(self._streams.pop(stream))
        except ray.exceptions.RayError as error:
            self._replace(self._streams.pop(stream), error)
        else:
            if isinstance(item, Answer):
                place.failures = 0
                yield item._replace(job=place.jobs.pop(item.job.key))
            elif item not in self._workers:
                self._workers.append(item)

    def _replace(self, place: _Place, error: Exception) -> None:
        self._last_failure = _cause(error)
        log.warning("a Ray worker failed, and its jobs go to another: %s", self._last_failure)
        ray.kill(place.worker)
        if place.jobs:
            self._waiting.append(list(place.jobs.values()))
        place.jobs = {}
        place.failures += 1
        if place.failures < FAILURES:
            self._start(place)


def _resources(on_gpu: bool) -> list[Json]:
    """Returns what to ask of Ray for each worker. A node's cores are divided among its workers."""
    wanted = []
    for node in ray.nodes():
        cores, gpus = (int(node["Resources"].get(kind, 0)) for kind in ("CPU", "GPU"))
        count = (gpus if on_gpu else min(cores, 1)) if node["Alive"] else 0
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        for _ in range(count):
            wanted.append({"num_cpus": cores // count, "num_gpus": int(on_gpu), "scheduling_strategy": there})
    return wanted


def _cause(error: Exception) -> str:
    if isinstance(error, ray.exceptions.RayActorError):
        return "its process or its node died"
    return reason(getattr(error, "cause", None) or error)
