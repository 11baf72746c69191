"""Exams, an app as the model, settings and grades, by the command line and from Python.

    python -m benchmarks.jobs [NAME...] [--scale N...] [--keep FOLDER]

The models are stand-ins. Those of an exam answer from a server in this process, so read its CPU time.
"""

import argparse
import contextlib
import io
import json
import random
import shutil
from functools import cache
from pathlib import Path

from PIL import Image

import eyechart
from benchmarks.exam import Observers
from benchmarks.features import both
from benchmarks.measure import scratch
from benchmarks.scale import write_table
from benchmarks.server import serving
from benchmarks.workloads import write_rows
from eyechart.text import table
from tests.support.logprobs import chat_body
from tests.support.providers import Response, StandIn

SEED = 29
WORDINGS = ("{}", "{}.", "**{}**", "Answer: {}", "The answer is {}.")
APP = """
import json
REPLIES = json.load(open("replies.json"))
async def answer(image, prompt):
    return REPLIES[prompt]
"""


def exams(folder, scale):
    with contextlib.redirect_stderr(io.StringIO()):
        observer = cache(Observers(folder / "registered", SEED).observer)

    def handler(call):
        answer = observer(call.model)[0](Image.open(io.BytesIO(call.image)), call.prompt)
        if call.body.get("logprobs"):
            return Response({**chat_body({answer: 0.9, "I": 0.1}), "model": call.model})
        return call.reply(random.Random(call.image).choice(WORDINGS).format(answer))

    names, size = [f"openai:m{number}" for number in range(scale)], f"models: {scale}"
    with StandIn(handler) as server:
        flags = f"--seed {SEED} --base-url {server.url} --model " + " --model ".join(names)
        keywords = f"seed={SEED}, base_url='{server.url}', models={names}, output='out'"
        for why, name in (("", "old"), ("", "study"), (" --why", "why")):
            timings = both(
                folder, f"exam {flags}{why} -o out", f"print(eyechart.exam({keywords}, why={bool(why)}))"
            )
            (folder / "out").rename(folder / name)
            if name != "old":
                yield f"exam{why}", size, *timings
    works = {
        "score study": "print(eyechart.open('study'))",
        "score why": "print(eyechart.open('why'))",
        "verify study --redraw": "eyechart.verify('study').redraw()",
        "compare old study --fail-if-worse": "eyechart.compare('old', 'study', fail_if_worse=0.05).gate",
        "analyse study": "eyechart.open('study').findings()",
        "report study -o r.html": "eyechart.report('study', output='r.html')",
        "plot study -o out": "eyechart.plot('study', output='out')",
    }
    for command, python in works.items():
        yield command, size, *both(folder, command, python)


def invoice(rng):
    lines = [
        {
            "name": f"part {rng.randrange(999)}",
            "quantity": rng.randint(1, 9),
            "price": rng.randrange(9999) / 100,
        }
        for _ in range(rng.randint(2, 12))
    ]
    answer = {
        "number": f"INV-{rng.randrange(9999)}",
        "total": f"${rng.randrange(99_999):,}.50",
        "lines": lines,
    }
    return (
        "Give the invoice as JSON.",
        answer,
        {**answer, "lines": rng.sample(lines, len(lines))[rng.random() < 0.2 :]},
    )


def boxes(rng):
    corners = [(rng.randrange(600), rng.randrange(440)) for _ in range(rng.randint(1, 12))]
    answer = [[x, y, x + 40, y + 40] for x, y in corners]
    reply = [[edge + rng.randint(-4, 4) for edge in box] for box in rng.sample(answer, len(answer))]
    return "Give the box of every bolt, in a JSON list.", answer, reply


def cracks(rng):
    cracked = rng.random() < 0.08
    return (
        "Is it cracked? Answer yes or no.",
        "yes" if cracked else "no",
        "Yes." if cracked or rng.random() < 0.05 else "No.",
    )


def apps(folder, scale):
    (folder / "app.py").write_text(APP, encoding="utf-8")
    rng, count = random.Random(SEED), 300 * scale
    for number in range(count):
        Image.new("RGB", (640, 480), tuple(number.to_bytes(3, "big"))).save(folder / f"{number}.png")
    for make, gate in ((invoice, ""), (boxes, ""), (cracks, "yes=0.9")):
        rows, replies = [], {}
        for number in range(count):
            question, answer, reply = make(rng)
            rows.append({"image": f"{number}.png", "question": f"{number}. {question}", "answer": answer})
            replies[rows[-1]["question"]] = reply
        write_rows(folder / "cases.jsonl", rows)
        (folder / "replies.json").write_text(json.dumps(replies), encoding="utf-8")
        command = "run --cases cases.jsonl --model app.py:answer --coordinates pixels --concurrency 20 -o out"
        keywords = (
            "cases='cases.jsonl', models='app.py:answer', coordinates='pixels', concurrency=20, output='out'"
        )
        size = f"cases: {count:,}"
        yield (
            f"run an app on {make.__name__}",
            size,
            *both(folder, command, f"print(eyechart.run({keywords}))"),
        )
        shutil.rmtree(folder / "study", ignore_errors=True)
        (folder / "out").rename(folder / "study")
        if gate:
            python = "assert eyechart.open('study').gate(min_recall={'yes': 0.9})"
            yield "score --min-recall", size, *both(folder, f"score study --min-recall {gate}", python)
        else:
            yield "score", size, *both(folder, "score study", "print(eyechart.open('study'))")
        python = "eyechart.report('study', output='r.html')"
        yield "report", size, *both(folder, "report study -o r.html", python)


