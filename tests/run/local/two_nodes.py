"""Start two Ray nodes, record FOLDER/study on them, and kill a worker in mid-run.

    python -m tests.run.local.two_nodes FOLDER RUN_FLAGS...

test_cluster.py runs this as the first process of new namespaces, where every other process is its own.
"""

from __future__ import annotations

import fcntl
import os
import re
import secrets
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from eyechart.store.journal import JOURNAL

ADDRESS = "127.0.0.1:6379"
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def start_node(hidden, *flags):
    """The node sees an empty folder in place of `hidden`, and starts outside the checkout."""
    ray = [sys.executable, "-m", "ray.scripts.scripts", "start", "--num-cpus=1", "--disable-usage-stats"]
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', hidden]
    command = [*hide, *ray, "--object-store-memory=80000000", *flags]
    own_temporary_files = {**os.environ, "TMPDIR": tempfile.mkdtemp(dir=Path.home())}
    subprocess.run(command, check=True, cwd="/", stdout=sys.stderr, env=own_temporary_files)


def worker_with_jobs():
    """A worker keeps the images of its jobs in its node's temporary folder."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (process / "cmdline").read_bytes().startswith(b"ray::Worker.answer"):
                raylet = (process / "stat").read_text(encoding="utf-8").rpartition(")")[2].split()[1]
                [folder] = re.findall(
                    b"\\0TMPDIR=([^\\0]+)", b"\0" + Path(f"/proc/{raylet}/environ").read_bytes()
                )
                if any(Path(os.fsdecode(folder)).glob("eyechart-*/*.png")):
                    return int(process.name)
    return None


def wait_for(condition, run):
    while not (met := condition()):
        if run.poll() is not None:
            sys.exit(f"the run ended too early, with status {run.returncode}")
        time.sleep(0.01)
    return met


def main(folder, *flags):
    assert os.getpid() == 1, "this must run in namespaces of its own"
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()
    os.environ.update(RAY_worker_niceness="0")  # or tests that run alongside starve the workers
    start_node(folder, "--head", "--include-dashboard=false")
    start_node(folder, f"--address={ADDRESS}")

    study = Path(folder, "study")
    run = subprocess.Popen([sys.executable, "-m", "eyechart", "run", "--ray", ADDRESS, "-o", study, *flags])
    worker = wait_for(worker_with_jobs, run)
    # Frozen with jobs in hand, it keeps the run from ending, and any further reply is the other node's.
    os.kill(worker, signal.SIGSTOP)
    journal = study / JOURNAL
    before = journal.read_bytes().count(b"\n")
    wait_for(lambda: journal.read_bytes().count(b"\n") > before + 40, run)
    os.kill(worker, signal.SIGKILL)
    sys.exit(run.wait())


if __name__ == "__main__":
    main(*sys.argv[1:])
