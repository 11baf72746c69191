"""Recording 2,000 image calls to a loopback server, and scoring them: eyechart, Inspect AI and lmms-eval.

Each peer is installed in an environment of its own, on first use. Every side records and scores.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.measure import COLUMNS, EYECHART, ROOT, Timing, median, scratch, timed
from benchmarks.server import calls_served, serving
from eyechart.store.layouts import stored_registration
from eyechart.text import table

PEERS = ROOT / "benchmarks/peers"
# lmms-eval reaches into a private module that filelock 4 no longer has.
PACKAGES = {
    "inspect": ["inspect-ai==0.3.299", "openai", "pillow"],
    "lmms": ["lmms-eval==0.7.3", "filelock<4"],
}
CONCURRENCY = 64


def peer_python(name: str) -> Path:
    python = ROOT / f".venv-{name}/bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", *PACKAGES[name]], check=True)
    return python


def recording(url: str) -> list[object]:
    """The words of `eyechart run` against the loopback server."""
    return [*EYECHART, "run", "--model", "openai:stand-in", "--base-url", url, "--concurrency", CONCURRENCY]


def prepare(folder: Path, calls: int) -> None:
    """One registration, and the same images and prompts as a table that every side can read."""
    timed(*EYECHART, "register", "--probe", "counting", "--n", calls, "-o", folder / "registration")
    registration = stored_registration(folder / "registration")
    rows = (
        {
            "image": str(registration.folder / registration.image_file(case.images[0])),
            "question": registration.sources[case.source].prompts["default"].conversation(case).text,
            "answer": str(case.answer),
        }
        for case in registration.cases.values()
    )
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def clients(folder: Path, calls: int, pythons: dict[str, Path]) -> dict[str, Callable[[str, Path], Timing]]:
    """Each takes the server's URL and a folder for what it records."""
    cases = folder / "cases.jsonl"

    def lmms(url: str, out: Path) -> Timing:
        model = f"model=stand-in,base_url={url},api_key=none,num_concurrent={CONCURRENCY}"
        task = ["--include_path", PEERS / "lmms", "--tasks", "loopback_counting"]
        words = ["--model", "openai", "--model_args", model, *task, "--log_samples", "--output_path", out]
        offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(folder / "hub"), "WANDB_MODE": "disabled"}
        return timed(pythons["lmms"], "-m", "lmms_eval", *words, cwd=folder, env=offline)

    return {
        "eyechart, from a registration": lambda url, out: timed(
            *recording(url), "--inputs", folder / "registration", "-o", out
        ),
        "eyechart, registering the table": lambda url, out: timed(
            *recording(url), "--cases", cases, "-o", out
        ),
        "eyechart, drawing the images too": lambda url, out: timed(
            *recording(url), "--probe", "counting", "--n", calls, "-o", out
        ),
        "Inspect AI": lambda url, out: timed(
            pythons["inspect"], PEERS / "inspect_task.py", cases, url, CONCURRENCY, out
        ),
        "lmms-eval": lmms,
        "bare requests": lambda url, out: timed(
            sys.executable, PEERS / "bare_requests.py", cases, url, CONCURRENCY
        ),
    }


def rescored(python: Path, logs: Path) -> Timing:
    [log], flags = logs.glob("*.eval"), ["--action", "overwrite", "--overwrite", "--display", "none"]
    return timed(python.with_name("inspect"), "score", log, *flags, env={"LOOPBACK_API_KEY": "none"})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=2000)
    calls = parser.parse_args().calls
    pythons = {name: peer_python(name) for name in PACKAGES}
    rows = []
    with scratch() as folder:
        prepare(folder, calls)
        for latency in (0, 200):
            for name, record in clients(folder, calls, pythons).items():
                with serving(latency / 1000) as url:
                    timing = record(url, folder / f"{name} {latency}")
                    if calls_served(url) != calls:
                        sys.exit(f"{name} sent {calls_served(url)} calls with an image, not {calls}")
                rows.append([f"record, {latency} ms", name, *timing.cells()])
        study = folder / "eyechart, from a registration 0"
        inspect = pythons["inspect"].with_name("inspect")
        rows += [
            ["score", "eyechart, verifying", *median(5, *EYECHART, "score", study).cells()],
            ["score", "Inspect AI", *rescored(pythons["inspect"], folder / "Inspect AI 0").cells()],
            ["--help", "eyechart", *median(9, *EYECHART, "--help").cells()],
            ["--help", "Inspect AI", *median(3, inspect, "--help").cells()],
            ["score 12 cases", "eyechart", *median(9, sys.executable, "score.py", "quickstart").cells()],
        ]
    print(table(["work", "tool", *COLUMNS], rows, left=2))


if __name__ == "__main__":
    main()
