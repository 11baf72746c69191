"""Local models: `eyechart run` beside a plain transformers loop, each timed as a whole process.

    python -m benchmarks.local_models [suite] [exam] [prompts] [distinct] [gpu]

suite     SmolVLM-256M with its own preprocessing (17 tiles an image), on a sample of the six-probe suite
exam      the same, on the first adaptive calls of each of the exam's probes
prompts   the same model with tiling off, on `occlusion` with five prompts
distinct  as `suite`, on noisy images in which no tile recurs, so that the tile cache cannot help
gpu       LLaVA-1.5-7B's architecture with random weights, on the whole suite; left out without a GPU

eyechart's time includes drawing the images, registering, journalling and sealing. The loop is handed the
images and prompts ready made. It runs in the dtype that eyechart chose as this machine's fastest, at each
batch size given, and its best time counts. The defaults take about twenty minutes on two cores.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import torch
from huggingface_hub import snapshot_download
from PIL import Image

from benchmarks.measure import EYECHART, scratch, timed
from eyechart.core.records import Response
from eyechart.core.score import score
from eyechart.core.verify import verify
from eyechart.probes.registry import EXAM, load_probe
from eyechart.text import percent, table

HERE = Path(__file__).resolve().parent
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
# Cases, or pairs of them: 2,800 cases in all.
SUITE = {"counting": 500, "color": 300, "spatial": 400, "negation": 300, "ocr": 500, "counterfactual": 250}
PROMPTS = ["neutral", "minimal", "foreground", "psychophysics", "cot"]
HEADER = ["row", "calls", "eyechart s", "loop s", "batch", "gain", "CPU gain", "read the same", "same text"]


class Work(NamedTuple):
    asked: dict[str, Any]  # a study file without its models
    model: str
    settings: dict[str, Any]
    batch_sizes: list[int]


def suite(options: argparse.Namespace, folder: Path) -> Work:
    probes = [{"name": name, "n": options.suite} for name in SUITE]
    return Work({"probes": probes}, SMOLVLM, {"device": "cpu", "max_tokens": 32}, options.batch or [1])


def exam(options: argparse.Namespace, folder: Path) -> Work:
    asked = {"probes": list(EXAM), "adaptive": True, "n": options.exam}
    settings = {"device": "cpu", "max_tokens": 32}
    return Work(asked, SMOLVLM, settings, options.batch or [1])


def prompts(options: argparse.Namespace, folder: Path) -> Work:
    asked = {"probes": [{"name": "occlusion", "n": options.occlusion}], "prompts": PROMPTS}
    settings = {"device": "cpu", "max_tokens": 32, "tiling": False}
    return Work(asked, SMOLVLM, settings, options.batch or [1, 5])


def distinct(options: argparse.Namespace, folder: Path) -> Work:
    cases = []
    for number, sample in enumerate(load_probe("counting").generate(options.distinct, 0)):
        image = sample.image() if callable(sample.image) else sample.image
        noise = Image.frombytes("RGB", image.size, Random(number).randbytes(3 * image.width * image.height))
        Image.blend(image.convert("RGB"), noise, 0.1).save(folder / f"{number}.png")
        question = f"{sample.question} Answer with a number."
        cases.append(
            {"image": f"{number}.png", "question": question, "answer": sample.answer, "kind": "count"}
        )
    (folder / "cases.json").write_text(json.dumps(cases), encoding="utf-8")
    return Work({"cases": "cases.json"}, SMOLVLM, {"device": "cpu", "max_tokens": 32}, options.batch or [1])


def gpu(options: argparse.Namespace, folder: Path) -> Work:
    model = str(folder / "random-llava")
    timed(sys.executable, HERE / "random_llava.py", model, *["--tiny"] * options.tiny)
    probes = [{"name": name, "n": max(1, round(n * options.share))} for name, n in SUITE.items()]
    return Work({"probes": probes}, model, {"max_tokens": 8}, options.batch or [1])


ROWS = {row.__name__: row for row in (suite, exam, prompts, distinct, gpu)}


def measure(work: Work, folder: Path, loop_python: str) -> list[object]:
    """Run both sides; the cells of one line of the table."""
    study_file, task_file = folder / "study.yaml", folder / "task.json"
    models = [{"name": f"hf:{work.model}", **work.settings}]
    study_file.write_text(json.dumps({"name": "benchmark", **work.asked, "models": models}), encoding="utf-8")
    ours = timed(*EYECHART, "run", "-c", study_file, "-o", folder / "study")

    study = verify(folder / "study")
    registration = study.registration
    images = [registration.folder / registration.image_file(call.case.images[0]) for call in study.calls]
    calls = [[call.conversation.text, str(image)] for call, image in zip(study.calls, images)]
    task = {**study.calls[0].arm.model.settings, "model": work.model, "calls": calls}
    task_file.write_text(json.dumps(task), encoding="utf-8")
    loop, batch = min(
        (
            timed(
                loop_python, HERE / "peers/plain_loop.py", task_file, folder / f"loop-{size}.json", str(size)
            ),
            size,
        )
        for size in work.batch_sizes
    )

    replies = json.loads((folder / f"loop-{batch}.json").read_text(encoding="utf-8"))
    theirs = [
        call._replace(response=Response(reply, "length" if cut_off else "stop"))
        for call, (reply, cut_off) in zip(study.calls, replies)
    ]
    readings = [[each.read for each in score(side, registration.rules)] for side in (study.calls, theirs)]
    texts = [[call.reply.strip() for call in side] for side in (study.calls, theirs)]
    gains = [f"{slow / quick:.2f}x" for slow, quick in zip(loop[:2], ours[:2])]
    return [
        len(calls),
        f"{ours.wall:.1f}",
        f"{loop.wall:.1f}",
        batch,
        *gains,
        agreement(*readings),
        agreement(*texts),
    ]


def agreement(ours: list[Any], theirs: list[Any]) -> str:
    return percent(sum(one == other for one, other in zip(ours, theirs)) / len(ours))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: all that this machine can run")
    parser.add_argument("--suite", type=int, default=1, metavar="N", help="cases or pairs of each probe (1)")
    parser.add_argument("--exam", type=int, default=2, metavar="N", help="calls of each probe (2)")
    parser.add_argument("--occlusion", type=int, default=4, metavar="N", help="images for `prompts` (4)")
    parser.add_argument("--distinct", type=int, default=1, metavar="N", help="images for `distinct` (1)")
    parser.add_argument("--share", type=float, default=1.0, help="share of the suite for `gpu` (1.0)")
    parser.add_argument("--tiny", action="store_true", help="try `gpu` on a tiny model, on any machine")
    parser.add_argument("--batch", type=int, nargs="+", metavar="N", help="batch sizes to try for the loop")
    parser.add_argument("--loop-python", default=sys.executable, help="the Python that runs the loop")
    parser.add_argument("--dtype", help="for both sides, in place of the machine's fastest")
    options = parser.parse_args()
    if not set(options.rows) <= set(ROWS):
        parser.error(f"the rows are {', '.join(ROWS)}")

    lines = []
    for name in options.rows or ROWS:
        if name == "gpu" and not (options.tiny or torch.cuda.is_available()):
            print("gpu: left out, since there is no GPU", file=sys.stderr)
            continue
        if name != "gpu":  # Neither side should pay for the download.
            snapshot_download(SMOLVLM, allow_patterns=["*.json", "*.safetensors", "*.txt"])
        print(f"{name}: running", file=sys.stderr)
        with scratch() as folder:
            work = ROWS[name](options, folder)
            work.settings.update({"dtype": options.dtype} if options.dtype else {})
            lines.append([name, *measure(work, folder, options.loop_python)])
    print(table(HEADER, lines))


if __name__ == "__main__":
    main()
