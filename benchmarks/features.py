"""Tables, logs, photographs, batches and studies of many models, by the command line and from Python.

    python -m benchmarks.features [NAME...] [--scale N...]

The questions and replies are those that MMMU-Pro's authors published. They are not shipped, so this needs
the file that `benchmarks.workloads` names.
"""

from __future__ import annotations

import argparse
import gzip
import itertools
import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.commands import write_photos
from benchmarks.measure import EYECHART, ROOT, Timing, scratch, timed
from benchmarks.scale import write_table
from benchmarks.server import serving
from benchmarks.workloads import PUBLISHED, write_rows
from eyechart.text import table
from tests.support.batches import BatchService
from tests.support.providers import StandIn

Rows = Iterator[tuple[str, str, Timing, Timing]]
LOGS = ROOT / "tests/sources/written_logs"


def both(folder: Path, command: str, python: str, status: int = 0) -> tuple[Timing, Timing]:
    """Each is run in `folder`, and writes to `out` there if to anything. The command's `out` is kept."""
    env = {"PYTHONPATH": str(ROOT)}
    shutil.rmtree(folder / "out", ignore_errors=True)
    in_python = timed(sys.executable, "-c", f"import eyechart; {python}", cwd=folder, env=env)
    shutil.rmtree(folder / "out", ignore_errors=True)
    return timed(*EYECHART, *command.split(), cwd=folder, env=env, status=status), in_python


def published(count: int) -> list[dict]:
    """With questions of their own, where more are wanted than there are."""
    with gzip.open(PUBLISHED, "rt", encoding="utf-8") as file:
        rows = [row for row in map(json.loads, file) if row["source"] == "mmmu-pro"]
    rows = [row for row in rows if "<image" not in "".join(row["options"]) and all(row["options"])]
    numbered = enumerate(itertools.islice(itertools.cycle(rows), count))
    return [{**row, "question": f"{n}. {row['question'].replace('<image', '(image')}"} for n, row in numbered]


def write_cases(folder: Path, count: int) -> None:
    write_table(folder, count)
    rows = (
        {
            "image": f"images/{n}.png",
            "kind": "letter",
            **{k: row[k] for k in ("question", "options", "answer")},
        }
        for n, row in enumerate(published(count))
    )
    write_rows(folder / "cases.jsonl", rows)


def tables(folder: Path, scale: int) -> Rows:
    write_cases(folder, count := 2000 * scale)
    frame = pd.read_json(folder / "cases.jsonl", lines=True, dtype=False)
    frame.to_parquet(folder / "cases.parquet")
    frame.assign(options=frame.options.map(str)).to_excel(folder / "cases.xlsx", index=False)
    for name in ("cases.xlsx", "cases.parquet"):
        python = f"eyechart.register(cases='{name}', output='out')"
        yield f"register {name}", f"{count:,} rows", *both(folder, f"register --cases {name} -o out", python)
    command = "register --cases cases.csv --control blind -o out"
    python = "eyechart.register(cases='cases.csv', control='blind', output='out')"
    yield "register a CSV file, with controls", f"{count:,} rows", *both(folder, command, python)
    rows = ({"image": "images/0.png", "question": f"Which is {n}?", "answer": "A"} for n in range(count))
    write_rows(folder / "four.jsonl", ({**row, "options": ["one", "two", "three", "four"]} for row in rows))
    command = "register --cases four.jsonl --circular -o out"
    python = "eyechart.register(cases='four.jsonl', circular=True, output='out')"
    yield "register --circular", f"{count:,} rows", *both(folder, command, python)


def photos(folder: Path, scale: int) -> Rows:
    write_photos(folder, count := 10 * scale)
    for flag, keyword in (("--max-side 1600", "max_side=1600"), ("--degrade blur", "degrade='blur'")):
        python = f"eyechart.register(cases='photos.csv', {keyword}, output='out')"
        command = f"register --cases photos.csv {flag} -o out"
        yield f"register {flag}", f"{count:,} photographs", *both(folder, command, python)


