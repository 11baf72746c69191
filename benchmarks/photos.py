"""Registering phone photographs of 12 megapixels and 3 MB, with and without a degradation."""

from __future__ import annotations

import argparse
import shutil
from pathlib import Path

from benchmarks.measure import COLUMNS, EYECHART, scratch, timed
from eyechart.core.records import DEGRADATIONS
from eyechart.text import table
from tests.support.pictures import exif, p3_profile, textured

SIZE = (4032, 3024)


def write_photos(folder: Path, count: int, orientation: int, p3: bool) -> None:
    profile = p3_profile() if p3 else None
    tags = exif(orientation, located=True)
    picture = textured(SIZE)
    rows = ["image,question,answer"]
    for number in range(count):
        # Each has its number as a row of marks, since identical photographs are stored and degraded once.
        for bit in range(20):
            picture.paste("white" if number >> bit & 1 else "black", (32 * bit, 0, 32 * bit + 32, 32))
        picture.save(folder / f"{number}.jpg", quality=90, exif=tags, icc_profile=profile)
        rows.append(f"{number}.jpg,What is the total?,{number}")
    (folder / "cases.csv").write_text("\n".join(rows), encoding="utf-8")


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*.jpg")) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=60, help="needs about 15 MB of disk for each")
    parser.add_argument("--degrade", choices=DEGRADATIONS, default="blur")
    args = parser.parse_args()
    kinds = {
        ("upright sRGB", 1, False): [[], ["--degrade", args.degrade]],
        ("turned Display P3", 6, True): [[], ["--max-side", "1600", "--degrade", args.degrade]],
    }
    rows = []
    for (name, orientation, p3), runs in kinds.items():
        with scratch() as folder:
            write_photos(folder, args.count, orientation, p3)
            brought, study = megabytes(folder), folder / "study"
            for flags in runs:
                timing = timed(*EYECHART, "register", "--cases", folder / "cases.csv", "-o", study, *flags)
                each = [f"{total / args.count:.2f}" for total in (timing.cpu, brought, megabytes(study))]
                rows.append([f"{args.count:,} {name}", " ".join(flags), *timing.cells(), *each])
                shutil.rmtree(study)
    print(table(["photos", "flags", *COLUMNS, "CPU s each", "MB in", "MB out"], rows, left=2))


if __name__ == "__main__":
    main()
