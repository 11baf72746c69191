"""Every other command, at its usual size and at ten times it."""

from __future__ import annotations

import argparse
import csv
import io
import itertools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from random import Random

from PIL import Image

from benchmarks.measure import COLUMNS, EYECHART, Timing, scratch, timed
from eyechart.text import table
from tests.support.hub import TOKEN, StandInHub

Row = tuple[str, str, Timing]

EVALUATE = """
import random, sys
from eyechart import load_model, load_probe
rng = random.Random(0)
model = load_model(lambda image, prompt: str(rng.randrange(11)))
load_probe("counting").evaluate(model, n=int(sys.argv[1]), reps=5, output=sys.argv[2])
"""


def suite(folder: Path, scale: int) -> Iterator[Row]:
    if scale == 1:
        timing = timed(*EYECHART, "register", "-c", "inputs/all_probes.yaml", "-o", folder / "suite")
        yield "register the six-probe suite", "2,800 cases", timing


def write_photos(folder: Path, count: int) -> Path:
    """12-megapixel JPEGs and their table. One in fifty is stored on its side, and must be turned."""
    bands = [Image.effect_noise((2016, 1512), 14).resize((4032, 3024), Image.BICUBIC) for _ in "RGB"]
    Image.merge("RGB", bands).save(folder / "photo.jpg", quality=85)
    photo, sideways = (folder / "photo.jpg").read_bytes(), Image.Exif()
    sideways[0x0112] = 6
    turn = b"\xff\xe1" + (len(sideways.tobytes()) + 2).to_bytes(2, "big") + sideways.tobytes()
    # They differ in the last entries of a quantisation table, since a comment would be dropped.
    place = photo.index(b"\xff\xdb") + 66
    rows = ["image,question,answer"]
    for number in range(count):
        own = bytes(1 + number // 100**power % 100 for power in range(3))
        pieces = photo[:2], turn * (number % 50 == 0), photo[2:place], own, photo[place + 3 :]
        (folder / f"{number}.jpg").write_bytes(b"".join(pieces))
        rows.append(f"{number}.jpg,How many people are there?,{number % 9}")
    (folder / "photos.csv").write_text("\n".join(rows), encoding="utf-8")
    os.sync()
    return folder / "photos.csv"


def photos(folder: Path, scale: int) -> Iterator[Row]:
    count = 500 * scale
    timing = timed(*EYECHART, "register", "--cases", write_photos(folder, count), "-o", folder / "photos")
    yield "register photos", f"{count:,} of {(folder / 'photo.jpg').stat().st_size / 1e6:.1f} MB", timing


def imports(folder: Path, scale: int) -> Iterator[Row]:
    """A file of vlm-perception's columns, with made-up replies."""
    rng, file = Random(0), io.StringIO()
    rows = csv.writer(file)
    factors = ["crisp_on_top", "crisp_side", "colour_crisp", "colour_blurred"]
    rows.writerow(["model", "prompt_id", *factors, "correct_answer", "prompt", "raw_response"])
    colours = itertools.permutations(["red", "yellow", "green", "cyan", "blue", "magenta"], 2)
    models, prompts = [f"gpt-{number}" for number in range(5)], [f"p{number}" for number in range(5)]
    sides = ["left", "right"]
    for model, prompt, on_top, side, pair in itertools.product(
        models, prompts, [True, False], sides, colours
    ):
        truth = side if on_top else sides[side == "left"]
        for _ in range(3 * scale):
            reply = f'Edge {rng.random()} is unbroken.\n{{"answer": "{rng.choice([side, *sides])}"}}'
            rows.writerow(
                [model, prompt, on_top, side, *pair, truth, f"Which is in front? ({prompt})", reply]
            )
    (folder / "results.csv").write_text(file.getvalue(), encoding="utf-8")
    size = f"{9000 * scale:,} calls"
    yield "import", size, timed(*EYECHART, "import", folder / "results.csv", "-o", folder / "imported")
    yield "analyse the import", size, timed(*EYECHART, "analyse", folder / "imported")


def studies(folder: Path, scale: int) -> Iterator[Row]:
    cases, study = 2000 * scale, folder / "study"
    size = f"{5 * cases:,} calls"
    yield "Python: evaluate a function", size, timed(sys.executable, "-c", EVALUATE, cases, study)
    yield "analyse", size, timed(*EYECHART, "analyse", study)
    yield "plot", size, timed(*EYECHART, "plot", study, "-o", folder / "figures")
    yield "report", size, timed(*EYECHART, "report", study, "-o", folder / "report.html")
    yield "export CSV", size, timed(*EYECHART, "report", study, "-o", folder / "calls.csv")
    hub = StandInHub()
    env = {
        "HF_ENDPOINT": hub.url,
        "HF_TOKEN": TOKEN,
        "HF_HUB_DISABLE_XET": "1",
        "HF_HOME": str(folder / "hf"),
    }
    pins, size = ["--manifest", folder / "pins.json"], f"{cases:,} cases"
    yield "publish, on loopback", size, timed(*EYECHART, "publish", study, "--repo", "o/r", *pins, env=env)
    yield "fetch, on loopback", size, timed(sys.executable, "-S", "fetch.py", *pins, env=env)
    hub.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, nargs="+", default=[1, 10], help="10 needs 35 GB of disk")
    rows = []
    scales = parser.parse_args().scale
    for part, scale in itertools.product((suite, photos, imports, studies), scales):
        with scratch() as folder:
            rows += [[name, size, *timing.cells()] for name, size, timing in part(folder, scale)]
    print(table(["command", "size", *COLUMNS], rows, left=2))


if __name__ == "__main__":
    main()
