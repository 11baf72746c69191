"""Whole processes, stopped the ways that real ones are."""

import os
import random
import signal
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from eyechart.run.models import load_model
from eyechart.store.layouts import verify_folder
from eyechart.summary.score import Score
from tests.support.providers import DROP, Response, error
from tests.support.recording import correct, counting, number_of, record, rightly

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = """
import sys
from eyechart.cli import main
from eyechart.run import pool
pool.FIRST_WAIT = 0.002
{}
sys.exit(main(sys.argv[1:]))
"""
DEFAULT_SIGNALS = (
    "import signal; signal.signal(2, signal.default_int_handler); signal.signal(1, signal.SIG_DFL)"
)
IN_PYTHON = """
import eyechart
try:
    eyechart.run(inputs=sys.argv[3], models=[sys.argv[5]], base_url=sys.argv[7], concurrency=4)
except KeyboardInterrupt:
    import os; os._exit(3)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals or resource limits")


def start(folder, server, *flags, setup=""):
    command = ["run", "--inputs", folder, "--model", "openai:m", "--base-url", f"{server.url}/v1", *flags]
    program = [sys.executable, "-c", PROGRAM.format(setup), *command]
    return subprocess.Popen(
        program, cwd=ROOT, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, encoding="utf-8"
    )


def finish(process):
    said = process.communicate(timeout=240)[1]
    assert "Traceback" not in said
    return process.returncode, said


@posix_only
@pytest.mark.parametrize("how", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_run_keeps_the_replies_in_flight(folder, server, how):
    counting(folder, 20)
    in_flight, released = threading.Barrier(5, timeout=60), threading.Event()
    server.handler = lambda call: (in_flight.wait(), released.wait(60), rightly(call))[-1]
    process = start(
        folder,
        server,
        "--concurrency",
        "4",
        setup=DEFAULT_SIGNALS,
    )
    in_flight.wait()
    assert "another process" in finish(start(folder, server, "--resume"))[1]
    process.send_signal(getattr(signal, how))
    assert any("waiting for 4 calls" in line for line in process.stderr)
    released.set()
    status, said = finish(process)
    assert status == 3
    assert "eyechart run --resume -o" in said
    server.handler = rightly
    assert finish(start(folder, server, "--resume"))[0] == 0
    assert len(server.calls) == 20


@posix_only
@pytest.mark.parametrize("program", ["", IN_PYTHON], ids=["command", "python"])
def test_ctrl_c_with_a_dead_pipe_keeps_the_replies_in_flight(folder, server, program):
    counting(folder, 20)
    in_flight, released = threading.Barrier(5, timeout=60), threading.Event()
    server.handler = lambda call: (in_flight.wait(), released.wait(60), rightly(call))[-1]
    process = start(folder, server, "--concurrency", "4", setup=DEFAULT_SIGNALS + program)
    in_flight.wait()
    process.stderr.close()
    process.send_signal(signal.SIGINT)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    released.set()
    assert process.wait(60) == 3
    assert sum(call.reply is not None for call in verify_folder(folder).calls) == len(server.calls) == 4


@posix_only
def test_a_full_disk_stops_the_run_and_loses_only_the_calls_in_flight(folder, server):
    counting(folder, 60)
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    status, said = finish(start(folder, server, "--concurrency", "4", setup=full))
    assert status == 3
    assert "the journal cannot be written" in said
    assert finish(start(folder, server, "--resume"))[0] == 0
    assert 60 < len(server.calls) <= 64
    assert correct(folder) == 60


@posix_only
def test_hard_stops_do_not_take_the_bill_past_the_budget(folder, server):
    """Each process is killed with three calls in flight, which are billed."""
    counting(folder, 40)
    flags = (
        "--resume",
        "--price",
        "0",
        "1000",
        "--max-tokens",
        "10",
        "--budget",
        "0.105",
        "--concurrency",
        "3",
    )
    in_flight = threading.Barrier(3, lambda: process.kill(), timeout=60)

    def until_killed(call):
        return rightly(call) if len(server.calls) == 1 else (in_flight.wait(), DROP)[1]

    server.handler = until_killed
    for _ in range(3):
        process = start(folder, server, *flags)
        assert finish(process)[0] == -signal.SIGKILL
    server.handler = rightly
    status, said = finish(start(folder, server, *flags))
    assert (status, len(server.calls)) == (3, 10)
    assert "Spent 0.01 of the budget of 0.105, and up to 0.09 more" in said


def reply_to(number):
    return [f"{number % 10}", "11", f"{number % 10}\u2028", f"{number % 10} \ud83d", "no idea\u2029\x85"][
        number % 7 % 5
    ]


class Troubled:
    """Each attempt's fate is seeded by its case and by how often that has been sent."""

    def __init__(self):
        self.sent, self.answered, self.faults = Counter(), Counter(), Counter()
        self.process, self.kill_at = None, 0
        self._lock, self.over = threading.Lock(), threading.Event()

    def __call__(self, call):
        number = number_of(call)
        with self._lock:
            self.sent[number] += 1
            fate = random.Random(f"{number}/{self.sent[number]}").randrange(100)
            self.faults[fate] += 1
            if fate > 6:
                self.answered[number] += 1
                if len(self.answered) >= self.kill_at:
                    self.process.kill()
                return call.reply(reply_to(number))
        if fate == 6 and number % 5 == 0:
            self.over.wait(2.5)
            self.faults["time-out"] += 1
        faults = [
            error(429, headers={"retry-after-ms": 5}),
            error(500),
            error(529),
            error(200, code=502),
            Response(b'{"choices": [{"mess'),
        ]
        return faults[fate] if fate < len(faults) else DROP


@pytest.mark.slow
def test_5000_calls_through_faults_and_kills_tally_as_a_clean_run(tmp_path, server):
    clean, folder, width = tmp_path / "clean", tmp_path / "troubled", 16
    record(counting(clean, 5000), [load_model(lambda image, prompt: reply_to(int(prompt.partition("#")[2])))])
    counting(folder, 5000)
    server.handler = troubled = Troubled()
    kills = sorted(random.Random(0).sample(range(5000), 4))
    for troubled.kill_at in [*kills, 5001]:
        troubled.process = start(folder, server, "--resume", "--timeout", "2", "--concurrency", str(width))
        status, _ = finish(troubled.process)
        assert (status == 0) == (troubled.kill_at not in kills)
    troubled.over.set()

    study = verify_folder(folder)
    assert study.contents.stage == "sealed"
    outcomes = [[each.outcome for each in Score(run).everything] for run in (study, verify_folder(clean))]
    assert outcomes[0] == outcomes[1]
    assert "the run was resumed 4 times" in study.caveats
    assert [call.reply for call in study.calls] == list(map(reply_to, range(5000)))
    assert sum(troubled.answered.values()) - 5000 <= len(kills) * width
    assert all(troubled.faults[fault] for fault in (*range(7), "time-out"))
