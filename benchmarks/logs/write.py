"""Has Inspect AI and lmms-eval write the logs in tests/sources/written_logs, against a loopback server.

python -m benchmarks.logs.write INSPECT_PYTHON LMMS_PYTHON
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from PIL import Image, ImageDraw

HERE = Path(__file__).resolve().parent
WRITTEN = HERE.parents[1] / "tests/sources/written_logs"
# By colour: how many dots are drawn, and the replies to the open and to the lettered question.
DOTS = {
    "red": (3, "3", "ANSWER: C"),
    "blue": (2, "I count two.", "The answer is (B)."),
    "green": (4, "5", "ANSWER: A"),
    "black": (1, "1", "A"),
}
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": "hub", "WANDB_MODE": "disabled"}


class Handler(BaseHTTPRequestHandler):
    """The model `failing` gets an error for the black dots."""

    def do_POST(self) -> None:
        asked = self.rfile.read(int(self.headers["Content-Length"])).decode()
        colour, model = next(name for name in DOTS if f"{name} dots" in asked), json.loads(asked)["model"]
        message = {
            "role": "assistant",
            "content": DOTS[colour][2 if "A) 1" in asked or "A. 1" in asked else 1],
        }
        body = {
            "id": "1",
            "object": "chat.completion",
            "created": 1_800_000_000,
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 90, "completion_tokens": 4, "total_tokens": 94},
        }
        failed = (model, colour) == ("failing", "black")
        self.send_response(400 if failed else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"error": {"message": "bad image"}} if failed else body).encode())


def draw(folder: Path) -> None:
    with (folder / "cases.jsonl").open("w", encoding="utf-8") as table:
        for colour, (count, *_) in DOTS.items():
            image = Image.new("RGB", (64, 32), "white")
            for place in range(count):
                ImageDraw.Draw(image).ellipse((3 + 15 * place, 10, 14 + 15 * place, 21), colour)
            image.save(folder / f"{colour}.png")
            case = {"id": colour, "image": f"{colour}.png", "question": f"How many {colour} dots are there?"}
            print(json.dumps({**case, "answer": str(count)}), file=table)


def main(inspect: str, lmms: str) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copytree(HERE, folder, dirs_exist_ok=True)
        draw(folder)
        model = ["--model", "openai", "--model_args", f"model=stand-in,base_url={url},api_key=none"]
        tasks = ["--include_path", "lmms", "--tasks", "dots,dots_lettered", "--log_samples"]
        for words in (
            [inspect, "inspect_tasks.py", url],
            [lmms, "-m", "lmms_eval", *model, *tasks, "--output_path", "out"],
        ):
            subprocess.run(words, cwd=folder, env={**os.environ, **OFFLINE}, check=True)
        shutil.rmtree(WRITTEN, ignore_errors=True)
        WRITTEN.mkdir()
        for path in [*folder.glob("*.png"), folder / "cases.jsonl", *folder.glob("out/**/*.*")]:
            shutil.copy(path, WRITTEN)


if __name__ == "__main__":
    main(*sys.argv[1:])