def settings(folder, scale):
    rng, count = random.Random(SEED), 30 * scale
    bands = [Image.effect_noise((800, 600), 14).resize((1600, 1200)) for _ in "RGB"]
    for number in range(count):
        photo = Image.merge("RGB", bands)
        photo.paste(tuple(rng.randbytes(3)), (0, 0, 400, 400))
        photo.save(folder / f"{number}.jpg")
    rows = ({"image": f"{n}.jpg", "question": "How many bolts?", "answer": n % 11} for n in range(count))
    write_rows(folder / "cases.jsonl", rows)
    with serving() as url:
        model = {"name": "openai:m", "base_url": url, "price": {"input": 1, "output": 4}}
        models = [{**model, "detail": detail} for detail in ("low", "high")]
        study_file = {"cases": "cases.jsonl", "degrade": ["size"], "models": models}
        (folder / "study.yaml").write_text(json.dumps(study_file), encoding="utf-8")
        timings = both(folder, "run -c study.yaml -o out", "print(eyechart.run('study.yaml', output='out'))")
    size = f"photographs: {count:,}"
    yield "run two settings, --degrade size", size, *timings
    (folder / "out").rename(folder / "study")
    yield "analyse", size, *both(folder, "analyse study", "eyechart.open('study').cheapest()")


def grades(folder, scale):
    write_table(folder, count := 300 * scale)
    size, asked = f"cases: {count:,}", {"question": "Describe.", "kind": "graded"}
    rows = ({**asked, "image": f"images/{n}.png", "answer": f"a dent of {n} mm"} for n in range(count))
    write_rows(folder / "captions.jsonl", rows)
    verdicts = [json.dumps({"correct": correct}) for correct in (True, True, True, False)]
    (folder / "verdicts.json").write_text(json.dumps(verdicts), encoding="utf-8")
    with serving() as url:
        flags = f"--base-url {url} --model openai:a --model openai:b -o out"
        keywords = f"base_url='{url}', models=['openai:a', 'openai:b'], output='out'"
        python = f"print(eyechart.run(cases='images', question='Describe.', {keywords}))"
        timings = both(folder, f"run --cases images --question Describe. {flags}", python)
        yield "run two models on a folder", size, *timings
        eyechart.run(cases=folder / "captions.jsonl", base_url=url, model="openai:a", output=folder / "study")
    with serving(replies=folder / "verdicts.json") as url:
        command = f"judge study --rubric correct --model openai:j --base-url {url} -o out"
        keywords = f"rubric='correct', models='openai:j', base_url='{url}', output='out'"
        yield "judge --rubric correct", size, *both(folder, command, f"eyechart.judge('study', {keywords})")
    (folder / "out").rename(folder / "grades")
    python = "print(eyechart.open('study', graded_by='grades'))"
    yield "score --graded-by", size, *both(folder, "score study --graded-by grades", python)


def samples(folder, scale):
    count = 300 * scale
    drawn = f"(probe.sample(8, seed) for seed in range({count}))"
    python = (
        f"probe = eyechart.load_probe('letter_size'); [eyechart.check(sample, 'E') for sample in {drawn}]"
    )
    command = f"generate --probe letter_size --n {count} -o out"
    yield "generate; probe.sample and check", f"cases: {count:,}", *both(folder, command, python)


PARTS = {part.__name__: part for part in (exams, apps, settings, grades, samples)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="NAME", help=", ".join(PARTS))
    parser.add_argument("--scale", type=int, nargs="+", default=[1, 10])
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="where to leave the studies, to profile them"
    )
    options = parser.parse_args()
    header = ["work", "size", "wall s", "CPU s", "peak MB", "Python: wall s", "CPU s", "peak MB"]
    for name in options.parts or PARTS:
        for scale in options.scale:
            with scratch() as folder:
                timed_rows = PARTS[name](folder, scale)
                rows = [
                    [work, size, *ours.cells(), *python.cells()] for work, size, ours, python in timed_rows
                ]
                if options.keep:
                    shutil.copytree(folder, options.keep / f"{name}-{scale}")
            print(table(header, rows, left=2), flush=True)


if __name__ == "__main__":
    main()