def logs(folder: Path, scale: int) -> Rows:
    rows = published(count := 2000 * scale)
    write_rows(folder / "replies.jsonl", ({**row, "qid": str(n)} for n, row in enumerate(rows)))
    sample = json.loads((LOGS / "20270103_003924_samples_dots_lettered.jsonl").read_bytes().splitlines()[0])
    samples = (
        {**sample, "doc_id": n, "input": row["question"], "filtered_resps": row["reply"]}
        | {"dots_accuracy": {"question_id": n, "score": n % 2}}
        for n, row in enumerate(rows)
    )
    write_rows(folder / "lmms.jsonl", samples)
    log = json.loads((LOGS / "epochs.json").read_bytes())
    sample = log.pop("samples")[0]
    with (folder / "inspect.json").open("w", encoding="utf-8") as file:
        file.write(json.dumps(log)[:-1] + ', "samples": [')
        for n, row in enumerate(rows):
            sample["output"]["choices"][0]["message"]["content"] = row["reply"]
            file.write("," * bool(n) + json.dumps({**sample, "id": n, "input": row["question"]}))
        file.write("]}")
    files = {"replies.jsonl": "a table", "lmms.jsonl": "lmms-eval's log", "inspect.json": "Inspect AI's log"}
    for name, what in files.items():
        python = f"print(eyechart.import_study('{name}', 'out'))"
        yield f"import {what}", f"{count:,} replies", *both(folder, f"import {name} -o out", python)


def batches(folder: Path, scale: int) -> Rows:
    write_table(folder, count := 2000 * scale)
    with StandIn() as server:
        server.handler = BatchService(server.url, lambda call: call.reply("3"))
        url = f"{server.url}/v1"
        command = f"run --cases cases.csv --model openai:m --base-url {url} --batch -o out"
        python = (
            f"eyechart.run(cases='cases.csv', models='openai:m', base_url='{url}', batch=True, output='out')"
        )
        timings = both(folder, command, f"print({python})")
    yield "run --batch", f"{count:,} calls", *timings


def models(folder: Path, scale: int) -> Rows:
    write_cases(folder, 500)
    names, size = [f"openai:m{n}" for n in range(3 * scale + 1)], f"{3 * scale} models, 500 cases"
    (folder / "replies.json").write_text(json.dumps([row["reply"] for row in published(4999)]), "utf-8")
    with serving(replies=folder / "replies.json") as url:

        def run(asked: list[str], flags: str = "", keywords: str = "") -> tuple[Timing, Timing]:
            command = f"run --cases cases.jsonl --base-url {url} -o out {flags} --model " + " --model ".join(
                asked
            )
            python = (
                f"eyechart.run(cases='cases.jsonl', base_url='{url}', models={asked}, output='out'{keywords})"
            )
            return both(folder, command, f"print({python})")

        yield "run", size, *run(names[:-1])
        (folder / "out").rename(folder / "study")
        yield "run --reuse, with one more model", size, *run(names, "--reuse study", ", reuse='study'")
    works = {
        "score --min-accuracy 0": "eyechart.open('study').reaches(0)",
        "score --calls": "eyechart.open('study').calls()",
        "compare --model m0 --model m1": "print(eyechart.compare('study', models=['m0', 'm1']))",
        "analyse": "eyechart.open('study').findings()",
        **{
            f"report -o r.{end}": f"eyechart.report('study', output='r.{end}')"
            for end in ("html", "tex", "csv")
        },
    }
    for command, python in works.items():
        yield command, size, *both(folder, f"{command} study", python)


PARTS = {part.__name__: part for part in (tables, photos, logs, batches, models)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="NAME", help=", ".join(PARTS))
    parser.add_argument("--scale", type=int, nargs="+", default=[1, 10])
    options = parser.parse_args()
    if not PUBLISHED.exists():
        print(f"left out, since there is no {PUBLISHED.name}", file=sys.stderr)
        return
    header = ["work", "size", "wall s", "CPU s", "peak MB", "Python: wall s", "CPU s", "peak MB"]
    for name in options.parts or PARTS:
        rows = []
        for scale in options.scale:
            with scratch() as folder:
                timed_rows = PARTS[name](folder, scale)
                rows += [
                    [work, size, *ours.cells(), *python.cells()] for work, size, ours, python in timed_rows
                ]
        print(table(header, rows, left=2), flush=True)


if __name__ == "__main__":
    main()
